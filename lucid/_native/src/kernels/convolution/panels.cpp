#include "kernels/convolution/panels.h"

#include "kernels/convolution/gathered.h"

namespace lucid::conv {

constexpr Index width = lanes<float>;

Panels::Panels(Index inputs, Index outputs, Index group_count, const Stencil& stencil)
    : depthwise(group_count > 1 && inputs == group_count && outputs == group_count),
      groups(depthwise ? 1 : group_count),
      group_inputs(inputs / group_count),
      group_outputs(outputs / groups),
      padded_outputs(round_up(group_outputs, lanes<float>)),
      per_group(ceil_div(group_outputs, panel_width)),
      depth(group_inputs * volume(stencil.taps)) {}

Panels::Panel Panels::operator[](Index i) const {
    Panel panel;
    panel.group = i / per_group;
    panel.first = i % per_group * panel_width;
    panel.columns = std::min(panel_width, group_outputs - panel.first);
    panel.stride = round_up(panel.columns, lanes<float>);
    panel.output = panel.group * group_outputs + panel.first;
    panel.input = depthwise ? panel.output : panel.group * group_inputs;
    panel.offset = (panel.group * padded_outputs + panel.first) * depth;
    return panel;
}

Images<const float> Panels::inputs_of(Images<const float> x, Index begin, Index end) const {
    const Panel first = (*this)[begin], last = (*this)[end - 1];
    x.data += first.input;
    x.channels = last.input + (depthwise ? last.columns : group_inputs) - first.input;
    return x;
}

Packer::Packer(const Filters& filters, const Panels& panels, const Stencil& stencil)
    : filters_(filters), panels_(panels), steps_(panels.depth) {
    Point size = stencil.taps, strides = filters.per_tap;
    size[0] = panels.group_inputs;
    strides[0] = filters.per_input;
    fill_offsets(steps_.data(), size, strides);
}

void Packer::pack(float* to, const Panels::Panel& panel, Index first, Index count) const {
    const Index per_column = panels_.depthwise ? filters_.per_group : filters_.per_output;
    const float* from = filters_.data + panel.group * filters_.per_group + panel.first * per_column;
    const Index* steps = &steps_[first];
    const Index stride = panel.stride;
    for (Index k = 0, end; k < count; k = end) {
        // Rows whose sources all fit in one vector are moved together, by a transposition.
        Index low = steps[k], high = low;
        for (end = k + 1; end < count && per_column != 1; ++end) {
            if (std::max(high, steps[end]) - std::min(low, steps[end]) >= width) break;
            low = std::min(low, steps[end]), high = std::max(high, steps[end]);
        }
        for (Index j = 0; j < panel.columns; j += width) {
            const Index columns = std::min(width, panel.columns - j);
            const float* source = from + j * per_column;
            if (per_column == 1) {
                store(to + k * stride + j, load(source + low, columns));
            } else if (end - k > 2 && columns == width) {
                Vec<float> block[width];
                LUCID_UNROLL
                for (int i = 0; i < width; ++i) {
                    block[i] = load(source + i * per_column + low, high - low + 1);
                }
                transpose(block);
                for (Index i = k; i < end; ++i) store(to + i * stride + j, block[steps[i] - low]);
            } else {
                for (Index i = k; i < end; ++i) {
                    float* row = to + i * stride + j;
                    const float* column = source + steps[i];
                    store(row, Vec<float>{});
                    for (Index c = 0; c < columns; ++c) row[c] = column[c * per_column];
                }
            }
        }
    }
}

void Packer::pack_all(float* packed) const {
    const Index depth = panels_.depth, rows = 144, pieces = ceil_div(depth, rows);
    const Index grain = grain_for(std::min(rows, depth) * panels_[0].stride);
    parallel_for(panels_.count() * pieces, grain, [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) {
            const Panels::Panel panel = panels_[i / pieces];
            const Index k = i % pieces * rows;
            pack(packed + panel.offset + k * panel.stride, panel, k, std::min(rows, depth - k));
        }
    });
}

void unpack(float* weight, const float* packed, Index parts, const Panels& panels) {
    const Index pieces = ceil_div(panels.depth, width), part_size = panels.packed_size();
    const Index grain = grain_for(parts * width * panels[0].stride);
    parallel_for(panels.count() * pieces, grain, [&](Index begin, Index end) {
        for (Index piece = begin; piece < end; ++piece) {
            const Panels::Panel panel = panels[piece / pieces];
            const Index k = piece % pieces * width, count = std::min(width, panels.depth - k);
            for (Index j = 0; j < panel.columns; j += width) {
                Vec<float> block[width] = {};
                for (Index part = 0; part < parts; ++part) {
                    const float* from = packed + part * part_size + panel.offset + j;
                    for (Index i = 0; i < count; ++i)
                        block[i] += load(from + (k + i) * panel.stride);
                }
                transpose(block);
                for (Index i = 0; i < std::min(width, panel.columns - j); ++i) {
                    store(weight + (panel.output + j + i) * panels.depth + k, block[i], count);
                }
            }
        }
    });
}

}  // namespace lucid::conv
