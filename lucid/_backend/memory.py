"""Who holds the memory of a NumPy array."""

import sys
from typing import Any

import numpy as np


def owner(array: np.ndarray) -> np.ndarray:
    """Return the array whose memory `array` views."""
    found, base = array, array.base
    while base is not None:
        if isinstance(base, np.ndarray):
            found = base
        base = getattr(base, "base", None)  # `as_strided` puts a plain object in the chain
    return found


def _with_bases(held: list[Any]) -> tuple[list[Any], int]:
    """Empty a list. Return its items and all that they view, and the references among them."""
    found, links = {}, 0
    while held:
        item, links = held.pop(), links + 1
        if id(item) not in found:
            found[id(item)] = item
            if (base := getattr(item, "base", None)) is not None:
                held.append(base)
    return list(found.values()), links


def has_other_holders(held: list[np.ndarray]) -> bool:
    """Tell whether anything else can reach the memory of some arrays.

    Each item of `held`, which is emptied, stands for one reference that the caller knows of.
    """
    objects, links = _with_bases(held)
    return sum(map(sys.getrefcount, objects)) != links + 2 * len(objects)


class _Loan:
    def __init__(self, array: np.ndarray, lender: object) -> None:
        self.__array_interface__, self.base, self.lender = array.__array_interface__, array, lender


def lent(array: np.ndarray, lender: object) -> np.ndarray:
    """Return a view that refers to `lender` for as long as it, or any view of it, lives."""
    if array.dtype.kind == "V":  # NumPy's array interface has no name for bfloat16
        return lent(array.view(np.uint16), lender).view(array.dtype)
    return np.asarray(_Loan(array, lender))
