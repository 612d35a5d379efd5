"""`autograd.functional` and `lucid.func`, against derivatives worked out by hand."""

import numpy as np
import pytest

import lucid
from lucid import autograd, func, nn
from lucid.autograd import functional
from lucid.testing import assert_close, check_gradients

A = np.array([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]], np.float32)
X, V = np.array([0.5, -1.0], np.float32), np.array([2.0, 3.0], np.float32)
JACOBIAN = np.cos(A @ X)[:, None] * A
HESSIAN = -A.T @ (np.sin(A @ X)[:, None] * A)


def vector(x):
    return (x.new_tensor(A) @ x).sin()


def scalar(x):
    return vector(x).sum()


@pytest.fixture
def x(device):
    return lucid.tensor(X, device=device)


def test_jacobian_and_hessian(x):
    assert_close(functional.jacobian(vector, x), JACOBIAN)
    assert_close(func.jacrev(vector)(x), JACOBIAN)
    assert_close(functional.hessian(scalar, x), HESSIAN)
    assert_close(func.jacrev(func.grad(scalar))(x), HESSIAN)


def test_products(x):
    v, u = x.new_tensor(V), x.new_tensor(A[:, 0])
    value = np.sin(A @ X)
    assert_close(functional.vjp(vector, x, u), (value, A[:, 0] @ JACOBIAN))
    assert_close(functional.jvp(vector, x, v), (value, JACOBIAN @ V))
    assert_close(functional.hvp(scalar, x, v), (value.sum(), HESSIAN @ V))
    assert_close(functional.vhp(scalar, x, v), (value.sum(), HESSIAN @ V))


def test_blocks_for_several_inputs_and_outputs():
    a, b = lucid.tensor([2.0, 3.0]), lucid.tensor(5.0)
    blocks = functional.jacobian(lambda a, b: (a * b, b * b), (a, b))
    assert [[block.tolist() for block in row] for row in blocks] == [
        [[[5, 0], [0, 5]], [2, 3]],
        [[0, 0], 10],
    ]


def test_one_tensor_given_twice_counts_as_two_inputs():
    x = lucid.tensor(2.0, requires_grad=True)
    for create_graph in (False, True):
        slopes = functional.jacobian(lambda a, b: a * b * b, (x, x), create_graph)
        assert [slope.item() for slope in slopes] == [4, 8]


def test_results_are_tracked_only_with_create_graph(rng):
    x = lucid.rand(2, requires_grad=True)
    assert not functional.jacobian(vector, x).requires_grad
    check_gradients(lambda x: functional.hessian(scalar, x, create_graph=True), x, order=1)
    check_gradients(lambda x, v: functional.jvp(vector, x, v, create_graph=True), x, x * 2, order=1)


def test_functional_errors(x):
    with pytest.raises(RuntimeError, match="strict=True"):
        functional.jacobian(lambda a, b: a, (x, x), strict=True)
    with pytest.raises(RuntimeError, match="one element"):
        functional.hessian(vector, x)
    with pytest.raises(RuntimeError, match=r"v must have the shapes \[\(3,\)\]"):
        functional.vjp(vector, x, x)


def test_func_grad_mirrors_trees_and_returns_aux():
    def loss(tree, scale):
        return (tree["a"] * tree["b"][0]).sum() * scale, "aux"

    tree, scale = {"a": lucid.tensor([2.0]), "b": [lucid.tensor([3.0])]}, lucid.tensor(10.0)
    (value, aux), (slopes, by_scale) = func.value_and_grad(loss, (0, 1), has_aux=True)(tree, scale)
    assert (value.item(), aux, by_scale.item(), value.requires_grad) == (60, "aux", 6, False)
    assert_close(slopes, {"a": [30.0], "b": [[20.0]]})


def test_nested_grads_do_not_confuse_their_variables():
    def outer(x):
        return x * func.grad(lambda y: x + y)(x)

    assert func.grad(outer)(lucid.tensor(3.0)).item() == 1


def test_func_grad_stays_differentiable_for_what_it_closes_over():
    weight = lucid.tensor(3.0, requires_grad=True)
    slope = func.grad(lambda x: weight * weight * x)(lucid.tensor(1.0))
    assert autograd.grad(slope, weight).item() == 6


def test_func_errors(x):
    with pytest.raises(RuntimeError, match=r"0-d tensor, got \(3,\)"):
        func.grad(vector)(x)
    with pytest.raises(TypeError, match="argument 1 must hold tensors"):
        func.grad(scalar, 1)(x)


def test_functional_call_keeps_ties_and_restores_the_module():
    model = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False))
    original = model[1].weight = model[0].weight

    def loss(weights):
        return func.functional_call(model, weights, lucid.ones(1)).sum()

    assert func.grad(loss)({"0.weight": lucid.tensor([[3.0]])})["0.weight"].item() == 6
    with pytest.raises(RuntimeError):
        loss({"0.weight": lucid.ones(1, 2)})
    with pytest.raises(KeyError, match=r"2.weight"):
        loss({"2.weight": original})
    assert model[0].weight is original and model[1].weight is original


def test_func_products_and_hessian(x):
    v, u = x.new_tensor(V), x.new_tensor([1.0, 2.0, 3.0])
    value, pull = func.vjp(vector, x)
    assert_close((value, pull(u)), (np.sin(A @ X), (np.float32([1, 2, 3]) @ JACOBIAN,)))
    assert_close(func.jvp(vector, (x,), (v,)), (np.sin(A @ X), JACOBIAN @ V))
    assert_close(func.jvp(func.grad(scalar), (x,), (v,))[1], HESSIAN @ V)
    assert_close(func.jacfwd(vector)(x), JACOBIAN)
    assert_close(func.hessian(scalar)(x), HESSIAN)
    assert_close(func.grad_and_value(scalar)(x), (JACOBIAN.sum(0), np.sin(A @ X).sum()))


def test_func_products_are_differentiable_for_points_and_vectors(rng):
    x, v, u = lucid.rand(2), lucid.rand(2), lucid.rand(3)
    check_gradients(lambda x, v: func.jvp(vector, (x,), (v,))[1], x, v)
    check_gradients(lambda x, u: func.vjp(vector, x)[1](u)[0], x, u)


def test_func_products_match_vectors_by_key():
    one, ten = lucid.tensor(1.0), lucid.tensor(10.0)
    weighted, point = lambda d: d["a"] + 2 * d["b"], {"a": one, "b": one}
    assert func.jvp(weighted, (point,), ({"b": ten, "a": one},))[1].item() == 21
    with pytest.raises(RuntimeError, match="jvp: expected vectors of the shapes"):
        func.jvp(weighted, (point,), ({"a": one},))


def test_jacrev_refuses_to_drop_an_imaginary_part(x):
    with pytest.raises(RuntimeError, match="must be real"):
        func.jacrev(lambda x: x * 1j)(x)


def test_batched_seeds(x):
    x, seeds = x.detach().requires_grad_(), x.new_tensor(np.eye(3))
    unused = x * 2
    rows = autograd.grad(vector(x), (x, unused), seeds, allow_unused=True, is_grads_batched=True)
    assert_close(rows[0], JACOBIAN)
    assert rows[1] is None
    with pytest.raises(RuntimeError, match="common first axis"):
        autograd.grad(scalar(x), x, x.new_ones(()), is_grads_batched=True)
