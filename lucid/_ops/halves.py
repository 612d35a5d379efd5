"""Operations on the CPU's 16-bit floats.

An operation computes in float32 and rounds once. It runs as a subclass of itself that takes the
16-bit arrays, so that backward saves those, and widens them only while it works. The hot
operations have a `Direct` form, whose kernels convert as they read and write.
"""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import numpy as np

from lucid._backend.twins import halves as kernels
from lucid._backend.twins.activation import activate_halves, activate_halves_backward
from lucid._backend.twins.cast import narrow_to_bits, widen_bits
from lucid._backend.twins.dispatch import without_wrapper
from lucid._backend.types import Array, Namespace
from lucid._graph.spoiled import Spoiled
from lucid._ops import arithmetic
from lucid._ops.elementwise import Activation
from lucid._ops.products import Matmul

BITS, _FLOAT32 = np.dtype(np.uint16), np.dtype(np.float32)
_Class = TypeVar("_Class", bound=type)
_combine = without_wrapper(kernels.combine_halves)
_activate = without_wrapper(activate_halves)


def _is_half(x: Any) -> bool:
    """Arrays that `compile` is tracing count. One that was overwritten may not be read."""
    is_array = isinstance(x, np.ndarray) and type(x) is not Spoiled
    return is_array and x.itemsize == 2 and x.dtype.kind not in "iu"


def _widened(x: Any) -> Any:
    if _is_half(x):
        return widen_bits(x.view(BITS), x.dtype.char != "e")
    return tuple(map(_widened, x)) if type(x) is tuple else x


def _widened_by(xp: Namespace, x: Any) -> Any:
    """The same for tensors, and for any kind of array."""
    if type(x) is tuple:
        return tuple([_widened_by(xp, part) for part in x])
    is_half = hasattr(type(x), "dtype") and "float16" in str(x.dtype)
    return xp.astype(x, xp.float32) if is_half else x


def _narrowed(x: Any, dtype: np.dtype) -> Any:
    if type(x) is tuple:
        return tuple([_narrowed(part, dtype) for part in x])
    if x.dtype != _FLOAT32:
        return x
    return narrow_to_bits(np.asarray(x), dtype.char != "e").view(dtype)


_Base: Any = object  # in use, what follows among the bases is an operation


class InHalves(_Base):
    """Stands before an operation's own class. It changes nothing for wider floats."""

    #: The dtype of the results, and whether that is bfloat16.
    half: np.dtype
    bfloat: bool

    def cpu(self, *arrays: Any) -> Any:
        if not any(map(_is_half, arrays)):
            return super().cpu(*arrays)
        return _narrowed(super().cpu(*map(_widened, arrays)), self.half)

    def __grad_cpu__(self, grad: Any, *saved: Any) -> Any:
        return super().__grad_cpu__(_widened(grad), *map(_widened, saved))

    def __grad__(self, xp: Namespace, *values: Any) -> Any:
        if isinstance(values[0], np.ndarray):
            return super().__grad__(xp, *map(_widened, values))
        return super().__grad__(xp, *_widened_by(xp, values))


class Direct(InHalves):
    """Hands the bits of its arrays to kernels that convert as they read and write.

    It is chosen for inputs that `takes` accepts. A copy may later meet wider floats, and so each
    method checks the dtype of its first argument.
    """

    #: For each class of operation, the form that it and its subclasses take.
    forms: ClassVar[dict[type, Any]] = {}

    @staticmethod
    def form_of(*classes: type) -> Callable[[_Class], _Class]:
        def enter(form: _Class) -> _Class:
            Direct.forms.update(dict.fromkeys(classes, form))
            return form

        return enter

    @staticmethod
    def takes(half: np.dtype, *arrays: Any) -> bool:
        return all(x is None or x.dtype is half for x in arrays)


@Direct.form_of(arithmetic.Add, arithmetic.Subtract, arithmetic.Multiply, arithmetic.Divide)
class _Arithmetic(Direct):
    _SIGNS: ClassVar = {"Add": "+", "Subtract": "-", "Multiply": "*", "Divide": "/"}

    @staticmethod
    def takes(half: np.dtype, a: Array, b: Array) -> bool:
        return a.dtype is half and (b.dtype is half or not b.ndim)

    def cpu(self, a: Array, b: Array) -> Array:
        # A gradient that is yet to be summed over a broadcast axis must stay in float32.
        self.is_even = a.dtype is b.dtype is self.half and a.shape == b.shape
        if a.dtype is not self.half:
            return super().cpu(a, b)
        sign, other = self._SIGNS[type(self).__name__], b.view(BITS) if b.itemsize == 2 else b
        return _combine(sign, a.view(BITS), other, self.bfloat).view(self.half)

    def __grad_cpu__(self, grad: Array, *saved: Array) -> Any:
        if self.is_even and isinstance(self, arithmetic.Add):
            return grad, grad
        if not (self.is_even and isinstance(self, arithmetic.Multiply)):
            return super().__grad_cpu__(grad, *saved)
        return [
            _combine("*", grad.view(BITS), other.view(BITS), self.bfloat).view(self.half)
            if needed
            else None
            for needed, other in zip(self.needs_input_grad, saved[::-1], strict=True)
        ]


@Direct.form_of(Activation)
class _Activation(Direct):
    def cpu(self, x: Array) -> Array:
        if x.dtype is not self.half:
            return super().cpu(x)
        return _activate(self.formula, x.view(BITS), self.options, self.bfloat).view(self.half)

    def __grad_cpu__(self, grad: Array, x: Array) -> Any:
        if grad.dtype is not self.half:
            return super().__grad_cpu__(grad, x)
        arguments = self.formula, grad.view(BITS), x.view(BITS), self.options, self.bfloat
        return (activate_halves_backward(*arguments).view(self.half),)


@Direct.form_of(Matmul)
class _Matmul(Direct):
    def cpu(self, a: Array, b: Array) -> Array:
        if a.dtype is not self.half or b.ndim != 2:
            return super().cpu(a, b)
        a, b = a.mT if self.flip_a else a, b if self.flip_b else b.T
        return kernels.linear_halves(a.view(BITS), b.view(BITS), None, self.bfloat).view(self.half)


@functools.cache
def _form_of(cls: Any) -> Any:
    return next((Direct.forms[base] for base in cls.__mro__ if base in Direct.forms), None)


@functools.cache
def _subclass(form: Any, cls: Any) -> type:
    return type(cls.__name__, (form, cls), {"__module__": cls.__module__})


def can_take_halves(op: Any) -> bool:
    """Tell whether `op` need not run between casts.

    A rule that reads the result might lose much by its rounding, unless it has a `Direct` form.
    """
    cls: Any = type(op)
    return not (op.saves and "out" in op.saves) or _form_of(cls) is not None


def take_halves(op: Any, half: np.dtype, arrays: list[Any]) -> None:
    """Make `op` take these arrays, of 16-bit floats or float32, and give results of this dtype."""
    cls: Any = type(op).__bases__[1] if isinstance(op, InHalves) else type(op)
    form = _form_of(cls)
    op.__class__ = _subclass(form if form and form.takes(half, *arrays) else InHalves, cls)
    op.half, op.bfloat = half, half.char != "e"
