"""Gradient checks that name the operation at fault."""

import copy
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lucid._backend.dtypes import is_inexact
from lucid._graph import Operation
from lucid._graph.modes import Observer, enable_grad
from lucid._graph.operation import name_of
from lucid._tensor import Tensor
from lucid._tensor.recording import node_of
from lucid.autograd._anomaly import user_line
from lucid.autograd._differences import (
    Comparison,
    Function,
    Mismatch,
    Settings,
    derivative,
    repeatable,
    tensors_in,
    wide,
)
from lucid.autograd._stateless import functional_call

# One operation is checked in full up to this many input elements, and by projection above.
_FULL_CHECK = 64


class GradcheckError(RuntimeError, AssertionError):
    """A recorded gradient differs from finite differences."""


def _mismatch(
    function: Function,
    inputs: Sequence[Tensor],
    orders: range,
    settings: Settings,
    seeds: Sequence[Tensor] | None = None,
    every_rule: bool = False,
) -> Mismatch | None:
    for order in range(1, orders.stop):
        if order > 1:
            function, inputs = derivative(function, inputs, seeds if order == 2 else None)
        if order in orders:
            graphs = (False, True) if every_rule or order + 1 in orders else (False,)
            if found := Comparison(function, inputs, settings).first_mismatch(graphs):
                return dataclasses.replace(found, order=order)
    return None


def _of_some(function: Function, args: Sequence[Any], places: Sequence[int]) -> Function:
    """Return `function` as one of the arguments at `places`, with the others fixed."""

    def call(*values: Tensor) -> Any:
        given = dict(zip(places, values, strict=True))
        fixed = [_fixed(arg, values) if isinstance(arg, Tensor) else arg for arg in args]
        return function(*[given.get(place, arg) for place, arg in enumerate(fixed)])

    return call


def _fixed(tensor: Tensor, checked: Sequence[Tensor]) -> Tensor:
    """Copy a constant, lifting it to float64 on the CPU if the checked tensors have been."""
    if all(x.dtype is wide(x.dtype) for x in checked):
        return tensor.detach().to("cpu", wide(tensor.dtype), copy=True)
    return tensor.detach().clone()


class _Trace(Observer):
    """Notes each recorded operation with its inputs, so that it can be checked alone."""

    def __init__(self) -> None:
        self.steps: list[tuple[Operation, list[Any], list[int], str]] = []

    def forward(self, op: Any, args: tuple[Any, ...], run: Callable[[], Any]) -> Any:
        blank = op._fresh()
        result = run()
        if node := node_of(result):
            tracked = [place for place, parent in enumerate(node.parents) if parent is not None]
            values = [Tensor(arg) if isinstance(arg, Tensor) else arg for arg in args]
            self.steps.append((blank, values, tracked, user_line()))
        return result


def _nudged(x: Tensor, rng: "np.random.Generator") -> Tensor:
    """Move a tensor slightly, off ties and kinks."""
    noise = x.new_tensor(rng.uniform(0.5, 1, x.shape)) * 1e-3
    return x + noise * (x.abs() + 1e-1) * x.new_tensor(rng.choice([-1.0, 1.0], x.shape))


def _blame(function: Function, inputs: Sequence[Tensor], order: int, settings: Settings) -> str:
    """Check each operation alone, in the order in which they ran."""
    with _Trace() as trace, enable_grad():
        function(*[x.detach().requires_grad_().clone() for x in inputs])
    rng = np.random.default_rng(0)
    for nudge in (True, False):
        for number, (op, args, tracked, line) in enumerate(trace.steps, 1):
            alone = _of_some(lambda *values, op=op: copy.copy(op)(*values), args, tracked)
            point = [_nudged(args[place], rng) if nudge else args[place] for place in tracked]
            fast = sum(x.numel() for x in point) > _FULL_CHECK
            try:
                found = _mismatch(
                    repeatable(alone),
                    point,
                    range(1, order + 1),
                    dataclasses.replace(settings, fast=fast),
                    every_rule=True,
                )
            except (RuntimeError, ValueError):  # the nudge left the operation's domain
                continue
            if found:
                which = f"{name_of(op)} (operation {number} of {len(trace.steps)}, at {line})"
                detail = f"analytic {found.analytic:.6g}, numeric {found.numeric:.6g}"
                if nudge:
                    return f"The first operation whose own rule is wrong is {which}: {detail}."
                return (
                    f"No rule is wrong nearby, but {which} fails at exactly these values "
                    f"({detail}). It may have a kink here: try other inputs."
                )
    return (
        "Every operation's own rule is right. Look for a value that leaves the graph, as by "
        "detach(), item(), numpy() or no_grad, or for a hook that changes a gradient."
    )


def _with_parameters(func: Any) -> tuple[Function, list[str], list[Tensor]]:
    """Return `f(*parameters, *args)` for a module or a function, with the names and values."""
    if not hasattr(func, "named_parameters"):
        return func, [], []
    module = copy.deepcopy(func)
    named = {name: p for name, p in module.named_parameters() if p.requires_grad}
    frozen = {name: p for name, p in module.named_parameters() if not p.requires_grad}
    buffers = {**dict(module.named_buffers()), **frozen}

    def call(*args: Any) -> Any:
        values = dict(zip(named, args, strict=False))
        values.update({name: _fixed(buffer, tensors_in(args)) for name, buffer in buffers.items()})
        return functional_call(module, values, args[len(named) :])

    return call, [f"parameter {name!r}" for name in named], list(named.values())


def check(
    name: str,
    func: Any,
    inputs: Any,
    orders: range,
    settings: Settings,
    *,
    all_floats: bool = False,
    seeds: Any = None,
) -> None:
    """Raise `GradcheckError` unless the derivatives of these orders match finite differences."""
    given = list(inputs) if isinstance(inputs, tuple | list) else [inputs]
    function, labels, args = _with_parameters(func)
    labels += [f"input {place}" for place in range(len(given))]
    args += given
    places = [
        place
        for place, arg in enumerate(args)
        if isinstance(arg, Tensor) and is_inexact(arg.dtype) and (all_floats or arg.requires_grad)
    ]
    if not places:
        wanted = "floating-point tensor" if all_floats else "tensor that requires grad"
        raise ValueError(f"{name}: there is no {wanted} among the inputs")
    function, point = (
        repeatable(_of_some(function, args, places)),
        [args[p].detach() for p in places],
    )
    if not tensors_in(function(*[x.clone().requires_grad_().clone() for x in point])):
        raise ValueError(f"{name}: the function returned no floating-point tensor")
    found = _mismatch(function, point, orders, settings, tensors_in(seeds) or None)
    if found is None:
        return
    if found.position < len(places):
        x = point[found.position]
        label = f"{labels[places[found.position]]} (shape {x.shape})"
        value = f"\n  value     {x[found.index].item():.9g}"
    else:
        label, value = "a seed gradient", ""
    subject = (
        found.subject
        if found.order == 1
        else f"the order {found.order - 1} gradients' {found.subject}"
    )
    raise GradcheckError(
        f"{name}: the derivative of order {found.order} is wrong for {label}, "
        f"at index {list(found.index)}\n  of        {subject}{value}"
        f"\n  analytic  {found.analytic:.9g}\n  numeric   {found.numeric:.9g}\n"
        + _blame(function, point, found.order, settings)
    )


def _passes(raise_exception: bool, *args: Any, **kwargs: Any) -> bool:
    try:
        check(*args, **kwargs)
    except GradcheckError:
        if raise_exception:
            raise
        return False
    return True


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    fast_mode: bool = False,
) -> bool:
    """Check the gradient of a function or module against finite differences, in float64.

    It covers the inputs that require grad, and a module's parameters. `fast_mode` checks one
    random direction for each instead of the whole Jacobian.

    >>> lucid.autograd.gradcheck(lucid.sin, lucid.rand(3, requires_grad=True))
    True
    """
    settings = Settings(eps, atol, rtol, fast_mode)
    return _passes(raise_exception, "gradcheck", func, inputs, range(1, 2), settings)


def gradgradcheck(
    func: Callable[..., Any],
    inputs: Any,
    grad_outputs: Any = None,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    fast_mode: bool = False,
) -> bool:
    """Check second derivatives as `gradcheck` does first ones. The seeds are random by default."""
    settings = Settings(eps, atol, rtol, fast_mode)
    return _passes(
        raise_exception, "gradgradcheck", func, inputs, range(2, 3), settings, seeds=grad_outputs
    )
