"""Objects that hold the place of what Lucid lacks, and say so when they are really used."""

from __future__ import annotations

import functools
from typing import Any, NoReturn

import lucid
from lucid.torch._sources import lacks


class _Lacking(type):
    _stands_for: str

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(lacks(cls._stands_for))

    def __getattr__(cls, name: str) -> Any:
        """Give a place to the members that tables and default arguments name."""
        if name.startswith("_"):
            raise AttributeError(lacks(f"{cls._stands_for}.{name}"))
        return lacking(f"{cls._stands_for}.{name}")

    def __getitem__(cls, parameters: Any) -> Any:
        return cls


@functools.cache
def lacking(name: str) -> Any:
    """Return a class that has no instances: calling it, or a subclass of it, raises."""
    module, _, last = name.rpartition(".")
    return _Lacking(last, (), {"__module__": module, "__doc__": lacks(name), "_stands_for": name})


def unchanged(subject: Any = None, *args: Any, **options: Any) -> Any:
    """Return the function or module itself. With only options, return a decorator that does so."""
    return unchanged if subject is None or isinstance(subject, bool) else subject


class LackingDType(lucid.dtype):
    """A dtype that can be compared and measured, but that no tensor can have."""

    def __init__(self, name: str, itemsize: int, like: lucid.dtype) -> None:
        self.name, self.itemsize, self._kind = name, itemsize, like._kind
        self.is_floating_point, self.is_complex = like.is_floating_point, like.is_complex

    @property
    def numpy(self) -> NoReturn:  # type: ignore[override]
        raise NotImplementedError(lacks(f"tensors of dtype torch.{self.name}"))

    def __reduce__(self) -> Any:
        return self.numpy

    def __deepcopy__(self, memo: Any) -> LackingDType:
        return self
