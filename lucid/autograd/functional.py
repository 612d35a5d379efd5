"""Derivatives of functions: Jacobians, Hessians, and their products with vectors.

`inputs` is a tensor or a tuple of tensors, and the results mirror it. Results are untracked
unless `create_graph`. With `strict`, an output that does not depend on an input is an error
rather than zeros.
"""

from collections.abc import Callable
from typing import Any

from lucid._graph.modes import enable_grad
from lucid._tensor import Tensor
from lucid.autograd._calls import grad
from lucid.autograd._forward import by_columns
from lucid.autograd._jacobian import by_rows

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

_Tensors = tuple[Tensor, ...]


def _as_tuple(name: str, what: str, value: Any) -> _Tensors:
    items = tuple(value) if isinstance(value, tuple | list) else (value,)
    if not items or not all(isinstance(item, Tensor) for item in items):
        raise TypeError(f"{name}: {what} must be a tensor or a tuple of tensors, got {value!r:.80}")
    return items


def _check_strategy(name: str, strategy: str) -> None:
    if strategy not in ("reverse-mode", "forward-mode"):
        raise ValueError(f"{name}: unknown strategy {strategy!r}")


def _like(model: Any, items: Any) -> Any:
    return items[0] if isinstance(model, Tensor) else tuple(items)


class _Call:
    """A function evaluated at tracked copies of its inputs."""

    def __init__(
        self, name: str, func: Callable[..., Any], inputs: Any, create_graph: bool, strict: bool
    ) -> None:
        self.name, self.create_graph, self.strict = name, create_graph, strict
        self.xs = tuple(
            x.clone() if create_graph and x.requires_grad else x._untracked().requires_grad_()
            for x in _as_tuple(name, "the inputs", inputs)
        )
        self.output = func(*self.xs)
        self.ys = _as_tuple(name, "the function's result", self.output)

    def pull(self, ys: _Tensors, xs: _Tensors, vs: Any, create_graph: bool) -> _Tensors:
        """Return the products of `vs` with the Jacobians of `ys`, summed for each of `xs`."""
        live = [(y, v) for y, v in zip(ys, vs, strict=True) if y.requires_grad]
        found: Any = [None] * len(xs)
        if live:
            outputs, seeds = zip(*live, strict=True)
            found = grad(outputs, xs, seeds, True, create_graph, allow_unused=True)
        if self.strict and (len(live) < len(ys) or any(g is None for g in found)):
            raise RuntimeError(
                f"{self.name}: with strict=True, every result must depend on every input"
            )
        return tuple(
            x.new_zeros(x.shape) if g is None else g for g, x in zip(found, xs, strict=True)
        )

    def push(self, ys: _Tensors, vs: _Tensors) -> _Tensors:
        """Return the Jacobians of `ys` times `vs`, by differentiating `pull` for its vector."""
        probes = tuple(y.new_zeros(y.shape, requires_grad=True) for y in ys)
        return self.pull(self.pull(ys, self.xs, probes, True), probes, vs, self.create_graph)

    def gradient(self) -> _Tensors:
        if not isinstance(self.output, Tensor) or self.output.numel() != 1:
            raise RuntimeError(f"{self.name}: the function must return a tensor with one element")
        return self.pull(self.ys, self.xs, [None], True)

    def vectors(self, v: Any, like: _Tensors) -> _Tensors:
        shapes = [tensor.shape for tensor in like]
        if v is None and len(like) == 1 and like[0].numel() == 1:
            return (like[0].new_ones(like[0].shape),)
        vectors = () if v is None else _as_tuple(self.name, "v", v)
        if [vector.shape for vector in vectors] != shapes:
            raise RuntimeError(f"{self.name}: v must have the shapes {[tuple(s) for s in shapes]}")
        return vectors

    def value(self) -> Any:
        return _like(self.output, [y if self.create_graph else y._untracked() for y in self.ys])

    def blocks(self, y: Tensor, vectorize: bool) -> list[Tensor]:
        """Return the Jacobian of one result for each input."""

        def row(v: Tensor) -> _Tensors:
            return self.pull((y,), self.xs, [v], self.create_graph)

        return by_rows(y, self.xs, row, None if vectorize else 1)


@enable_grad()
def jacobian(
    func: Callable[..., Any],
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """Return the Jacobian, of shape `output.shape + input.shape`, for each output and input.

    It takes one backward pass for each output element or, with `vectorize`, one batched pass in
    the direction that `strategy` names.

    >>> lucid.autograd.functional.jacobian(lambda x: x * x, lucid.tensor([1.0, 2.0])).tolist()
    [[2.0, 0.0], [0.0, 4.0]]
    """
    _check_strategy("jacobian", strategy)
    if vectorize and strategy == "forward-mode" and not strict:
        given = _as_tuple("jacobian", "the inputs", inputs)
        (output, _), blocks = by_columns("jacobian", lambda xs: (func(*xs), None), given)
        _as_tuple("jacobian", "the function's result", output)
        rows = [
            _like(inputs, [b if create_graph else b._untracked() for b in row]) for row in blocks
        ]
        return _like(output, rows)
    call = _Call("jacobian", func, inputs, create_graph, strict)
    return _like(call.output, [_like(inputs, call.blocks(y, vectorize)) for y in call.ys])


@enable_grad()
def hessian(
    func: Callable[..., Any],
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """Return the second derivatives of a scalar function, for each pair of inputs."""
    _check_strategy("hessian", outer_jacobian_strategy)
    call = _Call("hessian", func, inputs, create_graph, strict)
    return _like(
        inputs, [_like(inputs, call.blocks(slope, vectorize)) for slope in call.gradient()]
    )


@enable_grad()
def vjp(
    func: Callable[..., Any],
    inputs: Any,
    v: Any = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """Return the function's value, and `v` times its Jacobian."""
    call = _Call("vjp", func, inputs, create_graph, strict)
    products = call.pull(call.ys, call.xs, call.vectors(v, call.ys), create_graph)
    return call.value(), _like(inputs, products)


@enable_grad()
def jvp(
    func: Callable[..., Any],
    inputs: Any,
    v: Any = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """Return the function's value, and its Jacobian times `v`."""
    call = _Call("jvp", func, inputs, create_graph, strict)
    return call.value(), _like(call.output, call.push(call.ys, call.vectors(v, call.xs)))


@enable_grad()
def vhp(
    func: Callable[..., Any],
    inputs: Any,
    v: Any = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """Return a scalar function's value, and `v` times its Hessian."""
    call = _Call("vhp", func, inputs, create_graph, strict)
    products = call.pull(call.gradient(), call.xs, call.vectors(v, call.xs), create_graph)
    return call.value(), _like(inputs, products)


@enable_grad()
def hvp(
    func: Callable[..., Any],
    inputs: Any,
    v: Any = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """Return a scalar function's value, and its Hessian times `v`. `vhp` is faster."""
    call = _Call("hvp", func, inputs, create_graph, strict)
    return call.value(), _like(inputs, call.push(call.gradient(), call.vectors(v, call.xs)))
