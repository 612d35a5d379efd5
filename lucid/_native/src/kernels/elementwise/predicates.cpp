// Comparisons and logic.
#include "core/kernel.h"
#include "core/walk.h"

namespace lucid {
namespace {

// Any byte but 0 is true.
using Flag = std::uint8_t;

template <class T>
using Run = void (*)(bool*, const T*, Index, const T*, Index, Index);

// Compilers vectorise a loop of fixed length, and narrow its masks to bytes.
template <class F>
LUCID_INLINE void fill(bool* out, Index count, F f) {
    constexpr int length = vector_bytes;
    Index i = 0;
    for (Flag block[length]; i + length <= count; i += length) {
        for (int k = 0; k < length; ++k) block[k] = f(i + k);
        std::memcpy(out + i, block, length);
    }
    for (; i < count; ++i) out[i] = f(i);
}

template <class T, auto test>
void run(bool* out, const T* a, Index a_step, const T* b, Index b_step, Index count) {
    const auto f = [](T x, T y) -> bool {
        if constexpr (std::is_same_v<T, Flag>) return test(Flag(x != 0), Flag(y != 0));
        return test(x, y);
    };
    const T first_a = *a, first_b = *b;
    if (a_step == 1 && b_step == 1) {
        fill(out, count, [&](Index i) { return f(a[i], b[i]); });
    } else if (a_step == 1 && b_step == 0) {
        fill(out, count, [&](Index i) { return f(a[i], first_b); });
    } else if (a_step == 0 && b_step == 1) {
        fill(out, count, [&](Index i) { return f(first_a, b[i]); });
    } else {
        for (Index i = 0; i < count; ++i) out[i] = f(a[i * a_step], b[i * b_step]);
    }
}

constexpr auto equal = [](auto a, auto b) { return a == b; };
constexpr auto not_equal = [](auto a, auto b) { return a != b; };
constexpr auto less = [](auto a, auto b) { return a < b; };
constexpr auto less_equal = [](auto a, auto b) { return a <= b; };
constexpr auto both = [](auto a, auto b) { return bool(int(a != 0) & int(b != 0)); };
constexpr auto either = [](auto a, auto b) { return bool(int(a != 0) | int(b != 0)); };
constexpr auto just_one = [](auto a, auto b) { return (a != 0) != (b != 0); };

template <class T>
Result of_arrays(std::string_view name, In<T> a, In<T> b) {
    Dims shape = a.shape;
    if (!broadcast_shapes(shape, b.shape)) return decline;
    const Layout* const operands[] = {&a, &b};
    const Layout like = result_layout(operands, 2);
    if (name == "greater" || name == "greater_equal") std::swap(a, b);
    const Run<T> f = name == "equal"                                   ? run<T, equal>
                     : name == "not_equal"                             ? run<T, not_equal>
                     : name == "less" || name == "greater"             ? run<T, less>
                     : name == "less_equal" || name == "greater_equal" ? run<T, less_equal>
                     : name == "logical_and"                           ? run<T, both>
                     : name == "logical_or"                            ? run<T, either>
                     : name == "logical_xor"                           ? run<T, just_one>
                                                                       : nullptr;
    if (!f) return decline;
    const Array<bool> out = empty_like<bool>(like);
    const Index size = out.size(), grain = 8 * elements_per_task / sizeof(T);
    if (size == 0) return out;
    const auto is_flat = [&](const In<T>& x) { return x.ndim() == 0 || x.same_layout(out); };
    if (size < grain && is_flat(a) && is_flat(b)) {
        f(out.data, a.data, a.ndim() > 0, b.data, b.ndim() > 0, size);
        return out;
    }
    const Walk walk = {out, a.broadcast_to(shape), b.broadcast_to(shape)};
    parallel_for(size, grain, [&](Index begin, Index end) {
        walk.visit(begin, end, [&](const Index* at, Index count) {
            f(out.data + at[0], a.data + at[1], walk.step(1), b.data + at[2], walk.step(2), count);
        });
    });
    return out;
}

template <class T>
Result with_number(std::string_view name, In<T> a, T b) {
    return of_arrays<T>(name, a, {&b, {}});
}

Result of_flags(std::string_view name, In<bool> a, In<bool> b) {
    return of_arrays<Flag>(name, {reinterpret_cast<const Flag*>(a.data), a},
                           {reinterpret_cast<const Flag*>(b.data), b});
}

Result flags_with_number(std::string_view name, In<bool> a, Index b) {
    const bool flag = b;
    return b == flag ? of_flags(name, a, {&flag, {}}) : Result(decline);
}

LUCID_KERNEL(predicate, of_arrays<float>, of_arrays<double>, of_arrays<Index>, of_flags,
             with_number<float>, with_number<double>, with_number<Index>, flags_with_number);

}  // namespace
}  // namespace lucid
