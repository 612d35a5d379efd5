"""Gradients, Jacobians and their products, by backward passes."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lucid import _tree, autograd
from lucid._graph import Leaf
from lucid._graph.modes import enable_grad, is_grad_enabled
from lucid._tensor import Tensor
from lucid.autograd._jacobian import by_rows
from lucid.autograd._plan import ancestors

_ArgNums = int | tuple[int, ...]


def _mapped(function: Callable[[Tensor], Any], tree: Any) -> Any:
    return _tree.mapped(function, tree, Tensor)


def _leaves(tree: Any) -> list[Tensor]:
    return _tree.leaves(tree, Tensor)


def _refilled(tree: Any, values: Any) -> Any:
    return _tree.refilled(tree, values, Tensor)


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


def grad_and_value(
    func: Callable[..., Any], argnums: _ArgNums = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Return `value_and_grad` with its pair in the other order."""
    both = value_and_grad(func, argnums, has_aux)
    return functools.wraps(func)(lambda *args, **kwargs: both(*args, **kwargs)[::-1])


def jacrev(
    func: Callable[..., Any],
    argnums: _ArgNums = 0,
    *,
    has_aux: bool = False,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """Return a function that gives the Jacobian of `func`, by one backward pass for each row.

    It therefore keeps to any `chunk_size`.
    """

    @functools.wraps(func)
    def call(*args: Any, **kwargs: Any) -> Any:
        traced = _Traced("jacrev", func, argnums, has_aux, args, kwargs)
        if any(tensor.is_complex() for tensor in _leaves((traced.wrt, traced.output))):
            raise RuntimeError("jacrev: inputs and results must be real; see lucid.view_as_real")

        def blocks(y: Tensor) -> Any:
            row = functools.partial(traced.gradients, y, retain=True)
            return _refilled(traced.wrt, by_rows(y, _leaves(traced.wrt), row))

        jacobians = _mapped(blocks, traced.output)
        return (jacobians, traced.result[1]) if has_aux else jacobians

    return call


def jacfwd(
    func: Callable[..., Any], argnums: _ArgNums = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Return `jacrev`, which gives the same Jacobian: Lucid has no forward mode."""
    return jacrev(func, argnums, has_aux=has_aux)


def hessian(func: Callable[..., Any], argnums: _ArgNums = 0) -> Callable[..., Any]:
    """Return a function that gives the second derivatives of `func`.

    >>> lucid.func.hessian(lambda x: x.prod())(lucid.ones(2)).tolist()
    [[0.0, 1.0], [1.0, 0.0]]
    """
    return jacrev(jacrev(func, argnums), argnums)


def _matched(name: str, vectors: Any, like: Any) -> list[Tensor]:
    """List the tensors in `vectors` in the order of those in `like`, whose form they must have."""
    if isinstance(like, Mapping) and isinstance(vectors, Mapping) and like.keys() == vectors.keys():
        return [t for key in like for t in _matched(name, vectors[key], like[key])]
    if all(isinstance(tree, list | tuple) for tree in (like, vectors)) and len(like) == len(
        vectors
    ):
        return [t for pair in zip(vectors, like, strict=True) for t in _matched(name, *pair)]
    given, wanted = (_mapped(lambda t: tuple(t.shape), tree) for tree in (vectors, like))
    if given != wanted:
        raise RuntimeError(f"{name}: expected vectors of the shapes {wanted}, got {given}")
    return _leaves(vectors)


def _products(ys: list[Tensor], xs: list[Tensor], vs: list[Tensor], tracked: bool) -> Any:
    """Return the products of `vs` with the Jacobians of `ys`, summed for each of `xs`."""
    live = [(y, v) for y, v in zip(ys, vs, strict=True) if y.requires_grad]
    if not live:
        return [x.new_zeros(x.shape) for x in xs]
    outputs, seeds = zip(*live, strict=True)
    tracked = tracked or (is_grad_enabled() and any(v.requires_grad for v in seeds))
    return autograd.grad(outputs, xs, seeds, True, tracked, materialize_grads=True)


def vjp(func: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Return `func(*primals)`, a function that multiplies vectors by its Jacobian, and any aux.

    That function takes vectors in the form of the result, and gives one product for each primal.
    """
    traced = _Traced("vjp", func, tuple(range(len(primals))), has_aux, primals, {})

    def pull(cotangents: Any) -> Any:
        vs = _matched("vjp", cotangents, traced.output)
        products = _products(_leaves(traced.output), _leaves(traced.wrt), vs, traced.nested)
        return _refilled(traced.wrt, products)

    return (traced.result[0], pull, traced.result[1]) if has_aux else (traced.result, pull)


def jvp(
    func: Callable[..., Any],
    primals: tuple[Any, ...],
    tangents: tuple[Any, ...],
    *,
    has_aux: bool = False,
) -> tuple[Any, ...]:
    """Return `func(*primals)`, its Jacobian times `tangents`, and any aux, by two backward passes.

    >>> lucid.func.jvp(lucid.square, (lucid.tensor(3.0),), (lucid.tensor(0.5),))
    (tensor(9.), tensor(3.))
    """
    if not (isinstance(primals, tuple) and isinstance(tangents, tuple)):
        raise TypeError("jvp: primals and tangents must be tuples, with one item for each argument")
    traced = _Traced("jvp", func, tuple(range(len(primals))), has_aux, primals, {})
    ys, vs = _leaves(traced.output), _matched("jvp", tangents, primals)
    probes = [y.new_zeros(y.shape, requires_grad=True) for y in ys]
    pulled = _products(ys, _leaves(traced.wrt), probes, True)
    pushed = _refilled(traced.output, _products(list(pulled), probes, vs, traced.nested))
    return (traced.result[0], pushed, traced.result[1]) if has_aux else (traced.result, pushed)
