"""Random programs of views and writes under nestings of `vmap`, `jvp` and `grad`."""

import numpy as np
import pytest
from autograd.random_programs import SHAPES, random_program
from numpy.testing import assert_allclose

import lucid
from lucid import autograd
from lucid.autograd import forward_ad
from lucid.func import grad, jacfwd, jacrev, jvp, vjp, vmap

SIZES = [int(np.prod(shape)) for shape in SHAPES]
EDGES = np.cumsum([0, *SIZES]).tolist()


def of_a_vector(program):
    def function(x):
        parts = [
            x[a:b].reshape(shape) for a, b, shape in zip(EDGES, EDGES[1:], SHAPES, strict=False)
        ]
        return program(*parts, careful=True)

    return function


def differences(function, x, step):
    return np.array([function(x + s) - function(x - s) for s in np.eye(x.size) * step]) / (2 * step)


def slope(f, v):
    return lambda x: jvp(f, (x,), (v,))[1]


def by_backward(f, x):
    x = x.clone().requires_grad_()
    f(x).sum().backward()
    return x.grad


def by_dual_tensors(f, v):
    def function(x):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(f(forward_ad.make_dual(x, v))).tangent

    return function


def backward_inside_a_dual_level(f, x, v):
    x = x.clone().requires_grad_()
    with forward_ad.dual_level():
        value, tangent = forward_ad.unpack_dual(f(forward_ad.make_dual(x, v)))
        (tangent + 0 * value).backward()
    return x.grad


def total(f):
    return lambda xs: f(xs).sum()


# Each takes a function, two points as rows, and a direction.
GRADIENTS = {
    "vmap of grad": lambda f, xs, v: vmap(grad(f))(xs),
    "grad of vmap": lambda f, xs, v: grad(total(vmap(f)))(xs),
    "backward of vmap of vmap": lambda f, xs, v: by_backward(vmap(vmap(f)), xs[None])[0],
    "vmap of jacfwd": lambda f, xs, v: vmap(jacfwd(f))(xs),
    "jacfwd of vmap": lambda f, xs, v: jacfwd(total(vmap(f)))(xs),
    "jacrev of vmap": lambda f, xs, v: jacrev(vmap(f))(xs).sum(0),
    "shared input": lambda f, xs, v: vmap(grad(lambda w, x: f(w + x - v)), (None, 0))(v, xs),
    "grad for the tangent": lambda f, xs, v: vmap(lambda x: grad(lambda t: slope(f, t)(x))(v))(xs),
}
CURVATURES = {
    "vmap of jvp of grad": lambda f, xs, v: vmap(slope(grad(f), v))(xs),
    "jvp of vmap of grad": lambda f, xs, v: slope(vmap(grad(f)), v.expand_as(xs))(xs),
    "jvp of grad of vmap": lambda f, xs, v: slope(grad(total(vmap(f))), v.expand_as(xs))(xs),
    "vmap of grad of jvp": lambda f, xs, v: vmap(grad(slope(f, v)))(xs),
    "grad of vmap of jvp": lambda f, xs, v: grad(total(vmap(slope(f, v))))(xs),
    "grad of jvp of vmap": lambda f, xs, v: grad(total(slope(vmap(f), v.expand_as(xs))))(xs),
    "grad of vmap of grad": lambda f, xs, v: by_backward(lambda xs: vmap(grad(f))(xs) @ v, xs),
    "jacfwd of jvp": lambda f, xs, v: vmap(jacfwd(slope(f, v)))(xs),
    "jacrev of jacfwd": lambda f, xs, v: vmap(jacrev(jacfwd(f)))(xs) @ v,
    "jacfwd of jacrev": lambda f, xs, v: vmap(jacfwd(jacrev(f)))(xs) @ v,
    "vjp of grad": lambda f, xs, v: vmap(lambda x: vjp(grad(f), x)[1](v)[0])(xs),
    "dual tensors": lambda f, xs, v: vmap(grad(by_dual_tensors(f, v)))(xs),
    "backward in a level": lambda f, xs, v: lucid.stack(
        [backward_inside_a_dual_level(f, x, v) for x in xs]
    ),
    "vectorized": lambda f, xs, v: lucid.stack(
        [autograd.functional.hessian(f, x, vectorize=True) @ v for x in xs]
    ),
}


@pytest.mark.parametrize("seed", range(12))
def test_nestings_agree_with_finite_differences(seed, device):
    rng = np.random.default_rng(seed)
    function = of_a_vector(random_program(rng))
    *points, v = rng.uniform(-1, 1, (3, sum(SIZES)))
    gradients = [differences(function, x, 1e-6) for x in points]
    curvatures = [
        (differences(function, x + 1e-4 * v, 1e-4) - differences(function, x - 1e-4 * v, 1e-4))
        / 2e-4
        for x in points
    ]
    dtype, tolerance = (lucid.float64, 1e-5) if device == "cpu" else (lucid.float32, 2e-4)
    xs, direction = (lucid.tensor(np.array(a), dtype=dtype, device=device) for a in (points, v))
    for table, wanted in ((GRADIENTS, gradients), (CURVATURES, curvatures)):
        for name, nesting in table.items():
            found = nesting(function, xs, direction).tolist()
            assert_allclose(found, wanted, 0, tolerance * (1 + np.abs(wanted).max()), err_msg=name)


def test_third_derivatives_in_every_order_of_modes():
    x = lucid.tensor([0.3, -0.7], dtype=lucid.float64)
    wanted = np.zeros((2, 2, 2))
    wanted[0, 0, 0], wanted[1, 1, 1] = -np.cos(x.numpy())
    wanted[0, 0, 1] = wanted[0, 1, 0] = wanted[1, 0, 0] = 2
    for modes in np.ndindex(2, 2, 2):

        def function(x):
            return x.sin().sum() + x[0] * x[0] * x[1]

        for mode in modes:
            function = (jacfwd, jacrev)[mode](function)
        assert_allclose(function(x).tolist(), wanted, atol=1e-12, err_msg=str(modes))
