"""Data sets, and the ways to combine and split them."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

import lucid
from lucid._tensor import Tensor
from lucid._tensor.generator import Generator, default_generator

T_co = TypeVar("T_co", covariant=True)


class Dataset(Generic[T_co]):
    """Samples looked up by index. Define `__getitem__` and, for most samplers, `__len__`.

    Two optional methods let a loader fetch a batch in one call: `__getitems__(indices)` returns a
    list of samples, and `__getbatch__(indices)` returns what `default_collate` would make of
    them, or `NotImplemented`.
    """

    def __getitem__(self, index: Any) -> T_co:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __add__(self, other: Any) -> Dataset[T_co]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[T_co]):
    """A stream of samples. Define `__iter__`, and use `get_worker_info` to share out the work."""

    def __iter__(self) -> Iterator[T_co]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")

    def __add__(self, other: Any) -> Dataset[T_co]:
        return ChainDataset([self, other])


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Sample `i` is row `i` of each tensor. NumPy arrays are accepted too, and share memory.

    >>> pairs = lucid.data.TensorDataset(lucid.zeros(5, 3), lucid.arange(5))
    >>> len(pairs), pairs[2][1].item()
    (5, 2)
    """

    def __init__(self, *tensors: Tensor | np.ndarray) -> None:
        self.tensors = tuple(t if isinstance(t, Tensor) else lucid.as_tensor(t) for t in tensors)
        shapes = [tuple(tensor.shape) for tensor in self.tensors]
        if len({shape[:1] for shape in shapes}) != 1 or () in shapes:
            raise ValueError(
                f"TensorDataset: expected tensors with the same number of rows, got shapes {shapes}"
            )

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def __getbatch__(self, indices: np.ndarray) -> list[Tensor]:
        return [_rows(tensor, indices) for tensor in self.tensors]

    def __len__(self) -> int:
        return len(self.tensors[0])


class StackDataset(Dataset[Any]):
    """Sample `i` is a tuple, or with keywords a dict, of each data set's sample `i`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if bool(args) == bool(kwargs):
            raise ValueError("StackDataset: pass data sets either by position or by keyword")
        lengths = [len(dataset) for dataset in args or kwargs.values()]
        if len(set(lengths)) > 1:
            raise ValueError(f"StackDataset: the data sets differ in length: {lengths}")
        self.datasets = args or kwargs
        self._length = lengths[0]

    def __getitem__(self, index: Any) -> Any:
        if isinstance(self.datasets, dict):
            return {name: dataset[index] for name, dataset in self.datasets.items()}
        return tuple(dataset[index] for dataset in self.datasets)

    def __len__(self) -> int:
        return self._length


class ConcatDataset(Dataset[T_co]):
    """Several data sets, one after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        if not self.datasets or any(isinstance(d, IterableDataset) for d in self.datasets):
            raise ValueError(
                "ConcatDataset: expected one or more data sets with an index. "
                "For iterable ones, use ChainDataset."
            )
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __getitem__(self, index: int) -> T_co:
        if not -len(self) <= index < len(self):
            raise IndexError(
                f"ConcatDataset: index {index} is out of range for {len(self)} samples"
            )
        index = int(index) % len(self)
        part = bisect.bisect_right(self.cumulative_sizes, index)
        return self.datasets[part][index - (self.cumulative_sizes[part - 1] if part else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ChainDataset(IterableDataset[Any]):
    """Several iterable data sets, one after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self.datasets)

    def __len__(self) -> int:
        return sum(map(len, self.datasets))


class Subset(Dataset[T_co]):
    """The samples of `dataset` at `indices`."""

    def __init__(self, dataset: Any, indices: Any) -> None:
        self.dataset = dataset
        self.indices = indices

    def __getitem__(self, index: Any) -> T_co:
        if isinstance(index, list):
            return self.dataset[self._lookup(index)]
        return self.dataset[self.indices[index]]

    def __getitems__(self, indices: Iterable[int]) -> list[T_co]:
        return get_samples(self.dataset, self._lookup(indices))

    def __getbatch__(self, indices: np.ndarray) -> Any:
        return get_batch(self.dataset, self._lookup(indices.tolist()))

    def __len__(self) -> int:
        return len(self.indices)

    def _lookup(self, indices: Iterable[int]) -> list[Any]:
        table = self.indices.numpy() if isinstance(self.indices, Tensor) else self.indices
        return [table[index] for index in indices]


def random_split(
    dataset: Any, lengths: Sequence[int | float], generator: Generator | None = default_generator
) -> list[Subset[Any]]:
    """Split a data set at random. `lengths` are counts, or fractions that add up to 1.

    >>> [len(part) for part in lucid.data.random_split(range(10), [0.75, 0.25])]
    [8, 2]
    """
    total = len(dataset)
    counts = list(lengths)
    if math.isclose(sum(lengths), 1):
        counts = [math.floor(total * fraction) for fraction in lengths]
        for extra in range(total - int(sum(counts))):
            counts[extra % len(counts)] += 1
    if sum(counts) != total or any(count < 0 or count != int(count) for count in counts):
        raise ValueError(
            f"random_split: lengths must be counts that add up to {total}, or fractions that add "
            f"up to 1, got {list(lengths)}"
        )
    order = (generator or default_generator).numpy.permutation(total).tolist()
    ends = itertools.accumulate(map(int, counts), initial=0)
    return [Subset(dataset, order[start:end]) for start, end in itertools.pairwise(ends)]


def get_samples(dataset: Any, indices: Any) -> Any:
    if _offers(dataset, "__getitems__"):
        return dataset.__getitems__(indices)
    return [dataset[index] for index in indices]


def get_batch(dataset: Any, indices: Any) -> Any:
    """Return a collated batch from one indexing call, or `NotImplemented`."""
    is_array = type(dataset) in (np.ndarray, np.memmap) and dataset.dtype.kind in "biufc"
    if not (is_array or isinstance(dataset, Tensor) or _offers(dataset, "__getbatch__")):
        return NotImplemented
    try:
        rows = np.asarray(indices)
    except ValueError:  # ragged
        return NotImplemented
    if rows.ndim != 1 or rows.dtype.kind not in "iu":
        return NotImplemented
    if is_array:
        return lucid.from_numpy(np.asarray(dataset[rows]))
    return _rows(dataset, rows) if isinstance(dataset, Tensor) else dataset.__getbatch__(rows)


def _rows(tensor: Tensor, rows: np.ndarray) -> Tensor:
    if not tensor.is_cpu or tensor.requires_grad:
        return tensor[lucid.as_tensor(rows, lucid.int64, "cpu")]
    return Tensor._wrap(tensor._array[rows])


def _offers(dataset: Any, shortcut: str) -> bool:
    """Tell whether a data set has a batch method that knows about its `__getitem__`.

    A subclass that overrides `__getitem__` alone must not be bypassed by an inherited shortcut.
    """
    for ancestor in type(dataset).__mro__:
        if shortcut in vars(ancestor):
            return vars(ancestor)[shortcut] is not None
        if "__getitem__" in vars(ancestor) or "__getitems__" in vars(ancestor):
            return False
    return False
