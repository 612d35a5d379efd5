// Sines and cosines, of angles of any size.
#pragma once

#include "core/vmath.h"

namespace lucid {

// Returns an angle's distance from a whole number of quarter turns, and sets the last two bits of
// that number. It is slow, and exact at any size, which MinGW's own sine is not.
double far_remainder(double angle, int& quarter_turns);

template <Vector V>
class Angle {
    using T = Element<V>;
    using Counts = Vec<std::make_unsigned_t<Bits<T>>>;

  public:
    LUCID_INLINE explicit Angle(V x) {
        // Adding this leaves a whole number in the low bits.
        constexpr T rounder = 1.5 / std::numeric_limits<T>::epsilon();
        const V shifted = x * T(0.6366197723675814) + rounder;
        quarter_turns_ = (Counts)shifted;
        // The remainder is taken in double, by short parts of pi / 2, to stay exact near the zeros.
        using Wide = Vec<double, lanes<T>>;
        const Wide n = __builtin_convertvector(shifted - rounder, Wide);
        Wide rest = __builtin_convertvector(x, Wide) - n * 0x1.921fb544p0;
        if constexpr (sizeof(T) == 4) {
            rest -= n * 6.077100506506192e-11;
        } else {
            rest = rest - n * 0x1.0b4611a6p-34 - n * 0x1.3198a2ep-69 - n * 0x1.b839a252049c1p-104;
        }
        V r = __builtin_convertvector(rest, V);
        if (any(abs(x) > T(1e5))) [[unlikely]] {
            for (int i = 0, turns = 0; i < lanes<T>; ++i) {
                if (!(std::abs(x[i]) > 1e5)) continue;
                r[i] = T(far_remainder(x[i], turns));
                quarter_turns_[i] = turns;
            }
        }
        const V r2 = r * r;
        if constexpr (sizeof(T) == 4) {
            odd_ = r * polynomial(r2, 1.0f, -1.0f / 6, 1.0f / 120, -1.0f / 5040, 1.0f / 362880);
            even_ =
                polynomial(r2, 1.0f, -0.5f, 1.0f / 24, -1.0f / 720, 1.0f / 40320, -1.0f / 3628800);
        } else {
            odd_ = copysign(r + r * r2 *
                                    polynomial(r2, -0.16666666666666666, 0.008333333333330946,
                                               -0.000198412698367542, 2.7557316100283695e-06,
                                               -2.5051131372218632e-08, 1.5918095236696267e-10),
                            r);
            even_ = polynomial(r2, 1.0, -0.5, 0.041666666666666664, -0.0013888888888887395,
                               2.480158729876295e-05, -2.755731727031051e-07, 2.087614597263508e-09,
                               -1.1382611119025628e-11);
        }
    }

    // The sine, after so many more quarter turns.
    LUCID_INLINE V sine(int further) const {
        const Counts quadrant = quarter_turns_ + further;
        const V y = (quadrant & 1) != 0 ? even_ : odd_;
        return (quadrant & 2) != 0 ? -y : y;
    }

  private:
    Counts quarter_turns_;
    V odd_, even_;
};

}  // namespace lucid
