"""`jvp`, `linearize` and dual tensors."""

import tracemalloc

import numpy as np
import pytest

import lucid
from lucid import autograd, nn
from lucid.autograd import forward_ad
from lucid.func import jacfwd, jacrev, jvp, linearize
from lucid.nn import functional as F

X, V = lucid.tensor([1.0, 2.0]), lucid.tensor([1.0, -1.0])


def in_a_buffer(x):
    out = lucid.zeros(2, 2)
    row = out[1]
    out[1] = x * x
    row[0] += x[1]
    return out


def constant_inside(x):
    with lucid.no_grad():
        scale = x * 2
    return x * scale + x.detach() * x + x.data + x * x[0].item()


def straight_through(x):
    y = x * 1.3
    with lucid.no_grad():
        y.round_()
    y.data[0] = 5
    return y * y


def in_numpys_memory(x):
    values = np.zeros(2, np.float32)
    out = lucid.from_numpy(values)
    out[:] = x * x
    assert values.tolist() == (x * x).tolist()
    return out * x


def with_a_gradient_inside(x):
    return autograd.grad((x**3).sum(), x, create_graph=True)


@pytest.mark.parametrize(
    "f",
    [
        in_a_buffer,
        in_numpys_memory,
        constant_inside,
        straight_through,
        with_a_gradient_inside,
        lambda x: x if x[0] > 0 else -x,
    ],
)
def test_both_modes_agree(f):
    assert jacfwd(f)(X).tolist() == jacrev(f)(X).tolist()
    with lucid.no_grad():
        assert jvp(f, (X,), (V,))[1].tolist() == (jacrev(f)(X) @ V).tolist()


def test_memory_does_not_grow_with_the_length_of_the_function():
    def long(x):
        for _ in range(100):
            x = x.sin()
        return x

    x = lucid.ones(50_000)
    tracemalloc.start()
    value, slope = jvp(long, (x,), (x,))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * x.nbytes and not (value.requires_grad or slope.requires_grad)


def test_aux_and_strict():
    value, slope, aux = jvp(lambda x: (x * 2, {"x": x + 1}), (X,), (V,), has_aux=True)
    assert (value.tolist(), slope.tolist(), aux["x"].tolist()) == ([2, 4], [2, -2], [2, 3])
    assert jacfwd(lambda x: (x * 2, x + 1), has_aux=True)(X)[1].tolist() == [2, 3]
    assert jvp(lambda x: V * 2, (X,), (V,))[1].tolist() == [0, 0]
    with pytest.raises(RuntimeError, match="strict"):
        jvp(lambda x: V * 2, (X,), (V,), strict=True)


def test_linearize_keeps_its_point_and_its_random_numbers():
    x = lucid.ones(40)
    value, push = linearize(lambda x: F.dropout(x) * x, x)
    x += 1
    assert lucid.equal(push(lucid.ones(40)), 2 * value)


def test_an_option_with_a_tangent_is_refused():
    with pytest.raises(TypeError, match="plain numbers"):
        jvp(lambda slope: F.leaky_relu(X, slope), (X[0],), (V[0],))


def test_dual_tensors():
    with lucid.no_grad(), forward_ad.dual_level():
        y = forward_ad.make_dual(X, V).square()
        assert [part.tolist() for part in forward_ad.unpack_dual(y)] == [[1, 4], [2, -4]]
        assert (
            forward_ad.unpack_dual(y.detach()).tangent is forward_ad.unpack_dual(X).tangent is None
        )
    assert (y + 1).tolist() == [2, 5] and forward_ad.unpack_dual(y).tangent is None
    with pytest.raises(RuntimeError, match="dual_level"):
        forward_ad.make_dual(X, V)


def test_training_on_a_tangent_inside_its_level():
    layer = nn.Linear(2, 1, bias=False)
    optimizer = lucid.optim.SGD(layer.parameters(), lr=0.25)
    with forward_ad.dual_level():
        for _ in range(20):
            optimizer.zero_grad()
            slope = forward_ad.unpack_dual(layer(forward_ad.make_dual(X, V))).tangent
            (slope - 3).square().sum().backward()
            optimizer.step()
    assert (layer.weight @ V).item() == pytest.approx(3)


def test_running_statistics_take_no_tangent():
    layer, x = nn.BatchNorm1d(2), lucid.randn(5, 2)
    jvp(layer, (x,), (x,))
    assert layer.running_mean.numpy() == pytest.approx(0.1 * x.mean(0).numpy(), abs=1e-7)


def rebound(x):
    y = x * x
    y.data = x + 5
    return y * y


@pytest.mark.parametrize(
    "function", [lambda x: (x * x).detach_() * x, lambda x: nn.Parameter(x * x) * x, rebound]
)
def test_what_cuts_or_keeps_a_gradient_does_so_to_a_tangent(function, device):
    x = X.to(device)
    assert jacfwd(function)(x).tolist() == jacrev(function)(x).tolist()


def test_what_would_drop_a_tangent_is_refused():
    with pytest.raises(TypeError, match="has no gradient"):
        jvp(np.unwrap, (X,), (V,))
    with pytest.raises(RuntimeError, match=r"cannot have a lucid\.complex64 tangent"):
        jvp(lucid.sin, (X,), (V * 1j,))


def test_a_causal_mask_may_have_a_tangent():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, 0.0), 1)
    x, mask = lucid.randn(3, 4), nn.Transformer.generate_square_subsequent_mask(3)
    both = [mode(lambda mask: encoder(x, mask))(mask) for mode in (jacfwd, jacrev)]
    lucid.testing.assert_close(*both, rtol=1e-3, atol=1e-4)


def test_an_argument_that_is_asked_for_twice():
    found = jacfwd(lucid.mul, (0, 1, -2))(X, V)
    assert [block.diag().tolist() for block in found] == [[1, -1], [1, 2], [1, -1]]


def test_linearize_notices_that_its_function_has_changed():
    w = V.clone()
    _, push = linearize(lambda x: x * w, X)
    assert push(X).tolist() == [1, -2]
    w += 0.001
    with pytest.raises(RuntimeError, match="linearize: the function no longer gives"):
        push(X)


@pytest.mark.parametrize("create_graph", [False, True])
def test_gradients_of_values_inside_forward_mode(create_graph, device):
    x, seen = X.to(device).clone().requires_grad_(), []
    with forward_ad.dual_level():
        inner = forward_ad.make_dual(x * 1, V.to(device)) * x
        slope = forward_ad.unpack_dual(inner**3).tangent.sum()  # of 3 inner**2 * (v x)
        by_inner = autograd.grad(slope, inner, retain_graph=True, create_graph=create_graph)
        assert by_inner.tolist() == [6, -48]
    assert autograd.grad(slope, inner, retain_graph=True).tolist() == [6, -48]

    inner.register_hook(lambda grad: seen.append(grad.tolist()) or grad * 0)
    assert autograd.grad(slope, x, create_graph=create_graph).tolist() == [3, -48]
    assert seen == [[6, -48]]


def watched(x):
    y = x * x
    y.retain_grad()
    y.register_hook(lambda grad: None)
    return y


def by_backward(x):
    (x**3).sum().backward(create_graph=True)
    return x.grad


def changed_unseen(x):
    y = x * x
    with lucid.no_grad():
        y[0] = 5
    return y * x


def with_an_optimizer(x):
    w = lucid.ones(2, requires_grad=True)
    (w * x.detach()).sum().backward()
    lucid.optim.SGD([w], 0.5).step()
    return w.detach() * x


@pytest.mark.parametrize("function", [watched, by_backward, changed_unseen, with_an_optimizer])
def test_code_that_was_written_for_backward(function):
    found = jacfwd(function)(X)
    assert (found.tolist(), found.requires_grad) == (jacrev(function)(X).tolist(), False)


def test_a_value_that_is_kept_from_jacfwd():
    kept = []
    jacfwd(lambda x: kept.append(x * x) or x)(X)
    assert (kept[0] + 1).tolist() == [2, 5]


def through_a_detached_alias(x):
    y = x.exp() * 1
    detached = y.detach()
    first = detached[:1]
    detached += x * x
    detached[1:].mul_(x[:1])
    for _ in range(20):
        first = first[:]
    first.mul_(x[1:])
    return y * detached * first


def test_a_detached_tensor_takes_the_tangents_that_are_written_to_it(device):
    function, x = through_a_detached_alias, X.to(device)
    lucid.testing.assert_close(jacfwd(function)(x), jacrev(function)(x))
    for outer, inner in (jacfwd, jacrev), (jacrev, jacfwd), (jacfwd, jacfwd):
        lucid.testing.assert_close(outer(inner(function))(x), jacrev(jacrev(function))(x))


def test_a_view_that_catches_up_with_a_write_under_no_grad():
    def function(x):
        y = x * x
        view = y[:]
        y.mul_(2)
        with lucid.no_grad():
            view.sum()
        return (view * x).sum()

    assert jacrev(jacfwd(function))(X).tolist() == (12 * X).diag().tolist()
