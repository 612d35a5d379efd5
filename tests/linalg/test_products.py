"""Products, `einsum`, norms and distances, against NumPy, SciPy and finite differences."""

import numpy as np
import pytest
from linalg.support import LAYOUTS, assert_matches, draw, laid_out
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import lucid
from lucid.autograd import grad
from lucid.testing import check_gradients

SCALES = {"beta": 0.5, "alpha": -2}


def scaled(product):
    return lambda c, a, b: 0.5 * c - 2 * product(a, b)


def einsum(equation, *shapes):
    return lambda *xs: lucid.einsum(equation, *xs), lambda *xs: np.einsum(equation, *xs), *shapes


def norm(p, dim):
    reference = lambda x: np.linalg.vector_norm(x, ord=p, axis=dim, keepdims=True)  # noqa: E731
    return lambda x: x.norm(p, dim, True), reference, (2, 3, 4)


def distances(p, rows=3):
    return (
        lambda a, b: lucid.cdist(a, b, p),
        lambda a, b: cdist(a, b, "minkowski", p=p),
        (rows, 2),
        (4, 2),
    )


# name: Lucid's function, the reference, and the shapes of their arguments
CASES = {
    "matmul": (lucid.matmul, np.matmul, (2, 1, 3, 4), (5, 4, 2)),
    "matmul rows": (lucid.matmul, np.matmul, (2, 3, 4), (4, 2)),
    "matmul vector": (lucid.matmul, np.matmul, (4,), (2, 4, 3)),
    "matmul empty": (lucid.matmul, np.matmul, (2, 3, 0), (0, 2)),
    "mm": (lucid.mm, np.matmul, (3, 4), (4, 2)),
    "bmm": (lucid.bmm, np.matmul, (2, 3, 4), (2, 4, 1)),
    "mv": (lucid.mv, np.matmul, (3, 4), (4,)),
    "dot": (lucid.dot, np.dot, (4,), (4,)),
    "vdot": (lucid.vdot, np.vdot, (4,), (4,)),
    "inner": (lucid.inner, np.inner, (2, 3), (4, 2, 3)),
    "outer": (lucid.outer, np.outer, (2,), (3,)),
    "kron": (lucid.kron, np.kron, (2, 3), (2, 1, 2)),
    "cross": (lucid.linalg.cross, np.cross, (2, 3), (1, 3)),
    "trace": (lucid.trace, np.trace, (3, 4)),
    "tensordot": (lucid.tensordot, np.tensordot, (2, 3, 4), (3, 4, 2)),
    "addmm": (lambda *xs: lucid.addmm(*xs, **SCALES), scaled(np.matmul), (2,), (3, 4), (4, 2)),
    "addmv": (lambda *xs: lucid.addmv(*xs, **SCALES), scaled(np.matmul), (), (3, 4), (4,)),
    "addr": (lambda *xs: lucid.addr(*xs, **SCALES), scaled(np.outer), (3, 1), (3,), (4,)),
    "baddbmm": (
        lambda *xs: lucid.baddbmm(*xs, **SCALES),
        scaled(np.matmul),
        (2,),
        (2, 3, 4),
        (2, 4, 2),
    ),
    "addbmm": (lucid.addbmm, lambda c, a, b: c + (a @ b).sum(0), (2,), (2, 3, 4), (2, 4, 2)),
    "attention": einsum("bhqd,bhkd->bqhk", (2, 2, 3, 4), (2, 2, 5, 4)),
    "implicit": einsum("ba,Ac", (2, 3), (2, 4)),
    "diagonals": einsum("iiji,j->ij", (3, 3, 2, 3), (2,)),
    "ellipsis": einsum("...ij,j...->...i", (2, 1, 3, 4), (4, 5)),
    "broadcast": einsum("ij,ij->", (2, 1), (2, 3)),
    "chain": einsum("ab,bc,cd,d,->a", (2, 3), (3, 4), (4, 2), (2,), ()),
    "shared": einsum("ab,ab,bc->c", (2, 3), (2, 3), (3, 2)),
    "empty sum": einsum("ij,jk", (2, 0), (0, 3)),
    **{f"norm {p}": norm(p, (0, 2)) for p in (1, 2, 3.5, 0.5, -1, np.inf, -np.inf)},
    "dist": (lucid.dist, lambda a, b: np.linalg.norm(a - b), (2, 3), (3,)),
    "cov": (lucid.cov, np.cov, (3, 5)),
}
REAL_CASES = {
    **{f"cdist {p}": distances(p) for p in (1, 2, 3)},
    "cdist by product": distances(2, 30),
    "corrcoef": (lucid.corrcoef, np.corrcoef, (3, 5)),
    "renorm": (
        lambda x: x.renorm(2, 0, 2.0),
        lambda x: x * np.minimum(1, 2 / np.linalg.norm(x, axis=1, keepdims=True)),
        (5, 4),
    ),
}
KINDS = [(name, False) for name in CASES | REAL_CASES] + [(name, True) for name in CASES]


@pytest.mark.parametrize("name, complex", KINDS)
class TestCases:
    def test_values(self, name, complex, device, rng):
        function, reference, *shapes = (CASES | REAL_CASES)[name]
        for layout in LAYOUTS:
            pairs = [laid_out(draw(rng, *s, complex=complex), layout, device) for s in shapes]
            tensors, arrays = zip(*pairs, strict=True)
            assert_matches(function(*tensors), reference(*arrays), device)

    def test_two_derivatives(self, name, complex, device, rng):
        function, _, *shapes = (CASES | REAL_CASES)[name]
        tensors = [laid_out(draw(rng, *s, complex=complex), "stepped", device)[0] for s in shapes]
        check_gradients(function, *tensors, order=2 if device == "cpu" else 1, fast=True)


def test_random_equations(rng):
    sizes = dict(zip("abcde", (2, 3, 1, 4, 2), strict=True))
    for _ in range(200):
        terms = ["".join(rng.choice([*sizes], rng.integers(4))) for _ in range(rng.integers(1, 5))]
        letters = sorted({*"".join(terms)})
        equation = ",".join(terms) + "->" + "".join(rng.permutation(letters)[: rng.integers(4)])
        arrays = [draw(rng, *[sizes[letter] for letter in term]) for term in terms]
        got = lucid.einsum(equation, *map(lucid.tensor, arrays))
        assert_allclose(got.numpy(), np.einsum(equation, *arrays), atol=1e-12, strict=True)


def test_einsum_contracts_the_cheap_pair_first():
    a, v = lucid.ones(50, 50), lucid.ones(50)
    with lucid.count_flops() as flops:
        lucid.einsum("ij,jk,k->i", a, a, v)
    assert flops.total == 2 * 2 * 50**2


@pytest.mark.parametrize("equation", ["ij,jk->ii", "ij,jk->l", "ij", "ijk,jk", "ij,ik", "i.j,jk"])
def test_bad_equations(equation):
    with pytest.raises(RuntimeError, match="einsum"):
        lucid.einsum(equation, lucid.ones(2, 3), lucid.ones(3, 4))


def test_integer_products_are_exact(device):
    a = lucid.tensor([[2**30 + 1, 1]], device=device)
    assert (a @ a.T).item() == lucid.einsum("ij,ij", a, a).item() == (2**30 + 1) ** 2 + 1


def test_a_zero_beta_ignores_nans():
    nans = lucid.full((1, 1), np.nan)
    assert lucid.addmm(nans, lucid.ones(1, 2), lucid.ones(2, 1), beta=0).item() == 2


@pytest.mark.parametrize("p", [0.5, 1, 2, 3])
def test_norms_have_finite_derivatives_at_zero(p, device):
    x = lucid.zeros(30, 2, device=device, requires_grad=True)
    for size in (x.norm(p), lucid.cdist(x, x, p).sum()):
        first = grad(size, x, create_graph=True)
        assert not first.any() and grad((first + x).sum(), x).isfinite().all()


def test_high_orders_do_not_overflow(device):
    assert_allclose(lucid.full((2,), 1e10, device=device).norm(10), 1e10 * 2**0.1, rtol=1e-5)


def test_distances_far_from_the_origin(rng):
    a = (draw(rng, 30, 3) + 1e4).astype(np.float32)
    assert_allclose(lucid.cdist(lucid.tensor(a), lucid.tensor(a)), cdist(a, a), atol=5e-3)


def test_weighted_covariance(device, rng):
    x, values = laid_out(draw(rng, 2, 4), "plain", device)
    counts, weights = [1, 0, 3, 2], [0.5, 1, 2, 0.25]
    options = {"fweights": counts, "aweights": weights}
    got = x.cov(**{key: lucid.tensor(value, device=device) for key, value in options.items()})
    assert_matches(got, np.cov(values, **options), device)
