"""Where gradients end up, when tensors are frozen, rewritten, copied or shared by threads."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest

import lucid
from lucid import autograd, nn


@pytest.mark.parametrize("freeze", [lambda w: w.requires_grad_(False), lucid.Tensor.detach_])
def test_uses_before_and_after_freezing_count_alike(freeze, device):
    w, seen = lucid.tensor([3.0], requires_grad=True, device=device), []
    w.register_hook(lambda grad: seen.append(grad.item()))
    early = w * w
    freeze(w).requires_grad_()
    assert (autograd.grad(early + w, w).tolist(), seen) == ([7], [7])


def test_a_leaf_converted_while_frozen_gets_gradients_of_its_new_dtype(device):
    w = lucid.ones(1, requires_grad=True).requires_grad_(False)
    w.data = w.to(device, lucid.float16)
    grad = autograd.grad(w.requires_grad_() * 2, w)
    assert (grad.tolist(), grad.dtype, grad.device) == ([2], lucid.float16, w.device)


def test_a_kept_gradient_is_that_of_the_values_after_a_write_through_a_view(device):
    y = lucid.ones(2, requires_grad=True, device=device) * 2
    y.retain_grad()
    column = y.view(2, 1).mul_(3)
    column.square().sum().backward()
    assert y.grad.tolist() == [12, 12]
    y.add_(1)
    assert y.grad.tolist() == [12, 12]


def test_threads_lose_none_of_each_others_gradients():
    w = lucid.zeros(300_000, requires_grad=True)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: (w * 1).sum().backward(), range(160)))
    assert w.grad.unique().tolist() == [160]


def test_a_copied_model_starts_with_no_gradients():
    model, x = nn.Linear(1, 1), lucid.ones(1, requires_grad=True)
    model(x).backward()
    assert copy.deepcopy(model).weight.grad is None
    assert copy.deepcopy(x).grad.tolist() == model.weight[0].tolist()


def test_set_shares_another_tensors_values(device):
    w, flat = lucid.ones(1, requires_grad=True, device=device), lucid.arange(6.0, device=device)
    with pytest.raises(RuntimeError, match="set_: no gradient"):
        w.set_(flat)
    with lucid.no_grad():
        w.set_(flat, 2, (2, 2)).mul_(10)
    w.square().sum().backward()
    assert (flat.tolist(), w.grad.tolist()) == ([0, 1, 20, 30, 40, 50], [[40, 60], [80, 100]])
    assert flat.set_().shape == (0,)


def test_reading_the_gradient_of_an_intermediate_says_why_there_is_none():
    w = lucid.ones(1, requires_grad=True) * 2
    w.backward()
    with pytest.warns(UserWarning, match="retain_grad"):
        assert w.grad is None


@pytest.mark.parametrize("size", [1, 4])
def test_a_gradient_from_before_a_resize_is_not_added_to(size, device):
    w = lucid.ones(3, requires_grad=True, device=device)
    w.backward()
    w.data = w.new_ones(size)
    with pytest.raises(lucid.BackwardError, match=r"\.grad of shape \(3,\)"):
        w.backward()


@pytest.mark.parametrize("create_graph", [False, True])
def test_a_hook_on_a_grad_fn_sees_and_replaces_what_its_rule_gives(create_graph):
    x, seen = lucid.tensor([1.0, 2.0], requires_grad=True), []

    def hook(grad_inputs, grad_outputs):
        seen.append((grad_inputs[0].tolist(), grad_outputs[0].tolist()))
        return (10 * grad_inputs[0],)

    y = x.log()
    handle = y.grad_fn.register_hook(hook)
    loss = y.exp().sum()  # which would otherwise fuse with the logarithm
    slope = lucid.autograd.grad(loss, x, retain_graph=True, create_graph=create_graph)
    assert seen == [([1, 1], [1, 2])] and slope.tolist() == [10, 10]
    handle.remove()
    assert lucid.autograd.grad(loss, x).tolist() == [1, 1]


def test_the_grad_fn_of_a_function_shows_its_context_and_takes_hooks():
    class Both(lucid.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.steps = 3
            return 2 * x, 3 * x

        @staticmethod
        def backward(ctx, a, b):
            return 2 * a + 3 * b

    a, _ = Both.apply(lucid.ones((), requires_grad=True))
    seen = []
    a.grad_fn.register_hook(lambda inputs, outputs: seen.append((inputs[0].item(), len(outputs))))
    a.backward()
    assert a.grad_fn.steps == 3 and seen == [(2, 2)]
