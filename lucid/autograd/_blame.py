"""Finding the cause of a mismatch, by checking each of a function's operations alone."""

import contextlib
import copy
import enum
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lucid import _tree
from lucid._graph.modes import Observer
from lucid._graph.operation import name_of
from lucid._ops.levels import Boundary
from lucid._tensor import Tensor
from lucid._tensor.recording import node_of
from lucid.autograd._anomaly import user_line
from lucid.autograd._comparison import Mismatch, pulled
from lucid.autograd._differences import Cause
from lucid.autograd._function import _Call
from lucid.autograd._orders import Check
from lucid.autograd._subject import Survey, is_users
from lucid.autograd._widening import (
    Function,
    fixed,
    flat,
    in_float64,
    of_some,
    shaped,
    snapshot,
    tensors_in,
    widened,
)

#: One operation is checked in full up to this many input elements, and by projection above.
_FULL_CHECK = 64


@dataclass(eq=False)
class Step:
    """One call of an operation, with what it takes to make it again."""

    op: Any
    is_users: bool
    args: list[Any]
    #: The places of the arguments that need a gradient.
    tracked: list[int]
    #: The arrays that it took and gave, which show how the calls are linked.
    taken: list[Any]
    given: list[Any]
    line: str

    def __call__(self, *args: Any) -> Any:
        if isinstance(self.op, _Call):
            pairs = zip(args, self.op.args, strict=True)
            return self.op.function.apply(*[old if new is None else new for new, old in pairs])
        return copy.copy(self.op)(*args)


class _Trace(Observer):
    def __init__(self) -> None:
        self.steps: list[Step] = []

    def forward(self, op: Any, args: tuple[Any, ...], run: Callable[[], Any]) -> Any:
        if isinstance(op, Boundary):  # it only enters or leaves a `vmap` or forward mode
            return run()
        blank, taken = op._fresh(), [a._array if isinstance(a, Tensor) else None for a in args]
        values = [snapshot(arg) if isinstance(arg, Tensor) else arg for arg in args]
        result = run()
        node, given = node_of(result), [t._array for t in _tree.leaves(result, Tensor)]
        tracked = [place for place, parent in enumerate(node.parents if node else ()) if parent]
        self.steps.append(Step(blank, is_users(op), values, tracked, taken, given, user_line()))
        return result


class Flaw(enum.Enum):
    """What checking an operation alone can show."""

    WRONG = "its rule is wrong"
    KINK = "it has a kink at exactly these values"
    SYMMETRIC = "its rule holds for symmetric changes only"
    BLURRED = "round-off hides its slope"


@dataclass
class Finding:
    flaw: Flaw
    step: Step
    #: The operation, as a message names it.
    which: str
    mismatch: Mismatch | None


def nudged(inputs: Sequence[Tensor]) -> list[Tensor]:
    """Move tensors slightly, off ties and kinks."""
    rng, moved = np.random.default_rng(0), []
    for x in inputs:
        values = flat([x])
        sizes = np.nan_to_num(abs(values), posinf=0)
        noise = rng.uniform(0.5, 1, values.size) * rng.choice([-1e-3, 1e-3], values.size)
        typical = sizes.sum() / max(sizes.size, 1) or 1.0
        moved.append(shaped(values + noise * (sizes + 0.1 * typical), [x])[0].to(x))
    return moved


def _is_hermitian(x: Tensor) -> bool:
    if x.ndim < 2 or x.shape[-1] != x.shape[-2] or not x.numel():
        return False
    return bool((x - x.mH).abs().max() <= 1e-5 * x.abs().max())


class Inquiry:
    """The operations that one run of a check's function records."""

    def __init__(self, check: Check, order: int, own_device: bool) -> None:
        self.orders = range(1, order + 1)
        self.every_rule = order + 1 in check.orders
        rtol = max(check.settings.rtol, 1e-9)
        self.settings = replace(check.settings, eps=None, atol=None, rtol=rtol, thorough=True)
        inputs = check.inputs if own_device else [*map(widened, check.inputs)]
        xs = [x.detach().requires_grad_().clone() for x in inputs]
        with contextlib.nullcontext() if own_device else in_float64(), _Trace() as trace:
            check.function(*xs)
        self.steps = trace.steps

    def named_steps(self, users_only: bool) -> Iterator[tuple[Step, str]]:
        """List the operations, or the first call of each of the user's, in their order."""
        recorded, seen = [step for step in self.steps if step.tracked], set()
        for number, step in enumerate(recorded, 1):
            name = name_of(step.op)
            if not users_only or (step.is_users and name not in seen):
                yield step, f"{name} (operation {number} of {len(recorded)}, at {step.line})"
            seen.add(name)

    def findings(self, users_only: bool = False) -> Iterator[Finding]:
        """Check each of those alone."""
        for step, which in self.named_steps(users_only):
            try:
                flaw, mismatch = self._examine(step)
            except (RuntimeError, ValueError):  # it is not defined here, or has no such derivative
                continue
            if flaw is not None:
                yield Finding(flaw, step, which, mismatch)

    def _check(self, function: Function, point: Sequence[Tensor]) -> Check:
        settings = replace(self.settings, fast=sum(x.numel() for x in point) > _FULL_CHECK)
        function = Survey(function, point).function
        return Check(function, point, self.orders, settings, every_rule=self.every_rule)

    def _examine(self, step: Step) -> tuple[Flaw | None, Mismatch | None]:
        alone, point = of_some(step, step.args, step.tracked), [step.args[p] for p in step.tracked]
        check = self._check(alone, point)
        exact = found = check.first_mismatch()
        if found is None:
            return Flaw.BLURRED if check.blurred else None, None
        if found.cause in (Cause.RANDOM, Cause.EDGE):
            return None, None
        if found.cause in (Cause.KINK, Cause.JUMP):
            point = nudged(point)
            try:
                found = self._check(alone, point).first_mismatch()
            except (RuntimeError, ValueError):  # the nudge left the operation's domain
                found = None
            if found is None or found.cause not in (Cause.SLOPE, Cause.DEVICE):
                return Flaw.KINK, exact
        if self._holds_if_symmetric(step, alone, point, found.position):
            return Flaw.SYMMETRIC if found is exact else Flaw.KINK, exact
        if self._check(self._with_its_constants(step), point).first_mismatch() is None:
            return None, None
        return Flaw.WRONG, found

    def _holds_if_symmetric(
        self, step: Step, alone: Function, point: list[Tensor], at: int
    ) -> bool:
        """Tell whether the operation takes an input for symmetric, and is right if it is."""
        if at >= len(point) or (step.is_users and not _is_hermitian(step.args[step.tracked[at]])):
            return False
        xs = [x.detach().requires_grad_() for x in point]
        ys = tensors_in(alone(*[x.clone() for x in xs]))
        noise = shaped(np.random.default_rng(0).standard_normal(flat(ys).size), ys)
        seeds = [seed.to(y) for seed, y in zip(noise, ys, strict=True)]
        if not _is_hermitian(pulled(ys, xs, seeds, False)[at]):
            return False
        skew = (point[at] - point[at].mH) / 2

        def symmetric(*values: Tensor) -> Any:
            x = values[at]
            return alone(*values[:at], (x + x.mH) / 2 + fixed(skew, values), *values[at + 1 :])

        return self._check(symmetric, point).first_mismatch() is None

    def _with_its_constants(self, step: Step) -> Function:
        """Return an operation with the untracked ones that compute its constants from its inputs.

        Batch norm's rule, for one, allows for how the mean that it is given depends on the input.
        """
        earlier = [other for other in self.steps[: self.steps.index(step)] if not other.tracked]

        def call(*values: Tensor) -> Any:
            known = {
                id(step.taken[p]): x.detach() for p, x in zip(step.tracked, values, strict=True)
            }

            def arguments(other: Step) -> list[Any]:
                args = [fixed(a, values) if isinstance(a, Tensor) else a for a in other.args]
                return [known.get(id(array), a) for array, a in zip(other.taken, args, strict=True)]

            for other in earlier:
                if other.given and any(id(array) in known for array in other.taken):
                    results = _tree.leaves(other(*arguments(other)), Tensor)
                    known.update(zip(map(id, other.given), results, strict=True))
            given = dict(zip(step.tracked, values, strict=True))
            return step(*[given.get(place, arg) for place, arg in enumerate(arguments(step))])

        return call
