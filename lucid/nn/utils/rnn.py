"""Batches of sequences of unequal length: as lists, padded, or packed for recurrent layers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

import lucid
from lucid._tensor import Tensor

__all__ = [
    "PackedSequence",
    "invert_permutation",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "unpack_sequence",
    "unpad_sequence",
]


class _PackedFields(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


class PackedSequence(_PackedFields):
    """Sequences without padding, as `pack_padded_sequence` and `pack_sequence` make them.

    Attributes:
        data: Step 0 of every sequence, longest first, then step 1 of those that have one, ...
        batch_sizes: The number of sequences at each step. It is always on the CPU.
        sorted_indices: Each sorted sequence's place in the batch; None if that was sorted.
        unsorted_indices: The inverse of `sorted_indices`.
    """

    __slots__ = ()

    def __new__(
        cls,
        data: Tensor,
        batch_sizes: Tensor,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> PackedSequence:
        if batch_sizes.is_gpu:
            raise ValueError("PackedSequence: batch_sizes must be on the CPU")
        if unsorted_indices is None:
            unsorted_indices = invert_permutation(sorted_indices)
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def to(self, *args: Any, **kwargs: Any) -> PackedSequence:
        """Convert `data` as `Tensor.to` does; the indices follow it to its device."""
        data = self.data.to(*args, **kwargs)
        if data is self.data:
            return self
        order, inverse = (None if i is None else i.to(data.device) for i in self[2:])
        return PackedSequence(data, self.batch_sizes, order, inverse)

    def cpu(self) -> PackedSequence:
        """Return the sequences on the CPU."""
        return self.to("cpu")

    def half(self) -> PackedSequence:
        """Return the sequences as float16."""
        return self.to(lucid.float16)

    def float(self) -> PackedSequence:
        """Return the sequences as float32."""
        return self.to(lucid.float32)

    def double(self) -> PackedSequence:
        """Return the sequences as float64."""
        return self.to(lucid.float64)

    def long(self) -> PackedSequence:
        """Return the sequences as int64."""
        return self.to(lucid.int64)

    def pin_memory(self) -> PackedSequence:
        """Return the sequences as they are: no device here needs pinned memory."""
        return self

    def _checked_sizes(self, name: str) -> tuple[int, ...]:
        """`batch_sizes` as integers, once they are known to describe `data`."""
        sizes = tuple(_integers(self.batch_sizes, name, "batch_sizes").tolist())
        if not sizes or sizes[-1] < 1 or any(a < b for a, b in pairwise(sizes)):
            raise ValueError(f"{name}: batch_sizes must be positive and never grow, not {sizes}")
        if self.data.ndim == 0 or sum(sizes) != self.data.shape[0]:
            raise ValueError(
                f"{name}: batch_sizes add up to {sum(sizes)}, "
                f"but the packed data is {tuple(self.data.shape)}"
            )
        for indices in (self.sorted_indices, self.unsorted_indices):
            if indices is not None and tuple(indices.shape) != sizes[:1]:
                raise ValueError(
                    f"{name}: {sizes[0]} sequences cannot have indices of {tuple(indices.shape)}"
                )
        return sizes


def invert_permutation(permutation: Tensor | None) -> Tensor | None:
    """Return the indices that undo `permutation`, or None for None."""
    return None if permutation is None else permutation.argsort()


def pack_padded_sequence(
    input: Tensor,
    lengths: Tensor | Sequence[int],
    batch_first: bool = False,
    enforce_sorted: bool = True,
) -> PackedSequence:
    """Pack the first `lengths[n]` steps of each sequence in (T, N, ...) or (N, T, ...) `input`.

    Unless `enforce_sorted` is False, the lengths must be in decreasing order.

    >>> padded = lucid.tensor([[1, 2, 3], [4, 0, 0]])
    >>> packed = nn.utils.rnn.pack_padded_sequence(padded, [3, 1], batch_first=True)
    >>> packed.data.tolist(), packed.batch_sizes.tolist()
    ([1, 4, 2, 3], [2, 1, 1])
    """
    name = "pack_padded_sequence"
    sizes = _checked_lengths(name, input, lengths, batch_first)
    if sizes.size == 0 or sizes.min() < 1:
        raise RuntimeError(f"{name}: cannot pack empty sequences; the lengths are {sizes}")
    if enforce_sorted and (np.diff(sizes) > 0).any():
        raise RuntimeError(
            f"{name}: lengths {sizes} are not in decreasing order. Pass enforce_sorted=False."
        )
    order = np.argsort(-sizes, kind="stable")
    running = np.arange(sizes.max())[:, None] < sizes[order]
    steps, ranks = np.nonzero(running)
    major, minor = (order[ranks], steps) if batch_first else (steps, order[ranks])
    rows = lucid.tensor(major * input.shape[1] + minor, device=input.device)
    data, batch_sizes = input.flatten(0, 1)[rows], lucid.tensor(running.sum(axis=1), device="cpu")
    if enforce_sorted:
        return PackedSequence(data, batch_sizes)
    indices = (lucid.tensor(i, device=input.device) for i in (order, np.argsort(order)))
    return PackedSequence(data, batch_sizes, *indices)


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Undo `pack_padded_sequence`: return the padded batch and, on the CPU, its lengths.

    The batch has `total_length` steps, by default those of its longest sequence.
    """
    sizes, data = sequence._checked_sizes("pad_packed_sequence"), sequence.data
    steps = len(sizes) if total_length is None else total_length
    if steps < len(sizes):
        raise ValueError(
            f"pad_packed_sequence: total_length is {steps}, but a sequence has {len(sizes)} steps"
        )
    running = np.arange(sizes[0]) < np.pad(sizes, (0, steps - len(sizes)))[:, None]
    rows = np.full(running.shape, data.shape[0])  # Padding is a row after the last.
    rows[running] = np.arange(data.shape[0])
    if sequence.unsorted_indices is not None:
        inverse = sequence.unsorted_indices.numpy()
        rows, running = rows[:, inverse], running[:, inverse]
    table = lucid.cat([data, data.new_full((1, *data.shape[1:]), padding_value)])
    padded = table[lucid.tensor(rows.T if batch_first else rows, device=data.device)]
    return padded, lucid.tensor(running.sum(axis=0), device="cpu")


def pad_sequence(
    sequences: Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stack N (length, ...) tensors into (T, N, ...), or (N, T, ...), padded to the longest.

    >>> sequences = [lucid.tensor([1, 2]), lucid.tensor([3])]
    >>> nn.utils.rnn.pad_sequence(sequences, batch_first=True).tolist()
    [[1, 2], [3, 0]]
    """
    sequences = list(sequences)
    if padding_side not in ("left", "right"):
        raise ValueError(
            f"pad_sequence: padding_side must be 'left' or 'right', not {padding_side!r}"
        )
    if not sequences:
        raise RuntimeError("pad_sequence: there are no sequences")
    first = sequences[0]
    for index, x in enumerate(sequences):
        if not isinstance(x, Tensor):
            raise TypeError(f"pad_sequence: sequence {index} is a {type(x).__name__}, not a tensor")
        if x.ndim == 0 or x.shape[1:] != first.shape[1:]:
            raise RuntimeError(
                "pad_sequence: the sequences must be (length, ...) and differ only in length, but "
                f"the first is {tuple(first.shape)} and sequence {index} is {tuple(x.shape)}"
            )
    steps, features = max(x.shape[0] for x in sequences), tuple(first.shape[1:])
    padding = first.new_full((steps, *features), padding_value)
    pieces: list[Tensor] = []
    for x in sequences:
        pair = [x.to(first.dtype), padding[x.shape[0] :]]
        pieces += pair if padding_side == "right" else pair[::-1]
    padded = lucid.cat(pieces).reshape(len(sequences), steps, *features)
    return padded if batch_first else padded.transpose(0, 1).contiguous()


def unpad_sequence(
    padded_sequences: Tensor, lengths: Tensor | Sequence[int], batch_first: bool = False
) -> list[Tensor]:
    """Undo `pad_sequence`: return the first `lengths[n]` steps of each sequence."""
    sizes = _checked_lengths("unpad_sequence", padded_sequences, lengths, batch_first)
    sequences = padded_sequences.unbind(0 if batch_first else 1)
    return [x[:size].clone() for x, size in zip(sequences, sizes.tolist(), strict=True)]


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack (length, ...) tensors, which go longest first unless `enforce_sorted` is False."""
    padded = pad_sequence(sequences, batch_first=True)
    return pack_padded_sequence(padded, [x.shape[0] for x in sequences], True, enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """Undo `pack_sequence`."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences, True), batch_first=True)


def _integers(values: Tensor | Sequence[int], name: str, argument: str) -> np.ndarray:
    array = np.asarray(values)
    if array.ndim != 1 or array.dtype.kind not in "iuf" or (array != np.trunc(array)).any():
        raise ValueError(f"{name}: {argument} must be a vector of integers, not {array}")
    return array.astype(np.int64)


def _checked_lengths(
    name: str, padded: Tensor, lengths: Tensor | Sequence[int], batch_first: bool
) -> np.ndarray:
    sizes, shape = _integers(lengths, name, "lengths"), tuple(padded.shape)
    if len(shape) < 2:
        raise RuntimeError(f"{name}: the padded batch needs at least 2 dimensions, not {shape}")
    batch, steps = shape[:2] if batch_first else shape[1::-1]
    if len(sizes) != batch or (sizes < 0).any() or (sizes > steps).any():
        raise RuntimeError(
            f"{name}: with batch_first={batch_first}, {shape} holds {batch} sequences of up to "
            f"{steps} steps, but the lengths are {sizes}"
        )
    return sizes
