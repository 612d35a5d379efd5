"""The checks that the Python values which a call can read are those that its recording read."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from lucid._native import extension
from lucid._tensor import Tensor

Reader = Callable[[], Any]


def _is_same(a: Any, b: Any) -> bool:
    """Tell whether two values are one object, or equal numbers, texts or tuples."""
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is tuple:
        return len(a) == len(b) and all(map(_is_same, a, b))
    return type(a) in (int, float, complex, str, bytes, range, slice) and repr(a) == repr(b)


class _Readings:
    def __init__(self) -> None:
        self.readers, self.values, self.names = list[Reader](), list[Any](), list[Any]()

    def add(self, reader: Reader, value: Any, name: Any) -> None:
        self.readers.append(reader)
        self.values.append(value)
        self.names.append(name)

    def differing(self, is_same: Callable[[Any, Any], bool]) -> Any:
        for reader, value, name in zip(self.readers, self.values, self.names, strict=True):
            try:
                if not is_same(reader(), value):
                    return name
            except (LookupError, AttributeError, ValueError):
                return name
        return None


class Guards:
    """Each check has a `name`: what it reads, and the line that leads there.

    A tensor is not checked but bound: a replay takes whichever it finds in that place.
    """

    def __init__(self, arguments: list[Tensor]) -> None:
        self.same, self.equal, self.slots = _Readings(), _Readings(), _Readings()
        #: The tensors that were found, each once, with the arguments first.
        self.tensors = list(arguments)
        self._numbers = {id(tensor): number for number, tensor in enumerate(arguments)}
        #: A tensor must go on lacking those of these attributes that it lacks.
        self.avoided = frozenset[str]()
        #: Numbers that the code may compare with a tensor's `id`.
        self.ids: set[int] = set()

    def bind(self, reader: Reader, tensor: Tensor, name: Any) -> None:
        if id(tensor) not in self._numbers:
            self._numbers[id(tensor)] = len(self.tensors)
            self.tensors.append(tensor)
        self.slots.add(reader, self._numbers[id(tensor)], name)

    def pin(self, tensor: Tensor, name: Any) -> None:
        """Insist on this very tensor."""
        self.bind(functools.partial(operator.getitem, (tensor,), 0), tensor, name)

    def finder(self, with_grads: list[int]) -> Callable[[list[Tensor]], list[Tensor] | None]:
        """Return the function that makes the checks, given a call's arguments.

        It gives None if one fails. If not, it gives the tensors in the places of `tensors`, and
        then the gradients of those that `with_grads` numbers. No two of them are identical.
        """
        having = tuple([len(self.avoided.intersection(vars(tensor))) for tensor in self.tensors])
        pairs = [
            tuple(zip(x.readers, x.values, strict=True))
            for x in (self.same, self.equal, self.slots)
        ]
        checks, ids = (_is_same, *pairs, self.avoided, having, tuple(with_grads)), self.ids
        find = functools.partial(extension.bound_tensors, checks)
        return (
            (lambda given: find(given) if ids.isdisjoint(map(id, given)) else None) if ids else find
        )

    def change(self, tensors: list[Tensor] | None = None) -> Any:
        """Name something that differs from what was found."""
        found = self.same.differing(_is_same) or self.equal.differing(operator.eq)
        if found or tensors is None:
            return found
        return self.slots.differing(lambda value, number: value is tensors[number])
