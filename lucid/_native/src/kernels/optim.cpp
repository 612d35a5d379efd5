// Optimizer steps and gradient clipping: one pass over all parameters, in one parallel loop.
// The rules mirror those of lucid/_backend/twins/update_rules.py.
#include <array>
#include <functional>

#include "core/kernel.h"

namespace lucid {
namespace {

// A moment whose gradient stays zero decays into the subnormal range, where x86 arithmetic is
// many times slower. While one of these lives, its thread treats such numbers as zero.
#if defined(__SSE2__)
class FlushSubnormals {
  public:
    FlushSubnormals() { _mm_setcsr(saved_ | flush_to_zero | denormals_are_zero); }
    ~FlushSubnormals() { _mm_setcsr(saved_); }

  private:
    static constexpr unsigned flush_to_zero = 0x8000, denormals_are_zero = 0x40;
    const unsigned saved_ = _mm_getcsr();
};
#else
struct FlushSubnormals {};
#endif

// Shares out the elements of many arrays. Small arrays are laid end to end. Each large one is cut
// among all threads, as matrix products cut it, so that its parts stay in the same caches.
class Concatenation {
  public:
    void add(Index size) {
        if (size >= large) large_.push_back(Index(sizes_.size()));
        sizes_.push_back(size);
        starts_.push_back(starts_.back() + (size >= large ? 0 : ceil_div(size, block)));
        blocks_ += ceil_div(size, block);
    }
    Chunks chunks() const { return {blocks_, grain_for(block)}; }

    // Calls body(chunk, array, offset, count) on each chunk's part of each array.
    void run(const Chunks& chunks, Callback<Index, Index, Index, Index> body) const {
        parallel_tasks(chunks.count, [&](Index chunk) {
            const auto cut = [&](Index blocks, Index part) { return blocks * part / chunks.count; };
            for (const Index i : large_) {
                const Index blocks = ceil_div(sizes_[i], block), first = cut(blocks, chunk) * block;
                const Index last = std::min(cut(blocks, chunk + 1) * block, sizes_[i]);
                if (first < last) body(chunk, i, first, last - first);
            }
            const Index end = cut(starts_.back(), chunk + 1);
            for (Index at = cut(starts_.back(), chunk); at < end;) {
                const auto next = std::upper_bound(starts_.begin(), starts_.end(), at);
                const Index i = next - starts_.begin() - 1, stop = std::min(end, *next);
                const Index offset = (at - starts_[i]) * block;
                body(chunk, i, offset, std::min((stop - at) * block, sizes_[i] - offset));
                at = stop;
            }
        });
    }

  private:
    // A whole number of vectors, so that no result depends on where a chunk ends.
    static constexpr Index block = 64;
    static constexpr Index large = 1 << 16;
    std::vector<Index> sizes_, large_, starts_ = {0};
    Index blocks_ = 0;
};

// Dense stand-ins for arrays that a kernel changes in place.
template <class T>
class Staging {
  public:
    // The memory of `array` if it has the dense `layout`, or else that of a copy which has.
    T* stage(const Array<T>& array, const Layout& layout) {
        if (array.same_layout(layout)) return array.data;
        const auto copy = empty_like<T>(layout);
        copy_into(copy, array);
        copies_.push_back({array, copy});
        return copy.data;
    }
    void write_back() const {
        for (const auto& [array, copy] : copies_) copy_into(array, copy);
    }

  private:
    std::vector<std::pair<Array<T>, Array<T>>> copies_;
};

// Threads would race on arrays that share memory, so the kernels leave those to their twins.
template <class T>
bool any_overlap(std::vector<const Array<T>*> arrays) {
    const auto lowest = [](const Array<T>* array) {
        const T* address = array->data;
        for (int d = 0; d < array->ndim(); ++d) {
            address += std::min<Index>(array->strides[d], 0) * (array->shape[d] - 1);
        }
        return address;
    };
    std::erase_if(arrays, [](const Array<T>* array) { return array->size() == 0; });
    std::sort(arrays.begin(), arrays.end(),
              [&](auto* a, auto* b) { return std::less()(lowest(a), lowest(b)); });
    const auto meet = [](const Array<T>* a, const Array<T>* b) { return may_overlap(*a, *b); };
    return std::adjacent_find(arrays.begin(), arrays.end(), meet) != arrays.end();
}

constexpr int most_slots = 3;

// Each rule holds its coefficients, and updates one vector of the parameter and of its state.
template <class T>
struct Sgd {
    T lr, momentum, intake, nesterov;

    static bool takes(int slots) { return slots <= 1; }
    LUCID_INLINE void update(Vec<T>& p, Vec<T> g, Vec<T>* state, int slots) const {
        if (slots) {
            state[0] = momentum * state[0] + intake * g;
            g = nesterov ? g + momentum * state[0] : state[0];
        }
        p -= lr * g;
    }
};

template <class T>
struct Adam {
    T mean_intake, beta2, square_intake, mean_lr, root_scale, eps, nesterov, grad_lr;

    static bool takes(int slots) { return slots == 2 || slots == 3; }
    LUCID_INLINE void update(Vec<T>& p, Vec<T> g, Vec<T>* state, int slots) const {
        state[0] += mean_intake * (g - state[0]);
        Vec<T> square = state[1] = beta2 * state[1] + square_intake * g * g;
        if (slots == 3) square = state[2] = maximum(state[2], square);
        Vec<T> move = mean_lr * state[0];
        if (nesterov) move += grad_lr * g;
        p -= move / (sqrt(square) * root_scale + eps);
    }
};

template <class T>
struct Adamax {
    T lr, mean_intake, beta2, eps;

    static bool takes(int slots) { return slots == 2; }
    LUCID_INLINE void update(Vec<T>& p, Vec<T> g, Vec<T>* state, int) const {
        state[0] += mean_intake * (g - state[0]);
        state[1] = maximum(beta2 * state[1], abs(g) + eps);
        p -= lr * state[0] / state[1];
    }
};

template <class T>
struct RmsProp {
    T lr, alpha, intake, eps, momentum, has_momentum, centered;

    bool takes(int slots) const { return slots == 1 + (has_momentum != 0) + (centered != 0); }
    LUCID_INLINE void update(Vec<T>& p, Vec<T> g, Vec<T>* state, int slots) const {
        Vec<T> variance = state[0] = alpha * state[0] + intake * g * g;
        if (centered) {
            Vec<T> mean = slots == 3 ? state[2] : state[1];
            mean += intake * (g - mean);
            slots == 3 ? state[2] = mean : state[1] = mean;
            variance = maximum(variance - mean * mean, Vec<T>{});
        }
        Vec<T> direction = g / (sqrt(variance) + eps);
        if (has_momentum) direction = state[1] = momentum * state[1] + direction;
        p -= lr * direction;
    }
};

template <class T>
struct Adadelta {
    T lr, rho, intake, eps;

    static bool takes(int slots) { return slots == 2; }
    LUCID_INLINE void update(Vec<T>& p, Vec<T> g, Vec<T>* state, int) const {
        state[0] = rho * state[0] + intake * g * g;
        const Vec<T> delta = sqrt((state[1] + eps) / (state[0] + eps)) * g;
        state[1] = rho * state[1] + intake * delta * delta;
        p -= lr * delta;
    }
};

template <class T>
struct Decay {
    T maximize, coupled, decoupled, amount;

    LUCID_INLINE void apply(Vec<T>& p, Vec<T>& g) const {
        if (maximize) g = -g;
        if (coupled) g += amount * p;
        if (decoupled) p *= amount;
    }
};

// Fills a struct of numbers from a Python tuple of as many.
template <class Fields, class T>
std::optional<Fields> unpack(const std::vector<T>& values) {
    if (values.size() * sizeof(T) != sizeof(Fields)) return std::nullopt;
    Fields fields;
    std::memcpy(&fields, values.data(), sizeof fields);
    return fields;
}

template <class T>
using Rows = std::vector<std::vector<Array<T>>>;
// The memory of a parameter, its gradient and its state, all laid out alike.
template <class T>
using Row = std::array<T*, 2 + most_slots>;

template <class T, class Rule>
void update_run(const Rule rule, const Decay<T> decay, const Row<T> row, int slots, Index count) {
    [[maybe_unused]] const FlushSubnormals flush;
    vector_loop<T>(count, [&](auto at) {
        Vec<T> p = at.load(row[0]), g = at.load(row[1]), state[most_slots] = {};
        LUCID_UNROLL
        for (int k = 0; k < most_slots; ++k) {
            if (k < slots) state[k] = at.load(row[2 + k]);
        }
        decay.apply(p, g);
        rule.update(p, g, state, slots);
        at.store(row[0], p);
        LUCID_UNROLL
        for (int k = 0; k < most_slots; ++k) {
            if (k < slots) at.store(row[2 + k], state[k]);
        }
    });
}

// Checks the rows, and calls update(row, count) on runs of their elements.
template <class T>
Result for_each_run(const Rows<T>& rows, Callback<const Row<T>&, Index> update) {
    std::vector<const Array<T>*> all;
    for (const auto& row : rows) {
        if (row.size() != rows[0].size()) return decline;
        for (const Array<T>& array : row) {
            if (array.shape != row[0].shape) return decline;
            all.push_back(&array);
        }
    }
    if (any_overlap(all)) return decline;

    Staging<T> staging;
    Concatenation elements;
    std::vector<Row<T>> memory(rows.size());
    const std::size_t width = rows[0].size();
    for (std::size_t i = 0; i < rows.size(); ++i) {
        const Layout layout = rows[i][0].compacted();
        for (std::size_t k = 0; k < width; ++k) {
            memory[i][k] = k == 1 ? const_cast<T*>(laid_out_like(rows[i][k], layout).data)
                                  : staging.stage(rows[i][k], layout);
        }
        elements.add(layout.size());
    }
    elements.run(elements.chunks(), [&](Index, Index i, Index offset, Index count) {
        Row<T> run = {};
        for (std::size_t k = 0; k < width; ++k) run[k] = memory[i][k] + offset;
        update(run, count);
    });
    staging.write_back();
    return none;
}

template <class Rule, class T>
Result step(const std::vector<T>& coefficients, const Decay<T>& decay, const Rows<T>& rows) {
    const auto rule = unpack<Rule>(coefficients);
    const std::size_t width = rows.empty() ? 0 : rows[0].size();
    const int slots = int(width) - 2;
    if (!rule || width < 2 || width > 2 + most_slots || !rule->takes(slots)) return decline;
    return for_each_run<T>(
        rows, [&](const Row<T>& run, Index count) { update_run(*rule, decay, run, slots, count); });
}

template <class T>
Result optimizer_step(std::string_view name, const std::vector<T>& rule,
                      const std::vector<T>& decay_fields, const Rows<T>& rows) {
    const auto decay = unpack<Decay<T>>(decay_fields);
    if (!decay) return decline;
    if (name == "Sgd") return step<Sgd<T>>(rule, *decay, rows);
    if (name == "Adam") return step<Adam<T>>(rule, *decay, rows);
    if (name == "Adamax") return step<Adamax<T>>(rule, *decay, rows);
    if (name == "RmsProp") return step<RmsProp<T>>(rule, *decay, rows);
    if (name == "Adadelta") return step<Adadelta<T>>(rule, *decay, rows);
    return decline;
}

// In double, so that gradients too large for their squares to be floats still have a norm.
Result sum_of_squares(const std::vector<In<float>>& arrays) {
    Concatenation elements;
    std::vector<const float*> memory;
    for (const In<float>& array : arrays) {
        memory.push_back(array.is_dense() ? array.data : contiguous(array).data);
        elements.add(array.size());
    }
    const Chunks chunks = elements.chunks();
    std::vector<double> sums(chunks.count);
    elements.run(chunks, [&](Index chunk, Index i, Index offset, Index count) {
        constexpr int half = lanes<double>;
        Vec<double> partial[2] = {};
        vector_loop<float>(count, [&](auto at) {
            const Vec<float> x = at.load(memory[i] + offset);
            Vec<float, half> halves[2];
            std::memcpy(halves, &x, sizeof x);
            LUCID_UNROLL
            for (int k = 0; k < 2; ++k) {
                const Vec<double> wide = convert<double>(halves[k]);
                partial[k] += wide * wide;
            }
        });
        sums[chunk] += reduce_sum(partial[0] + partial[1]);
    });
    double total = 0;
    for (double sum : sums) total += sum;
    return total;
}

Result scale_in_place(const std::vector<Array<float>>& arrays, float factor) {
    std::vector<const Array<float>*> all;
    for (const Array<float>& array : arrays) all.push_back(&array);
    if (any_overlap(all)) return decline;
    Staging<float> staging;
    Concatenation elements;
    std::vector<float*> memory;
    for (const Array<float>& array : arrays) {
        memory.push_back(staging.stage(array, array.compacted()));
        elements.add(array.size());
    }
    elements.run(elements.chunks(), [&](Index, Index i, Index offset, Index count) {
        float* const x = memory[i] + offset;
        vector_loop<float>(count, [=](auto at) { at.store(x, at.load(x) * factor); });
    });
    staging.write_back();
    return none;
}

LUCID_KERNEL(optimizer_step, optimizer_step<float>, optimizer_step<double>);
LUCID_KERNEL(sum_of_squares, sum_of_squares);
LUCID_KERNEL(scale_in_place, scale_in_place);

}  // namespace
}  // namespace lucid
