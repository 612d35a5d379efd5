"""NumPy's spellings of PyTorch's keywords."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

_Result = TypeVar("_Result")


def numpy_keywords(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """Accept `axis=` for `dim=`, and `keepdims=` for `keepdim=`."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> _Result:
        if kwargs:
            for theirs, ours in (("axis", "dim"), ("keepdims", "keepdim")):
                if theirs in kwargs:
                    if ours in kwargs:
                        raise TypeError(f"{function.__name__}: got both {ours}= and {theirs}=")
                    kwargs[ours] = kwargs.pop(theirs)
        return function(*args, **kwargs)

    return call
