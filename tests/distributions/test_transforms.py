"""Transforms, against their own Jacobians, and the constraints that they lead into."""

import copy
import math
import pickle

import numpy as np
import pytest
from distributions.maps import TRANSFORMS
from numpy.testing import assert_allclose
from scipy import stats

import lucid
from lucid import distributions as D
from lucid.autograd import grad
from lucid.autograd.functional import jacobian
from lucid.distributions import biject_to, constraints, transform_to, utils

each = pytest.mark.parametrize("name", TRANSFORMS)


def built(name, rng, device="cpu", dtype=lucid.float32):
    build, shape = TRANSFORMS[name]
    return build(D, lucid), lucid.tensor(
        rng.uniform(0.1, 1.5, (2, *shape)), dtype=dtype, device=device
    )


@each
def test_there_and_back(name, rng, device):
    t, x = built(name, rng, device)
    y = t(x)
    assert t.inv.inv is t or t.inv.inv == t
    assert y.shape == t.forward_shape(x.shape) and x.shape == t.inverse_shape(y.shape)
    for constraint, value in [(t.domain, x), (t.codomain, y), (t.inv.domain, y)]:
        met = constraint.check(value)
        assert met.all() and met.shape == value.shape[: value.ndim - constraint.event_dim]
    assert_allclose(t(t.inv(y)), y, 1e-4, 1e-5)
    if t.bijective:
        assert_allclose(t.inv(y), x, 1e-4, 1e-5)


@each
def test_the_log_determinant_is_that_of_the_jacobian(name, rng):
    t, x = built(name, rng, dtype=lucid.float64)
    if not t.bijective:
        with pytest.raises(NotImplementedError):
            t.log_abs_det_jacobian(x, t(x))
        return
    free = {
        "corr": lambda y: utils.tril_matrix_to_vec(y, -1),
        "stick": lambda y: y[..., :-1],
        "compose": lambda y: y[..., :-1],
    }.get(name, lambda y: y)
    found = t.log_abs_det_jacobian(x, t(x))
    assert found.shape == x.shape[: x.ndim - t.domain.event_dim]
    matrix = jacobian(lambda x: free(t(x)), x).reshape(x.numel(), x.numel())
    # The logarithm of the simplex's last element is counted too, though it is not free.
    extra = -t(x)[..., -1].sum() if name == "compose" else 0
    assert_allclose(found.sum(), np.linalg.slogdet(matrix)[1] + extra, 1e-6, 1e-9)
    assert_allclose(t.inv.log_abs_det_jacobian(t(x), x), -found, 1e-6, 1e-9)


@each
def test_caching_and_copying(name, rng):
    t, x = built(name, rng)
    cached = t.with_cache()
    y = cached(x)
    assert cached.inv(y) is x and cached(x) is y and cached.with_cache() is cached
    assert b"._" not in pickle.dumps([t, t.inv]).replace(b"numpy._", b"")
    for twin in (copy.deepcopy(t), pickle.loads(pickle.dumps(t.inv)).inv):
        assert lucid.equal(twin(x), y)


def test_a_squashed_policy_has_finite_densities_where_tanh_rounds_to_one(device):
    loc = lucid.tensor([-30.0, 0.0, 30.0], device=device, requires_grad=True)
    d = D.TransformedDistribution(D.Normal(loc, 1.0), D.TanhTransform(cache_size=1))
    logs = d.log_prob(d.rsample())
    assert logs.isfinite().all()
    assert_allclose(grad(logs.sum(), loc)[::2], [-2, 2], 1e-5)


def test_transforms_in_their_tails(device):
    x = lucid.tensor([-80.0, -20, 20, 80], device=device)
    soft, stick = D.SoftplusTransform(), D.StickBreakingTransform()
    assert_allclose(soft.inv(soft(x)), x, 1e-6)
    assert_allclose(stick.inv(stick(x / 2)), x / 2, 1e-5)
    y = D.SigmoidTransform()(x * 2)
    assert ((y > 0) & (y < 1)).all()
    far = lucid.tensor([9.0, -12, 10], device=device)
    assert_allclose(D.CorrCholeskyTransform().inv(D.CorrCholeskyTransform()(far)), far, 1e-5)


def test_shapes_of_transformed_distributions():
    def shapes(base, *steps):
        d = D.TransformedDistribution(base, list(steps))
        assert d.log_prob(d.sample((5,))).shape == (5, *d.batch_shape)
        assert d.expand((7, *d.batch_shape)).sample().shape == (7, *d.batch_shape, *d.event_shape)
        return d.batch_shape, d.event_shape

    normal, vector = (
        D.Normal(lucid.zeros(4, 3), 1.0),
        D.MultivariateNormal(lucid.zeros(3), lucid.eye(3)),
    )
    assert (
        shapes(normal) == shapes(D.Normal(0, 1), D.AffineTransform(normal.loc, 2)) == ((4, 3), ())
    )
    assert shapes(normal, D.StickBreakingTransform()) == ((4,), (4,))
    assert shapes(normal, D.CorrCholeskyTransform()) == ((4,), (3, 3))
    assert shapes(normal, D.ReshapeTransform((4, 3), (12,)), D.ExpTransform()) == ((), (12,))
    assert shapes(vector, D.AffineTransform(normal.loc, 2)) == ((4,), (3,))
    assert shapes(normal, D.StackTransform([D.ExpTransform()] * 3, -1)) == ((4,), (3,))
    assert shapes(normal, D.CatTransform([D.StickBreakingTransform()] * 2, -1, [1, 2])) == (
        (4,),
        (5,),
    )


def test_an_affine_map_of_vectors_counts_a_shared_scale_for_each_element():
    base = D.Normal(lucid.zeros(3), 1.0)
    d = D.TransformedDistribution(base, D.AffineTransform(0.0, lucid.tensor(2.0), event_dim=1))
    assert_allclose(d.log_prob(lucid.ones(3)), 3 * stats.norm(0, 2).logpdf(1), 1e-6)


@pytest.mark.parametrize(
    "d",
    [D.Gumbel(1, 2), D.Weibull(2, 3), D.Pareto(2, 3), D.Kumaraswamy(2, 3), D.InverseGamma(2, 3)],
)
def test_a_closed_form_is_its_base_after_its_transforms(d, rng):
    values, general = d.sample((9,)), D.TransformedDistribution(d.base_dist, d.transforms)
    assert_allclose(general.log_prob(values), d.log_prob(values), 1e-4, 1e-4)
    assert_allclose(general.cdf(values), d.cdf(values), 1e-4, 1e-5)


SETS = [
    constraints.real, constraints.real_vector, constraints.positive, constraints.nonnegative,
    constraints.greater_than(2.0), constraints.greater_than_eq(lucid.tensor(-2.0)),
    constraints.less_than(-1.0), constraints.unit_interval, constraints.interval(-3, 5),
    constraints.half_open_interval(0, 2), constraints.simplex, constraints.corr_cholesky,
    constraints.independent(constraints.positive, 2),
    constraints.cat([constraints.positive, constraints.less_than(0)], -1, [1, 2]),
    constraints.stack([constraints.simplex] * 3, -2),
]  # fmt: skip
MATRICES = [
    constraints.lower_cholesky,
    constraints.positive_definite,
    constraints.positive_semidefinite,
]


@pytest.mark.parametrize("constraint", SETS + MATRICES, ids=repr)
def test_the_registries_lead_into_each_constraint(constraint, rng, device):
    x = lucid.tensor(rng.normal(size=(4, 3, 3)), dtype=lucid.float32, device=device)
    assert constraint.check(transform_to(constraint)(x)).all()
    assert not constraint.check(x * math.nan).any()
    assert repr(pickle.loads(pickle.dumps(constraint))) == repr(constraint)
    if constraint in MATRICES:
        with pytest.raises(NotImplementedError, match="no transform"):
            biject_to(constraint)
    else:
        t = biject_to(constraint)
        assert t.bijective and constraint.check(t(x)).all()
        assert_allclose(t.inv(t(x)), x, 1e-3, 1e-4)


@pytest.mark.parametrize(
    "constraint, good, bad",
    [
        (constraints.boolean, 1.0, 0.5),
        (constraints.nonnegative_integer, 0.0, math.inf),
        (constraints.positive_integer, 1.0, 0.0),
        (constraints.half_open_interval(0, 1), 0.0, 1.0),
        (constraints.one_hot, [0.0, 1], [0.5, 0.5]),
        (constraints.multinomial(3), [1.0, 2], [2.0, 2]),
        (constraints.square, [[1.0]], [[1.0, 2]]),
        (constraints.symmetric, [[0.0, 2], [2, 0]], [[0.0, 2], [1, 0]]),
        (constraints.lower_triangular, [[-1.0, 0], [2, 1]], [[1.0, 1], [0, 1]]),
        (constraints.corr_cholesky, [[1.0, 0], [0.6, 0.8]], [[1.0, 0], [0.6, 0.9]]),
        (constraints.positive_semidefinite, [[1.0, 3], [3, 9]], [[1.0, 3], [3, 8]]),
        (constraints.positive_definite, [[1.0, 3], [3, 10]], [[1.0, 3], [3, 9]]),
    ],
    ids=repr,
)
def test_the_edge_of_a_constraint(constraint, good, bad, device):
    assert constraint.check(lucid.tensor(good, device=device))
    assert not constraint.check(lucid.tensor(bad, device=device))


@pytest.mark.parametrize("diag", [-4, -2, -1, 0, 1, 2, 3])
def test_triangles_as_vectors(diag):
    matrix = lucid.arange(1, 33).reshape(2, 4, 4)
    vector = utils.tril_matrix_to_vec(matrix, diag)
    assert vector[0].tolist() == matrix[0].numpy()[np.tril_indices(4, diag)].tolist()
    assert lucid.equal(utils.vec_to_tril_matrix(vector, diag), matrix.tril(diag))
    with pytest.raises(ValueError, match="fill no lower triangle"):
        utils.vec_to_tril_matrix(lucid.ones(2), min(diag, 0))
