"""Dropout as a single operation."""

from lucid._backend.gpu import compiled, mx
from lucid._backend.twins.dropout import MULTIPLIERS, dropout, random_bits
from lucid._backend.types import Array, Namespace
from lucid._graph import Dtypes, Operation

__all__ = ["Dropout"]


@compiled
def _dropout_on_gpu(x: Array, words: Array, scale: Array) -> Array:
    """`words` holds the key, the multipliers and the cutoff, so that one compilation serves all."""
    bits = random_bits(mx.arange(x.size, dtype=mx.uint32).reshape(x.shape), words[:2], words[2:4])
    return mx.where(bits < words[4], 0, x * scale).astype(x.dtype)


class Dropout(Operation):
    """Zeroes each element with probability `p` and divides the others by 1 - p.

    The mask depends only on the 64-bit `seed`, so the operation is its own gradient.
    """

    saves, _linear = (), (0,)
    _dtypes = Dtypes.FLOAT

    def __init__(self, p: float, seed: int) -> None:
        self.p = p
        self.seed = seed

    def _settings(self) -> tuple[int, float, int, int]:
        cutoff = min(round(self.p * 2**32), 2**32 - 1)
        scale = 1 / (1 - self.p) if self.p < 1 else 0.0
        return cutoff, scale, self.seed % 2**32, self.seed >> 32

    def cpu(self, x: Array) -> Array:
        return dropout(x, *self._settings())

    def gpu(self, x: Array) -> Array:
        cutoff, scale, low, high = self._settings()
        words = mx.array([low, high, *MULTIPLIERS, cutoff], mx.uint32)
        return _dropout_on_gpu(x, words, mx.array(scale))

    def _composed(self, xp: Namespace, x: Array) -> Array:
        factors = xp.apply(self._fresh(), xp.ones_like(x))
        return xp.where(factors == 0, 0, x * factors)

    def __grad__(self, xp: Namespace, grad: Array) -> tuple[Array]:
        return (xp.apply(Dropout(self.p, self.seed), grad),)

    def __flops__(self, x: Array) -> int:
        return int(x.size)
