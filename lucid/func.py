"""Gradients as transformations of functions, which can be nested.

An argument may be a tensor, or lists, tuples and dicts of tensors. A result is tracked only if
it depends on something that was tracked outside the call.
"""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from lucid import autograd
from lucid._graph import Leaf
from lucid._graph.modes import enable_grad, is_grad_enabled
from lucid._tensor import Tensor
from lucid.autograd._jacobian import by_rows
from lucid.autograd._plan import ancestors

__all__ = ["functional_call", "grad", "jacrev", "value_and_grad"]

_ArgNums = int | tuple[int, ...]


def _mapped(function: Callable[[Tensor], Any], tree: Any) -> Any:
    if isinstance(tree, Tensor):
        return function(tree)
    if isinstance(tree, Mapping):
        return {key: _mapped(function, value) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        items = [_mapped(function, item) for item in tree]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    return tree


def _leaves(tree: Any) -> list[Tensor]:
    found: list[Tensor] = []
    _mapped(found.append, tree)
    return found


def _refilled(tree: Any, values: Any) -> Any:
    remaining: Iterator[Any] = iter(values)
    return _mapped(lambda _: next(remaining), tree)


class _Traced:
    """One call of a function, on tracked copies of the arguments to differentiate for."""

    def __init__(
        self,
        name: str,
        func: Callable[..., Any],
        argnums: _ArgNums,
        has_aux: bool,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        outer = is_grad_enabled()
        places = (argnums,) if isinstance(argnums, int) else argnums
        given, own = list(args), set()

        def tracked(x: Tensor) -> Tensor:
            if outer and x.requires_grad:
                return x.clone()
            leaf = x.detach().requires_grad_()
            own.add(leaf._node)
            return leaf

        with enable_grad():
            for place in places:
                if not -len(args) <= place < len(args) or not _leaves(args[place]):
                    raise TypeError(
                        f"{name}: argument {place} must hold tensors to differentiate for"
                    )
                given[place] = _mapped(tracked, args[place])
            result = func(*given, **kwargs)
        if has_aux and not (isinstance(result, tuple) and len(result) == 2):
            raise TypeError(f"{name}: with has_aux=True, the function must return (output, aux)")
        self.wrt = given[argnums] if isinstance(argnums, int) else tuple(given[p] for p in places)
        roots = [node for tensor in _leaves(result) if (node := tensor._history)]
        self.nested = outer and any(type(n) is Leaf and n not in own for n in ancestors(roots))
        self.output = result[0] if has_aux else result
        self.result = result if self.nested else _mapped(Tensor.detach, result)

    def gradients(self, output: Tensor, seed: Tensor | None, retain: bool) -> Sequence[Tensor]:
        xs = _leaves(self.wrt)
        if not output.requires_grad:
            return [x.new_zeros(x.shape) for x in xs]
        retain = retain or self.nested
        return autograd.grad(output, xs, seed, retain, self.nested, materialize_grads=True)


def value_and_grad(
    func: Callable[..., Any], argnums: _ArgNums = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Return a function that gives `(func(...), gradient)` for the arguments at `argnums`.

    `func` returns a 0-d tensor or, with `has_aux`, that and anything else as a pair.
    """

    @functools.wraps(func)
    def call(*args: Any, **kwargs: Any) -> Any:
        traced = _Traced("grad", func, argnums, has_aux, args, kwargs)
        if not isinstance(traced.output, Tensor) or traced.output.ndim:
            found = getattr(traced.output, "shape", type(traced.output).__name__)
            raise RuntimeError(
                f"grad: the function must return a 0-d tensor, got {found}; see jacrev"
            )
        return traced.result, _refilled(traced.wrt, traced.gradients(traced.output, None, False))

    return call


def grad(
    func: Callable[..., Any], argnums: _ArgNums = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Return a function that gives the gradient of `func`, or `(gradient, aux)` with `has_aux`.

    >>> from lucid.func import grad
    >>> grad(grad(lambda x: x**3))(lucid.tensor(2.0))
    tensor(12.)
    """
    both = value_and_grad(func, argnums, has_aux)

    @functools.wraps(func)
    def call(*args: Any, **kwargs: Any) -> Any:
        value, gradient = both(*args, **kwargs)
        return (gradient, value[1]) if has_aux else gradient

    return call


def jacrev(
    func: Callable[..., Any], argnums: _ArgNums = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """Return a function that gives the Jacobian of `func`, by one backward pass for each row."""

    @functools.wraps(func)
    def call(*args: Any, **kwargs: Any) -> Any:
        traced = _Traced("jacrev", func, argnums, has_aux, args, kwargs)

        def blocks(y: Tensor) -> Any:
            row = functools.partial(traced.gradients, y, retain=True)
            return _refilled(traced.wrt, by_rows(y, _leaves(traced.wrt), row))

        jacobians = _mapped(blocks, traced.output)
        return (jacobians, traced.result[1]) if has_aux else jacobians

    return call


def functional_call(
    module: Any,
    parameter_and_buffer_dicts: Mapping[str, Tensor] | Sequence[Mapping[str, Tensor]],
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Call a module with other tensors in place of some of its parameters and buffers.

    Tied weights stay tied if `tie_weights`. With `strict`, the names must cover them all.

    >>> layer = nn.Linear(1, 1, bias=False)
    >>> lucid.func.functional_call(layer, {"weight": lucid.tensor([[3.0]])}, lucid.ones(1))
    tensor([3.])
    """
    dicts = parameter_and_buffer_dicts
    values = {
        k: v for d in ([dicts] if isinstance(dicts, Mapping) else dicts) for k, v in d.items()
    }
    slots = {
        f"{prefix}.{key}" if prefix else key: (table, key, old)
        for prefix, owner in module.named_modules(remove_duplicate=False)
        for table in (owner._parameters, owner._buffers)
        for key, old in table.items()
    }
    if unknown := sorted(values.keys() - slots.keys()):
        raise KeyError(f"functional_call: the module has no parameter or buffer {unknown}")
    if tie_weights:
        by_tensor: dict[int, Tensor] = {}
        for name, value in values.items():
            old = slots[name][2]
            if old is not None and by_tensor.setdefault(id(old), value) is not value:
                raise ValueError(
                    f"functional_call: {name!r} is tied to a name given another tensor"
                )
        values.update(
            {n: by_tensor[id(old)] for n, (_, _, old) in slots.items() if id(old) in by_tensor}
        )
    if strict and (
        missing := [n for n, s in slots.items() if n not in values and s[2] is not None]
    ):
        raise KeyError(f"functional_call: no tensors were given for {missing}")
    try:
        for name, value in values.items():
            slots[name][0][slots[name][1]] = value
        return module(*(args if isinstance(args, tuple) else (args,)), **(kwargs or {}))
    finally:
        for name in values:
            table, key, old = slots[name]
            table[key] = old
