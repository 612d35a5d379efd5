"""Comparing a function's recorded gradients with finite differences, in float64."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lucid import _tree
from lucid._backend import dtypes
from lucid._graph.modes import Observer, enable_grad
from lucid._ops.conversion import Cast, Transfer
from lucid._ops.creation import Creation
from lucid._tensor import Tensor
from lucid._tensor.generator import default_generator
from lucid.autograd._calls import grad

Function = Callable[..., Any]

#: The gradients of an input on its own device and dtype may be this far from those in float64,
#: as a share of the largest.
_NARROW_TOLERANCE = {dtypes.float32: 1e-3, dtypes.complex64: 1e-3}


@dataclass(frozen=True)
class Settings:
    eps: float
    atol: float
    rtol: float
    fast: bool


@dataclass(frozen=True)
class Mismatch:
    """The element of one input at which the gradient is most wrong."""

    position: int
    index: tuple[int, ...]
    analytic: float
    numeric: float
    #: What was differentiated, and how.
    subject: str
    order: int = 1


def tensors_in(value: Any) -> list[Tensor]:
    """List the floating-point tensors in a result, looking inside tuples, lists and dicts."""
    return [tensor for tensor in _tree.leaves(value, Tensor) if dtypes.is_inexact(tensor.dtype)]


def wide(dtype: dtypes.DType) -> dtypes.DType:
    return dtypes.promote_types(dtype, dtypes.float64) if dtypes.is_inexact(dtype) else dtype


class _Widening(Observer):
    """Lifts whatever else the function uses, such as a model's weights, to float64 on the CPU."""

    changes_results = True

    def prepare(self, op: Any, args: tuple[Any, ...]) -> tuple[Any, ...]:
        if isinstance(op, Cast):
            op.dtype = wide(op.dtype)
        if isinstance(op, Cast | Transfer | Creation) or op._is_view:
            return args
        return tuple(a.cpu().to(wide(a.dtype)) if isinstance(a, Tensor) else a for a in args)


@contextlib.contextmanager
def in_float64() -> Iterator[None]:
    default = dtypes.get_default_dtype()
    dtypes.set_default_dtype(dtypes.float64)
    try:
        with _Widening():
            yield
    finally:
        dtypes.set_default_dtype(default)


def repeatable(function: Function) -> Function:
    """Make every call draw the random numbers that the next one would, and consume none."""
    start = default_generator.get_state()

    def call(*args: Any) -> Any:
        now = default_generator.get_state()
        default_generator.set_state(start)
        try:
            with enable_grad():
                return function(*args)
        finally:
            default_generator.set_state(now)

    return call


def _flat(tensors: Sequence[Tensor]) -> np.ndarray:
    """Join tensors into one real vector, in which a complex number takes two places."""
    parts = [t._host().astype(wide(t.dtype).numpy).ravel().view(np.float64) for t in tensors]
    return np.concatenate([np.empty(0), *parts])


def _shaped(vector: np.ndarray, like: Sequence[Tensor]) -> list[Tensor]:
    """Undo `_flat`, giving float64 or complex128 CPU tensors."""
    tensors, start = [], 0
    for model in like:
        stop = start + model.numel() * (2 if model.is_complex() else 1)
        values = vector[start:stop].copy().view(wide(model.dtype).numpy)
        tensors.append(Tensor._wrap(values.reshape(model.shape)))
        start = stop
    return tensors


def pulled(
    ys: list[Tensor], xs: list[Tensor], seeds: Sequence[Tensor], graph: bool
) -> list[Tensor]:
    """Return the gradients of `xs` for these seeds, with zeros where none arrives."""
    live = [(y, seed) for y, seed in zip(ys, seeds, strict=True) if y.requires_grad]
    if not live:
        return [x.new_zeros(x.shape) for x in xs]
    outputs, vectors = zip(*live, strict=True)
    return list(grad(outputs, xs, vectors, True, graph, materialize_grads=True))


class Comparison:
    """A function of floating-point tensors at one point."""

    def __init__(self, function: Function, inputs: Sequence[Tensor], settings: Settings) -> None:
        self.function, self.inputs, self.settings = function, inputs, settings
        self.point, self.rng = _flat(inputs), np.random.default_rng(0)

    def _evaluate(self, point: np.ndarray) -> tuple[list[Tensor], list[Tensor]]:
        xs = [x.requires_grad_() for x in _shaped(point, self.inputs)]
        return xs, tensors_in(self.function(*[x.clone() for x in xs]))

    def _slope(self, direction: np.ndarray) -> np.ndarray:
        step = self.settings.eps * direction
        ahead, behind = (_flat(self._evaluate(self.point + s)[1]) for s in (step, -step))
        return np.where(ahead == behind, 0, ahead - behind) / (2 * self.settings.eps)

    def _excess(self, analytic: Any, numeric: Any) -> Any:
        """Return the error as a multiple of what is allowed. Without a slope there is none."""
        allowed = self.settings.atol + self.settings.rtol * np.abs(numeric)
        excess = np.nan_to_num(np.abs(analytic - numeric) / allowed, nan=np.inf)
        return np.where(np.isfinite(numeric), excess, 0)

    def _mismatch(self, place: int, analytic: Any, numeric: Any, subject: str) -> Mismatch:
        position, index, part = _locate(place, self.inputs)
        subject += f", for the input's {part} part" if part else ""
        return Mismatch(position, index, float(analytic), float(numeric), subject)

    def first_mismatch(self, graphs: Sequence[bool]) -> Mismatch | None:
        """Check the rules that run with `create_graph` set to each of `graphs`."""
        with np.errstate(all="ignore"):
            with in_float64():
                found = self._against_differences(graphs)
            return found or self._against_float64()

    def _against_differences(self, graphs: Sequence[bool]) -> Mismatch | None:
        xs, self.ys = self._evaluate(self.point)
        values = _flat(self.ys)
        if np.isnan(values).any():
            raise _outside_domain("at")
        self.weights = self.rng.standard_normal(values.size)

        def row(seed: np.ndarray, graph: bool) -> np.ndarray:
            return _flat(pulled(self.ys, xs, _shaped(seed, self.ys), graph))

        self.reference = row(self.weights, False)
        if not (self.point.size and self.weights.size):
            return None
        if not self.settings.fast:
            numeric = np.stack([self._slope(unit) for unit in _units(self.point.size)], 1)
        for graph in graphs:
            how = " under create_graph=True" if graph else ""
            if self.settings.fast:
                found = self._along_random_directions(row(self.weights, graph), how)
            else:
                analytic = np.stack([row(unit, graph) for unit in _units(self.weights.size)])
                found = self._worst_entry(analytic, numeric, how)
            if found:
                return found
        return None

    def _worst_entry(self, analytic: np.ndarray, numeric: np.ndarray, how: str) -> Mismatch | None:
        excess = self._excess(analytic, numeric)
        entry = np.unravel_index(excess.argmax(), excess.shape)
        if excess[entry] <= 1:
            return None
        output, index, _ = _locate(int(entry[0]), self.ys)
        subject = f"output {output} at {list(index)}{how}"
        return self._mismatch(int(entry[1]), analytic[entry], numeric[entry], subject)

    def _along_random_directions(self, analytic: np.ndarray, how: str) -> Mismatch | None:
        """Check one direction for each input, then halve a failing one down to an element."""
        noise = self.rng.choice([-1.0, 1.0], self.point.size) * self.rng.uniform(
            0.5, 1, self.point.size
        )

        def slopes(span: range) -> tuple[float, float]:
            direction = np.zeros(self.point.size)
            part = slice(span.start, span.stop)
            direction[part] = noise[part] / np.linalg.norm(noise[part])
            if not np.isfinite(numeric := self._slope(direction) @ self.weights):
                raise _outside_domain("next to")
            return analytic[part] @ direction[part], numeric

        def error(span: range) -> float:
            ours, theirs = slopes(span)
            return float(np.nan_to_num(abs(ours - theirs), nan=np.inf)) * len(span) ** 0.5

        stop = 0
        for x in self.inputs:
            span = range(stop, stop := stop + x.numel() * (2 if x.is_complex() else 1))
            if span and self._excess(*slopes(span)) > 1:
                while len(span) > 1:
                    span = max(span[: len(span) // 2], span[len(span) // 2 :], key=error)
                ours, theirs = np.sign(noise[span[0]]) * np.array(slopes(span))
                return self._mismatch(span[0], ours, theirs, f"a random sum of the outputs{how}")
        return None

    def _against_float64(self) -> Mismatch | None:
        """Check the GPU's own rules, which cannot run in float64, against the CPU's."""
        if not any(x.is_gpu for x in self.inputs):
            return None
        xs = [x.detach().requires_grad_() for x in self.inputs]
        ys = tensors_in(self.function(*[x.clone() for x in xs]))
        seeds = [seed.to(y) for seed, y in zip(_shaped(self.weights, self.ys), ys, strict=True)]
        analytic = _flat(pulled(ys, xs, seeds, False))
        finite = np.isfinite(self.reference)
        error = np.where(finite, np.nan_to_num(np.abs(analytic - self.reference), nan=np.inf), 0)
        share = max(_NARROW_TOLERANCE.get(x.dtype, 0.05) for x in xs)
        if error.max(initial=0) <= share * np.abs(self.reference[finite]).max(initial=0.1):
            return None
        place, subject = int(error.argmax()), "a random sum of the outputs on 'gpu'"
        return self._mismatch(place, analytic[place], self.reference[place], subject)


def _outside_domain(where: str) -> ValueError:
    return ValueError(
        f"the function or its gradient is not finite {where} these inputs, so finite "
        "differences can check nothing. Choose inputs inside its domain."
    )


def _units(size: int) -> Iterator[np.ndarray]:
    return (np.eye(1, size, place)[0] for place in range(size))


def _locate(place: int, tensors: Sequence[Tensor]) -> tuple[int, tuple[int, ...], str]:
    """Find which tensor, which element and which part of it a place in `_flat` is."""
    for position, tensor in enumerate(tensors):
        width = 2 if tensor.is_complex() else 1
        if place < tensor.numel() * width:
            index = tuple(map(int, np.unravel_index(place // width, tensor.shape)))
            return position, index, ("real", "imaginary")[place % 2] if width == 2 else ""
        place -= tensor.numel() * width
    raise IndexError(place)


def derivative(
    function: Function, inputs: Sequence[Tensor], seeds: Sequence[Tensor] | None = None
) -> tuple[Function, list[Tensor]]:
    """Return the function from inputs and seeds to gradients, and a point at which to check it."""
    if seeds is None:
        ys = tensors_in(function(*[x.detach().requires_grad_().clone() for x in inputs]))
        noise = np.random.default_rng(len(inputs)).uniform(-1, 1, _flat(ys).size)
        seeds = [seed.to(y) for seed, y in zip(_shaped(noise, ys), ys, strict=True)]

    @enable_grad()
    def gradients(*args: Tensor) -> list[Tensor]:
        xs = list(args[: len(inputs)])
        return pulled(tensors_in(function(*[x.clone() for x in xs])), xs, args[len(xs) :], True)

    return gradients, [*inputs, *seeds]
