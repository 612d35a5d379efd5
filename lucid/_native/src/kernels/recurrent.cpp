// The time loop of RNN, LSTM and GRU layers. lucid/_backend/twins/recurrent.py defines it.
#include "core/gemm.h"
#include "kernels/lines.h"

namespace lucid {
namespace {

enum Cell { rnn_tanh, rnn_relu, lstm, gru };

using Rows = Matrix<float>;
using ConstRows = Matrix<const float>;
using Optional = std::optional<In<float>>;

// Some of the sequences at one time step: rows of the packed arrays, and of the state.
struct Slice {
    Index row, sequence, count;

    Slice part(Index begin, Index end) const {
        return {row + begin, sequence + begin, end - begin};
    }
};

// The checked sizes of a layer, and the order of its steps.
struct Layer {
    Cell cell;
    Index batch, width, gate_width, rows = 0;
    std::vector<Slice> steps;

    Layer(int kind, const std::vector<Index>& batch_sizes, bool reverse, const In<float>& h,
          const In<float>& w_hh) {
        require(kind >= rnn_tanh && kind <= gru && h.ndim() == 2,
                "unknown cell, or a state that is not 2-D");
        cell = Cell(kind), batch = h.shape[0], width = h.shape[1];
        gate_width = width * (cell == lstm ? 4 : cell == gru ? 3 : 1);
        require(w_hh.shape == Dims{gate_width, width}, "w_hh does not match the state");
        for (const Index size : batch_sizes) {
            require(size >= 0 && size <= batch, "a batch size exceeds the state's");
            steps.push_back({rows, 0, size});
            rows += size;
        }
        if (reverse) std::reverse(steps.begin(), steps.end());
    }

    Rows checked(const Array<float>& x, Index height, Index columns) const {
        require(x.shape == Dims{height, columns}, "an array does not match the layer");
        return {x.data, height, columns, columns};
    }
    const float* checked(const Optional& x, const Dims& shape) const {
        require(x && x->shape == shape, "an array does not match the layer");
        return contiguous(*x).data;
    }
    Array<float> copy_of_state(const Optional& x) const {
        require(x && x->shape == Dims{batch, width}, "a state does not match the layer");
        const auto copy = empty<float>(x->shape);
        copy_into(copy, *x);
        return copy;
    }
};

// The product with the recurrent weights, which are packed once if several steps will use them.
class HiddenProduct {
  public:
    HiddenProduct(const Layer& layer, ConstRows weights)
        : weights_(weights),
          reused_(layer.steps.size() > 2),
          memory_(reused_ ? Packed<float>::size_for(weights.rows, weights.columns) : 0),
          packed_(reused_ ? pack<float>(weights, memory_.data()) : Packed<float>{}) {}

    bool reused() const { return reused_; }
    void operator()(ConstRows a, Rows c, const Epilogue<float>& epilogue, bool threaded) const {
        if (!reused_) return gemm(a, weights_, c, epilogue);
        threaded ? gemm(a, packed_, c, epilogue) : gemm_serial(a, packed_, c, epilogue);
    }

  private:
    const ConstRows weights_;
    const bool reused_;
    const Scratch<float> memory_;
    const Packed<float> packed_;
};

// Calls step(slice, threaded) for every step in order. Sequences are independent, so if there are
// enough, each thread takes its own through all of time and never waits for another. But then
// each reads all the weights; when those would not stay in its cache, threads share every step.
void for_each_step(const Layer& layer, const HiddenProduct& product, Callback<Slice, bool> step) {
    constexpr Index cached_weights = 1 << 17, rows_that_hide_a_miss = 16;
    const Index threads = thread_count(), weights = layer.width * layer.gate_width;
    const bool worthwhile = product.reused() && layer.rows >= grain_for(weights / 8 + layer.width);
    const bool fits = weights <= cached_weights || layer.batch >= rows_that_hide_a_miss * threads;
    const Index tasks = std::min(threads, layer.batch);
    if (!(worthwhile && fits && tasks > 1)) {
        for (const Slice& slice : layer.steps) step(slice, true);
        return;
    }
    // Equal shares of the rows: the first sequences are the longest.
    std::vector<Index> cuts(tasks + 1, layer.batch);
    for (Index task = 0, cut = 0, before = 0; task < tasks; ++task) {
        for (; before * tasks < layer.rows * task; ++cut) {
            for (const Slice& slice : layer.steps) before += slice.count > cut;
        }
        cuts[task] = cut;
    }
    parallel_tasks(tasks, [&](Index task) {
        for (const Slice& slice : layer.steps) {
            const Index end = std::min(slice.count, cuts[task + 1]);
            if (cuts[task] < end) step(slice.part(cuts[task], end), false);
        }
    });
}

// Calls body(row, sequence) for each row of the slice.
void for_each_row(const Layer& layer, Slice slice, bool threaded, Callback<Index, Index> body) {
    const auto run = [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) body(slice.row + i, slice.sequence + i);
    };
    threaded ? parallel_for(slice.count, grain_for(4 * layer.gate_width), run)
             : run(0, slice.count);
}

// One row of a step, `n` units wide. `gates` holds the input term, and receives the activations.
struct ForwardRow {
    Index n;
    float *gates, *h, *c, *out, *previous, *memo;
    const float *hidden, *bias;
};

LUCID_INTERLEAVED void step_forward(Cell cell, const ForwardRow row) {
    const Index n = row.n;
    vector_loop<float>(n, [&](auto at) {
        const auto given = [&](int k) {
            return at.load(row.gates + k * n) + at.load(row.bias + k * n);
        };
        const auto hidden = [&](int k) { return at.load(row.hidden + k * n); };
        const auto keep = [&](int k, Floats gate) {
            return at.store(row.gates + k * n, gate), gate;
        };
        const Floats h = at.load(row.h);
        Floats next;
        if (cell == lstm) {
            const Floats i = sigmoid(given(0) + hidden(0)), f = sigmoid(given(1) + hidden(1));
            const Floats g = tanh(given(2) + hidden(2)), o = sigmoid(given(3) + hidden(3));
            const Floats c = at.load(row.c), next_c = f * c + i * g;
            keep(0, i), keep(1, f), keep(2, g), keep(3, o);
            at.store(row.memo, c);
            at.store(row.c, next_c);
            next = o * tanh(next_c);
        } else if (cell == gru) {
            const Floats r = keep(0, sigmoid(given(0) + hidden(0))),
                         z = keep(1, sigmoid(given(1) + hidden(1)));
            const Floats candidate = keep(2, tanh(given(2) + r * hidden(2)));
            at.store(row.memo, hidden(2));
            next = candidate + z * (h - candidate);
        } else {
            const Floats total = given(0) + hidden(0);
            next = keep(0, cell == rnn_tanh ? tanh(total) : total <= 0.0f ? Floats{} : total);
        }
        at.store(row.previous, h);
        at.store(row.h, next);
        at.store(row.out, next);
    });
}

// `d_h` is left holding the part of the last step's gradient that bypasses the weights.
struct BackwardRow {
    Index n;
    float *d_gates, *d_hidden, *d_h, *d_c;
    const float *d_out, *gates, *previous, *memo;
};

void step_backward(Cell cell, const BackwardRow row) {
    const Index n = row.n;
    vector_loop<float>(n, [&](auto at) {
        const auto gate = [&](int k) { return at.load(row.gates + k * n); };
        const Floats d_h = at.load(row.d_out) + at.load(row.d_h);
        Floats bypass = {};
        if (cell == lstm) {
            const Floats i = gate(0), f = gate(1), g = gate(2), o = gate(3), c = at.load(row.memo);
            const Floats squashed = tanh(f * c + i * g);
            const Floats d_c = at.load(row.d_c) + d_h * o * (1.0f - squashed * squashed);
            at.store(row.d_gates, d_c * g * i * (1.0f - i));
            at.store(row.d_gates + n, d_c * c * f * (1.0f - f));
            at.store(row.d_gates + 2 * n, d_c * i * (1.0f - g * g));
            at.store(row.d_gates + 3 * n, d_h * squashed * o * (1.0f - o));
            at.store(row.d_c, d_c * f);
        } else if (cell == gru) {
            const Floats r = gate(0), z = gate(1), candidate = gate(2);
            const Floats d_n = d_h * (1.0f - z) * (1.0f - candidate * candidate);
            const Floats d_r = d_n * at.load(row.memo) * r * (1.0f - r);
            const Floats d_z = d_h * (at.load(row.previous) - candidate) * z * (1.0f - z);
            at.store(row.d_gates, d_r), at.store(row.d_hidden, d_r);
            at.store(row.d_gates + n, d_z), at.store(row.d_hidden + n, d_z);
            at.store(row.d_gates + 2 * n, d_n), at.store(row.d_hidden + 2 * n, d_n * r);
            bypass = d_h * z;
        } else {
            const Floats y = gate(0);
            at.store(row.d_gates, cell == rnn_tanh ? d_h * (1.0f - y * y)
                                  : y <= 0.0f      ? Floats{}
                                                   : d_h);
        }
        at.store(row.d_h, bypass);
    });
}

template <class T>
std::optional<T> only_if(bool condition, const T& value) {
    return condition ? std::optional(value) : none;
}

Result recurrence(int cell, const std::vector<Index>& batch_sizes, bool reverse,
                  Array<float> projected, In<float> first_h, Optional first_c, In<float> w_hh,
                  Optional b_ih, Optional b_hh, Optional w_hr) {
    if (w_hr || !projected.is_contiguous()) return decline;
    const Layer layer(cell, batch_sizes, reverse, first_h, w_hh);
    const Index n = layer.width, gate_width = layer.gate_width;
    const bool has_c = layer.cell == lstm, has_memo = has_c || layer.cell == gru;
    const Rows gates = layer.checked(projected, layer.rows, gate_width);
    const float* bias = b_ih ? layer.checked(b_ih, {gate_width}) : zeros<float>({gate_width}).data;
    const Epilogue<float> hidden_bias = {.bias =
                                             b_hh ? layer.checked(b_hh, {gate_width}) : nullptr};
    const auto h = layer.copy_of_state(first_h), c = has_c ? layer.copy_of_state(first_c) : h;
    const auto out = empty<float>({layer.rows, n}), previous = empty<float>(out.shape);
    const auto memo = has_memo ? empty<float>(out.shape) : previous;
    const Rows hidden = matrix_of(empty<float>({layer.batch, gate_width}));

    const HiddenProduct product(layer, matrix_of(w_hh).transposed());
    for_each_step(layer, product, [&](Slice slice, bool threaded) {
        product(matrix_of(h).row_range(slice.sequence, slice.count),
                hidden.row_range(slice.sequence, slice.count), hidden_bias, threaded);
        for_each_row(layer, slice, threaded, [&](Index row, Index sequence) {
            step_forward(layer.cell,
                         {n, &gates(row, 0), h.data + sequence * n, c.data + sequence * n,
                          out.data + row * n, previous.data + row * n, memo.data + row * n,
                          &hidden(sequence, 0), bias});
        });
    });
    return {out, h, only_if(has_c, c), none, previous, only_if(has_memo, memo)};
}

Result recurrence_backward(int cell, const std::vector<Index>& batch_sizes, bool reverse,
                           In<float> grad, In<float> last_d_h, Optional last_d_c,
                           In<float> saved_gates, In<float> saved_previous, Optional saved_memo,
                           In<float> w_hh, Optional w_hr) {
    if (w_hr) return decline;
    const Layer layer(cell, batch_sizes, !reverse, last_d_h, w_hh);
    const Index n = layer.width, gate_width = layer.gate_width;
    const bool has_c = layer.cell == lstm, has_memo = has_c || layer.cell == gru;
    const float* d_out = layer.checked(grad, {layer.rows, n});
    const float* gates = layer.checked(saved_gates, {layer.rows, gate_width});
    const float* previous = layer.checked(saved_previous, {layer.rows, n});
    const float* memo = has_memo ? layer.checked(saved_memo, {layer.rows, n}) : previous;
    const auto d_h = layer.copy_of_state(last_d_h),
               d_c = has_c ? layer.copy_of_state(last_d_c) : d_h;
    const auto d_gates = empty<float>({layer.rows, gate_width});
    const auto d_hidden = layer.cell == gru ? empty<float>(d_gates.shape) : d_gates;

    const HiddenProduct product(layer, matrix_of(w_hh));
    for_each_step(layer, product, [&](Slice slice, bool threaded) {
        for_each_row(layer, slice, threaded, [&](Index row, Index sequence) {
            step_backward(layer.cell,
                          {n, d_gates.data + row * gate_width, d_hidden.data + row * gate_width,
                           d_h.data + sequence * n, d_c.data + sequence * n, d_out + row * n,
                           gates + row * gate_width, previous + row * n, memo + row * n});
        });
        product(matrix_of(d_hidden).row_range(slice.row, slice.count),
                matrix_of(d_h).row_range(slice.sequence, slice.count), {.accumulate = true},
                threaded);
    });
    return {d_gates, only_if(layer.cell == gru, d_hidden), d_h, only_if(has_c, d_c), none};
}

}  // namespace

LUCID_KERNEL(recurrence, recurrence);
LUCID_KERNEL(recurrence_backward, recurrence_backward);

}  // namespace lucid
