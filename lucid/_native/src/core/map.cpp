#include "core/map.h"

#include "core/parallel.h"
#include "core/walk.h"

namespace lucid {

Layout result_layout(const Layout* const* operands, int count) {
    Dims shape = operands[0]->shape;
    for (int k = 1; k < count; ++k) {
        require(broadcast_shapes(shape, operands[k]->shape), "the shapes do not broadcast");
    }
    for (int k = 0; k < count; ++k) {
        const Layout& operand = *operands[k];
        bool whole = operand.shape == shape;
        for (int d = 0; whole && d < shape.size(); ++d)
            whole = shape[d] == 1 || operand.strides[d] != 0;
        if (whole) return operand;
    }
    return operands[0]->broadcast_to(shape);
}

namespace {

constexpr Index buffer_length = 512;

template <class T>
void map_flat(T* out, const In<T>* inputs, int count, Index size,
              Callback<T*, const T* const*, Index> run) {
    if (size < 2 * elements_per_task) {
        const T* from[Walk::max_operands];
        for (int k = 0; k < count; ++k) from[k] = inputs[k].data;
        return run(out, from, size);
    }
    constexpr Index line = 64 / sizeof(T);  // threads do not share cache lines
    parallel_for(ceil_div(size, line), elements_per_task / line, [&](Index begin, Index end) {
        const T* from[Walk::max_operands];
        for (int k = 0; k < count; ++k) from[k] = inputs[k].data + begin * line;
        run(out + begin * line, from, std::min(end * line, size) - begin * line);
    });
}

// Hands blocks of strided operands to `run` as contiguous memory. Operand 0 is the output.
template <class T>
class Gatherer {
  public:
    Gatherer(T* out, const In<T>* inputs, const Walk& walk,
             Callback<T*, const T* const*, Index> run)
        : out_(out), inputs_(inputs), operands_(walk.operands), run_(run) {
        for (int k = 0; k < operands_; ++k) {
            steps_[k] = walk.step(k);
            row_steps_[k] = walk.shape.size() > 1 ? walk.strides[k][-2] : 0;
        }
    }

    // The block lies `row` rows and `column` elements from offsets `at`.
    void process(const Index* at, Index row, Index column, Index rows, Index length) {
        const auto offset = [&](int k) { return at[k] + row * row_steps_[k] + column * steps_[k]; };
        const auto in_place = [&](int k) {
            return steps_[k] == 1 && (rows == 1 || row_steps_[k] == length);
        };
        const T* from[Walk::max_operands];
        for (int k = 1; k < operands_; ++k) {
            const T* x = inputs_[k - 1].data + offset(k);
            from[k - 1] = in_place(k) ? x : gather(k, x, rows, length);
        }
        T* y = out_ + offset(0);
        if (in_place(0)) return run_(y, from, rows * length);
        run_(buffers_[0], from, rows * length);
        for (Index r = 0; r < rows; ++r) {
            for (Index i = 0; i < length; ++i)
                y[r * row_steps_[0] + i * steps_[0]] = buffers_[0][r * length + i];
        }
    }

  private:
    const T* gather(int k, const T* x, Index rows, Index length) {
        // A broadcast operand is often asked for the block that its buffer already holds.
        if (held_[k] == x && held_size_[k] >= rows * length) return buffers_[k];
        held_[k] = x;
        held_size_[k] = rows * length;
        const Index step = steps_[k];
        for (Index r = 0; r < rows; ++r) {
            const T* from = x + r * row_steps_[k];
            T* to = buffers_[k] + r * length;
            if (step == 0) {
                for (Index i = 0; i < length; i += lanes<T>) store(to + i, splat(*from));
            } else if (step == 1) {
                vector_loop<T>(length, [&](auto at) { store(to + at.index, at.load(from)); });
            } else {
                for (Index i = 0; i < length; ++i) to[i] = from[i * step];
            }
        }
        return buffers_[k];
    }

    alignas(64) T buffers_[Walk::max_operands][buffer_length + lanes<T>];
    const T* held_[Walk::max_operands] = {};
    Index held_size_[Walk::max_operands], steps_[Walk::max_operands],
        row_steps_[Walk::max_operands];
    T* out_;
    const In<T>* inputs_;
    int operands_;
    Callback<T*, const T* const*, Index> run_;
};

// Long rows go piece by piece, and short ones several at a time.
template <class T>
void map_strided(T* out, const In<T>* inputs, const Walk& walk,
                 Callback<T*, const T* const*, Index> run) {
    const Index length = walk.shape[-1];
    if (length > buffer_length / 4 || walk.shape.size() == 1) {
        return parallel_for(walk.size(), elements_per_task, [&](Index begin, Index end) {
            Gatherer<T> gatherer(out, inputs, walk, run);
            walk.visit(begin, end, [&](const Index* at, Index count) {
                for (Index i = 0; i < count; i += buffer_length)
                    gatherer.process(at, 0, i, 1, std::min(buffer_length, count - i));
            });
        });
    }
    Walk rows = walk;
    rows.shape = walk.shape.slice(0, walk.shape.size() - 1);
    for (int k = 0; k < walk.operands; ++k)
        rows.strides[k] = walk.strides[k].slice(0, rows.shape.size());
    const Index together = buffer_length / length;
    parallel_for(rows.size(), grain_for(length), [&](Index begin, Index end) {
        Gatherer<T> gatherer(out, inputs, walk, run);
        rows.visit(begin, end, [&](const Index* at, Index count) {
            for (Index r = 0; r < count; r += together)
                gatherer.process(at, r, 0, std::min(together, count - r), length);
        });
    });
}

}  // namespace

template <class T>
void map_runs(const Array<T>& out, const In<T>* inputs, int count,
              Callback<T*, const T* const*, Index> run) {
    bool flat = out.is_dense();
    for (int k = 0; k < count; ++k) flat = flat && inputs[k].same_layout(out);
    if (flat) return map_flat(out.data, inputs, count, out.size(), run);

    Layout layouts[Walk::max_operands] = {out};
    for (int k = 0; k < count; ++k) layouts[k + 1] = inputs[k].Layout::broadcast_to(out.shape);
    if (out.size() == 0) return;
    const Walk walk(layouts, count + 1);
    // Transposing an operand in tiles first is several times faster than gathering from it.
    for (int k = 0; k < count && walk.step(0) == 1; ++k) {
        if (walk.step(k + 1) < 4 || inputs[k].shape != out.shape || !inputs[k].is_dense()) continue;
        const Scratch<T> memory(out.size());
        const Array<T> copy = {memory.data(), out.compacted()};
        copy_into(copy, inputs[k]);
        In<T> replaced[Walk::max_operands];
        for (int j = 0; j < count; ++j) replaced[j] = j == k ? In<T>(copy) : inputs[j];
        return map_runs(out, replaced, count, run);
    }
    map_strided(out.data, inputs, walk, run);
}

template void map_runs(const Array<float>&, const In<float>*, int,
                       Callback<float*, const float* const*, Index>);
template void map_runs(const Array<double>&, const In<double>*, int,
                       Callback<double*, const double* const*, Index>);
template void map_runs(const Array<Index>&, const In<Index>*, int,
                       Callback<Index*, const Index* const*, Index>);

}  // namespace lucid
