"""What a sparse matrix has in place of an array: a shape, a dtype and a device, but no elements.

Code for dense tensors needs no check of its own, since it is refused when it reaches for them.
"""

from typing import Any, NoReturn

from lucid._backend.devices import CPU, GPU, META, Device
from lucid._backend.kinds import KINDS, Kind
from lucid._backend.types import Array, Shape
from lucid._tensor.untracking import running_call


def refuse(matrix: Any, *args: Any, **kwargs: Any) -> NoReturn:
    raise NotImplementedError(
        f"{running_call()}: got a sparse matrix of shape {tuple(matrix.shape)}, which can only be "
        "converted, transposed, or multiplied by a dense one. Anything else needs its .to_dense(), "
        "or works on its .values()."
    )


class Outline:
    ndim = 2

    def __init__(self, shape: Shape, values: Array) -> None:
        self.shape, self.size = shape, shape[0] * shape[1]
        self.dtype, self.itemsize = values.dtype, values.itemsize

    __array__ = __getattr__ = __getitem__ = refuse


def _outline_on(device: Device) -> type[Outline]:
    """The type of an array tells its device."""
    cls, kind = type("Outline", (Outline,), {}), Kind()
    kind.device, KINDS[cls] = device, kind
    return cls


OUTLINES = {device: _outline_on(device) for device in (CPU, GPU, META)}
