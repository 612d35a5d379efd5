"""Where `grad`, `backward`, hooks and operations differ from PyTorch's."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lucid
from lucid import autograd


def leaf(values):
    return lucid.Tensor(values, requires_grad=True)


class Cube(lucid.Operation):
    def forward(self, xp, x):
        return x * x * x

    def __grad__(self, xp, grad, x):
        return (3 * x * x * grad,)

    def __flops__(self, x):
        return 2 * x.size


def test_grad_mirrors_its_inputs_and_touches_no_grad():
    x, w = leaf([1.0, 2.0]), leaf([3.0, 5.0])
    y = (w * x**2).sum()
    assert autograd.grad(y, x, retain_graph=True).tolist() == [6, 20]
    (only,) = autograd.grad(y, [x], retain_graph=True)
    assert only.tolist() == [6, 20]
    assert autograd.grad(y, {"w": w})["w"].tolist() == [1, 4]
    assert x.grad is None and w.grad is None


def test_a_shared_node_is_visited_once():
    x = leaf(1.0)
    h = 2 * x
    assert_allclose(autograd.grad(h + h.sin(), x).item(), 2 + 2 * np.cos(2), rtol=1e-6)


def test_a_non_scalar_output_is_seeded_with_ones_or_a_number():
    x = leaf([1.0, 2.0])
    (x * x).backward()
    assert_allclose(x.grad, [2, 4])
    assert autograd.grad(x * x, x, grad_outputs=0.5).tolist() == [1, 2]


def test_intermediate_gradients_are_kept_on_request():
    x = leaf([1.0, 2.0])
    kept = x * 2
    kept.keep_grad = True
    (kept * kept).sum().backward()
    assert kept.grad.tolist() == [4, 8]
    inner = x * 3
    (inner * inner).sum().backward(retain_grad=True)
    assert inner.grad.tolist() == [6, 12]


def test_a_write_through_data_never_gives_a_wrong_gradient():
    x = leaf([1.0, 2.0])
    y = (x * x).sum()
    x.data.add_(10)
    assert x.tolist() == [11, 12]
    try:
        y.backward()
    except RuntimeError as error:
        assert "add_" in str(error)
    else:
        assert x.grad.tolist() == [2, 4]


def test_hooks_take_one_argument_or_two():
    x, seen = leaf([1.0]), []
    doubling = x.register_hook(lambda grad: grad * 2)
    watching = x.register_hook(lambda tensor, grad: seen.append((tensor is x, grad.item())))
    (x * 3).backward()
    doubling.remove()
    watching()
    (x * 3).backward()
    assert seen == [(True, 6)] and x.grad.item() == 9


def test_a_custom_operation_differentiates_twice():
    x = leaf([2.0])
    first = autograd.grad(Cube()(x), x, create_graph=True)
    assert (first.item(), autograd.grad(first, x).item()) == (12, 12)


def test_an_operation_instance_can_be_reused():
    cube, x = Cube(), leaf([2.0])
    assert autograd.grad(cube(cube(x)), x).item() == 9 * 2**8


def test_flops_are_counted():
    with lucid.count_flops() as flops:
        Cube()(lucid.ones(2, 3) @ lucid.ones(3, 4))
    assert flops.total == 2 * 2 * 3 * 4 + 2 * 8


def test_a_failing_rule_names_its_operation():
    class Broken(Cube):
        def __grad__(self, xp, grad, x):
            raise ZeroDivisionError

    with pytest.raises(lucid.BackwardError, match="Broken") as caught:
        Broken()(leaf([1.0])).backward()
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize("fusion", [True, False])
def test_fusion_changes_no_gradient_that_anyone_can_see(fusion, monkeypatch):
    monkeypatch.setattr(lucid, "ENABLE_FUSION", fusion)
    values = np.linspace(-1, 1, 200_000, dtype=np.float32)
    x = leaf(values)
    y = (-(-x)).reshape(400, 1, 500).squeeze(1).exp().log()  # noqa: B002
    assert_allclose(autograd.grad(y.sum(), x), np.ones_like(values), rtol=1e-5)
    inner = x.exp()
    assert_allclose(autograd.grad(inner.log().sum(), inner), np.exp(-values), rtol=1e-5)


def test_the_torch_namespace_always_returns_a_tuple():
    import lucid.torch as torch

    x = torch.tensor([1.0, 2.0], requires_grad=True)
    assert torch.autograd.grad((x * x).sum(), x)[0].tolist() == [2, 4]


def test_pytorchs_way_of_unpacking_grad_warns():
    x = lucid.ones(3, 1, requires_grad=True)
    with pytest.warns(UserWarning, match="tuple"):
        row = autograd.grad(x * x, x)[0]
    assert row.tolist() == [2]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        slope = autograd.grad(x * x, x)
        assert slope[0].tolist() == autograd.grad(x * x, x)[:, 0][:1].tolist() == [2]
        assert autograd.grad(x * x, [x])[0].shape == (3, 1)


def test_unpacking_one_gradient_warns_at_the_users_line():
    x = leaf([[1.0, 2.0]])
    with pytest.warns(UserWarning, match="tuple") as caught:
        (row,) = autograd.grad(x * x, x)
    assert row.tolist() == [2, 4] and caught[0].filename == __file__


def test_after_backward_calls_once_when_the_pass_has_ended():
    x, seen, fresh = leaf([1.0]), [], []
    y = x * 2

    def finish():
        seen.append(x.grad.tolist())

    for tensor in (x, y):
        tensor.register_hook(lambda grad: fresh.append(autograd.after_backward(finish)))
    y.backward()
    assert (seen, fresh) == ([[2]], [True, False])
    with pytest.raises(RuntimeError, match="from a hook"):
        autograd.after_backward(finish)
