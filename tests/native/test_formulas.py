"""The native elementwise formulas against their twins."""

import numpy as np
import pytest
from native.support import LARGE, SMALL, any_layout, assert_matches_twin, with_special_values

from lucid._backend.twins.formulas import FORMULAS, apply_formula

pytestmark = pytest.mark.usefixtures("isa")

# For each formula: its count of arrays, its numbers, and the last places by which the two differ.
CASES = {
    "angle": (1, (), 0),
    "copysign": (2, (), 0),
    "entr": (1, (), 8),
    "exponent": (1, (), 0),
    "fmax": (2, (), 0),
    "fmin": (2, (), 0),
    "frac": (1, (), 0),
    "heaviside": (2, (), 0),
    "ldexp": (2, (), 8),
    "logit": (1, (), 8),
    "mantissa": (1, (), 0),
    "nan_to_num": (1, (1.5, 7.0, -np.inf), 0),
    "round_after_point": (1, (100.0,), 0),
    "round_before_point": (1, (10.0,), 0),
    "sinc": (1, (np.pi,), 8),
    "xlog1py": (2, (), 8),
    "xlogy": (2, (), 8),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FORMULAS)
def test_floats_in_any_layout(rng, name, dtype):
    (count, numbers, units), limits = CASES[name], np.finfo(dtype)
    edges = np.array([limits.max, limits.tiny, limits.smallest_subnormal * 3, 1, 0.5, 25], dtype)
    for shape in SMALL + LARGE[:2]:
        arrays = []
        for own in (shape, shape[1:])[:count]:
            x = rng.standard_normal(own) * 10 ** rng.uniform(-2, 2, own)
            x = np.where(rng.random(own) < 0.1, rng.choice([*edges, *-edges], own), x)
            arrays.append(any_layout(rng, with_special_values(rng, x.astype(dtype), 0.2)))
        tolerances = {"rtol": units * limits.eps, "atol": units * limits.tiny}
        assert_matches_twin(apply_formula, name, tuple(arrays), numbers, **tolerances)


@pytest.mark.parametrize("name", ["fmax", "fmin", "heaviside"])
def test_integers(rng, name):
    x = np.array([-(2**63), 2**63 - 1, *rng.integers(-3, 3, 21)])
    assert_matches_twin(apply_formula, name, (x[:, None], any_layout(rng, x)), ())
