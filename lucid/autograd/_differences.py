"""Judging a claimed slope by finite differences at many step sizes.

Round-off in a slope falls as the step grows, and the error from curvature rises. A gap between
the claimed and the measured slope is real only if it stays the same over several steps.
"""

import enum
import math
from dataclasses import dataclass

import numpy as np

#: The first step, as a share of the size of the inputs that move.
FIRST_STEP = 1e-6
ROUNDING = 2 * float(np.finfo(np.float64).eps)
#: Each step is this many times the one before, and this many lie below the first.
_RATIO, _BELOW = 8.0, 9
#: A change below this share of the function's largest value may be round-off inside it.
_FAINT = 1e-13


class Cause(enum.Enum):
    """Why a slope does not match."""

    SLOPE = "the function is smooth, and has another slope"
    KINK = "its slopes to the left and to the right differ"
    JUMP = "its value jumps"
    EDGE = "it raises on one side"
    RANDOM = "it does not repeat itself"
    STEP = "only the step or the tolerance that the caller chose is to blame"
    DEVICE = "the GPU's gradient is not the CPU's"


@dataclass(frozen=True)
class Probe:
    """A direction of length 1, which moves some elements of the flattened inputs."""

    places: np.ndarray
    direction: np.ndarray
    #: The typical size of those elements.
    scale: float

    @property
    def size(self) -> float:
        """The step that moves each element by its typical size."""
        return self.scale * math.sqrt(len(self.places))

    def steps(self) -> np.ndarray:
        """List steps from near the elements' precision up to a few percent of them, or of 1."""
        above = math.log(0.1 / FIRST_STEP, _RATIO) - math.log(min(self.scale, 1), _RATIO)
        return FIRST_STEP * self.size * _RATIO ** np.arange(-_BELOW, min(above, 60))


def _triples(values: np.ndarray) -> np.ndarray:
    return np.stack([values[:-2], values[1:-1], values[2:]])


def _wavering(values: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return, for each run of three steps, the spread of some values as a share of their size."""
    triples = _triples(values)
    spread = (np.ptp(triples, axis=0) + noise[:-2]) / np.abs(triples).min(0)
    return np.where(np.isnan(spread), np.inf, spread)


class Verdict:
    """What the differences along one probe say of the claimed slope of each output.

    `rise` and `fall` are `f(x + step) - f(x)` and `f(x) - f(x - step)`, with a row for each of the
    probe's steps. `rounding` is the round-off in each output, and `largest` the largest number that
    the function works with.
    """

    def __init__(
        self,
        probe: Probe,
        claimed: np.ndarray,
        rise: np.ndarray,
        fall: np.ndarray,
        rounding: np.ndarray,
        largest: float,
    ) -> None:
        step, broken = probe.steps()[:, None], ~np.isfinite(claimed)
        claimed = np.where(broken, 0, claimed)
        slope, bend = (rise + fall) / (2 * step), (rise - fall) / step
        gap = slope - claimed
        noise = (rounding + ROUNDING * probe.size * np.fmax(abs(slope), abs(claimed))) / step

        # A gap counts where the function has a steady slope, or a steady kink, or does not move.
        kinked = _wavering(bend, noise) < 0.2
        sloped = (_wavering(slope, noise) < 0.2) | kinked
        moved = np.maximum.accumulate(np.maximum(abs(rise), abs(fall))) + rounding
        flat = (abs(claimed) * step > 10 * moved) & (step <= probe.size)
        flat &= abs(claimed) * probe.size > _FAINT * largest
        doubt = np.where(sloped, _wavering(gap, noise), np.inf)
        doubt = np.where(flat[1:-1], np.minimum(doubt, 0.1), doubt)

        # Smaller steps that bear out the claim overrule it. So do larger ones, if the change may
        # have been rounded away inside the function, or the step, perhaps in float32.
        error = np.nan_to_num(abs(gap) + noise, nan=np.inf, posinf=np.inf)
        best = np.minimum.accumulate(np.maximum(error[:-1], error[1:]))
        lost = (step < _FAINT * largest) | (flat & (step < 1e-6 * max(probe.size, min(largest, 1))))
        faint = (abs(gap) * step < _FAINT * largest) | (lost & (best[-1] < 0.1 * abs(claimed)))
        doubt[np.where(faint[1:-1], best[-1], best[:-1]) < 0.3 * abs(gap[1:-1])] = np.inf
        if probe.scale > 1e11:  # even the least step may pass over the function's features
            unlike = abs(slope - slope[0]) > 0.1 * abs(slope) + 4 * noise[0]
            doubt[(unlike | (flat & (moved[0] > 2 * rounding)))[1:-1]] = np.inf

        chosen = np.where(np.isfinite(doubt.min(0)), doubt.argmin(0), _BELOW - 1)
        outputs = np.arange(len(claimed))
        #: For each output, the most telling step, and the slope that it measured.
        self.step, self.slope = step[chosen + 1, 0], slope[chosen + 1, outputs]
        #: How close to the claim two neighbouring steps come.
        self.closest = best[-1]
        self.differs = (doubt.min(0) < 0.2) | (broken & np.isfinite(slope).any(0))
        # An infinite slope is a kink too, and makes NaN of the claims for all other outputs.
        steep = ~(
            abs(rise[0]) + abs(fall[0]) <= (abs(rise[3]) + abs(fall[3])) / 100 + 10 * rounding
        )
        singular = kinked[:_BELOW].any() or steep.any()
        self.kinks = np.where(broken, singular, kinked[chosen, outputs])
        # A jump counts if it is at the point itself, or if the gap shows only beyond it.
        sides, least = (rise, fall), 10 * _FAINT * largest + 100 * rounding
        jumps = [(_wavering(s, 0 * noise) < 0.1) & (abs(s[:-2]) > least) for s in sides]
        passed = np.logical_or.accumulate(jumps[0] | jumps[1])
        self.jumps = passed[np.where(self.differs, (doubt < 0.2).argmax(0), 0), outputs]
        #: How far round-off alone moves each output.
        self.jitter = np.nan_to_num(abs(gap) * step)[: _BELOW + 1].max(0)

    def cause(self, output: int) -> Cause:
        if self.jumps[output]:
            return Cause.JUMP
        return Cause.KINK if self.kinks[output] else Cause.SLOPE
