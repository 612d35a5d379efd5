"""Making one batch. This runs in the main process or in a worker."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from lucid.data._collate import default_collate
from lucid.data._dataset import IterableDataset, get_batch, get_samples
from lucid.data._sampler import batched


class Exhausted:
    """Stands in for a batch when an iterable data set has run out."""


@dataclass
class Fetcher:
    dataset: Any
    collate_fn: Callable[[Any], Any]
    is_batched: bool
    batch_size: int | None  # this and `drop_last` matter only to an iterable data set
    drop_last: bool
    stream: Iterator[Any] | None = None

    def restart(self) -> None:
        self.stream = None

    def fetch(self, key: Any) -> Any:
        """Return the batch for a sampler's key, or the stream's next batch, or `Exhausted`."""
        try:
            if isinstance(self.dataset, IterableDataset):
                return self._next_of_stream()
            return self._look_up(key)
        except StopIteration as error:  # would pass for the end of the epoch
            raise RuntimeError("DataLoader: the data set raised StopIteration") from error

    def _look_up(self, key: Any) -> Any:
        if not self.is_batched:
            return self.collate_fn(self.dataset[key])
        if self.collate_fn is default_collate:
            batch = get_batch(self.dataset, key)
            if batch is not NotImplemented:
                return batch
        return self.collate_fn(get_samples(self.dataset, key))

    def _next_of_stream(self) -> Any:
        if self.stream is None:
            self.stream = iter(self.dataset)
            if self.batch_size is not None:
                self.stream = batched(self.stream, self.batch_size, self.drop_last)
        samples = next(self.stream, Exhausted)
        return Exhausted if samples is Exhausted else self.collate_fn(samples)
