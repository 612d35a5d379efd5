// The linear maps of Winograd's convolution. A line of n inputs and a kernel of r taps give
// n - r + 1 outputs from n products, one for each of n points:
//
//     outputs = collect(weigh(evaluate(taps)) * spread(inputs))
//
// The points are 0, pairs of opposite sign, and infinity, in that order.
#pragma once

#include <array>

#include "core/simd.h"

namespace lucid::conv::winograd {

template <int n>
using Line = std::array<Vec<float>, n>;

// The positive points. Those for six are exact in binary and keep the rounding errors small.
constexpr float point(int n, int pair) { return n == 4 ? 1 : pair == 0 ? 0.625f : 1.5f; }

constexpr float power(float x, int exponent) { return exponent ? x * power(x, exponent - 1) : 1; }

// Calls body(i) for each i below `count`, with i a constant.
template <int count, class Body>
LUCID_INLINE void unrolled(Body body) {
    [&]<int... i>(std::integer_sequence<int, i...>) {
        (body(std::integral_constant<int, i>()), ...);
    }(std::make_integer_sequence<int, count>());
}

// Takes `d` times the coefficients of the polynomial whose roots are all the other points.
LUCID_INLINE Line<4> spread(const Line<4>& d) {
    return {d[0] - d[2], d[2] + d[1], d[2] - d[1], d[3] - d[1]};
}

LUCID_INLINE Line<6> spread(const Line<6>& d) {
    constexpr float a = point(6, 0), b = point(6, 1), aa = a * a, bb = b * b;
    const Vec<float> even_a = d[4] - bb * d[2], odd_a = d[3] - bb * d[1];
    const Vec<float> even_b = d[4] - aa * d[2], odd_b = d[3] - aa * d[1];
    return {aa * bb * d[0] - (aa + bb) * d[2] + d[4],
            even_a + a * odd_a,
            even_a - a * odd_a,
            even_b + b * odd_b,
            even_b - b * odd_b,
            aa * bb * d[1] - (aa + bb) * d[3] + d[5]};
}

// Divides by the value of each of those polynomials at its own point.
LUCID_INLINE Line<4> weigh(const Line<4>& m) { return {m[0], m[1] * 0.5f, m[2] * 0.5f, m[3]}; }

LUCID_INLINE Line<6> weigh(const Line<6>& m) {
    constexpr float aa = power(point(6, 0), 2), bb = power(point(6, 1), 2);
    constexpr float zero = 1 / (aa * bb), a = 0.5f / (aa * (aa - bb)), b = 0.5f / (bb * (bb - aa));
    return {m[0] * zero, m[1] * a, m[2] * a, m[3] * b, m[4] * b, m[5]};
}

// The value at each point of the polynomial with coefficients `g`.
template <int n, int length>
LUCID_INLINE Line<n> evaluate(const Line<length>& g) {
    Line<n> values;
    values[0] = g[0], values[n - 1] = g[length - 1];
    unrolled<n / 2 - 1>([&](auto pair) {
        constexpr float p = point(n, pair);
        Vec<float> halves[] = {g[0], g[1]};
        unrolled<length - 2>([&](auto i) {
            constexpr float factor = power(p, (i + 2) / 2 * 2);
            halves[i % 2] += factor * g[i + 2];
        });
        values[2 * pair + 1] = halves[0] + p * halves[1];
        values[2 * pair + 2] = halves[0] - p * halves[1];
    });
    return values;
}

// The transpose of `evaluate`.
template <int length, int n>
LUCID_INLINE Line<length> collect(const Line<n>& m) {
    Line<length> y;
    unrolled<n / 2 - 1>([&](auto pair) {
        const Vec<float> plus = m[2 * pair + 1], minus = m[2 * pair + 2];
        unrolled<length>([&, pair](auto i) {
            constexpr float factor = power(point(n, decltype(pair)::value), i);
            const Vec<float> term = factor * (i % 2 ? plus - minus : plus + minus);
            y[i] = pair == 0 ? term : y[i] + term;
        });
    });
    y[0] += m[0], y[length - 1] += m[n - 1];
    return y;
}

// Maps the rows and then the columns of a square, whose elements in C order come from get(i), and
// hands the elements of the result to put(i, value).
template <int to, int from, class Get, class Map, class Put>
LUCID_INLINE void both_ways(Get get, Map map, Put put) {
    std::array<Line<from>, to> columns;
    const auto map_row = [&](int i) __attribute__((always_inline)) {
        Line<from> line;
        LUCID_UNROLL
        for (int j = 0; j < from; ++j) line[j] = get(i * from + j);
        const Line<to> row = map(line);
        LUCID_UNROLL
        for (int j = 0; j < to; ++j) columns[j][i] = row[j];
    };
    if constexpr (from < 6) {
        unrolled<from>(map_row);
    } else {
#pragma GCC unroll 1  // so many vectors do not fit in registers, and compilers spill them badly
        for (int i = 0; i < from; ++i) map_row(i);
    }
    LUCID_UNROLL
    for (int j = 0; j < to; ++j) {
        const Line<to> column = map(columns[j]);
        LUCID_UNROLL
        for (int i = 0; i < to; ++i) put(i * to + j, column[i]);
    }
}

}  // namespace lucid::conv::winograd
