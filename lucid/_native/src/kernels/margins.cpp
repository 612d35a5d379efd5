// The hinge loss over all pairs of a target class and another.
#include "core/kernel.h"

namespace lucid {
namespace {

template <class T>
Result pair_margins(In<T> scores, In<Index> labels) {
    if (scores.ndim() != 2 || labels.shape != scores.shape) return decline;
    const Index rows = scores.shape[0], width = scores.shape[1], room = round_up(width, lanes<T>);
    const T* const all = contiguous(scores).data;
    const Index* const lists = contiguous(labels).data;
    const auto losses = empty<T>({rows}), slopes = empty<T>(scores.shape);
    parallel_for(rows, grain_for(4 * width), [&](Index begin, Index end) {
        const Scratch<T> is_other(room), counts(room);
        for (Index r = begin; r < end; ++r) {
            const T* const x = all + r * width;
            const Index* const list = lists + r * width;
            std::fill_n(counts.data(), room, T(0));
            std::fill(std::fill_n(is_other.data(), width, T(1)), is_other.data() + room, T(0));
            Index listed = 0;
            for (; listed < width && list[listed] != -1; ++listed) {
                require_index(list[listed], width);
                is_other[list[listed]] = 0;
            }
            double total = 0;
            for (Index k = 0; k < listed; ++k) {
                const T reach = 1 - x[list[k]];
                Vec<T> sum = {}, count = {};
                vector_loop<T>(width, [&](auto at) {
                    const Vec<T> gap =
                        load(&is_other[at.index]) != 0 ? reach + at.load(x) : Vec<T>{};
                    const Vec<T> hit = gap > 0 ? splat<T>(1) : Vec<T>{};
                    sum += max(Vec<T>{}, gap), count += hit;
                    store(&counts[at.index], load(&counts[at.index]) + hit);
                });
                total += reduce_sum(sum);
                counts[list[k]] -= reduce_sum(count);
            }
            losses.data[r] = T(total);
            std::copy_n(counts.data(), width, slopes.data + r * width);
        }
    });
    return {losses, slopes};
}

LUCID_KERNEL(pair_margins, pair_margins<float>, pair_margins<double>);

}  // namespace
}  // namespace lucid
