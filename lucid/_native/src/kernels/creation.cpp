// Evenly spaced numbers.
#include "core/kernel.h"

namespace lucid {
namespace {

// `f` turns a vector of places into values.
template <class T, class Place, class F>
Result filled(Index count, F f) {
    const auto out = empty<T>({count});
    parallel_for(count, elements_per_task, [&](Index begin, Index end) {
        Vec<Place> places = iota<Place>() + Place(begin);
        vector_loop<Place>(end - begin, [&places, f, to = out.data + begin](auto at) {
            const auto values = convert<T>(f(places));
            std::memcpy(to + at.index, &values, at.count * sizeof(T));
            places += lanes<Place>;
        });
    });
    return out;
}

// Whether whole numbers of these sizes, and their sums, are exact in a double.
bool are_modest(double a, double b) { return std::abs(a) < 0x1p52 && std::abs(b) < 0x1p52; }

Result real_steps(std::string_view dtype, Index count, double start, double step,
                  std::optional<double> last, std::optional<double> base) {
    const double reach = step * double(count), end = last.value_or(start + reach);
    if (count < 0 || !are_modest(start, reach) || !are_modest(step, end)) return decline;
    const auto spaced = [=, last_place = last ? double(count - 1) : -1](Doubles places) {
        const Doubles values = unfused(places * step) + start;
        return places == last_place ? splat(end) : values;
    };
    const auto fill = [&](auto f) -> Result {
        if (dtype == "float32") return filled<float, double>(count, f);
        if (dtype == "float64") return filled<double, double>(count, f);
        if (dtype == "int64") return filled<Index, double>(count, f);
        return decline;
    };
    if (!base) return fill(spaced);
#ifdef __MINGW32__  // whose `pow` is off by hundreds of units, so NumPy's serves
    return decline;
#endif
    const auto power = [radix = *base](double exponent) { return std::pow(radix, exponent); };
    if (dtype == "int64" && !(*base > 0 && are_modest(power(start), power(end)))) return decline;
    return fill([=](Doubles places) { return each_lane(spaced(places), power); });
}

Result whole_steps(std::string_view dtype, Index count, Index start, Index step,
                   std::optional<double> last, std::optional<double> base) {
    if (dtype != "int64" || count < 0 || last || base)
        return real_steps(dtype, count, double(start), double(step), last, base);
    using Word = std::uint64_t;
    return filled<Index, Word>(count,
                               [=](auto places) { return places * Word(step) + Word(start); });
}

LUCID_KERNEL(evenly_spaced, whole_steps, real_steps);

}  // namespace
}  // namespace lucid
