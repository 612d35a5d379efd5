"""The kinds of array. Each names its device and its `xp`, and how an operation runs on it."""

import functools
import importlib
from threading import get_ident
from typing import Any

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.devices import CPU, GPU, META, Device
from lucid._backend.dtypes import DType
from lucid._backend.gpu import attach, launch, mx, share_extremes
from lucid._backend.meta import Meta, meta_xp, on_blanks
from lucid._backend.types import Array, Namespace


class Kind:
    """What the core needs to know about one type of array."""

    device: Device
    #: Whether its arrays have views and can be overwritten. If not, writes make new ones.
    mutable = False
    #: Whether its arrays hold others, for `vmap` or forward mode.
    wraps = False

    @property
    def xp(self) -> Namespace:
        raise NotImplementedError

    def forward(self, op: Any, arrays: tuple[Any, ...]) -> Any:
        """Run an operation."""
        return op.forward(self.xp, *arrays)

    def rule(self, op: Any, grad: Any, saved: tuple[Any, ...]) -> Any:
        """Run an operation's gradient rule."""
        return op.__grad__(self.xp, grad, *saved)

    def protected(self, array: Array) -> Array:
        """Return the same values, such that a user's `*=` cannot reach the original."""
        return array


class _NumPy(Kind):
    device, mutable = CPU, True

    def __init__(self) -> None:
        #: For each thread in which `lucid.compile` is recording, what takes over its work.
        self.tracers: dict[int, Any] = {}

    def trace(self, tracer: Any) -> None:
        self.tracers = {get_ident(): tracer} if tracer else {}

    @property
    def xp(self) -> Namespace:
        return (
            self.tracers[get_ident()].xp
            if self.tracers and get_ident() in self.tracers
            else numpy_xp
        )

    def overwrite(self, op: Any, arrays: Any) -> None:
        """Run a `Write` in place."""
        if self.tracers and (tracer := self.tracers.get(get_ident())):
            return tracer.overwrite(op, arrays)
        return op.overwrite(*arrays)

    def forward(self, op: Any, arrays: tuple[Any, ...]) -> Any:
        if self.tracers and (tracer := self.tracers.get(get_ident())):
            return tracer.forward(op, arrays)
        return op.cpu(*arrays) if op._has_cpu else op.forward(numpy_xp, *arrays)

    def rule(self, op: Any, grad: Any, saved: tuple[Any, ...]) -> Any:
        if self.tracers and (tracer := self.tracers.get(get_ident())):
            return tracer.rule(op, grad, saved)
        if op._has_grad_cpu:
            return op.__grad_cpu__(grad, *saved)
        return op.__grad__(numpy_xp, grad, *saved)

    def protected(self, array: Array) -> Array:
        if isinstance(array, np.ndarray):
            array = array.view()
            array.flags.writeable = False
        return array


class _Mlx(Kind):
    device = GPU

    @property
    def xp(self) -> Namespace:
        return mlx_xp()

    def forward(self, op: Any, arrays: tuple[Any, ...]) -> Any:
        out = launch(op.gpu, *arrays)
        if op._is_view and out.size == arrays[0].size and not op._may_overlap:
            share_extremes(arrays[0], out)
        return out

    def rule(self, op: Any, grad: Any, saved: tuple[Any, ...]) -> Any:
        attach()
        return op.__grad_gpu__(grad, *saved)

    def protected(self, array: Array) -> Array:
        return mx.array(array)


class _Meta(Kind):
    device, xp = META, meta_xp

    def forward(self, op: Any, arrays: tuple[Any, ...]) -> Any:
        return meta_xp.apply(op, *arrays)

    def rule(self, op: Any, grad: Any, saved: tuple[Any, ...]) -> Any:
        if op._builtin and op._runs_users_code:  # which must meet tensors on its own device
            return op.__grad__(meta_xp, grad, *saved)
        return on_blanks(functools.partial(NUMPY.rule, op), grad, saved)


NUMPY, MLX = _NumPy(), _Mlx()
#: The kind of a new tensor on each device.
ON_DEVICE: dict[Device, Kind] = {CPU: NUMPY, GPU: MLX, META: _Meta()}


class _Kinds(dict[type, Kind]):
    def __missing__(self, cls: type) -> Any:
        is_mlx = (cls.__module__, cls.__name__) == ("mlx.core", "array")  # which loads only on use
        found: Any = NUMPY if issubclass(cls, np.ndarray | np.generic) else MLX if is_mlx else None
        return self.setdefault(cls, found)


#: The kind of each type of array. Any other type gives None.
KINDS = _Kinds({Meta: ON_DEVICE[META]})
_imported = functools.cache(importlib.import_module)


def mlx_xp() -> Namespace:
    attach()
    return _imported("lucid._backend.mlx_xp")


def kind_of(array: Array) -> Kind:
    return KINDS[type(array)]


def namespace_of(array: Array) -> Namespace:
    return KINDS[type(array)].xp


def is_array(value: object) -> bool:
    return KINDS[type(value)] is not None


def device_of_dtype(native: Any) -> Device:
    """Return the device whose arrays have such a `dtype`."""
    return CPU if isinstance(native, np.dtype) else META if isinstance(native, DType) else GPU
