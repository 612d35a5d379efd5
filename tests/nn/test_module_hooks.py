"""Hooks on a module's forward and backward."""

import copy

import pytest

import lucid
from lucid import nn


class Power(nn.Module):
    def forward(self, x, exponent=2):
        return x**exponent


def test_forward_hooks_run_in_order_and_replace_values():
    module, x = Power(), lucid.tensor(2.0)
    module.register_forward_pre_hook(lambda m, args: args[0] + 1)
    module.register_forward_pre_hook(lambda m, a, k: (a, {"exponent": 3}), with_kwargs=True)
    module.register_forward_hook(lambda m, args, y: y * 2)
    with module.register_forward_hook(lambda m, args, y: y + 1, prepend=True):
        assert module(x).item() == 56
    assert module(x).item() == copy.deepcopy(module)(x).item() == 54


def test_global_hooks_see_every_module_until_removed():
    seen, model = [], nn.Sequential(Power())
    before = nn.register_module_forward_pre_hook(lambda m, args: seen.append(m))
    with before, nn.register_module_forward_hook(lambda m, args, y: seen.append(y.item())):
        model(lucid.tensor(3.0))
    model(lucid.tensor(3.0))
    assert seen == [model, model[0], 9, 9]


def test_only_always_call_hooks_run_after_a_failure():
    module, seen = Power(), []
    module.register_forward_hook(lambda *_: seen.append("ordinary"))
    module.register_forward_hook(lambda m, args, y: seen.append(y), always_call=True)
    with pytest.raises(TypeError):
        module("text")
    assert seen == [None]


def test_backward_hooks_see_and_replace_gradients(device):
    module, seen = Power(), []

    def hook(module, grad_input, grad_output):
        seen.append([None if g is None else g.item() for g in grad_input + grad_output])
        return grad_input[0] + 1, None

    module.register_full_backward_pre_hook(lambda m, grads: (grads[0] * 10,))
    module.register_full_backward_hook(hook)
    x = lucid.tensor(2.0, device=device, requires_grad=True)
    (module(x, 3).mul_(2) + x).backward()
    assert seen == [[240, None, 20]] and x.grad.item() == 242


def test_a_backward_hook_runs_when_only_parameters_are_tracked():
    layer, seen = nn.Linear(2, 1), []
    layer.register_full_backward_hook(lambda m, inputs, outputs: seen.append(inputs))
    layer(lucid.ones(2)).sum().backward()
    assert seen == [(None,)] and layer.weight.grad.tolist() == [[1, 1]]


def test_second_derivatives_pass_through_backward_hooks(device):
    module, x = Power(), lucid.tensor(2.0, device=device, requires_grad=True)
    module.register_full_backward_hook(lambda *_: None)
    slope = lucid.autograd.grad(module(x, 3), x, create_graph=True)
    assert (slope.item(), lucid.autograd.grad(slope, x).item()) == (12, 12)


def test_a_backward_hook_cannot_change_a_shape():
    module = Power()
    module.register_full_backward_hook(lambda *_: (lucid.ones(2, 3),))
    with pytest.raises(RuntimeError, match=r"shape \(3,\)"):
        module(lucid.ones(3, requires_grad=True)).sum().backward()
