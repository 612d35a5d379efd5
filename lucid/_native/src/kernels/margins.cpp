// The hinge loss over all pairs of a target class and another.
#include <atomic>

#include "core/kernel.h"

namespace lucid {
namespace {

bool fit(const Layout& scores, const Layout& labels) {
    return scores.ndim() == 2 && scores.shape[1] > 0 &&
           (labels.shape == scores.shape || labels.shape == Dims{scores.shape[0]});
}

// Sets each row's loss or, if `counts`, its derivatives. False if a class is out of range.
template <bool counts, class T>
bool compare(const In<T>& scores, const In<Index>& labels, T margin, T* out) {
    const Index width = scores.shape[1], room = round_up(width, lanes<T>);
    const bool single = labels.ndim() == 1;
    const Index most = single ? 1 : width;
    const T* const all = contiguous(scores).data;
    const Index* const lists = contiguous(labels).data;
    std::atomic<bool> valid = true;
    parallel_for(scores.shape[0], grain_for(4 * width), [&](Index begin, Index end) {
        const Scratch<T> is_other(room), hits(room);
        std::fill(std::fill_n(is_other.data(), width, T(1)), is_other.data() + room, T(0));
        for (Index r = begin; r < end; ++r) {
            const T* const x = all + r * width;
            const Index* const list = lists + r * most;
            Index listed = 0;
            for (; listed < most && (single || list[listed] != -1); ++listed) {
                if (list[listed] < 0 || list[listed] >= width) return void(valid = false);
                is_other[list[listed]] = 0;
            }
            if (counts) std::fill_n(hits.data(), room, T(0));
            double total = 0;
            for (Index k = 0; k < listed; ++k) {
                const T reach = margin - x[list[k]];
                Vec<T> sum = {};
                vector_loop<T>(width, [&](auto at) {
                    const Vec<T> gap =
                        load(&is_other[at.index]) != 0 ? reach + at.load(x) : Vec<T>{};
                    const Vec<T> hit = gap > 0 ? splat<T>(1) : Vec<T>{};
                    sum += counts ? hit : max(Vec<T>{}, gap);
                    if (counts) store(&hits[at.index], load(&hits[at.index]) + hit);
                });
                total += reduce_sum(sum);
                if (counts) hits[list[k]] -= reduce_sum(sum);
            }
            for (Index k = 0; k < listed; ++k) is_other[list[k]] = 1;
            if (counts) std::copy_n(hits.data(), width, out + r * width);
            if (!counts) out[r] = T(total / double(width));
        }
    });
    return valid;
}

// A class out of range is declined, so that the twin words the error.
template <class T>
Result pair_margins(std::string_view, In<T> scores, In<Index> labels, T margin,
                    std::string_view reduction) {
    if (!fit(scores, labels)) return decline;
    const Index rows = scores.shape[0];
    const auto losses = empty<T>({rows});
    if (!compare<false>(scores, labels, margin, losses.data)) return decline;
    if (reduction == "none") return losses;
    double total = 0;
    for (Index r = 0; r < rows; ++r) total += losses.data[r];
    const auto out = empty<T>({});
    *out.data = T(reduction == "mean" ? total / double(rows) : total);
    return out;
}
LUCID_KERNEL(pair_margins, pair_margins<float>, pair_margins<double>);

template <class T>
Result pair_margin_counts(std::string_view, In<T> scores, In<Index> labels, T margin) {
    if (!fit(scores, labels)) return decline;
    const auto out = empty<T>(scores.shape);
    return compare<true>(scores, labels, margin, out.data) ? Result(out) : Result(decline);
}
LUCID_KERNEL(pair_margin_counts, pair_margin_counts<float>, pair_margin_counts<double>);

}  // namespace
}  // namespace lucid
