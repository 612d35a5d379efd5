"""`jvp`, `linearize` and dual tensors."""

import tracemalloc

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


def with_a_gradient_inside(x):
    return autograd.grad((x**3).sum(), x, create_graph=True)


@pytest.mark.parametrize(
    "f",
    [
        in_a_buffer,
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
