"""Custom operations written as subclasses of `autograd.Function`."""

import gc
import weakref

import numpy as np
import pytest

import lucid
from lucid import autograd
from lucid.autograd.function import once_differentiable
from lucid.testing import check_gradients


def leaf(values, device="cpu"):
    return lucid.tensor(values, requires_grad=True, device=device)


def function(forward, backward, **more):
    members = {"forward": forward, "backward": backward, **more}
    return type("Custom", (autograd.Function,), {k: staticmethod(v) for k, v in members.items()})


class ScaledProduct(autograd.Function):
    @staticmethod
    def forward(ctx, a, scale, b):
        ctx.save_for_backward(a, None, b)
        ctx.scale = scale
        return a * b * scale

    @staticmethod
    def backward(ctx, grad):
        a, _, b = ctx.saved_tensors
        need_a, _, need_b = ctx.needs_input_grad
        grad = grad * ctx.scale
        return grad * b if need_a else None, None, grad * a if need_b else None


class ExpAndSign(autograd.Function):
    @staticmethod
    def forward(x):
        return x.exp(), "label", x.sign()

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(output[0])
        ctx.mark_non_differentiable(output[2])

    @staticmethod
    def backward(ctx, grad, no_label, no_sign):
        return grad * ctx.saved_tensors[0]


def test_saved_inputs_give_higher_derivatives(device, rng):
    a, b = lucid.rand(2, 1, device=device), lucid.rand(3, device=device)
    check_gradients(lambda a, b: ScaledProduct.apply(a, 3, b).sin(), a, b, order=3)


def test_saved_outputs_give_higher_derivatives(device, rng):
    check_gradients(lambda x: ExpAndSign.apply(x)[0], lucid.rand(3, device=device), order=3)


def test_outputs_keep_their_form():
    value, label, sign = ExpAndSign.apply(leaf([0.0]))
    assert (value.grad_fn is not None, label, sign.requires_grad) == (True, "label", False)


def test_needs_input_grad_follows_the_inputs_of_grad():
    seen = []
    probe = function(
        lambda ctx, a, b: a + b, lambda ctx, g: (seen.append(ctx.needs_input_grad) or g, g)
    )
    a, b = leaf(1.0), leaf(1.0)
    autograd.grad(probe.apply(a, b), b)
    assert seen == [(False, True)]


@pytest.mark.parametrize("materialize, expected", [(True, [0.0]), (False, None)])
def test_unused_outputs(materialize, expected):
    seen = []

    def forward(ctx, x):
        ctx.set_materialize_grads(materialize)
        return x * 2, x * 3

    def backward(ctx, first, second):
        seen.append(None if second is None else second.tolist())
        return first * 2

    function(forward, backward).apply(leaf([1.0]))[0].backward()
    assert seen == [expected]


def test_reversing_a_gradient_leaves_the_input_alone(device):
    x = leaf([1.0], device)
    y = function(lambda ctx, x: x.view_as(x), lambda ctx, grad: grad.neg_()).apply(x)
    (y + 3 * x).backward()
    assert (x.grad.tolist(), x.is_leaf) == ([2], True)


@pytest.mark.parametrize("marked", [True, False])
def test_a_changed_and_returned_input_gets_a_new_history(marked, device):
    def forward(ctx, x):
        if marked:
            ctx.mark_dirty(x)
        return x.mul_(3)

    x = leaf([1.0, 1.0], device)
    h = x * 2
    function(forward, lambda ctx, grad: grad * 3).apply(h[:1])
    assert (h.tolist(), autograd.grad(h, x).tolist()) == ([6, 2], [6, 2])


def test_overwriting_a_saved_tensor_is_noticed():
    a, b = leaf([1.0]), lucid.tensor([2.0])
    y = ScaledProduct.apply(a, 1, b)
    b[0] = 5
    with pytest.raises(lucid.BackwardError, match=r"ScaledProduct.*changed afterwards"):
        y.backward()


def _save_input(ctx, x):
    ctx.save_for_backward(x)
    return x.sin()


def _save_intermediate(ctx, x):
    ctx.slope = x.cos()
    return x.sin()


def _keep_array(ctx, x):
    ctx.slope = np.cos(x.numpy())
    return x.sin()


@pytest.mark.parametrize(
    "forward, backward",
    [
        (_save_intermediate, lambda ctx, grad: grad * ctx.slope),
        (_keep_array, lambda ctx, grad: grad * lucid.tensor(ctx.slope)),
        (
            _save_input,
            lambda ctx, g: g * lucid.tensor(np.cos(ctx.saved_tensors[0].detach().numpy())),
        ),
        (_save_input, lambda ctx, g: g * np.cos(ctx.saved_tensors[0].item())),
        (_save_input, once_differentiable(lambda ctx, grad: grad * ctx.saved_tensors[0].cos())),
        (
            _save_input,
            lambda ctx, g: lucid.tensor(g.numpy() * np.cos(ctx.saved_tensors[0].numpy())),
        ),
    ],
)
def test_a_second_derivative_that_would_be_wrong_raises(forward, backward):
    x = leaf([0.0])
    slope = autograd.grad(function(forward, backward).apply(x) + x * x, x, create_graph=True)
    assert slope.tolist() == [1]
    with pytest.raises(lucid.BackwardError, match=r"no second derivative.*Custom"):
        autograd.grad(slope, x)


def test_a_backward_outside_the_graph_raises_even_where_it_gives_zeros():
    backward = once_differentiable(lambda ctx, grad: grad * ctx.saved_tensors[0].cos())
    sine = function(_save_input, backward).apply
    with pytest.raises(lucid.BackwardError, match="no second derivative"):
        autograd.functional.jvp(sine, lucid.ones(1), lucid.ones(1))


def test_an_input_changed_before_it_is_saved_keeps_the_new_values(device):
    def forward(ctx, x, scale):
        ctx.save_for_backward(scale.mul_(2))
        return x * scale

    x, backward = leaf([1.0], device), lambda ctx, grad: (grad * ctx.saved_tensors[0], None)
    y = function(forward, backward).apply(x, lucid.full((1,), 3.0, device=device))
    assert autograd.grad(y, x).tolist() == [6]


def test_backward_can_recompute_with_the_saved_inputs(device):
    x, weight = leaf([2.0], device), leaf([3.0], device)

    def forward(ctx, x, given):
        ctx.save_for_backward(x, given)
        return x * weight

    def backward(ctx, grad):
        saved, given = ctx.saved_tensors
        assert given is weight
        again = saved.detach().requires_grad_(saved.requires_grad)
        with lucid.enable_grad():
            return autograd.grad(again * weight, (again, given), grad)

    function(forward, backward).apply(x * 5, weight).backward()
    assert (x.grad.tolist(), weight.grad.tolist()) == ([15], [10])


def test_a_graph_built_in_forward_is_there_in_backward(device):
    def forward(ctx, x):
        with lucid.enable_grad():
            inner = x.detach().requires_grad_()
            cube = inner**3
        ctx.save_for_backward(inner, cube)
        return cube.detach()

    def backward(ctx, grad):
        inner, cube = ctx.saved_tensors
        cube.backward(grad)
        return inner.grad

    x = leaf([2.0], device)
    assert autograd.grad(function(forward, backward).apply(x), x).tolist() == [12]


def test_the_attributes_of_ctx_are_the_users_own_objects(device):
    total, log = lucid.zeros(1, device=device), []

    def forward(ctx, x):
        ctx.total, ctx.log, ctx.calls = total, log, 0
        return x * 1

    def backward(ctx, grad):
        ctx.calls += 1
        ctx.log.append(ctx.calls)
        ctx.total.add_(grad)
        return grad

    probe = function(forward, backward).apply
    y = probe(3 * probe(leaf([1.0], device)))
    y.backward(retain_graph=True)
    y.backward()
    assert (total.tolist(), log) == ([8], [1, 1, 2, 2])


def test_an_input_kept_on_ctx_is_differentiated_and_watched(device):
    def forward(ctx, x):
        ctx.x = x
        return x**3

    cube, x = function(forward, lambda ctx, g: 3 * g * ctx.x**2).apply, leaf([2.0], device)
    assert autograd.grad(autograd.grad(cube(x), x, create_graph=True), x).tolist() == [12]
    hidden = x * 1
    y = cube(hidden)
    hidden.add_(1)
    with pytest.raises(lucid.BackwardError, match="keeps on ctx was changed"):
        y.backward()


def test_keyword_arguments_take_their_places():
    a, b = leaf(2.0), leaf(5.0)
    assert autograd.grad(ScaledProduct.apply(a, b=b, scale=3), b).item() == 6


def test_malformed_functions():
    x = leaf([1.0])
    with pytest.raises(TypeError, match="save_for_backward: expected tensors, got int"):
        function(lambda ctx, x: ctx.save_for_backward(3), None).apply(x)
    with pytest.raises(lucid.BackwardError, match=r"Custom.*tensors or None, got float"):
        function(lambda ctx, x: x * 2, lambda ctx, grad: 2.0).apply(x).backward()


def test_runs_without_any_tensor_argument():
    assert function(lambda ctx, n: lucid.ones(n), None).apply(2).tolist() == [1, 1]


def test_a_saved_output_makes_no_cycle():
    gc.disable()
    try:
        y = ExpAndSign.apply(leaf([1.0]))[0]
        memory = weakref.ref(y._data)
        del y
        assert memory() is None
    finally:
        gc.enable()
