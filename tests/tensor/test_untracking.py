"""A tracked tensor given where plain numbers are read must not lose its gradient unnoticed."""

import re
from pathlib import Path

import pytest

import lucid
from lucid.nn import functional as F

AS_OPTION = {
    "leaky_relu": lambda x, s: F.leaky_relu(x, s),
    "softplus": lambda x, s: lucid.nn.Softplus(s)(x),
    "layer_norm": lambda x, s: F.layer_norm(x, (2,), eps=s),
    "scaled_dot_product_attention": lambda x, s: F.scaled_dot_product_attention(x, x, x, scale=s),
    "norm": lambda x, s: x.norm(p=s),
    "full": lambda x, s: lucid.full((2,), s),
    "new_full": lambda x, s: x.new_full((2,), s),
    "logspace": lambda x, s: lucid.logspace(0, 1, 3, s),
    "histc": lambda x, s: x.histc(2, s, 3),
    "linspace": lambda x, s: lucid.linspace(s, 1, 3),
}


@pytest.mark.parametrize("name", AS_OPTION)
def test_an_option_refuses_a_tensor_that_needs_a_gradient(name, device):
    call, x = AS_OPTION[name], lucid.tensor([[-1.0, 2.0]], device=device)
    half = lucid.tensor(0.5, requires_grad=True)
    with pytest.raises(TypeError, match=f"^{name}: got a tensor that requires grad"):
        call(x, half)
    with lucid.no_grad():
        assert call(x, half).tolist() == call(x, 0.5).tolist()
    assert call(x, half.detach()).tolist() == call(x, 0.5).tolist()


@pytest.mark.parametrize("copy", [lucid.tensor, lambda values: lucid.ones(2) * values])
@pytest.mark.parametrize("shape", [(), (1,)])
def test_copying_a_list_of_tracked_tensors_warns_at_the_users_line(copy, shape):
    loss = lucid.ones(shape, requires_grad=True)
    with pytest.warns(UserWarning, match="lucid.stack") as caught:
        assert copy([loss, loss]).eq(1).all()
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("error")
def test_the_user_may_convert_and_report():
    weight = lucid.tensor(2.0, requires_grad=True)
    assert float(weight) == lucid.tensor([weight.detach()]).item() == 2
    lucid.optim.lr_scheduler.ReduceLROnPlateau(lucid.optim.SGD([weight], 0.1)).step(weight * 2)


@pytest.mark.parametrize(
    "call",
    [
        lambda x, s: x.add(x, alpha=s),
        lambda x, s: x.addmm(x, lucid.eye(1), alpha=s),
        lambda x, s: x.addmm(x, x, beta=s),
    ],
)
def test_a_tracked_factor_of_one_gets_its_gradient(call):
    one = lucid.ones((), requires_grad=True)
    assert lucid.autograd.grad(call(lucid.tensor([[3.0]]), one), one).item() == 3


def test_no_option_is_read_with_a_bare_float():
    """`as_number` refuses a tracked tensor, where `float` would drop its gradient."""
    for source in (Path(lucid.__file__).parent / "nn" / "functional").glob("*.py"):
        assert not re.findall(r"(?<![.\w])float\(\w", source.read_text()), source
