"""Comparing a function's recorded gradients with finite differences, in float64.

Both give a table of slopes, with a column for each probe of the inputs and a row for each output.
A fast check has a few random probes and sums of outputs in place of single elements. Backward
fills the table by rows, and forward mode by columns.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lucid._backend import dtypes
from lucid._graph.modes import Observer
from lucid._tensor import Tensor
from lucid.autograd._calls import grad
from lucid.autograd._differences import FIRST_STEP, ROUNDING, Cause, Probe, Verdict
from lucid.autograd._forward import pushed
from lucid.autograd._widening import (
    Function,
    flat,
    in_float64,
    locate,
    shaped,
    snapshot,
    spans,
    tensors_in,
)

#: The absolute tolerance beside a step that the caller chose.
ATOL = 1e-5
#: The gradients of an input on its own device and dtype may be this far from those in float64,
#: as a share of the largest.
_NARROW_TOLERANCE = {dtypes.float32: 1e-3, dtypes.complex64: 1e-3}
#: A slope may be off by this share of the largest in both its row and its column.
_SLACK = 1e-7
#: Elements share a scale if they are within this many powers of ten.
_BAND = 6
#: A fast check has a sum for each output tensor, up to this many.
_MOST_SUMS = 8


@dataclass(frozen=True)
class Settings:
    rtol: float
    fast: bool
    #: The step and the absolute tolerance, or None where they follow the scale.
    eps: float | None = None
    atol: float | None = None
    nondet_tol: float = 0.0
    #: Whether to try larger steps on inputs that seem to have no effect.
    thorough: bool = False
    #: Whether the slopes come from forward mode rather than from backward.
    forward: bool = False


@dataclass(frozen=True)
class Mismatch:
    """An element of one input at which the gradient does not match."""

    position: int
    index: tuple[int, ...]
    analytic: float
    numeric: float
    #: What was differentiated, and how.
    subject: str
    cause: Cause
    order: int = 1
    #: What the function raised, at the edge of its domain.
    error: Exception | None = None


def pulled(
    ys: list[Tensor], xs: list[Tensor], seeds: Sequence[Tensor | None], graph: bool
) -> list[Tensor]:
    """Return the gradients of `xs` for these seeds, with zeros where none arrives."""
    live = [(y, s) for y, s in zip(ys, seeds, strict=True) if y.requires_grad and s is not None]
    if not live:
        return [x.new_zeros(x.shape) for x in xs]
    outputs, vectors = zip(*live, strict=True)
    return list(grad(outputs, xs, vectors, True, graph, materialize_grads=True))


def tangents_of(
    function: Function, xs: list[Tensor], tangents: Sequence[Tensor | None]
) -> list[Tensor]:
    """Return the tangents of the floating-point results, in forward mode."""
    moving = {place: tangent for place, tangent in enumerate(tangents) if tangent is not None}

    def outputs(duals: list[Tensor]) -> Any:
        given = dict(enumerate(xs)) | dict(zip(moving, duals, strict=True))
        return tensors_in(function(*[x.clone() for x in given.values()])), None

    return pushed("gradcheck", outputs, [xs[place] for place in moving], [*moving.values()])[1]


class Largest(Observer):
    """Finds the largest finite number that a function works with."""

    value = 0.0

    def forward(self, op: Any, args: tuple[Any, ...], run: Callable[[], Any]) -> Any:
        result = run()
        self.value = max(self.value, _largest(flat([*map(snapshot, tensors_in(result))])))
        return result


def _largest(values: np.ndarray, axis: Any = None) -> Any:
    return np.abs(values).max(axis, initial=0, where=np.isfinite(values))


def _bands(values: np.ndarray, start: int) -> Iterator[tuple[np.ndarray, float]]:
    """Group the elements of an input by size, and give each group's places and typical size."""
    sizes = np.where(np.isfinite(values), abs(values), 0)
    top = sizes.max(initial=0) or 1.0
    bands = np.where(sizes > 0, np.log10(top / sizes) // _BAND, 0)
    for band in np.unique(bands):
        places = np.flatnonzero(bands == band)
        yield start + places, float(top * np.sqrt(np.mean((sizes[places] / top) ** 2))) or 1.0


class Comparison:
    """A function of floating-point tensors at one point."""

    def __init__(self, function: Function, inputs: Sequence[Tensor], settings: Settings) -> None:
        self.function, self.inputs, self.settings = function, inputs, settings
        self.point, self.rng = flat(inputs), np.random.default_rng(0)
        #: Whether round-off hid some slope.
        self.blurred = False
        #: What the function raised, at a point nearby.
        self.error: Exception | None = None

    def first_mismatch(self, graphs: Sequence[bool]) -> Mismatch | None:
        """Check the rules that run with `create_graph` set to each of `graphs`."""
        with in_float64():
            tables = self._claims(graphs)
            for graph, claimed in zip(graphs, tables, strict=False):
                is_new = claimed is tables[0] or not np.allclose(claimed, tables[0], 1e-12, 0)
                if is_new and (found := self.judge(claimed, graph)):
                    return found
        return self._against_float64() if tables else None

    def is_exact(self) -> bool:
        """Tell whether the differences bear out the gradients far more closely than `rtol`."""
        with in_float64():
            (claimed,) = self._claims([False])
            for probe, slopes in zip(self.probes, claimed.T, strict=True):
                verdict = self._verdict(probe, slopes)
                blurred = (verdict.closest > 1e-6 * abs(slopes)) & (slopes != 0)
                if (verdict.differs | blurred).any():
                    return False
        return bool(claimed.any())

    # What the rules claim

    def _evaluate(self, point: np.ndarray) -> tuple[list[Tensor], list[Tensor]]:
        xs = [x.requires_grad_() for x in shaped(point, self.inputs)]
        return xs, tensors_in(self.function(*[x.clone() for x in xs]))

    def _claims(self, graphs: Sequence[bool]) -> list[np.ndarray]:
        """Choose the rows and the probes, and return the rules' table for each of `graphs`."""
        xs, self.ys = self._evaluate(self.point)
        self.values = flat(self.ys)
        if np.isnan(self.values).any():
            raise _outside_domain("at")
        if not (self.point.size and self.values.size):
            return []
        self.probes, self.weights = [*self._probes()], self.rng.standard_normal(self.values.size)
        #: For each output element, the row that it belongs to.
        self.rows = np.arange(self.values.size)
        if self.settings.fast:
            parts = [span for span in spans(self.ys) if span.stop > span.start]
            for number, span in enumerate(parts):
                self.rows[span] = number % _MOST_SUMS
        else:
            self.weights = np.ones(self.values.size)
        if self.settings.forward:
            graphs = [False]
        else:
            self.gradients = {graph: self._gradients(xs, graph) for graph in graphs}
        return [np.stack([self._claim(p, graph) for p in self.probes], 1) for graph in graphs]

    def _claim(self, probe: Probe, graph: bool) -> np.ndarray:
        """Return the slope of each row along a probe."""
        if not self.settings.forward:
            return self.gradients[graph][:, probe.places] @ probe.direction
        direction = np.zeros_like(self.point)
        direction[probe.places] = probe.direction
        xs = [x.requires_grad_() for x in shaped(self.point, self.inputs)]
        # Rules go wrong in other ways for a negative tangent, and where an input has none.
        opposite = [t if t._data.any() else None for t in shaped(-direction, xs)]
        there, back = (
            flat(tangents_of(self.function, xs, tangents))
            for tangents in (shaped(direction, xs), opposite)
        )
        return np.bincount(self.rows, self.weights * (there / 2 - back / 2))

    def _gradients(self, xs: list[Tensor], graph: bool) -> np.ndarray:
        rows = []
        for row in range(self.rows.max() + 1):
            seeds = shaped(self.weights * (self.rows == row), self.ys)
            rows.append(
                flat(pulled(self.ys, xs, [s if s._data.any() else None for s in seeds], graph))
            )
        return np.stack(rows)

    def _probes(self) -> Iterator[Probe]:
        for span in spans(self.inputs):
            for places, scale in _bands(self.point[span], span.start):
                if self.settings.fast:
                    signs = self.rng.choice([-1.0, 1.0], len(places))
                    noise = signs * self.rng.uniform(0.5, 1, len(places))
                    yield Probe(places, noise / np.linalg.norm(noise), scale)
                else:
                    sizes = np.fmax(np.nan_to_num(abs(self.point[places]), posinf=0), scale)
                    yield from map(Probe, places[:, None], np.ones((len(places), 1)), sizes)

    # What the differences show

    def _change(self, probe: Probe, step: float) -> np.ndarray:
        """Return how a step changes each row, or NaN where the function is not defined."""
        point = self.point.copy()
        point[probe.places] += step * probe.direction
        try:
            values = flat(self._evaluate(point)[1])
            if values.size != self.values.size:
                raise ValueError("the shape of the result has changed")
            change = np.where(values == self.values, 0, values - self.values)
        except (ArithmeticError, IndexError, RuntimeError, ValueError, AssertionError) as error:
            self.error, change = error, np.full(self.values.size, np.nan)
        return np.bincount(self.rows, self.weights * change)

    def _slope(self, probe: Probe, step: float) -> np.ndarray:
        return (self._change(probe, step) - self._change(probe, -step)) / (2 * step)

    def _first_step(self, probe: Probe) -> float:
        if self.settings.eps is not None:
            return self.settings.eps
        return FIRST_STEP * (probe.size if self.settings.atol is None else 1)

    @functools.cached_property
    def measured(self) -> np.ndarray:
        return np.stack([self._slope(p, self._first_step(p)) for p in self.probes], 1)

    @functools.cached_property
    def largest(self) -> float:
        with Largest() as largest:
            self._evaluate(self.point)
        return largest.value

    @functools.cached_property
    def repeats(self) -> bool:
        allowed = self.settings.nondet_tol + 1e-12 * _largest(self.values)
        runs = (flat(self._evaluate(self.point)[1]) for _ in range(3))
        return all(
            r.shape == self.values.shape and np.allclose(r, self.values, 0, allowed) for r in runs
        )

    def _verdict(self, probe: Probe, claimed: np.ndarray) -> Verdict:
        rise = np.stack([self._change(probe, step) for step in probe.steps()])
        fall = np.stack([-self._change(probe, -step) for step in probe.steps()])
        errors = ROUNDING * np.nan_to_num(abs(self.values), posinf=0) + self.settings.nondet_tol
        rounding = np.zeros(len(claimed))
        np.hypot.at(rounding, self.rows, self.weights * errors)
        return Verdict(probe, claimed, rise, fall, rounding, self.largest)

    # Setting one against the other

    def judge(self, claimed: np.ndarray, graph: bool = False) -> Mismatch | None:
        """Return a mismatch in a table of slopes. Those that miss at the first step get more."""
        settings, measured = self.settings, self.measured
        steps = np.array([self._first_step(probe) for probe in self.probes])
        gaps = np.where(claimed == measured, 0, abs(claimed - measured))
        gaps = np.nan_to_num(gaps, nan=np.inf, posinf=np.inf)
        relative = settings.rtol * np.nan_to_num(abs(measured), posinf=0)
        changes = np.minimum(abs(claimed), abs(measured)) * steps
        slack = _SLACK * np.minimum.outer(_largest(changes, 1), _largest(changes, 0)) / steps
        pending = gaps > relative + (slack if settings.atol is None else settings.atol)
        # A step or a tolerance that the caller chose must be met as it stands.
        chosen = settings.eps is not None or settings.atol is not None
        atol = ATOL if settings.atol is None else settings.atol
        unmet = (gaps > relative + atol) & np.isfinite(measured) & chosen
        pending |= unmet
        if settings.thorough:
            pending |= ~(claimed.any(0) | measured.any(0))
        jitter = np.zeros(len(claimed))
        for column in np.argsort(-np.where(pending, gaps, 0).max(0), kind="stable"):
            noisy = (gaps[:, column] * steps[column] < jitter) & ~unmet[:, column]
            if (rows := pending[:, column] & ~noisy).any():
                found = self._examine(column, claimed[:, column], rows, unmet[:, column], jitter)
                if found:
                    return self._mismatch(*found, self.probes[column], graph)
        return None

    def _examine(
        self,
        column: int,
        claimed: np.ndarray,
        rows: np.ndarray,
        unmet: np.ndarray,
        jitter: np.ndarray,
    ) -> tuple[int, float, Cause] | None:
        """Try all steps on one probe, and return a row that fails, a step that shows it, and why.

        For rows that are nothing but round-off, note in `jitter` how much to expect.
        """
        probe, settings = self.probes[column], self.settings
        if not self.repeats:
            return int(rows.argmax()), self._first_step(probe), Cause.RANDOM
        self.error, least = None, probe.steps()[0]
        if not np.isfinite(self._slope(probe, least)).all():
            if self.error is not None:
                return int(rows.argmax()), least, Cause.EDGE
            if settings.fast:
                raise _outside_domain("next to")
        verdict = self._verdict(probe, claimed)
        allowed = (settings.atol or 0) + settings.rtol * abs(verdict.slope)
        beyond = verdict.differs & ~(abs(claimed - verdict.slope) <= allowed)
        if (wrong := rows & (beyond | verdict.jumps)).any():
            row = min(
                np.flatnonzero(wrong).tolist(),
                key=lambda row: verdict.cause(row) is not Cause.SLOPE,
            )
            return row, verdict.step[row], verdict.cause(row)
        if (unmet := unmet & ((settings.eps is not None) | (verdict.closest > allowed))).any():
            return int(unmet.argmax()), self._first_step(probe), Cause.STEP
        blurred = rows & (verdict.closest > 0.1 * abs(claimed)) & (claimed != 0)
        self.blurred |= bool(blurred.any())
        jitter[blurred] = 4 * verdict.jitter[blurred]
        return None

    def _mismatch(self, row: int, step: float, cause: Cause, probe: Probe, graph: bool) -> Mismatch:
        """Halve a failing probe down to one element, and describe that."""

        def gap(part: Probe) -> float:
            claimed = self._claim(part, graph)[row]
            return np.nan_to_num(abs(self._slope(part, step)[row] - claimed), nan=np.inf)

        while (half := len(probe.places) // 2) > 0:
            cuts = slice(half), slice(half, None)
            parts = [Probe(probe.places[cut], probe.direction[cut], probe.scale) for cut in cuts]
            probe = max(parts, key=gap)
        output, index, _ = locate(int((self.rows == row).argmax()), self.ys)
        subject = (
            "a random sum of the outputs"
            if self.settings.fast
            else f"output {output} at {list(index)}"
        )
        subject += " under create_graph=True" if graph else ""
        subject += " in forward mode" if self.settings.forward else ""
        analytic = self._claim(probe, graph)[row] / probe.direction[0]
        numeric = self._slope(probe, step)[row] / probe.direction[0]
        return self._located(probe.places[0], analytic, numeric, subject, cause)

    def _located(self, place: int, ours: Any, theirs: Any, subject: str, cause: Cause) -> Mismatch:
        position, index, part = locate(int(place), self.inputs)
        subject += f", for the input's {part} part" if part else ""
        return Mismatch(position, index, float(ours), float(theirs), subject, cause)

    @np.errstate(all="ignore")
    def _against_float64(self) -> Mismatch | None:
        """Check the GPU's own rules, which cannot run in float64, against the CPU's."""
        if self.settings.forward or not any(x.is_gpu for x in self.inputs):
            return None
        weights, reference = self.weights, self.gradients[False].sum(0)
        if not self.settings.fast:
            weights = self.rng.standard_normal(weights.size)
            reference = weights @ self.gradients[False]
        xs = [x.detach().requires_grad_() for x in self.inputs]
        ys = tensors_in(self.function(*[x.clone() for x in xs]))
        seeds = [seed.to(y) for seed, y in zip(shaped(weights, self.ys), ys, strict=True)]
        analytic = flat(pulled(ys, xs, seeds, False))
        error = np.nan_to_num(np.abs(analytic - reference), nan=np.inf)
        error[~np.isfinite(reference)] = 0
        share, least = max(_NARROW_TOLERANCE.get(x.dtype, 0.05) for x in xs), 0.1
        if self.settings.thorough:  # one operation's gradient is about its result over its input
            least = min(least, _largest(self.values) / (_largest(self.point) or 1))
        if error.max() <= share * max(_largest(reference), least):
            return None
        place, subject = int(error.argmax()), "a random sum of the outputs on 'gpu'"
        return self._located(place, analytic[place], reference[place], subject, Cause.DEVICE)


def _outside_domain(where: str) -> ValueError:
    return ValueError(
        f"the function or its gradient is not finite {where} these inputs, so finite "
        "differences can check nothing. Choose inputs inside its domain, and close over labels."
    )
