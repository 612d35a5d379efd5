#include "kernels/convolution/correlate.h"

#include "kernels/convolution/gathered.h"

namespace lucid::conv {
namespace {

// The rows of a packed weight that are used for a whole block before moving on to the next.
constexpr Index rows_per_pass = 576;

void correlate_directly(const Correlation& problem) {
    const Images<const float>& x = problem.x;
    const Images<float>& out = problem.out;
    const Panels panels(x.channels, out.channels, problem.filters.groups, problem.stencil);
    const Schedule schedule(out.size, panels, pixels_per_block(x.channels, problem.stencil));
    const Index passes = ceil_div(panels.depth, rows_per_pass);

    // A weight that is used only once or twice is packed as it is needed, and stays in cache.
    const Packer packer(problem.filters, panels, problem.stencil);
    const bool shared = schedule.blocks.count() > 2;
    const Scratch<float> packed(shared ? panels.packed_size() : 0);
    if (shared) packer.pack_all(packed.data());

    schedule.run([&](const Box& box, Index begin, Index end) {
        const Patches patches(panels.inputs_of(x, begin, end), problem.stencil, box,
                              panels.depthwise);
        const Scratch<Index> steps(panels.depth), targets(volume(box.size));
        const Scratch<float> own(shared ? 0 : rows_per_pass * panel_width);
        patches.fill_steps(steps.data(), panels.group_inputs);
        fill_offsets(targets.data(), box.size, out.strides, out.offset(box.first));

        const Index first_input = panels[begin].input;
        for (Index i = begin; i < end; ++i) {
            const Panels::Panel panel = panels[i];
            for (Index pass = 0; pass < passes; ++pass) {
                const Index k = pass * panels.depth / passes;
                const Index depth = (pass + 1) * panels.depth / passes - k;
                if (!shared) packer.pack(own.data(), panel, k, depth);
                multiply({.rows = volume(box.size),
                          .depth = depth,
                          .columns = panel.columns,
                          .a = patches.data() + (panel.input - first_input),
                          .a_rows = patches.pixels(),
                          .a_steps = &steps[k],
                          .b = shared ? &packed[panel.offset + k * panel.stride] : own.data(),
                          .b_stride = panel.stride,
                          .c = out.data + panel.output,
                          .c_rows = targets.data(),
                          .accumulate = pass > 0,
                          .bias = problem.bias && pass == 0 ? problem.bias + panel.output : nullptr,
                          .lanewise = panels.depthwise});
            }
        }
    });
}

// With one tap that falls on each pixel, it is a matrix product.
bool correlate_pointwise(const Correlation& problem) {
    const auto x = pixel_rows(problem.x);
    const auto out = pixel_rows(problem.out);
    const Filters& filters = problem.filters;
    if (!x || !out || filters.groups > 1 || problem.x.size != problem.out.size) return false;
    if (!problem.stencil.is_pointwise()) return false;
    gemm(*x, {filters.data, x->columns, out->columns, filters.per_input, filters.per_output}, *out,
         {.bias = problem.bias});
    return true;
}

}  // namespace

void correlate(const Correlation& problem) {
    if (correlate_by_winograd(problem) || correlate_few_outputs(problem)) return;
    if (!correlate_pointwise(problem)) correlate_directly(problem);
}

Schedule::Schedule(const Point& size, const Panels& all, Index most_pixels)
    : panels(all.count()),
      wanted(tasks_for(double(volume(size)) * double(all.packed_size()))),
      blocks(size,
             std::min(most_pixels, std::max<Index>(48, volume(size) / ceil_div(wanted, panels)))),
      splits(std::min(panels, ceil_div(wanted, blocks.count()))) {}

void Schedule::run(Callback<const Box&, Index, Index> body) const {
    parallel_tasks(blocks.count() * splits, [&](Index task) {
        const Index split = task % splits;
        body(blocks[task / splits], split * panels / splits, (split + 1) * panels / splits);
    });
}

}  // namespace lucid::conv
