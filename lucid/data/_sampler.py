"""Samplers: the order in which a loader visits a data set."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

import numpy as np

import lucid
from lucid._tensor.generator import Generator, default_generator
from lucid.data._checks import checked_count

T_co = TypeVar("T_co", covariant=True)

_DRAWN_AT_ONCE = 4096


class Sampler(Generic[T_co]):
    """An iterable of indices. Define `__iter__` and, for `len(loader)`, `__len__`."""

    def __init__(self, data_source: Sized | None = None) -> None:
        pass

    def __iter__(self) -> Iterator[T_co]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class SequentialSampler(Sampler[int]):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """Indices in a new random order each epoch, or `num_samples` draws with `replacement`."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        if len(data_source) == 0:
            raise ValueError("RandomSampler: the data set is empty, so there is nothing to draw")
        if num_samples is not None:
            checked_count("RandomSampler", "num_samples", num_samples)
        self.data_source = data_source
        self.replacement = replacement
        self._num_samples = num_samples
        self.generator = generator

    @property
    def num_samples(self) -> int:
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        stream, size = _stream(self.generator), len(self.data_source)

        def draw(_: int) -> list[int]:
            if self.replacement:
                return stream.integers(size, size=_DRAWN_AT_ONCE).tolist()
            return stream.permutation(size).tolist()

        endless = itertools.chain.from_iterable(map(draw, itertools.count()))
        return itertools.islice(endless, self.num_samples if size else 0)

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices, in a new random order each epoch."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices = indices
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        order = _stream(self.generator).permutation(len(self.indices)).tolist()
        indices = self.indices.tolist() if hasattr(self.indices, "tolist") else self.indices
        return (indices[position] for position in order)

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each drawn with a probability in proportion to its weight."""

    def __init__(
        self,
        weights: Any,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        values = np.array(weights, np.float64)
        if values.ndim != 1:
            raise ValueError(f"WeightedRandomSampler: weights must be 1-d, got {values.shape}")
        if not (np.isfinite(values).all() and (values >= 0).all() and values.any()):
            raise ValueError(
                "WeightedRandomSampler: weights must be finite, not negative and not all zero, "
                f"got {values}"
            )
        self.num_samples = checked_count("WeightedRandomSampler", "num_samples", num_samples)
        if not replacement and num_samples > np.count_nonzero(values):
            raise ValueError(
                f"WeightedRandomSampler: cannot draw {num_samples} samples without replacement "
                f"from {np.count_nonzero(values)} with a weight above zero"
            )
        self.weights = lucid.from_numpy(values)
        self.replacement = replacement
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        weights = np.asarray(self.weights, np.float64)
        drawn = _stream(self.generator).choice(
            len(weights), self.num_samples, self.replacement, weights / weights.sum()
        )
        return iter(drawn.tolist())

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[int]]):
    """Group another sampler's indices into lists.

    >>> list(lucid.data.BatchSampler(range(5), batch_size=2, drop_last=False))
    [[0, 1], [2, 3], [4]]
    """

    def __init__(self, sampler: Iterable[int], batch_size: int, drop_last: bool) -> None:
        self.sampler: Any = sampler
        self.batch_size = checked_count("BatchSampler", "batch_size", batch_size)
        self.drop_last = drop_last

    def __iter__(self) -> Iterator[list[int]]:
        return batched(iter(self.sampler), self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return count_batches(len(self.sampler), self.batch_size, self.drop_last)


def batched(items: Iterator[Any], size: int, drop_last: bool) -> Iterator[list[Any]]:
    while len(batch := list(itertools.islice(items, size))) == size:
        yield batch
    if batch and not drop_last:
        yield batch


def count_batches(items: int, size: int, drop_last: bool) -> int:
    return items // size if drop_last else -(-items // size)


def _stream(generator: Generator | None) -> np.random.Generator:
    """Seed an epoch's own stream, so that its order owes nothing to what is drawn meanwhile."""
    return np.random.default_rng((generator or default_generator).next_seed())
