"""One pass of a loader over its data, from the start or from a saved position."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from lucid._tensor.generator import default_generator
from lucid.data._dataset import IterableDataset
from lucid.data._fetch import Exhausted
from lucid.data._position import Position

if TYPE_CHECKING:
    from lucid.data._loader import DataLoader
    from lucid.data._pool import PoolEpoch


class Epoch:
    """The iterator of a `DataLoader`. It first passes over the `skip` batches already seen."""

    def __init__(self, loader: DataLoader[Any], position: Position, skip: int = 0) -> None:
        self._loader, self._position = loader, position
        self._fetcher = loader._make_fetcher()
        self._workers: PoolEpoch | None = None
        seed = (loader.generator or default_generator).next_seed() >> 2
        is_stream = isinstance(loader.dataset, IterableDataset)
        self._keys: Iterator[Any] = itertools.repeat(None) if is_stream else iter(loader._keys)
        if not is_stream:
            for key in itertools.islice(self._keys, skip):
                position.advance(key)
        if loader.num_workers:
            from lucid.data._pool import PoolEpoch

            pool, prefetch = loader._get_pool(), loader.prefetch_factor or 1
            self._workers = PoolEpoch(
                pool, seed, self._keys, position.batches, prefetch, position.advance
            )
        if is_stream:  # a stream can be skipped only by reading it
            for _ in itertools.islice(self, skip):
                pass

    def __iter__(self) -> Epoch:
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        if self._position.is_finished:
            raise StopIteration
        batch = self._workers.next_batch() if self._workers else self._fetch_here()
        if batch is Exhausted:
            self._position.is_finished = True
            self._workers = None  # which stops them, unless the loader keeps them
            raise StopIteration
        return batch

    def _fetch_here(self) -> Any:
        key = next(self._keys, Exhausted)
        if key is Exhausted:
            return Exhausted
        self._position.advance(key)
        return self._fetcher.fetch(key)
