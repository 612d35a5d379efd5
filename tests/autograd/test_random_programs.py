"""Random programs against finite differences of the same programs in NumPy."""

import functools

import numpy as np
import pytest
from autograd.random_programs import SHAPES, random_program
from numpy.testing import assert_allclose

import lucid
from lucid import autograd

PROGRAMS, BATCH = 200, 20
SIZES = [int(np.prod(shape)) for shape in SHAPES]


def split(vector):
    parts = np.split(vector, np.cumsum(SIZES)[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, SHAPES, strict=True)]


def joined(tensors):
    return np.concatenate([t.numpy().ravel() for t in tensors])


def numeric_gradient(program, point, eps):
    steps = np.eye(point.size) * eps
    return np.array([program(*split(point + s)) - program(*split(point - s)) for s in steps]) / (
        2 * eps
    )


def cases(first):
    """Yield programs with a point, a direction, and the value, gradient and curvature there."""
    for seed in range(first, first + BATCH):
        rng = np.random.default_rng(seed)
        program = random_program(rng)
        point, direction = rng.uniform(-1, 1, (2, sum(SIZES)))
        ahead, behind = (
            numeric_gradient(program, point + s * direction, 1e-4) for s in (1e-4, -1e-4)
        )
        gradient = numeric_gradient(program, point, 1e-6)
        yield program, point, direction, (program(*split(point)), gradient, (ahead - behind) / 2e-4)


def derivatives(program, point, direction, **placement):
    xs = [lucid.tensor(part, requires_grad=True, **placement) for part in split(point)]
    value = program(*xs)
    value.backward(retain_graph=True)
    slopes = autograd.grad(value, xs, create_graph=True)
    seeds = [lucid.tensor(part, **placement) for part in split(direction)]
    curvature = autograd.grad(slopes, xs, seeds)
    return value.item(), joined([x.grad for x in xs]), joined(slopes), joined(curvature)


def assert_right(found, expected, tolerance):
    value, gradient, curvature = expected
    for ours, theirs in zip(found, (value, gradient, gradient, curvature), strict=True):
        assert_allclose(ours, theirs, rtol=0, atol=tolerance * (1 + np.abs(theirs).max()))


@pytest.mark.parametrize("fusion", [False, True])
@pytest.mark.parametrize("first", range(0, PROGRAMS, BATCH))
def test_cpu_gives_the_right_derivatives_or_names_the_write(
    first, fusion, fuse_at_any_size, monkeypatch
):
    monkeypatch.setattr(lucid, "ENABLE_FUSION", fusion)
    refusals = 0
    for program, point, direction, expected in cases(first):
        try:
            found = derivatives(program, point, direction, dtype=lucid.float64)
        except lucid.BackwardError as error:
            assert "was changed afterwards by" in str(error)
            refusals += 1
            careful = functools.partial(program, careful=True)
            found = derivatives(careful, point, direction, dtype=lucid.float64)
        assert_right(found, expected, 1e-5)
    assert refusals < BATCH


@pytest.mark.parametrize("device", ["gpu"], indirect=True)
@pytest.mark.parametrize("first", range(0, PROGRAMS // 2, BATCH))
def test_gpu_gives_the_right_derivatives(first, device):
    for program, point, direction, expected in cases(first):
        found = derivatives(program, point, direction, dtype=lucid.float32, device=device)
        assert_right(found, expected, 1e-4)


def test_the_programs_exercise_fusion(fuse_at_any_size):
    seen = set()
    for seed in range(BATCH):
        program = random_program(np.random.default_rng(seed))
        value = program(*[lucid.ones(shape, requires_grad=True) for shape in SHAPES])
        seen.update(name for fusion in autograd.explain(value) for name in fusion.patterns)
    assert seen >= {
        "log and exp",
        "scalar arithmetic",
        "reshapes and transposes",
        "slices of one base",
    }
