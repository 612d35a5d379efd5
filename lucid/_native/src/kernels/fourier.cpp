// Fourier transforms along one axis. Each lane of a vector holds a signal of its own, so that the
// butterflies are those of scalar code.
#include "core/walk.h"
#include "kernels/complex_numbers.h"

namespace lucid {
namespace {

constexpr int largest_radix = 127;

template <class T>
struct Complex {
    Vec<T> re, im;

    LUCID_INLINE Complex operator+(Complex z) const { return {re + z.re, im + z.im}; }
    LUCID_INLINE Complex operator-(Complex z) const { return {re - z.re, im - z.im}; }
    LUCID_INLINE Complex operator*(T s) const { return {re * s, im * s}; }
    LUCID_INLINE Complex conjugate() const { return {re, -im}; }
    LUCID_INLINE Complex times(T c, T s) const { return {re * c - im * s, re * s + im * c}; }
    // This number plus i s z.
    LUCID_INLINE Complex plus_i(T s, Complex z) const { return {re - s * z.im, im + s * z.re}; }
};

// The powers of exp(2 pi i sign / n), from every `step`th entry of a table for sign -1.
template <class T>
struct Roots {
    const T* table;
    Index step;
    T sign;

    T cosine(Index k) const { return table[2 * k * step]; }
    T sine(Index k) const { return table[2 * k * step + 1] * -sign; }
    Roots every(Index k) const { return {table, step * k, sign}; }
};

// Calls put(k, value) with each term of the transform of x[0], x[gap], ...
// A `fixed` radix of 0 stands for any odd one, whose roots are in `cosines` and `sines`.
template <class T, int fixed, class Put>
LUCID_INLINE void butterfly(const Complex<T>* x, Index gap, int radix, const T* cosines,
                            const T* sines, Put put) {
    using Z = Complex<T>;
    if constexpr (fixed == 2) {
        const Z a = x[0], b = x[gap];
        put(0, a + b);
        put(1, a - b);
    } else if constexpr (fixed == 4) {
        const Z a = x[0] + x[2 * gap], b = x[0] - x[2 * gap];
        const Z c = x[gap] + x[3 * gap], d = x[gap] - x[3 * gap];
        put(0, a + c);
        put(1, b.plus_i(sines[1], d));
        put(2, a - c);
        put(3, b.plus_i(-sines[1], d));
    } else {
        constexpr int most = (fixed ? fixed : largest_radix) / 2;
        const int pairs = radix / 2;
        const Z first = x[0];
        Z sums[most], differences[most], total = first;
#pragma GCC unroll 2
        for (int j = 0; j < pairs; ++j) {
            const Z a = x[(j + 1) * gap], b = x[(radix - 1 - j) * gap];
            sums[j] = a + b, differences[j] = a - b;
            total = total + sums[j];
        }
        put(0, total);
#pragma GCC unroll 2
        for (int k = 1; k <= pairs; ++k) {
            Z even = first + sums[0] * cosines[k], odd = differences[0] * sines[k];
            for (int j = 1, turn = k; j < pairs; ++j) {
                turn += turn + k < radix ? k : k - radix;
                even = even + sums[j] * cosines[turn];
                odd = odd + differences[j] * sines[turn];
            }
            put(k, even.plus_i(1, odd));
            put(radix - k, even.plus_i(-1, odd));
        }
    }
}

// One of Stockham's passes: `count` interleaved signals become `radix` times as many shorter ones.
template <class T, int fixed>
[[gnu::flatten]] void split_signals(const Complex<T>* __restrict x, Complex<T>* __restrict y,
                                    Index length, Index count, int any_radix, Roots<T> roots) {
    constexpr int most = fixed ? fixed : largest_radix;
    const int radix = fixed ? fixed : any_radix;
    const Index rest = length / radix, gap = rest * count;
    T cosines[most], sines[most], twist_cosines[most], twist_sines[most];
    for (int k = 0; k < radix; ++k)
        cosines[k] = roots.cosine(k * rest), sines[k] = roots.sine(k * rest);
    for (Index q = 0; q < count; ++q) {
        butterfly<T, fixed>(x + q, gap, radix, cosines, sines,
                            [&](int k, Complex<T> z) { y[k * count + q] = z; });
    }
    for (Index p = 1; p < rest; ++p) {
#pragma GCC unroll 4
        for (int k = 1; k < radix; ++k)
            twist_cosines[k] = roots.cosine(k * p), twist_sines[k] = roots.sine(k * p);
        Complex<T>* const to = y + p * radix * count;
        for (Index q = 0; q < count; ++q) {
            const auto put = [&](int k, Complex<T> z) {
                to[k * count + q] = k ? z.times(twist_cosines[k], twist_sines[k]) : z;
            };
            butterfly<T, fixed>(x + p * count + q, gap, radix, cosines, sines, put);
        }
    }
}

// The radices of a length's passes. There are none if it has too large a prime factor.
struct Radices {
    int count = 0, values[64];

    explicit Radices(Index length) {
        const auto take = [&](int radix) {
            for (; length % radix == 0; length /= radix) values[count++] = radix;
        };
        take(4);
        for (int radix = 2; length > 1 && radix <= largest_radix; ++radix) take(radix);
        if (length > 1) count = 0;
    }
};

// Returns `x` or `spare`, whichever holds the transform of `x`.
template <class T>
Complex<T>* transform(Complex<T>* x, Complex<T>* spare, Index length, const Radices& radices,
                      Roots<T> roots) {
    for (Index i = 0, count = 1; i < radices.count; ++i) {
        const int radix = radices.values[i];
        const auto pass = radix == 4   ? split_signals<T, 4>
                          : radix == 2 ? split_signals<T, 2>
                          : radix == 3 ? split_signals<T, 3>
                          : radix == 5 ? split_signals<T, 5>
                                       : split_signals<T, 0>;
        pass(x, spare, length, count, radix, roots.every(count));
        std::swap(x, spare);
        length /= radix, count *= radix;
    }
    return x;
}

// A real signal of even length is transformed as a complex one of length `half`. This turns that
// spectrum into the real signal's, or back, and multiplies all but its ends by `scale`.
template <class T>
void untangle(Complex<T>* z, Index half, Roots<T> roots, T scale) {
    for (Index k = 1; 2 * k <= half; ++k) {
        const Complex<T> a = z[k] * scale, b = z[half - k].conjugate() * scale;
        const Complex<T> even = a + b, odd = (a - b).times(roots.cosine(k), roots.sine(k));
        z[k] = even.plus_i(roots.sign, odd);
        z[half - k] = even.plus_i(-roots.sign, odd).conjugate();
    }
}

template <int first>
constexpr int alternate_lane(int i) {
    return 2 * i + first;
}

// Up to one signal a lane, each with `length` elements of `parts` numbers that lie `step` apart.
struct Signals {
    Index length, step;
    int parts, count;
    Index starts[lanes<float>];

    template <class T>
    bool are_neighbours() const {
        bool all = count == lanes<T>;
        for (int l = 1; all && l < count; ++l) all = starts[l] == starts[0] + l * parts;
        return all;
    }
    Index place(int lane, Index i) const {
        return starts[lane] + (parts == 1 ? i * step : (i >> 1) * step + (i & 1));
    }
};

// Number i of every signal goes to to[i].
template <class T>
void gather(const T* x, const Signals& signals, Vec<T>* to) {
    const Index size = signals.length * signals.parts, step = signals.step;
    const int count = signals.count;
    Index i = 0;
    if (signals.are_neighbours<T>()) {
        const T* from = x + signals.starts[0];
        for (Index j = 0; signals.parts == 1 && j < size; ++j) to[j] = load(from + j * step);
        for (Index j = 0; signals.parts == 2 && j < size / 2; ++j) {
            const Vec<T> a = load(from + j * step), b = load(from + j * step + lanes<T>);
            to[2 * j] = shuffle<alternate_lane<0>>(a, b);
            to[2 * j + 1] = shuffle<alternate_lane<1>>(a, b);
        }
        return;
    }
    for (Vec<T> block[lanes<T>]; step == signals.parts && i + lanes<T> <= size; i += lanes<T>) {
        LUCID_UNROLL
        for (int l = 0; l < lanes<T>; ++l)
            block[l] = load(x + signals.starts[l < count ? l : 0] + i);
        transpose(block);
        LUCID_UNROLL
        for (int l = 0; l < lanes<T>; ++l) to[i + l] = block[l];
    }
    for (; i < size; ++i) {
        to[i] = Vec<T>{};
        for (int l = 0; l < count; ++l) reinterpret_cast<T*>(to + i)[l] = x[signals.place(l, i)];
    }
}

// The reverse of `gather`, times `scale`.
template <class T>
void scatter(const Vec<T>* from, T scale, const Signals& signals, T* y) {
    const Index size = signals.length * signals.parts, step = signals.step;
    const int count = signals.count;
    Index i = 0;
    if (signals.are_neighbours<T>()) {
        T* to = y + signals.starts[0];
        for (Index j = 0; signals.parts == 1 && j < size; ++j)
            store(to + j * step, from[j] * scale);
        for (Index j = 0; signals.parts == 2 && j < size / 2; ++j) {
            const Vec<T> re = from[2 * j] * scale, im = from[2 * j + 1] * scale;
            store(to + j * step, shuffle<interleaved_lane<lanes<T>, 0>>(re, im));
            store(to + j * step + lanes<T>, shuffle<interleaved_lane<lanes<T>, 1>>(re, im));
        }
        return;
    }
    for (Vec<T> block[lanes<T>]; step == signals.parts && i + lanes<T> <= size; i += lanes<T>) {
        LUCID_UNROLL
        for (int l = 0; l < lanes<T>; ++l) block[l] = from[i + l] * scale;
        transpose(block);
        LUCID_UNROLL
        for (int l = 0; l < lanes<T>; ++l) {
            if (l < count) store(y + signals.starts[l] + i, block[l]);
        }
    }
    for (; i < size; ++i) {
        for (int l = 0; l < count; ++l)
            y[signals.place(l, i)] = reinterpret_cast<const T*>(from + i)[l] * scale;
    }
}

// What happens to gathered signals. Each method takes two buffers, and returns one of them.
template <class T>
struct Plan {
    using Z = Complex<T>;
    Index length, inner;  // `inner` is the length of the complex transform
    Index room;           // the same, or that of the convolution that stands for it
    Radices radices;
    Roots<T> roots;
    T paired;
    const T *chirp = nullptr, *response = nullptr, *room_roots = nullptr;

    static void multiply(Z* z, const T* factors, Index count) {
        for (Index k = 0; k < count; ++k) z[k] = z[k].times(factors[2 * k], factors[2 * k + 1]);
    }

    Z* complex(Z* z, Z* spare) const {
        if (!chirp) return transform(z, spare, inner, radices, roots.every(length / inner));
        multiply(z, chirp, inner);
        std::fill(z + inner, z + room, Z{});
        Z* const spectrum = transform(z, spare, room, radices, Roots<T>{room_roots, 1, -1});
        multiply(spectrum, response, room);
        z = transform(spectrum, spectrum == z ? spare : z, room, radices,
                      Roots<T>{room_roots, 1, 1});
        multiply(z, chirp, inner);
        return z;
    }

    Z* from_real(Z* z, Z* spare) const {
        if (inner == length) {
            for (Index k = 0; k < length; ++k)
                spare[k] = {reinterpret_cast<Vec<T>*>(z)[k], Vec<T>{}};
            z = complex(spare, z);
            for (Index k = 1; 2 * k < length; ++k) z[k] = z[k] * paired;
            z[0].im = Vec<T>{};
            return z;
        }
        z = complex(z, spare);
        untangle(z, inner, roots, paired / 2);
        z[inner] = {z[0].re - z[0].im, Vec<T>{}};
        z[0] = {z[0].re + z[0].im, Vec<T>{}};
        return z;
    }

    Z* to_real(Z* z, Z* spare) const {
        if (inner == length) {
            z[0].im = Vec<T>{};
            for (Index k = 1; 2 * k < length; ++k)
                z[length - k] = (z[k] = z[k] * paired).conjugate();
            z = complex(z, spare);
            for (Index k = 0; k < length; ++k) reinterpret_cast<Vec<T>*>(z)[k] = z[k].re;
            return z;
        }
        z[0] = {z[0].re + z[inner].re, z[0].re - z[inner].re};
        untangle(z, inner, roots, paired);
        return complex(z, spare);
    }
};

template <class T>
Result fourier(std::string_view kind, In<T> x, int axis, In<T> table, T scale, T paired,
               bool c_order, const std::vector<In<T>>& detour) {
    const bool from_real = kind == "rfft", to_real = kind == "irfft";
    const bool inverse = to_real || kind == "ifft";
    auto source = from_real ? Layout(x) : without_parts(x);
    if (!source || source->ndim() == max_dims || axis < 0 || axis >= source->ndim()) return decline;
    if (!(from_real || inverse || kind == "fft") || table.ndim() != 2) return decline;
    const Index length = table.shape[0], half = length / 2 + 1;
    if (length == 0 || table.shape[1] != 2) return decline;
    const Index inner = (from_real || to_real) && length % 2 == 0 ? length / 2 : length;
    const bool convolves = detour.size() == 3;
    const Index room = convolves ? detour[1].size() / 2 : inner;
    if (room < inner) return decline;
    const Roots<T> roots = {contiguous(table).data, 1, T(inverse ? 1 : -1)};
    Plan<T> plan = {length, inner, room, Radices(room), roots, paired};
    if (convolves) {
        if (detour[0].size() != 2 * inner || detour[2].size() != 2 * room) return decline;
        plan.chirp = contiguous(detour[0]).data, plan.response = contiguous(detour[1]).data;
        plan.room_roots = contiguous(detour[2]).data;
    }
    if (source->shape[axis] != (to_real ? half : length)) return decline;
    if (room > 1 && plan.radices.count == 0) return decline;

    Layout target = *source;
    target.shape[axis] = from_real ? half : length;
    target = c_order ? Layout::c_order(target.shape) : target.compacted();
    const Array<T> out = empty_parts<T>(target, to_real ? 1 : 2);
    if (out.size() == 0) return out;
    const Signals inputs = {source->shape[axis], source->strides[axis], from_real ? 1 : 2};
    const Signals outputs = {target.shape[axis], target.strides[axis], to_real ? 1 : 2};
    source->shape[axis] = target.shape[axis] = 1;
    const Walk walk = {target, *source};
    const Index groups = ceil_div(walk.size(), lanes<T>);
    parallel_for(groups, grain_for(room * 32), [&](Index begin, Index end) {
        const Scratch<Complex<T>> memory(2 * room + 2);
        Complex<T>*const z = memory.data(), *const spare = z + room + 1;
        Signals from = inputs, to = outputs;
        const auto flush = [&] {
            to.count = from.count;
            gather(x.data, from, reinterpret_cast<Vec<T>*>(z));
            const Complex<T>* result = from_real ? plan.from_real(z, spare)
                                       : to_real ? plan.to_real(z, spare)
                                                 : plan.complex(z, spare);
            scatter(reinterpret_cast<const Vec<T>*>(result), scale, to, out.data);
            from.count = 0;
        };
        const Index last = std::min(end * lanes<T>, walk.size());
        walk.visit(begin * lanes<T>, last, [&](const Index* at, Index count) {
            for (Index i = 0; i < count; ++i) {
                to.starts[from.count] = at[0] + i * walk.step(0);
                from.starts[from.count] = at[1] + i * walk.step(1);
                if (++from.count == lanes<T>) flush();
            }
        });
        if (from.count) flush();
    });
    return out;
}

LUCID_KERNEL(fourier, fourier<float>, fourier<double>);

}  // namespace
}  // namespace lucid
