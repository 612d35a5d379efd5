"""NumPy's spellings of PyTorch's keywords, and the types of calls that take further keywords."""

import functools
from collections.abc import Callable
from typing import (
    Any,
    Concatenate,
    ParamSpec,
    Protocol,
    Self,
    TypedDict,
    TypeVar,
    Unpack,
    cast,
    overload,
)

from lucid._tensor.overriding import rescued

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)


class _Beside(TypedDict, total=False):
    """The keywords that go with NumPy's. Listing them lets a checker name a misspelt one."""

    append: Any
    correction: Any
    descending: Any
    dim: Any
    dtype: Any
    dx: Any
    edge_order: Any
    include_self: Any
    index: Any
    indices: Any
    interpolation: Any
    k: Any
    keepdim: Any
    largest: Any
    n: Any
    out: Any
    p: Any
    prepend: Any
    q: Any
    reduce: Any
    return_counts: Any
    return_inverse: Any
    sorted: Any
    source: Any
    spacing: Any
    src: Any
    stable: Any
    unbiased: Any
    value: Any
    x: Any


class WithAxis(Protocol[P, R_co]):
    """A function or method that also takes `axis=` and `keepdims=`."""

    __name__: str

    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...
    @overload
    def __call__(
        self, *args: Any, axis: Any, keepdims: bool = ..., **kwargs: Unpack[_Beside]
    ) -> R_co: ...
    @overload
    def __call__(self, *args: Any, keepdims: bool, **kwargs: Unpack[_Beside]) -> R_co: ...

    @overload
    def __get__(self, instance: None, owner: type, /) -> Self: ...
    @overload
    def __get__(
        self: "WithAxis[Concatenate[Any, Q], R]", instance: object, owner: type, /
    ) -> "WithAxis[Q, R]": ...


def numpy_keywords(function: Callable[P, R]) -> WithAxis[P, R]:
    """Accept `axis=` for `dim=`, and `keepdims=` for `keepdim=`."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> R:
        if kwargs:
            for theirs, ours in (("axis", "dim"), ("keepdims", "keepdim")):
                if theirs in kwargs:
                    if ours in kwargs:
                        raise TypeError(f"{function.__name__}: got both {ours}= and {theirs}=")
                    kwargs[ours] = kwargs.pop(theirs)
        try:
            return function(*args, **kwargs)
        except Exception:
            return rescued(call, args, kwargs)

    return cast(WithAxis[P, R], call)
