"""The native optimizer steps and clipping against their twins."""

import numpy as np
import pytest
from native.support import any_layout, assert_matches_twin, with_special_values
from numpy.testing import assert_allclose

from lucid._backend.twins import update_rules as rules
from lucid._backend.twins.optim import optimizer_step, scale_in_place, sum_of_squares
from lucid._native import extension

SHAPES = [(), (0, 3), (1,), (17,), (5, 13), (2, 3, 4, 5), (257, 131)]
RULES = [
    # rule, number of state arrays
    (rules.Sgd(0.1, 0.0, 1.0, False), 0),
    (rules.Sgd(0.1, 0.9, 0.8, False), 1),
    (rules.Sgd(0.1, 0.9, 1.0, True), 1),
    (rules.Adam(0.1, 0.99, 0.01, 0.2, 1.5, 1e-3), 2),
    (rules.Adam(0.1, 0.99, 0.01, 0.2, 1.5, 1e-3, True, 0.05), 3),
    (rules.Adamax(0.1, 0.1, 0.99, 1e-3), 2),
    (rules.RmsProp(0.1, 0.9, 0.1, 1e-3), 1),
    (rules.RmsProp(0.1, 0.9, 0.1, 1e-3, 0.5, True, False), 2),
    (rules.RmsProp(0.1, 0.9, 0.1, 1e-3, 0.0, False, True), 2),
    (rules.RmsProp(0.1, 0.9, 0.1, 1e-3, 0.5, True, True), 3),
    (rules.Adadelta(0.1, 0.9, 0.1, 1e-3), 2),
]
PLAIN = rules.Decay(False, False, False, 0.0)
DECAYS = [PLAIN, rules.Decay(True, True, False, 0.1), rules.Decay(False, False, True, 0.9)]


def arrays(rng, dtype=np.float32):
    return [any_layout(rng, np.asarray(rng.uniform(0.1, 0.4, shape), dtype)) for shape in SHAPES]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rule, slots", RULES, ids=[type(rule).__name__ for rule, _ in RULES])
def test_step(rule, slots, dtype, isa, rng):
    for decay in DECAYS:
        rows = [
            list(row) for row in zip(*(arrays(rng, dtype) for _ in range(2 + slots)), strict=True)
        ]
        for row in rows:
            row[1][...] = with_special_values(rng, row[1] - 0.25)
            if isinstance(rule, rules.RmsProp):
                row[2] += 1  # a mean square exceeds the square of the mean
        assert_matches_twin(optimizer_step, type(rule).__name__, rule, decay, rows)


@pytest.mark.parametrize(
    "rule, make_rows",
    [
        (RULES[3][0], lambda x: [[x[0], x[1], x[2]]]),
        (RULES[3][0], lambda x: [[x[0], x[1], x[2], x[3, :4]]]),
        (RULES[3][0][:-1], lambda x: [list(x)]),
        (RULES[3][0], lambda x: [[x[0], x[1], x[2], x[2, ::-1]]]),
        (RULES[3][0], lambda x: [list(x), []]),
    ],
    ids=["too few slots", "short state", "short rule", "shared memory", "ragged rows"],
)
def test_rows_that_do_not_fit_are_declined_untouched(rule, make_rows, isa):
    memory = np.ones((4, 8), np.float32)
    assert extension.optimizer_step("Adam", rule, PLAIN, make_rows(memory)) is NotImplemented
    assert (memory == 1).all()


def test_a_step_leaves_subnormal_arithmetic_on(isa):
    optimizer_step("Sgd", RULES[0][0], PLAIN, [list(np.ones((2, 4), np.float32))])
    assert float(np.float32(2.0**-126) * np.float32(0.5)) == 2.0**-127


def test_clipping(isa, rng):
    assert_matches_twin(sum_of_squares, arrays(rng), rtol=1e-12)
    assert_matches_twin(scale_in_place, arrays(rng), 0.3)
    assert_allclose(extension.sum_of_squares([np.full(3, 2.0**100, np.float32)]), 3 * 2.0**200)
    assert extension.sum_of_squares([]) == 0
