"""The gradient check as an assertion."""

from collections.abc import Callable
from typing import Any

from lucid.autograd._gradcheck import SCALED_ATOL, SCALED_EPS, check, settings_from


def check_gradients(
    fn: Callable[..., Any],
    *inputs: Any,
    order: int = 2,
    fast: bool = False,
    forward: bool = False,
    batched: bool = False,
    eps: float = SCALED_EPS,
    atol: float = SCALED_ATOL,
    rtol: float = 1e-4,
) -> None:
    """Assert that the derivatives of a function or module, up to `order`, are right.

    Every floating-point input and trainable parameter is lifted to float64 and checked against
    finite differences; gradients on `"gpu"` are then checked against those. `fast` checks one
    random direction for each input instead of the whole Jacobian. Unless they are passed, `eps`
    and `atol` follow the scale. A failure names the first operation whose own rule is wrong, or
    else the cause, such as a kink or randomness.

    `forward` checks forward mode too, and so any `__jvp__` or `jvp` rule. `batched` compares `vmap`
    of the function and of its first derivatives with a loop, and so checks `__batch__` and `vmap`.

    >>> lucid.testing.check_gradients(nn.Linear(3, 2), lucid.randn(4, 3))
    """
    __tracebackhide__ = True
    if order < 1:
        raise ValueError(f"check_gradients: order must be at least 1, got {order}")
    settings = settings_from(eps, atol, rtol, fast)
    batches = ["inputs", "seeds", "tangents"][: 3 if forward else 2] if batched else []
    modes: dict[str, Any] = {"everything": True, "forward": forward, "batched": batches}
    check("check_gradients", fn, inputs, range(1, order + 1), settings, **modes)
