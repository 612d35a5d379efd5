"""The sampler that gives each process of a distributed run its share of a data set."""

from __future__ import annotations

import importlib
from collections.abc import Iterator, Sized

import numpy as np

from lucid.data._checks import checked_count
from lucid.data._sampler import Sampler, count_batches

__all__ = ["DistributedSampler"]


class DistributedSampler(Sampler[int]):
    """Every `num_replicas`-th index, starting at `rank`. Both default to the process group's.

    All ranks get the same number of indices: a few are repeated, or with `drop_last` left out.
    Call `set_epoch` before each epoch to get a new order.

    >>> list(lucid.data.DistributedSampler(range(5), num_replicas=2, rank=1, shuffle=False))
    [1, 3, 0]
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        if num_replicas is None or rank is None:
            group = importlib.import_module("lucid.distributed")
            num_replicas = group.get_world_size() if num_replicas is None else num_replicas
            rank = group.get_rank() if rank is None else rank
        self.num_replicas = checked_count("DistributedSampler", "num_replicas", num_replicas)
        self.rank = checked_count("DistributedSampler", "rank", rank, least=0)
        if self.rank >= self.num_replicas:
            raise ValueError(f"DistributedSampler: there is no rank {rank} among {num_replicas}")
        self.dataset = dataset
        self.shuffle = shuffle
        self.seed = seed
        self.drop_last = drop_last
        self.epoch = 0
        self.num_samples = count_batches(len(dataset), self.num_replicas, drop_last)
        self.total_size = self.num_samples * self.num_replicas

    def set_epoch(self, epoch: int) -> None:
        """Choose the order, which is the same on all ranks."""
        self.epoch = epoch

    def __iter__(self) -> Iterator[int]:
        order = np.arange(len(self.dataset))
        if self.shuffle:
            np.random.default_rng([self.seed % 2**64, self.epoch % 2**64]).shuffle(order)
        return iter(np.resize(order, self.total_size)[self.rank :: self.num_replicas].tolist())

    def __len__(self) -> int:
        return self.num_samples
