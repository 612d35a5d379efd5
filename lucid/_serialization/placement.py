"""Turn the arrays read from a file into tensors, on the right device and tied as they were."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

import lucid
from lucid._backend import gpu
from lucid._backend.devices import Device
from lucid._backend.dtypes import dtype_of
from lucid._serialization.source import LoadError
from lucid._tensor import Tensor
from lucid._tensor.construction import canonical
from lucid.sparse._matrix import assemble

MapLocation = str | Device | Mapping | Callable[[Tensor, str], Tensor | None] | None

_GPU_NAMES = ("gpu", "cuda:0", "cuda", "mps:0", "mps")


class Placer:
    """Makes the tensors of one call to `load`. Requests with the same key share memory."""

    def __init__(self, map_location: MapLocation, makes_models: bool = False) -> None:
        self.makes_models = makes_models
        if isinstance(map_location, str):
            map_location = Device(map_location)
        elif isinstance(map_location, Mapping):
            map_location = {str(saved): Device(new) for saved, new in map_location.items()}
        elif not (
            map_location is None or isinstance(map_location, Device) or callable(map_location)
        ):
            raise TypeError(
                "load: map_location must be a device, a dict of devices or a function, "
                f"got {map_location!r}"
            )
        self._map_location = map_location
        self._placed: dict[Hashable, Tensor] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._placed

    def tensor(
        self,
        key: Hashable,
        array: np.ndarray,
        location: str = "cpu",
        requires_grad: bool = False,
        parameter: bool = False,
    ) -> Tensor:
        """Return a tensor that takes over `array`, or an alias if `key` has been seen."""
        if key not in self._placed:
            self._placed[key] = self._move(_from_array(array), location)
        tensor = self._placed[key].detach()
        if requires_grad and not (tensor.is_floating_point() or tensor.is_complex()):
            raise LoadError(f"it is damaged: a tensor of {tensor.dtype} claims to need gradients")
        if parameter:
            return lucid.nn.Parameter(tensor, requires_grad=requires_grad)
        return tensor.requires_grad_() if requires_grad else tensor

    def _move(self, tensor: Tensor, location: str) -> Tensor:
        rule = self._map_location
        if isinstance(rule, Device):
            return tensor.to(rule)
        if isinstance(rule, dict):
            for name in _GPU_NAMES if location == "gpu" else [location]:
                if name in rule:
                    return tensor.to(rule[name])
        if callable(rule) and (moved := rule(tensor, location)) is not None:
            return moved
        was_on_gpu = location.partition(":")[0] in _GPU_NAMES
        is_double = tensor._array.dtype in (np.float64, np.complex128)
        if was_on_gpu and not is_double and gpu.is_available():
            return tensor.to("gpu")
        return tensor


def sparse_matrix(
    layout: str, parts: Any, size: Any, is_coalesced: Any, requires_grad: Any
) -> Tensor:
    """Put a sparse matrix together from its indices and values, which are not trusted."""
    try:
        if not all(isinstance(part, Tensor) and not part._is_sparse for part in parts):
            raise TypeError("its parts are not dense tensors")
        *indices, values = parts
        flags = is_coalesced is True, requires_grad is True
        return assemble(lucid.layout[layout], [*indices, values.detach()], tuple(size), *flags)
    except (RuntimeError, TypeError, ValueError) as error:
        raise LoadError(f"it is damaged: a sparse matrix is malformed ({error})") from None


def _from_array(array: np.ndarray) -> Tensor:
    if array.dtype.name.startswith("float8"):
        array = array.astype(np.float32)  # exact
    elif array.dtype == np.bool_:
        array = canonical(array)
    try:
        dtype_of(array)
    except TypeError:
        raise LoadError(f"it holds a tensor of {array.dtype}, a dtype that Lucid lacks") from None
    return Tensor._wrap(array)
