"""Softmax and log-softmax as single operations."""

from lucid._backend.gpu import compiled, mx
from lucid._backend.kernels.softmax import softmax, softmax_backward
from lucid._backend.types import Array, Namespace
from lucid._graph import Dtypes, Operation

__all__ = ["LogSoftmax", "Softmax"]


@compiled
def _log_softmax_on_gpu(x: Array, axis: int) -> Array:
    # Subtracting the maximum first keeps the digits that `x - logsumexp(x)` loses for large x.
    shifted = x.astype(mx.float32) - x.max(axis, keepdims=True)
    return (shifted - mx.logsumexp(shifted, axis, keepdims=True)).astype(x.dtype)


class _AlongAxis(Operation):
    """What the two share. `axis` is not negative, and the input has at least one axis."""

    saves = ("out",)
    _dtypes = Dtypes.FLOAT
    log: bool

    def __init__(self, axis: int) -> None:
        self.axis = axis

    def cpu(self, x: Array) -> Array:
        return softmax(x, self.axis, self.log) if x.size else x.copy()

    def __grad_cpu__(self, grad: Array, out: Array) -> tuple[Array]:
        return (softmax_backward(grad, out, self.axis, self.log),)

    def __flops__(self, x: Array) -> int:
        return int(5 * x.size)


class Softmax(_AlongAxis):
    log = False

    def gpu(self, x: Array) -> Array:
        return mx.softmax(x, self.axis, precise=True) if x.size else mx.zeros_like(x)

    def __grad__(self, xp: Namespace, grad: Array, out: Array) -> tuple[Array]:
        return (out * (grad - xp.sum(grad * out, axis=self.axis, keepdims=True)),)


class LogSoftmax(_AlongAxis):
    log = True

    def gpu(self, x: Array) -> Array:
        return _log_softmax_on_gpu(x, self.axis) if x.size else mx.zeros_like(x)

    def __grad__(self, xp: Namespace, grad: Array, out: Array) -> tuple[Array]:
        return (grad - xp.exp(out) * xp.sum(grad, axis=self.axis, keepdims=True),)
