"""Giving a function the `out=` argument."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from lucid._functions._from_method import written_to

_Result = TypeVar("_Result")


def takes_out(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """Accept `out=`: a tensor, or one for each result, that receives the values."""

    @functools.wraps(function)
    def call(*args: Any, out: Any = None, **kwargs: Any) -> _Result:
        return written_to(out, function(*args, **kwargs), function.__name__)

    return call
