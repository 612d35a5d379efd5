"""Checking `vmap` of a function, and of its derivatives, against a loop in float64."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lucid._tensor import Tensor
from lucid.autograd._blame import Inquiry
from lucid.autograd._comparison import Largest, Settings, tangents_of
from lucid.autograd._diagnosis import GradcheckError
from lucid.autograd._differences import ROUNDING
from lucid.autograd._orders import Check, derivative
from lucid.autograd._subject import Survey
from lucid.autograd._vmap import vmap
from lucid.autograd._widening import (
    Function,
    flat,
    in_float64,
    locate,
    of_some,
    shaped,
    spans,
    tensors_in,
)

_EXAMPLES = 3
#: The examples are the point itself, with its elements shrunk by up to the first of these shares
#: that the function accepts.
_SPREADS = (0.3, 1e-3)


@dataclass
class _Case:
    """A function at a point, and the places of the arguments that differ between examples."""

    function: Function
    point: Sequence[Tensor]
    places: Sequence[int]
    #: What the function gives, and what is batched, as a message names them.
    result: str
    over: str

    def _examples(self, spread: float) -> list[np.ndarray]:
        rng, values = np.random.default_rng(0), flat(self.point)
        moves = np.zeros(values.size)
        for place in self.places:
            moves[spans(self.point)[place]] = spread
        return [values * (1 - moves * rng.random(values.size)) for _ in range(_EXAMPLES)]

    def _alone(self, example: np.ndarray) -> list[Tensor]:
        return tensors_in(self.function(*shaped(example, self.point)))

    def _looped(self) -> tuple[list[np.ndarray], list[list[Tensor]]]:
        for examples in map(self._examples, _SPREADS):
            with contextlib.suppress(ArithmeticError, IndexError, RuntimeError, ValueError):
                return examples, [*map(self._alone, examples)]
        return self._examples(0), [*map(self._alone, self._examples(0))]

    def _together(self, examples: list[np.ndarray]) -> list[Tensor]:
        columns = zip(*[shaped(example, self.point) for example in examples], strict=True)
        args = [
            Tensor._wrap(np.stack([x._array for x in column]))
            if place in self.places
            else column[0]
            for place, column in enumerate(columns)
        ]
        dims = tuple(0 if place in self.places else None for place in range(len(args)))
        return vmap(lambda *xs: tensors_in(self.function(*xs)), dims, randomness="same")(*args)

    def _allowed(
        self, examples: list[np.ndarray], ys: list[list[Tensor]], rtol: float
    ) -> np.ndarray:
        """Return each element's tolerance: a share of its tensor's size, or else its round-off."""
        want = np.stack([*map(flat, ys)])
        with Largest() as largest:
            beside = np.stack([flat(self._alone(x * (1 - 4 * ROUNDING))) for x in examples])
        allowed = np.zeros(want.shape[1])
        for span in spans(ys[0]):
            size, noise = (
                abs(x[:, span]).max(initial=0, where=np.isfinite(x[:, span]))
                for x in (want, beside - want)
            )
            is_noise = size <= 100 * noise
            allowed[span] = 100 * ROUNDING * largest.value + size if is_noise else rtol * size
        return allowed

    def difference(self, settings: Settings) -> str | None:
        """Describe the first place at which `vmap` and the loop differ."""
        examples, ys = self._looped()
        batch, start = self._together(examples), f"vmap over {self.over} is wrong for {self.result}"
        for number, (whole, y) in enumerate(zip(batch, ys[0], strict=True)):
            if whole.shape[1:] != y.shape:
                return (
                    f"{start} {number}: an example has the shape {whole.shape[1:]} under vmap, "
                    f"and {y.shape} alone."
                )
        got = np.stack([flat([whole[i] for whole in batch]) for i in range(_EXAMPLES)])
        want, floor = np.stack([*map(flat, ys)]), (settings.atol or 0) + settings.nondet_tol
        if (close := np.isclose(got, want, settings.rtol, floor, equal_nan=True)).all():
            return None
        wrong = ~close & ~(abs(got - want) <= self._allowed(examples, ys, settings.rtol))
        if not wrong.any():
            return None
        example, place = map(int, np.argwhere(wrong)[0])
        number, index, _ = locate(place, ys[0])
        return (
            f"{start} {number}, at index {list(index)} of example {example}\n"
            f"  under vmap  {got[example, place]:.9g}\n  alone       {want[example, place]:.9g}"
        )


def _subsets(count: int) -> list[tuple[int, ...]]:
    """List the ways to batch some arguments: all of them if they are few."""
    sizes = range(count, 0, -1) if count <= 3 else (count, 1)
    return [places for size in sizes for places in itertools.combinations(range(count), size)]


def _tracking(function: Function, count: int) -> Function:
    """Return a function that makes leaves of its first arguments."""
    return lambda *xs: function(*[x.detach().requires_grad_() for x in xs[:count]], *xs[count:])


def _cases(
    function: Function, point: Sequence[Tensor], labels: Sequence[str], what: Sequence[str]
) -> Iterator[_Case]:
    count = len(point)
    for places in _subsets(count) if "inputs" in what else ():
        over = " and ".join(labels[place] for place in places)
        yield _Case(lambda *xs: function(*[x.clone() for x in xs]), point, places, "output", over)

    def slopes(*args: Tensor) -> list[Tensor]:
        return tangents_of(function, [*args[:count]], [*args[count:]])

    derivatives = []
    if "seeds" in what:
        derivatives.append((*derivative(function, point, graph=False), "gradient", "the seeds"))
    if "tangents" in what:
        tangents = shaped(np.random.default_rng(0).uniform(-1, 1, flat(point).size), point)
        derivatives.append((slopes, [*point, *tangents], "tangent", "the tangents"))
    for inner, args, result, over in derivatives:
        yield _Case(_tracking(inner, count), args, range(count, len(args)), result, over)
        if "inputs" in what:
            yield _Case(_tracking(inner, count), args, range(len(args)), result, "everything")


def _difference(cases: Iterator[_Case], settings: Settings) -> str | None:
    with in_float64():
        return next(filter(None, (case.difference(settings) for case in cases)), None)


def check_batches(name: str, labels: Sequence[str], check: Check, what: Sequence[str]) -> None:
    """Raise unless `vmap` over each of `what` gives a loop's results: inputs, seeds or tangents.

    The user's operations are tried alone first, which names a culprit and shows a small one.
    """
    if not what:
        return
    for step, which in Inquiry(check, 1, False).named_steps(True) if "inputs" in what else ():
        alone, point = of_some(step, step.args, step.tracked), [step.args[p] for p in step.tracked]
        names = [f"argument {place}" for place in step.tracked]
        cases = _cases(Survey(alone, point).function, point, names, what)
        if found := _difference(cases, check.settings):
            raise GradcheckError(
                f"{name}: {found}\nThe first operation whose own rule is wrong is {which}."
            )
    _, first = next(check.comparisons())
    if found := _difference(_cases(first.function, first.inputs, labels, what), check.settings):
        raise GradcheckError(f"{name}: {found}")
