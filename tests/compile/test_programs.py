"""Random programs of views and writes, with new inputs and changes of outer state between calls."""

import functools

import numpy as np
import pytest
from autograd.random_programs import SHAPES, random_program
from compile.comparing import compared, needs_extension, replays

import lucid
from lucid import autograd

pytestmark = needs_extension


def scenario(seed, wrap):
    rng = np.random.default_rng(seed)
    program, dtype = random_program(rng), [lucid.float32, lucid.float64][seed % 2]
    inside, careful = seed % 3 > 0, seed % 5 > 0
    outer = {"gain": 1.0, "last": lucid.randn(SHAPES[-1], dtype=dtype, requires_grad=True)}

    def slopes(value, xs):
        first = autograd.grad(value, xs, create_graph=True)
        return first, autograd.grad(sum(g.square().sum() for g in first), xs)

    @wrap
    def body(*xs):
        xs = [*xs, outer["last"]]
        value = program(*xs, careful=careful) * outer["gain"]
        return slopes(value, xs) if inside else value

    seen = []
    for _ in range(9):
        change = rng.integers(12)
        if change == 0:
            outer["gain"] = float(rng.integers(2, 4))
        elif change == 1:
            outer["last"] = lucid.randn((), dtype=dtype, requires_grad=True)
        elif change == 2:
            outer["last"].data.add_(1)
        xs = [lucid.randn(shape, dtype=dtype, requires_grad=True) for shape in SHAPES[:-1]]
        try:
            result = body(*xs)
            seen.append(result if inside else (result, slopes(result, [*xs, outer["last"]])))
        except lucid.BackwardError as error:
            seen.append("changed afterwards" in str(error))
    return seen


@pytest.mark.parametrize("first", range(0, 60, 15))
def test_compiled_programs_give_eagers_bits(first):
    made = [compared(functools.partial(scenario, seed))[0] for seed in range(first, first + 15)]
    assert sum(replays(each) > 0 for each in made) >= 11, [each.explain() for each in made]
