"""Maxout and the hash of token ids as single operations."""

import numpy as np

from lucid._backend.gpu import mx
from lucid._backend.kinds import mlx_xp
from lucid._backend.twins.ragged import (
    MURMUR_CONSTANTS,
    hash_ids,
    maxout,
    maxout_backward,
    murmur_words,
)
from lucid._backend.types import Array, Namespace
from lucid._graph import Dtypes, Operation

__all__ = ["HashIds", "Maxout"]


class Maxout(Operation):
    """The maximum over the last axis, which must not be empty. The first of a tie wins."""

    _piecewise = True
    saves = ()
    _dtypes = Dtypes.FLOAT
    winners: Array

    def cpu(self, x: Array) -> Array:
        self.pieces = x.shape[-1]
        best, winners = maxout(x.reshape(-1, self.pieces))
        self.save(winners=winners.reshape(x.shape[:-1]))
        return best.reshape(x.shape[:-1])

    def gpu(self, x: Array) -> Array:
        self.pieces = x.shape[-1]
        winners = mlx_xp().argmax(x, -1, True) if x.size else x[..., :1].astype(mx.int64)
        self.save(winners=winners[..., 0])
        return mx.take_along_axis(x, winners, -1)[..., 0]

    def __grad__(self, xp: Namespace, grad: Array) -> tuple[Array]:
        won = xp.expand_dims(xp.asarray(self.winners), -1) == xp.arange(self.pieces)
        return (xp.where(won, xp.expand_dims(grad, -1), 0),)

    def __grad_cpu__(self, grad: Array) -> tuple[Array]:
        spread = maxout_backward(grad.reshape(-1), self.winners.reshape(-1), self.pieces)
        return (spread.reshape(*grad.shape, self.pieces),)

    def __flops__(self, x: Array) -> int:
        return int(x.size)


class HashIds(Operation):
    """MurmurHash3 x64-128 of each int64, as a new last axis of four uint32."""

    saves = ()

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def cpu(self, ids: Array) -> Array:
        return hash_ids(ids.reshape(-1), self.seed).reshape(*ids.shape, 4)

    def gpu(self, ids: Array) -> Array:
        seed, constants = (mx.array(np.array(v, np.uint64)) for v in (self.seed, MURMUR_CONSTANTS))
        return murmur_words(mlx_xp(), ids.astype(mx.uint64), seed, constants).astype(mx.uint32)
