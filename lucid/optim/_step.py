"""An optimizer's step as one operation."""

import functools
from collections.abc import Callable
from typing import Any

from lucid._backend.gpu import compiled, evaluate, mx
from lucid._backend.kinds import mlx_xp
from lucid._backend.twins.dispatch import without_wrapper
from lucid._backend.twins.optim import optimizer_step
from lucid._backend.twins.update_rules import Decay
from lucid._backend.types import Array
from lucid._ops.writes import Write

_optimizer_step = without_wrapper(optimizer_step)


class Step(Write):
    """Applies a rule to `count` parameters. Their state follows by slot, then the gradients."""

    def __init__(self, call: str, rule: Any, decay: Decay, count: int, slots: int) -> None:
        self.call, self.rule, self.decay = call, rule, decay
        self.count, self._targets = count, count * (1 + slots)

    def name(self) -> str:
        return self.call

    def _rows(self, arrays: tuple[Array, ...]) -> list[tuple[Array, ...]]:
        """Return `(parameter, gradient, *state)` for each parameter."""
        count, targets = self.count, self._targets
        ordered = arrays[:count] + arrays[targets:] + arrays[count:targets]
        return [ordered[place::count] for place in range(count)]

    def overwrite(self, *arrays: Array) -> None:
        _optimizer_step(type(self.rule).__name__, self.rule, self.decay, self._rows(arrays))

    def gpu(self, *arrays: Array) -> tuple[Array, ...]:
        update, rule, decay = (
            _compiled_update(self.rule.__class__),
            _traced(self.rule),
            _traced(self.decay),
        )
        rows = [update(rule, decay, list(row)) for row in self._rows(arrays)]
        results = [array for column in zip(*rows, strict=True) for array in column]
        evaluate(*results)
        return tuple(results)


def _traced(coefficients: Any) -> list[Any]:
    """Turn the `float` fields into arrays, which a compiled function does not specialize on."""
    kinds = type(coefficients).__annotations__.values()
    pairs = zip(coefficients, kinds, strict=True)
    return [mx.array(float(value)) if kind is float else value for value, kind in pairs]


@functools.cache
def _compiled_update(rule_type: type) -> Callable[..., list[Array]]:
    @compiled
    def update(rule: list[Any], decay: list[Any], row: list[Array]) -> list[Array]:
        if is_complex := row[0].dtype == mx.complex64:
            p, g, *state = (mx.stack([mx.real(a), mx.imag(a)], -1) for a in row)
        else:
            p, g, *state = (a.astype(mx.float32) for a in row)
        results = rule_type(*rule).apply(mlx_xp(), *Decay(*decay).apply(p, g), *state)
        if is_complex:
            return [pair[..., 0] + 1j * pair[..., 1] for pair in results]
        return [results[0].astype(row[0].dtype), *results[1:]]

    return update
