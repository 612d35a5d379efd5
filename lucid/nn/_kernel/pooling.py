"""Maximum and average pooling over (N, C, *), and the linear maps that differentiate them."""

import math

import numpy as np

from lucid._backend.gpu import add_at, channels_first, channels_last, checked_indices, mx, on_host
from lucid._backend.kinds import mlx_xp
from lucid._backend.twins import pooling as kernels
from lucid._backend.types import Array, Namespace, Shape
from lucid._graph import Dtypes, Operation
from lucid.nn._kernel.windows import Windows

__all__ = ["AveragePool", "MaxPool", "MaxPoolWithIndices", "MaxUnpool"]


class MaxPool(Operation):
    """The maximum of each window. Backward keeps its position, not the input."""

    _piecewise = True
    saves, _per_example = (), (0,)
    _dtypes = Dtypes.MATCH
    positions: Array
    maxima: Array

    def __init__(self, windows: Windows) -> None:
        self.windows = windows

    def cpu(self, x: Array) -> Array:
        return self._result(*kernels.max_pool(x, self.windows.tables, self._locates()))

    def gpu(self, x: Array) -> Array:
        values, positions = kernels.reduce_max(mx, x, self.windows.tables, self._locates())
        return self._result(channels_first(channels_last(values)), positions)

    def _locates(self) -> bool:
        return self.needs_input_grad[0]

    def _result(self, values: Array, positions: Array | None) -> Array:
        if positions is not None:
            self.save(positions=positions, maxima=values)
        return values

    def __grad__(self, xp: Namespace, grad: Array) -> tuple[Array]:
        return (xp.apply(_Spread(self.windows), grad, xp.asarray(self.positions)),)

    def __flops__(self, x: Array) -> int:
        return _taps(x, self.windows)


class MaxPoolWithIndices(MaxPool):
    """The maximum of each window, and its flat position in its channel as int64."""

    def _locates(self) -> bool:
        return True

    def _result(self, values: Array, positions: Array) -> tuple[Array, Array]:
        int64 = np.int64 if isinstance(positions, np.ndarray) else mx.int64
        return super()._result(values, positions), positions.astype(int64)

    def __grad__(self, xp: Namespace, grad: tuple[Array, Array]) -> tuple[Array]:
        return super().__grad__(xp, grad[0])


class _Spread(Operation):
    """Add each window's value at the position of its maximum: `MaxPool`'s gradient."""

    saves, _linear, _per_example = (1,), (0,), (0, 1)
    _dtypes = Dtypes.MATCH

    def __init__(self, windows: Windows) -> None:
        self.windows = windows

    def cpu(self, values: Array, positions: Array) -> Array:
        return kernels.max_pool_backward(values, positions, self.windows.tables, self.windows.size)

    def gpu(self, values: Array, positions: Array) -> Array:
        (batch, channels), size = values.shape[:2], self.windows.size
        out = mx.zeros((batch, math.prod(size), channels), values.dtype)
        if values.size:
            samples = mx.arange(batch).reshape(batch, *[1] * (len(size) + 1))
            targets = samples, channels_last(positions), mx.arange(channels)
            out = add_at(out, targets, channels_last(values))
        return channels_first(out.reshape(batch, *size, channels))

    def __grad__(self, xp: Namespace, grad: Array, positions: Array) -> tuple[Array, None]:
        return _pick(xp, grad, positions), None


class MaxUnpool(Operation):
    """Write values at flat positions of each channel of a zero (N, C, *size).

    Of the values aimed at one position, the last is kept and gets the gradient.
    """

    saves = (1,)
    kept: Array

    def __init__(self, name: str, size: Shape) -> None:
        self.caller = name
        self.size = size

    def cpu(self, values: Array, indices: Array) -> Array:
        area = math.prod(self.size)
        outside = indices[(indices < 0) | (indices >= area)]
        if outside.size:
            raise IndexError(f"{self.caller}: index {outside[0]} is out of range for size {area}")
        indices = _planes(np, indices)
        writers = np.full((len(indices), area), -1)
        np.maximum.at(writers, self._rows_and_columns(np, indices), np.arange(indices.shape[1]))
        return self._fill(np, values, indices, writers)

    def gpu(self, values: Array, indices: Array) -> Array:
        area = math.prod(self.size)
        if not values.size:
            return on_host(self.cpu, values, indices)
        indices = _planes(mx, checked_indices(indices, area, self.caller, wrap=False))
        writers = mx.full((len(indices), area), -1, mx.int32)
        writers = writers.at[self._rows_and_columns(mx, indices)].maximum(
            mx.arange(indices.shape[1])
        )
        return self._fill(mx, values, indices, writers)

    @staticmethod
    def _rows_and_columns(xp: Namespace, indices: Array) -> tuple[Array, Array]:
        return xp.arange(len(indices))[:, None], indices

    def _fill(self, xp: Namespace, values: Array, indices: Array, writers: Array) -> Array:
        kept = xp.take_along_axis(writers, indices, axis=1) == xp.arange(indices.shape[1])
        self.save(kept=kept.reshape(values.shape))
        out = xp.take_along_axis(_planes(xp, values), xp.maximum(writers, 0), axis=1)
        out = xp.where(writers < 0, xp.zeros_like(out), out)
        return out.reshape(*values.shape[:2], *self.size)

    def __grad__(self, xp: Namespace, grad: Array, indices: Array) -> tuple[Array, None]:
        picked = _pick(xp, grad, xp.clip(indices, 0, math.prod(self.size) - 1))
        return xp.where(xp.asarray(self.kept), picked, 0), None


class AveragePool(Operation):
    """The sum of each window over `divisor`, or over its area. Integers round toward zero."""

    saves, _linear, _per_example = (), (0,), (0,)
    _dtypes = Dtypes.MATCH

    def __init__(self, windows: Windows, count_padding: bool, divisor: int | None) -> None:
        self.windows = windows
        self.count_padding = count_padding
        self.divisor = divisor

    def _divisors(self) -> int | np.ndarray:
        if self.divisor is not None:
            return self.divisor
        return self.windows.padded_areas if self.count_padding else self.windows.areas

    def cpu(self, x: Array) -> Array:
        tables, divisors = self.windows.tables, self._divisors()
        if isinstance(divisors, int):
            return kernels.window_sum(x, tables, divisors)
        if x.dtype.kind in "iu":
            return kernels.truncated(kernels.reduce_sum(np, x, tables), divisors).astype(x.dtype)
        sums = kernels.window_sum(x, tables, 1.0)
        return np.divide(sums, divisors.astype(x.dtype), out=sums)

    def gpu(self, x: Array) -> Array:
        if mx.issubdtype(x.dtype, mx.integer) or not x.size:
            return on_host(self.cpu, x)
        sums = kernels.reduce_sum(mlx_xp(), _widened(x), self.windows.tables)
        return channels_first(self._divide_on_gpu(sums).astype(x.dtype))

    def _divide_on_gpu(self, x: Array) -> Array:
        """Return the quotients as (N, *, C)."""
        divisors = self._divisors()
        return channels_last(x) / (
            divisors if isinstance(divisors, int) else mx.array(divisors[..., None])
        )

    def __grad__(self, xp: Namespace, grad: Array) -> tuple[Array]:
        adjoint = _AveragePoolTranspose(self.windows, self.count_padding, self.divisor)
        return (xp.apply(adjoint, grad),)

    def __flops__(self, x: Array) -> int:
        return _taps(x, self.windows)


class _AveragePoolTranspose(AveragePool):
    """`AveragePool`'s gradient: each position sums the shares of the windows that hold it."""

    def cpu(self, y: Array) -> Array:
        if not y.size:
            return np.zeros((*y.shape[:2], *self.windows.size), y.dtype)
        divisors = self._divisors()
        if isinstance(divisors, int):
            return kernels.window_sum(y, self.windows.transposed, float(divisors))
        return kernels.window_sum(y / divisors.astype(y.dtype), self.windows.transposed, 1.0)

    def gpu(self, y: Array) -> Array:
        if not y.size:
            return mx.zeros((*y.shape[:2], *self.windows.size), y.dtype)
        shares = channels_first(self._divide_on_gpu(_widened(y)))
        return kernels.reduce_sum(mlx_xp(), shares, self.windows.transposed).astype(y.dtype)

    def __grad__(self, xp: Namespace, grad: Array) -> tuple[Array]:
        return (xp.apply(AveragePool(self.windows, self.count_padding, self.divisor), grad),)


def _widened(x: Array) -> Array:
    return x.astype(mx.float32) if x.itemsize == 2 else x


def _planes(xp: Namespace, x: Array) -> Array:
    """Flatten (N, C, *) to one row a channel."""
    return xp.reshape(x, (x.shape[0] * x.shape[1], math.prod(x.shape[2:])))


def _pick(xp: Namespace, x: Array, positions: Array) -> Array:
    """Read each channel of `x` at flat `positions`."""
    index = xp.astype(_planes(xp, positions), xp.int64)
    return xp.reshape(xp.take_along_axis(_planes(xp, x), index, axis=1), tuple(positions.shape))


def _taps(x: Array, windows: Windows) -> int:
    return math.prod([*x.shape[:2], *(int(table[:, 1].sum()) for table in windows.tables)])
