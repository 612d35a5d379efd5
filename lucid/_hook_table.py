"""Ordered tables of hooks, as modules and optimizers keep them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

Hook = Callable[..., Any]
HookTable = dict["HookHandle", Hook]


class HookHandle:
    """A hook's key in its table. `remove()`, a call, or leaving a `with` block removes the hook."""

    def __init__(
        self,
        table: HookTable,
        hook: Hook,
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> None:
        if not callable(hook):
            raise TypeError(f"a hook must be callable, got {type(hook).__name__}")
        self.with_kwargs = with_kwargs
        self.always_call = always_call
        self._table = table
        table[self] = hook
        if prepend:
            for other in list(table)[:-1]:
                table[other] = table.pop(other)

    def remove(self) -> None:
        """Remove the hook. Doing so twice is harmless."""
        self._table.pop(self, None)

    __call__ = remove

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()
