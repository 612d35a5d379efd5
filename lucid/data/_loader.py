"""`DataLoader`: its arguments, and saving and restoring its position."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from lucid._tensor.generator import Generator, default_generator
from lucid.data._checks import checked_count
from lucid.data._collate import default_collate, default_convert
from lucid.data._dataset import IterableDataset
from lucid.data._epoch import Epoch
from lucid.data._fetch import Fetcher
from lucid.data._position import Position, random_state, rewound
from lucid.data._sampler import BatchSampler, RandomSampler, SequentialSampler, count_batches

if TYPE_CHECKING:
    from lucid.data._pool import Pool

T_co = TypeVar("T_co", covariant=True)

_FIXED = ("dataset", "batch_size", "sampler", "batch_sampler", "drop_last", "persistent_workers")


class DataLoader(Generic[T_co]):
    """Iterate over a data set in batches, in this process or with worker processes.

    The arguments are PyTorch's. `pin_memory` and `in_order` are accepted and change nothing:
    batches always come in order. `state_dict` and `load_state_dict` resume in mid-epoch.

    >>> [batch.tolist() for batch in lucid.data.DataLoader(range(5), batch_size=2)]
    [[0, 1], [2, 3], [4]]
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        ordering = {"shuffle": shuffle or None, "sampler": sampler}
        if isinstance(dataset, IterableDataset):
            _refuse("an IterableDataset", **ordering, batch_sampler=batch_sampler)
        elif not hasattr(dataset, "__getitem__"):
            raise TypeError(
                f"DataLoader: a {type(dataset).__name__} cannot be indexed. Define __getitem__, "
                "or derive a stream from IterableDataset."
            )
        if batch_sampler is not None:
            size = None if batch_size == 1 else batch_size
            _refuse("batch_sampler", **ordering, batch_size=size, drop_last=drop_last or None)
            batch_size = None
        elif batch_size is None:
            _refuse("batch_size=None", drop_last=drop_last or None)
        else:
            batch_size = checked_count("DataLoader", "batch_size", batch_size)
        if sampler is not None:
            _refuse("sampler", shuffle=shuffle or None)
        if checked_count("DataLoader", "num_workers", num_workers, least=0) == 0:
            _refuse(
                "num_workers=0",
                prefetch_factor=prefetch_factor,
                persistent_workers=persistent_workers or None,
                multiprocessing_context=multiprocessing_context,
                timeout=timeout or None,
            )
        else:
            prefetch_factor = 2 if prefetch_factor is None else prefetch_factor
            checked_count("DataLoader", "prefetch_factor", prefetch_factor)
        if timeout < 0:
            raise ValueError(f"DataLoader: timeout must not be negative, got {timeout}")

        if sampler is None and not isinstance(dataset, IterableDataset):
            sampler = (
                RandomSampler(dataset, generator=generator)
                if shuffle
                else SequentialSampler(dataset)
            )
        if sampler is not None and batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        self._is_batched = batch_size is not None or batch_sampler is not None
        self.dataset = dataset
        self.batch_size = batch_size
        self.sampler: Any = sampler
        self.batch_sampler: Any = batch_sampler
        self.num_workers = num_workers
        self.collate_fn = collate_fn or (default_collate if self._is_batched else default_convert)
        self.pin_memory = pin_memory
        self.drop_last = drop_last
        self.timeout = timeout
        self.worker_init_fn = worker_init_fn
        self.multiprocessing_context = multiprocessing_context
        self.generator = generator
        self.prefetch_factor = prefetch_factor
        self.persistent_workers = persistent_workers
        self._pool: Pool | None = None
        self._position: Position | None = None
        self._is_resuming = False

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and name in vars(self):
            raise ValueError(f"DataLoader: {name} cannot be changed. Make a new loader.")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pool": None}

    def __len__(self) -> int:
        if not isinstance(self.dataset, IterableDataset):
            return len(self._keys)
        return count_batches(len(self.dataset), self.batch_size or 1, self.drop_last)  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[Any]:
        if self._is_resuming and self._position is not None:
            return self._resume(self._position)
        self._position = Position(random_state(self._generators))
        return Epoch(self, self._position)

    def state_dict(self) -> dict[str, Any]:
        """Return the position of the latest iterator, for `lucid.save`."""
        position = self._position
        return {
            "settings": self._settings(),
            "generators": [generator.get_state() for generator in self._generators],
            "epoch": None if position is None or position.is_finished else dict(vars(position)),
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Make the next iteration give the rest of the saved epoch, if one was under way.

        For a run that matches bit for bit, also restore `lucid.set_rng_state`.
        """
        match state_dict:
            case {"settings": dict(saved), "generators": list(generators), "epoch": epoch}:
                position = None if epoch is None else Position(**epoch)
            case _:
                raise ValueError("DataLoader.load_state_dict: this is not a loader's state_dict")
        changes = [
            f"{name} was {saved.get(name)} and is {value}"
            for name, value in self._settings().items()
            if saved.get(name) != value and (position is not None or name == "generators")
        ]
        if changes:
            raise ValueError(f"DataLoader.load_state_dict: cannot resume: {'; '.join(changes)}")
        for generator, state in zip(self._generators, generators, strict=True):
            generator.set_state(state)
        self._position, self._is_resuming = position, position is not None

    def _resume(self, saved: Position) -> Epoch:
        position = Position(saved.start)
        with rewound(self._generators, saved.start):
            epoch = Epoch(self, position, skip=saved.batches)
        if (position.batches, position.checksum) != (saved.batches, saved.checksum):
            raise RuntimeError(
                f"DataLoader: cannot resume, because the first {saved.batches} batches of the "
                "saved epoch did not come out the same again. Call the sampler's set_epoch first "
                "if it has one. A sampler must draw its order when iteration starts."
            )
        self._position, self._is_resuming = position, False
        return epoch

    def _settings(self) -> dict[str, Any]:
        """Return what must be the same for a saved position to mean the same."""
        is_stream = isinstance(self.dataset, IterableDataset)
        is_sized = hasattr(self.dataset, "__len__") and not is_stream
        return {
            "len(dataset)": len(self.dataset) if is_sized else None,
            "batch_size": self.batch_size,
            "num_workers": self.num_workers if is_stream else None,
            "generators": len(self._generators),
        }

    @property
    def _keys(self) -> Any:
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    @property
    def _generators(self) -> list[Generator]:
        """The generators, other than the default one, that decide the order."""
        owners = [self, self.sampler, self.batch_sampler, getattr(self._keys, "sampler", None)]
        found = [getattr(owner, "generator", None) for owner in owners]
        own = (g for g in found if isinstance(g, Generator) and g is not default_generator)
        return list(dict.fromkeys(own))

    def _make_fetcher(self) -> Fetcher:
        return Fetcher(
            self.dataset, self.collate_fn, self._is_batched, self.batch_size, self.drop_last
        )

    def _get_pool(self) -> Pool:
        from lucid.data._pool import Pool

        if self._pool is not None and self._pool.close.alive:
            return self._pool
        pool = Pool(
            self._make_fetcher(),
            self.num_workers,
            self.worker_init_fn,
            self.multiprocessing_context,
            self.timeout,
        )
        self._pool = pool if self.persistent_workers else None
        return pool


def _refuse(reason: str, **options: Any) -> None:
    if given := [name for name, value in options.items() if value is not None]:
        raise ValueError(f"DataLoader: {' and '.join(given)} cannot be used with {reason}")
