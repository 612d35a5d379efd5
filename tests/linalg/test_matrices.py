"""`lucid.linalg` and its top-level spellings, against NumPy, SciPy and finite differences."""

import numpy as np
import pytest
import scipy.linalg
from linalg.support import LAYOUTS, assert_matches, draw, laid_out
from numpy.testing import assert_allclose

import lucid
from lucid import linalg
from lucid.autograd import grad
from lucid.testing import check_gradients

ref = np.linalg


def adjoint(a):
    return a.mT.conj()


def gram(a):
    return a @ adjoint(a)


def svd_product(module, a):
    u, s, vh = module.svd(a, False)
    return s, u @ vh, abs(u) ** 2


def eig_product(module, a):
    w, v = module.eig(a)
    return (w**3).sum(-1), (v * w[..., None, :]) @ adjoint(v)


def eigh_parts(module, a, side):
    w, v = module.eigh(a + adjoint(a), side)
    return w, abs(v) ** 2


# name: Lucid's function and the reference, of a stack of regular (3, 3) and one of (3, 2)
CASES = {
    "det": (lambda a, b: a.det(), lambda a, b: ref.det(a)),
    "slogdet": (lambda a, b: lucid.slogdet(a), lambda a, b: tuple(ref.slogdet(a))),
    "logdet": (lambda a, b: lucid.logdet(gram(a)), lambda a, b: np.log(ref.det(gram(a)))),
    "inverse": (lambda a, b: lucid.inverse(a), lambda a, b: ref.inv(a)),
    "solve": (linalg.solve, ref.solve),
    "solve shared": (lambda a, b: linalg.solve(a[0], b), lambda a, b: ref.solve(a[0], b)),
    "solve vectors": (
        lambda a, b: linalg.solve(a, b[..., 0]),
        lambda a, b: ref.solve(a, b)[..., 0],
    ),
    "solve right": (
        lambda a, b: linalg.solve(a, b.mT[:1], left=False),
        lambda a, b: b.mT[:1] @ ref.inv(a),
    ),
    "triangular": (
        lambda a, b: linalg.solve_triangular(a, b, upper=False),
        lambda a, b: ref.solve(np.tril(a), b),
    ),
    "unit triangular": (
        lambda a, b: linalg.solve_triangular(
            a[0], b.mT, upper=True, left=False, unitriangular=True
        ),
        lambda a, b: b.mT @ ref.inv(np.triu(a[0], 1) + np.eye(3)),
    ),
    "cholesky": (lambda a, b: linalg.cholesky(gram(a)), lambda a, b: ref.cholesky(gram(a))),
    "cholesky upper": (
        lambda a, b: gram(a).cholesky(upper=True),
        lambda a, b: adjoint(ref.cholesky(gram(a))),
    ),
    "cholesky_solve": (
        lambda a, b: b.cholesky_solve(a),
        lambda a, b: ref.solve(gram(np.tril(a)), b),
    ),
    "cholesky_inverse": (lambda a, b: a.cholesky_inverse(), lambda a, b: ref.inv(gram(np.tril(a)))),
    "lu_solve": (lambda a, b: linalg.lu_solve(*linalg.lu_factor(a), b), ref.solve),
    "lu_solve adjoint": (
        lambda a, b: linalg.lu_solve(*linalg.lu_factor(a.flip(-2)), b, adjoint=True),
        lambda a, b: ref.solve(adjoint(a[:, ::-1]), b),
    ),
    "lu tall": (lambda a, b: linalg.lu(b), lambda a, b: tuple(scipy.linalg.lu(b))),
    "lu wide": (lambda a, b: linalg.lu(b.mT), lambda a, b: tuple(scipy.linalg.lu(b.mT))),
    "qr tall": (lambda a, b: linalg.qr(b), lambda a, b: tuple(ref.qr(b))),
    "qr wide": (lambda a, b: linalg.qr(b.mT), lambda a, b: tuple(ref.qr(b.mT))),
    "qr complement": (
        lambda a, b: gram(linalg.qr(b, "complete").Q[..., 2:]),
        lambda a, b: np.eye(3) - b @ ref.pinv(b),
    ),
    "svd tall": (lambda a, b: svd_product(linalg, b), lambda a, b: svd_product(ref, b)),
    "svd wide": (lambda a, b: svd_product(linalg, b.mT), lambda a, b: svd_product(ref, b.mT)),
    "svd method": (lambda a, b: gram(b.mT.svd().V), lambda a, b: ref.pinv(b.mT) @ b.mT),
    "svdvals": (lambda a, b: linalg.svdvals(b), lambda a, b: ref.svdvals(b)),
    "eigh": (lambda a, b: eigh_parts(linalg, a, "U"), lambda a, b: eigh_parts(ref, a, "U")),
    "eigvalsh": (lambda a, b: linalg.eigvalsh(gram(a)), lambda a, b: ref.eigvalsh(gram(a))),
    "eig": (lambda a, b: eig_product(linalg, a), lambda a, b: eig_product(ref, a)),
    "eigvals": (lambda a, b: linalg.eigvals(a).prod(-1), lambda a, b: ref.det(a)),
    "pinv": (
        lambda a, b: (b.pinverse(), linalg.pinv(b.mT)),
        lambda a, b: (ref.pinv(b), ref.pinv(b.mT)),
    ),
    "lstsq": (lambda a, b: linalg.lstsq(b, a).solution, lambda a, b: ref.pinv(b) @ a),
    "matrix_power": (lambda a, b: a.matrix_power(-3), lambda a, b: ref.matrix_power(a, -3)),
    "matrix_exp": (lambda a, b: lucid.matrix_exp(a / 2), lambda a, b: scipy.linalg.expm(a / 2)),
    "multi_dot": (
        lambda a, b: linalg.multi_dot([b[0, :, 0], a[0], a[1], b[1]]),
        lambda a, b: b[0, :, 0] @ a[0] @ a[1] @ b[1],
    ),
    "tensorsolve": (
        lambda a, b: linalg.tensorsolve(a[0, :, None], b[0, :, :1]),
        lambda a, b: ref.solve(a[0], b[0, :, 0]),
    ),
    "tensorinv": (lambda a, b: linalg.tensorinv(a[:1]), lambda a, b: ref.tensorinv(a[:1])),
    "vander": (lambda a, b: lucid.vander(b[0, 0], 4), lambda a, b: np.vander(b[0, 0], 4)),
    "vecdot": (
        lambda a, b: linalg.vecdot(b, a[..., :1], dim=1),
        lambda a, b: ref.vecdot(b, a[..., :1], axis=1),
    ),
    "cond": (
        lambda a, b: (linalg.cond(b), linalg.cond(a, 1)),
        lambda a, b: (ref.cond(b), ref.cond(a, 1)),
    ),
}
ORDERS = ["fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf]
CASES["matrix_norm"] = (
    lambda a, b: tuple(linalg.matrix_norm(b, order) for order in ORDERS),
    lambda a, b: tuple(ref.matrix_norm(b, ord=order) for order in ORDERS),
)


def inputs(rng, complex):
    return draw(rng, 2, 3, 3, complex=complex) / 2 + 2 * np.eye(3), draw(
        rng, 2, 3, 2, complex=complex
    )


@pytest.mark.parametrize("complex", [False, True], ids=["real", "complex"])
@pytest.mark.parametrize("name", CASES)
class TestCases:
    def test_values(self, name, complex, device, rng):
        function, reference = CASES[name]
        for layout in LAYOUTS:
            (a, x), (b, y) = (laid_out(part, layout, device) for part in inputs(rng, complex))
            assert_matches(function(a, b), reference(x, y), device)

    def test_two_derivatives(self, name, complex, device, rng):
        a, b = (laid_out(part, "transposed", device)[0] for part in inputs(rng, complex))
        check_gradients(CASES[name][0], a, b, order=2 if device == "cpu" else 1, fast=True)


@pytest.mark.parametrize("shape", [(0, 0), (2, 0, 0), (0, 3, 3)], ids=str)
@pytest.mark.parametrize(
    "name",
    [
        "det",
        "slogdet",
        "inv",
        "cholesky",
        "qr",
        "svd",
        "svdvals",
        "eigh",
        "eigvalsh",
        "eig",
        "eigvals",
        "pinv",
    ],
)
def test_empty_stacks_and_matrices(name, shape, device):
    a = lucid.zeros(shape, device=device, requires_grad=True)
    got, want = getattr(linalg, name)(a), getattr(ref, name)(np.zeros(shape))
    assert_matches(got, tuple(want) if isinstance(want, tuple) else want, device)
    assert grad((got[-1] if isinstance(got, tuple) else got).abs().sum(), a).shape == shape


@pytest.mark.parametrize("size", [1, 9, 70])
def test_sizes_on_both_sides_of_the_blocking(size, rng):
    a, b = draw(rng, 2, size, size), draw(rng, 2, size, 200)
    for got, want in zip(linalg.lu(lucid.tensor(a)), scipy.linalg.lu(a), strict=True):
        assert_allclose(got, want, atol=1e-10)
    a = a + size * np.eye(size)
    for upper, part in ((True, np.triu), (False, np.tril)):
        x = linalg.solve_triangular(lucid.tensor(a), lucid.tensor(b), upper=upper)
        assert_allclose(part(a) @ x.numpy(), b, atol=1e-10)


@pytest.mark.parametrize("complex", [False, True], ids=["real", "complex"])
def test_householder_reflections(complex, device, rng):
    (a, x), (b, y) = (laid_out(part, "plain", device) for part in inputs(rng, complex)[::-1])
    packed, tau = a.geqrf()
    q = ref.qr(x, "complete").Q
    assert_matches(linalg.householder_product(packed, tau), q[..., :2], device)
    assert_matches(lucid.ormqr(packed, tau, b, transpose=True), adjoint(q) @ y, device)
    assert_matches(lucid.ormqr(packed, tau, b, left=False), y @ q, device)
    check_gradients(lucid.ormqr, packed, tau, b, fast=True)


def test_systems_of_one_equation(device):
    a, b = lucid.full((1, 1), 2.0, device=device), lucid.ones(2, 1, 3, device=device)
    assert_matches(linalg.solve_triangular(a, b, upper=False), np.full((2, 1, 3), 0.5), device)
    assert_matches(linalg.solve_triangular(a, b[0], upper=False), np.full((1, 3), 0.5), device)


def test_indefinite_systems(device, rng):
    (a, x), (b, y) = (laid_out(part, "plain", device) for part in inputs(rng, False))
    symmetric = a + a.mT - 4 * lucid.eye(3, device=device)
    factors = linalg.ldl_factor(symmetric)
    assert_matches(
        linalg.ldl_solve(*factors, b), ref.solve(x + x.mT - 4 * np.eye(3), y), device, 2e-3
    )
    with pytest.raises(RuntimeError, match="pivots"):
        linalg.ldl_solve(factors.LD, factors.pivots + 9, b)


@pytest.mark.parametrize("rank", [0, 1, 2])
def test_the_determinant_is_differentiable_at_singular_matrices(rank):
    a = np.array([[1.0, 2, 3], [4, 5, 6], [7, 8, 9]])
    for values in (np.diag([1.0, 2, 3] * (np.arange(3) < rank)), a[:, :rank] @ a[:rank]):
        check_gradients(linalg.det, lucid.tensor(values), atol=1e-4)


def test_values_have_gradients_where_they_repeat(device):
    a = lucid.eye(3, device=device, requires_grad=True)
    for values in (linalg.eigvalsh(a), linalg.eigh(a)[0], linalg.svdvals(a), linalg.svd(a).S):
        assert_allclose(grad(values.square().sum(), a), 2 * np.eye(3), atol=1e-6)


def test_free_choices_have_no_gradient(rng):
    a = lucid.tensor(draw(rng, 4, 2, complex=True), requires_grad=True)
    with pytest.raises(RuntimeError, match="phase"):
        linalg.svd(a, False).U.real.sum().backward()
    with pytest.raises(RuntimeError, match="basis"):
        linalg.qr(a.real, "complete").Q[:, 3].sum().backward()


def test_rank_deficiency(device):
    a = lucid.tensor([[1.0, 2], [2, 4], [3, 6]], device=device)
    assert linalg.matrix_rank(a).item() == 1 and linalg.matrix_rank(a, atol=9.0).item() == 0
    assert_matches(linalg.pinv(a), a.numpy().T / 70, device)
    fit = linalg.lstsq(a, a[:, 0], driver="gelsd")
    assert_matches((fit.solution, fit.rank), (np.array([0.2, 0.4]), 1), device)


@pytest.mark.parametrize("complex", [False, True], ids=["real", "complex"])
def test_gradients_allow_for_singular_values_that_are_cut(complex, rng):
    u, _, vh = ref.svd(draw(rng, 4, 3, complex=complex), False)
    a = lucid.tensor(u * [3, 1, 0.5] @ vh, requires_grad=True)
    assert_allclose(linalg.pinv(a, 0.25), ref.pinv(a.numpy(), 0.25), atol=1e-12)
    check_gradients(lambda a: linalg.pinv(a, 0.25), a, fast=True)
    check_gradients(lambda a: linalg.lstsq(a, a * a, 0.25, driver="gelsd")[::3], a, fast=True)
    thin = lucid.tensor(draw(rng, 3, 1, complex=complex))
    check_gradients(lambda v: linalg.pinv(v @ v.mH, 1e-10), thin, fast=True)


def test_failures_name_the_matrix_and_spare_the_others(device):
    a = lucid.tensor([[[4.0, 0], [0, 4]], [[1, 1], [1, 1]]], device=device)
    for call in (linalg.inv, linalg.cholesky, linalg.lu_factor, lambda a: linalg.solve(a, a)):
        with pytest.raises(linalg.LinAlgError, match=r"matrix \[1\]"):
            call(a)
    for (result, info), first in ((linalg.inv_ex(a), 0.25), (linalg.cholesky_ex(a), 2)):
        assert info.tolist() == [0, 2] and result[0, 0, 0] == first
    for call in (linalg.svd, linalg.eigh, linalg.eig, linalg.pinv):
        with pytest.raises(linalg.LinAlgError, match="NaN"):
            call(a / 0)


def test_the_other_triangle_is_not_read():
    a = lucid.tensor([[4.0, np.nan], [0, 9]])
    assert linalg.cholesky(a).tolist() == [[2, 0], [0, 3]]
    assert linalg.eigvalsh(a).tolist() == [4, 9]
    assert linalg.solve_triangular(a, lucid.ones(2, 1) * 36, upper=False).tolist() == [[9], [4]]


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: linalg.inv(lucid.ones(2, 3)), "square"),
        (lambda: linalg.det(lucid.ones(2, 2).long()), "int64"),
        (lambda: linalg.solve(lucid.eye(2), lucid.ones(3, 1)), "do not fit"),
        (lambda: linalg.solve(lucid.eye(2), lucid.ones(2).double()), "one dtype"),
        (lambda: linalg.qr(lucid.eye(2), "raw"), "mode"),
        (lambda: linalg.lu_solve(lucid.eye(2), lucid.tensor([1, 3]), lucid.eye(2)), "pivots"),
        (lambda: linalg.matrix_norm(lucid.eye(2), 3), "ord"),
        (lambda: linalg.multi_dot([lucid.eye(2)]), "two or more"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(RuntimeError, match=message):
        call()


def test_factorizations_give_shapes_on_the_meta_device():
    a = lucid.empty(2, 3, 3, device="meta")
    results = [lucid.linalg.cholesky(a), lucid.linalg.inv(a), lucid.linalg.solve(a, a)]
    for result in [*results, *lucid.linalg.lu(a)]:
        assert (result.shape, result.device.type) == (a.shape, "meta")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(200, 17), (2, 20, 150), (3000, 1)], ids=str)
def test_singular_values_of_long_matrices(rng, shape, dtype):
    for scale in (1, 1e30, 0):
        a = (rng.standard_normal(shape) * scale).astype(dtype)
        want, close = ref.svdvals(a), 50 * np.finfo(dtype).eps
        u, values, vh = (part.numpy() for part in linalg.svd(lucid.tensor(a), False))
        for found in (values, linalg.svdvals(lucid.tensor(a)).numpy()):
            assert_allclose(found, want, rtol=close, strict=True)
        assert_allclose(u * values[..., None, :] @ vh, a, atol=4 * close * scale, strict=True)
        for vectors in (u.mT, vh):
            assert abs(gram(vectors) - np.eye(min(shape[-2:]))).max() < close
        inverse = linalg.pinv(lucid.tensor(a)).numpy()
        assert_allclose(inverse * scale, ref.pinv(a) * scale, atol=close, strict=True)
