"""Gradients, Jacobians and their products."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lucid import _tree, autograd, random
from lucid._backend.dtypes import finfo, is_inexact
from lucid._backend.wrapped import tangent_levels
from lucid._graph.modes import enable_grad, is_grad_enabled, state
from lucid._tensor import Tensor
from lucid.autograd._forward import by_columns, pushed
from lucid.autograd._jacobian import by_rows
from lucid.autograd._plan import has_other_leaves
from lucid.autograd._vmap import check_chunk_size, vmap

_ArgNums = int | tuple[int, ...]


def _mapped(function: Callable[[Tensor], Any], tree: Any) -> Any:
    return _tree.mapped(function, tree, Tensor)


def _leaves(tree: Any) -> list[Tensor]:
    return _tree.leaves(tree, Tensor)


def _refilled(tree: Any, values: Any) -> Any:
    return _tree.refilled(tree, values, Tensor)


def _places(name: str, argnums: _ArgNums, args: tuple[Any, ...]) -> tuple[int, ...]:
    places = (argnums,) if isinstance(argnums, int) else argnums
    for place in places:
        if not -len(args) <= place < len(args) or not _leaves(args[place]):
            raise TypeError(f"{name}: argument {place} must hold tensors to differentiate for")
    return places


def _checked(name: str, result: Any, has_aux: bool) -> Any:
    if has_aux and not (isinstance(result, tuple) and len(result) == 2):
        raise TypeError(f"{name}: with has_aux=True, the function must return (output, aux)")
    return result


def _require_real(name: str, tree: Any) -> None:
    if any(tensor.is_complex() for tensor in _leaves(tree)):
        raise RuntimeError(f"{name}: inputs and results must be real; see lucid.view_as_real")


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
        places = _places(name, argnums, args)
        given, own = list(args), set()

        def tracked(x: Tensor) -> Tensor:
            if outer and x.requires_grad:
                return x.clone()
            leaf = x._untracked().requires_grad_()
            own.add(leaf._node)
            return leaf

        with enable_grad():
            for place in places:
                given[place] = _mapped(tracked, args[place])
            result = _checked(name, func(*given, **kwargs), has_aux)
        self.wrt = given[argnums] if isinstance(argnums, int) else tuple(given[p] for p in places)
        self.nested = outer and has_other_leaves(_leaves(result), own)
        self.output = result[0] if has_aux else result
        self.result = result if self.nested else _mapped(Tensor._untracked, result)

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
    """Return a function that gives the Jacobian of `func`, by batched backward passes.

    `chunk_size` limits how many rows are computed at once. By default, memory limits it.
    """
    check_chunk_size("jacrev", chunk_size)

    @functools.wraps(func)
    def call(*args: Any, **kwargs: Any) -> Any:
        traced = _Traced("jacrev", func, argnums, has_aux, args, kwargs)
        _require_real("jacrev", (traced.wrt, traced.output))

        def blocks(y: Tensor) -> Any:
            row = functools.partial(traced.gradients, y, retain=True)
            return _refilled(traced.wrt, by_rows(y, _leaves(traced.wrt), row, chunk_size))

        jacobians = _mapped(blocks, traced.output)
        return (jacobians, traced.result[1]) if has_aux else jacobians

    return call


def jacfwd(
    func: Callable[..., Any],
    argnums: _ArgNums = 0,
    has_aux: bool = False,
    *,
    randomness: str = "same",
) -> Callable[..., Any]:
    """Return a function that gives the Jacobian of `func`, by one batched pass in forward mode.

    It beats `jacrev` when there are more results than inputs. `randomness` is that of `vmap`.
    """
    vmap(func, randomness=randomness)  # which checks the option

    @functools.wraps(func)
    def call(*args: Any, **kwargs: Any) -> Any:
        asked = [place % len(args) for place in _places("jacfwd", argnums, args)]
        places = [*dict.fromkeys(asked)]
        wrt = tuple(args[place] for place in places)

        def function(xs: list[Tensor]) -> Any:
            given = list(args)
            for place, value in zip(places, _refilled(wrt, xs), strict=True):
                given[place] = value
            result = _checked("jacfwd", func(*given, **kwargs), has_aux)
            return result if has_aux else (result, None)

        (output, aux), blocks = by_columns("jacfwd", function, _leaves(wrt), randomness)
        _require_real("jacfwd", (wrt, output))

        def arranged(row: list[Tensor]) -> Any:
            found = dict(zip(places, _refilled(wrt, row), strict=True))
            return found[asked[0]] if isinstance(argnums, int) else tuple(map(found.get, asked))

        jacobians = _refilled(output, map(arranged, blocks))
        return (jacobians, aux) if has_aux else jacobians

    return call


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


def _depends(y: Tensor, xs: list[Tensor]) -> bool:
    """Tell whether a result has the tangents of `jvp`'s primals or, if they have none, a graph."""
    own = [level for level in state.levels[-1:] if xs and level in tangent_levels(xs[0]._array)]
    return own[0] in tangent_levels(y._array) if own else y.requires_grad


def jvp(
    func: Callable[..., Any],
    primals: tuple[Any, ...],
    tangents: tuple[Any, ...],
    *,
    strict: bool = False,
    has_aux: bool = False,
) -> tuple[Any, ...]:
    """Return `func(*primals)`, its Jacobian times `tangents`, and any aux, in forward mode.

    With `strict`, a result that does not depend on the primals is an error rather than zeros.

    >>> lucid.func.jvp(lucid.square, (lucid.tensor(3.0),), (lucid.tensor(0.5),))
    (tensor(9.), tensor(3.))
    """
    if not (isinstance(primals, tuple) and isinstance(tangents, tuple)):
        raise TypeError("jvp: primals and tangents must be tuples, with one item for each argument")
    _places("jvp", tuple(range(len(primals))), primals)

    def function(xs: list[Tensor]) -> Any:
        result = _checked("jvp", func(*_refilled(primals, xs)), has_aux)
        output, aux = result if has_aux else (result, None)
        if strict and not all(_depends(y, xs) for y in _leaves(output)):
            raise RuntimeError("jvp: with strict=True, every result must depend on the primals")
        return output, aux

    vectors = _matched("jvp", tangents, primals)
    (output, aux), slopes = pushed("jvp", function, _leaves(primals), vectors)
    return (output, slopes, aux) if has_aux else (output, slopes)


def linearize(func: Callable[..., Any], *primals: Any) -> tuple[Any, Callable[..., Any]]:
    """Return `func(*primals)`, and a function that multiplies its Jacobian by tangents.

    That function runs `func` again in forward mode, on copies of the primals and with the same
    random numbers. It raises if the result is no longer the same, as after an optimizer's step.
    """
    point, start = _mapped(Tensor.clone, primals), random.get_rng_state()
    output = jvp(func, point, _mapped(lambda x: x.new_zeros(x.shape), point))[0]
    first = [y.detach().clone() for y in _leaves(output)]

    def push(*tangents: Any) -> Any:
        with random.fork_rng():
            random.set_rng_state(start)
            again, slopes = jvp(func, point, tangents)
        if not all(map(_is_same, first, _leaves(again))):
            raise RuntimeError(
                "linearize: the function no longer gives the result that it did, so something that "
                "it reads has changed. Call linearize again, or pass that as a primal."
            )
        return slopes

    return output, push


def _is_same(old: Tensor, new: Tensor) -> bool:
    """Allow for a GPU, whose sums may round differently from run to run."""
    if old.shape != new.shape or not is_inexact(old.dtype):
        return old.shape == new.shape
    size = old.abs().nan_to_num(0, 0).mean() * 64 * finfo(old.dtype).eps
    new = new.detach()
    return (((new - old).abs() <= size) | (new == old) | (new.isnan() & old.isnan()))._is_all_true()
