"""Choosing each operation's floating-point dtype."""

import contextlib
from typing import Any, Self

from lucid._backend.devices import CPU, GPU, Device, DeviceLike, as_device
from lucid._backend.dtypes import HALVES, DType, bfloat16, float16, float32
from lucid._graph import Dtypes
from lucid._graph.modes import Observer, state
from lucid._ops import elementwise as unary
from lucid._ops.arithmetic import FixedPower, Power
from lucid._ops.products import Dot, Matmul
from lucid._ops.reductions import LogSoftmax, Softmax, Sum
from lucid._ops.strided import Trace
from lucid._tensor import Tensor
from lucid._tensor.promotion import cast
from lucid.nn._kernel.attention import Attention
from lucid.nn._kernel.convolution import Convolution, ConvolutionTranspose
from lucid.nn._kernel.cross_entropy import CrossEntropy, NllLoss
from lucid.nn._kernel.ctc import Ctc
from lucid.nn._kernel.linear import Linear
from lucid.nn._kernel.losses import PointwiseLoss
from lucid.nn._kernel.recurrent import Recurrent

__all__ = ["autocast", "get_autocast_dtype", "is_autocast_enabled"]

_IN_16_BITS = (Attention, Convolution, ConvolutionTranspose, Dot, Linear, Matmul, Recurrent)
_IN_FLOAT32 = (
    CrossEntropy, Ctc, FixedPower, LogSoftmax, NllLoss, PointwiseLoss, Power, Softmax, Sum, Trace,
    unary.Exp, unary.Expm1, unary.Log, unary.Log1p, unary.Log2, unary.Log10,
)  # fmt: skip
_ELIGIBLE = (*HALVES, float32)
_DEFAULTS = {CPU: bfloat16, GPU: float16}


class autocast(Observer, contextlib.ContextDecorator):
    """Run products in 16 bits on one device, inside a `with` block or a decorated function.

    Matrix products, linear layers, convolutions, attention and recurrent layers run in `dtype`:
    float16 by default on "gpu", and bfloat16 on "cpu". Softmax, losses, sums, powers, exponentials
    and logarithms run in float32. Other operations follow their inputs, and float64 is left alone.
    Parameters and their gradients keep their own dtype.

    It affects only this thread, and the innermost block for a device decides. `cache_enabled`
    cannot change a result, and has no effect.

    >>> with lucid.autocast("cpu"):
    ...     scores = nn.Linear(3, 2)(lucid.ones(3))
    ...     scores.dtype, scores.softmax(0).dtype
    (lucid.bfloat16, lucid.float32)
    """

    changes_results = True

    def __init__(
        self,
        device_type: DeviceLike,
        dtype: DType | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        self._device = as_device(Device(device_type))
        if enabled and dtype not in (None, *_ELIGIBLE):
            raise ValueError(f"autocast: dtype must be bfloat16, float16 or float32, got {dtype}")
        self._dtype = get_autocast_dtype(self._device) if dtype is None else dtype
        self._enabled = bool(enabled)

    def __enter__(self) -> Self:
        # With nothing to switch off, a disabled block leaves recording on its fast paths.
        return super().__enter__() if self._enabled or _innermost(self._device) else self

    def __exit__(self, *exception: object) -> None:
        if self in state.observers:
            super().__exit__(*exception)

    def prepare(self, op: Any, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """Return the arguments of an operation in the dtype that it should run in."""
        if not self._enabled or _innermost(self._device) is not self:
            return args
        tensors = [arg for arg in args if isinstance(arg, Tensor)]
        if next((t.device for t in tensors if not t.is_cpu), CPU) is not self._device:
            return args
        mixed = op._dtypes is Dtypes.MATCH and len({t.dtype for t in tensors} & {*_ELIGIBLE}) > 1
        if isinstance(op, _IN_16_BITS):
            dtype = self._dtype
        elif mixed or isinstance(op, _IN_FLOAT32):
            dtype = float32
        else:
            return args
        return tuple(
            cast(arg, dtype) if isinstance(arg, Tensor) and arg.dtype in _ELIGIBLE else arg
            for arg in args
        )


def _innermost(device: Device) -> autocast | None:
    for observer in reversed(state.observers):
        if isinstance(observer, autocast) and observer._device is device:
            return observer
    return None


def is_autocast_enabled(device_type: DeviceLike = "gpu") -> bool:
    """Tell whether this thread is inside an enabled `autocast` for a device."""
    block = _innermost(as_device(device_type))
    return block is not None and block._enabled


def get_autocast_dtype(device_type: DeviceLike) -> DType:
    """Return the dtype of this thread's innermost `autocast` for a device, or else its default."""
    device = as_device(device_type)
    block = _innermost(device)
    return _DEFAULTS.get(device, bfloat16) if block is None else block._dtype
