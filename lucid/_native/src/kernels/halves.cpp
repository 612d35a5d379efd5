// Products and arithmetic that read and write 16-bit floats, and work in float32.
#include "core/gemm_dots.h"
#include "core/kernel.h"

namespace lucid {
namespace {

template <class Stored>
void multiply_vectors(Matrix<const float> a, Matrix<const Half> rows, Matrix<float> c,
                      const float* bias) {
    const Matrix<const Stored> y = {reinterpret_cast<const Stored*>(rows.data), rows.rows,
                                    rows.columns, rows.row_step};
    multiply_by_dots(a, y, c, {.bias = bias}, false);
}

// Widens a block of b whose rows or columns are contiguous, and keeps them so.
Matrix<const float> widened_block(Matrix<const Half> b, bool bfloat, float* memory) {
    const bool by_rows = b.column_step == 1;
    const Matrix<const Half> lines = by_rows ? b : b.transposed();
    const Index step = round_up(lines.columns, 16);
    for (Index i = 0; i < lines.rows; ++i)
        widen(memory + i * step, &lines(i, 0), lines.columns, bfloat);
    const Matrix<const float> wide = {memory, lines.rows, lines.columns, step};
    return by_rows ? wide : wide.transposed();
}

// Each task takes some columns of b, and widens no more of them at once than stays in the cache.
void multiply_by_blocks(Matrix<const float> a, Matrix<const Half> b, bool bfloat, Matrix<float> c,
                        const float* bias) {
    constexpr Index unit = std::max<Index>(panel_width<float>, 16), deepest = 512;
    constexpr Index widest = unit == 16 ? 96 : 2 * unit;
    const bool by_dots = b.row_step == 1 && a.column_step == 1 && a.rows <= 4;
    const Index grain = grain_for(std::min<Index>(a.rows + 4, 1 << 14) * (b.rows / 8 + 1) * unit);
    const Chunks chunks(ceil_div(b.columns, unit), grain, b.rows * b.columns < 1 << 20 ? 2 : 8);
    parallel_tasks(chunks.count, [&](Index i) {
        const Index first = chunks.begin(i) * unit,
                    last = std::min(chunks.end(i) * unit, b.columns);
        if (by_dots) {
            return (
                bfloat
                    ? multiply_vectors<BFloat16>
                    : multiply_vectors<Float16>)(a,
                                                 b.column_range(first, last - first).transposed(),
                                                 c.column_range(first, last - first),
                                                 bias ? bias + first : nullptr);
        }
        const Scratch<float> memory(deepest * widest);
        const Index depth = round_up(ceil_div(b.rows, ceil_div(b.rows, deepest)), 16);
        for (Index j = first; j < last; j += widest) {
            const Index width = std::min(widest, last - j);
            for (Index k = 0; k < b.rows; k += depth) {
                const Index terms = std::min(depth, b.rows - k);
                const auto block = b.row_range(k, terms).column_range(j, width);
                gemm_serial(a.column_range(k, terms), widened_block(block, bfloat, memory.data()),
                            c.column_range(j, width),
                            {.bias = bias && k == 0 ? bias + j : nullptr, .accumulate = k > 0});
            }
        }
    });
}

Result linear_halves(In<Half> a, In<Half> weight, std::optional<In<Half>> bias, bool bfloat) {
    if (a.ndim() == 0 || weight.ndim() != 2 || a.shape[-1] != weight.shape[1]) return decline;
    const In<Half> b = weight.permuted({1, 0});
    if (a.size() == 0 || b.size() == 0 || (bias && bias->shape != Dims{b.shape[1]})) return decline;
    const Index depth = b.shape[0], columns = b.shape[1], rows = a.size() / depth;
    Dims shape = a.shape;
    shape[-1] = columns;
    const Array<float> out = empty<float>(shape);
    const Matrix<float> c = {out.data, rows, columns, columns};
    const Matrix<const float> x =
        matrix_of(widened(a.ndim() == 2 ? a : contiguous(a).reshaped({rows, depth}), bfloat));
    const float* offsets = bias ? widened(contiguous(*bias), bfloat).data : nullptr;
    // A b that is small beside the others is quickly widened, and threads then share work better.
    if (b.size() <= a.size() + out.size() || (b.strides[0] != 1 && b.strides[1] != 1)) {
        gemm<float>(x, matrix_of(widened(b, bfloat)), c, {.bias = offsets});
    } else {
        multiply_by_blocks(x, matrix_of(b), bfloat, c, offsets);
    }
    return narrowed(out, bfloat);
}
LUCID_KERNEL(linear_halves, linear_halves);

void combine(char sign, float* out, const float* a, const float* b, Index count) {
    const auto run = [=](auto f) {
        vector_loop<float>(count, [=](auto at) { at.store(out, f(at.load(a), at.load(b))); });
    };
    if (sign == '+') run([](Floats x, Floats y) { return x + y; });
    if (sign == '-') run([](Floats x, Floats y) { return x - y; });
    if (sign == '*') run([](Floats x, Floats y) { return x * y; });
    if (sign == '/') run([](Floats x, Floats y) { return x / y; });
}

bool is_sign(std::string_view sign) {
    return sign == "+" || sign == "-" || sign == "*" || sign == "/";
}

Result with_array(std::string_view sign, In<Half> a, In<Half> b, bool bfloat) {
    Dims shape = a.shape;
    if (!is_sign(sign) || !broadcast_shapes(shape, b.shape)) return decline;
    return map_halves({a, b}, bfloat, [&](float* out, const float* const* x, Index count) {
        combine(sign[0], out, x[0], x[1], count);
    });
}

Result with_number(std::string_view sign, In<Half> a, float b, bool bfloat) {
    if (!is_sign(sign)) return decline;
    return map_halves({a}, bfloat, [&](float* out, const float* const* x, Index count) {
        vector_loop<float>(count, [=](auto at) { at.store(out, splat(b)); });
        combine(sign[0], out, x[0], out, count);
    });
}

Result with_single(std::string_view sign, In<Half> a, In<float> b, bool bfloat) {
    return b.ndim() == 0 ? with_number(sign, a, *b.data, bfloat) : decline;
}
LUCID_KERNEL(combine_halves, with_array, with_number, with_single);

}  // namespace
}  // namespace lucid
