"""A distribution that is built once follows the tensors that it was given."""

import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import lucid
from lucid import distributions as D
from lucid.autograd import grad


@pytest.mark.parametrize("form", ["covariance_matrix", "precision_matrix"])
def test_a_large_fixed_matrix_is_factored_again_only_when_it_changes(form, monkeypatch):
    matrix, calls, cholesky = lucid.eye(130), [], lucid.linalg.cholesky
    monkeypatch.setattr(lucid.linalg, "cholesky", lambda x: calls.append(1) or cholesky(x))
    d = D.MultivariateNormal(lucid.zeros(130), **{form: matrix})
    d.log_prob(d.sample())
    d.scale_tril.zero_()
    assert d.variance[0] == 1 and len(calls) == 1
    matrix.numpy()[0, 0] = 4
    assert d.variance[0] == (4 if form == "covariance_matrix" else 0.25)
    matrix.requires_grad_()
    assert grad(d.entropy(), matrix)[1, 1].abs() == 0.5


def test_parameters_that_are_converted_or_broadcast(device):
    scale = lucid.tensor(1.0, dtype=lucid.float64, requires_grad=True)
    d = D.Normal(lucid.zeros(3, device=device), scale)
    scale.data = scale.data * 2
    assert d.scale.tolist() == [2, 2, 2] and d.scale.dtype == lucid.float32
    for _ in range(2):
        assert_allclose(grad(d.entropy().sum(), scale), 1.5)


def test_a_parameter_that_is_replaced():
    d = D.Normal(lucid.zeros(3), 1.0)
    d.scale = lucid.full((3,), 2.0)
    assert d.expand((2, 3)).variance.tolist() == [[4] * 3] * 2


def test_what_the_first_release_pickled():
    rows = pickle.loads(Path(__file__).with_name("released_a1977e3.pickle").read_bytes())
    for d, support, values, logs, entropy in rows:
        assert support.check(d.sample((2,))).all()
        assert_allclose(d.log_prob(values), logs, rtol=1e-5)
        assert_allclose(d.expand((3, *d.batch_shape)).entropy()[1], entropy, rtol=1e-5)
    fitted = rows[6][0]
    fitted.covariance_matrix.mul_(4)
    assert_allclose(fitted.scale_tril[0, 0], 8**0.5, rtol=1e-6)
