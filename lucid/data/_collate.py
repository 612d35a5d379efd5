"""Turning a list of samples into a batch."""

from __future__ import annotations

import copy
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np

import lucid
from lucid._tensor import Tensor

_NOT_NUMBERS = "OUSMm"


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack samples along a new first dimension, field by field.

    Tensors, arrays and numbers become tensors (Python floats become float64), strings stay as
    they are, and dicts, named tuples and sequences are collated inside.

    >>> images, labels = lucid.data.default_collate([(np.zeros(3), 7), (np.ones(3), 9)])
    >>> tuple(images.shape), labels.tolist()
    ((2, 3), [7, 9])
    """
    if len(batch) == 0:
        raise ValueError("default_collate: the batch is empty")
    return _collate(batch, "sample")


def _collate(batch: Sequence[Any], field: str) -> Any:
    first = batch[0]
    if isinstance(first, str | bytes):
        return batch
    if isinstance(first, Tensor):
        return _stack(batch, field)
    if isinstance(first, np.ndarray):
        _check_alike(field, "shape", [np.shape(item) for item in batch])
    if isinstance(first, np.ndarray | np.generic | int | float | complex):
        array = np.array(batch)
        if array.dtype.kind in _NOT_NUMBERS:
            raise TypeError(f"default_collate: {field} must hold numbers, but holds {array.dtype}")
        return lucid.from_numpy(array)
    if isinstance(first, Mapping):
        _check_alike(field, "keys", [set(item) for item in batch])
        columns = {key: _collate([x[key] for x in batch], f"{field}[{key!r}]") for key in first}
        return _like_mapping(first, columns)
    if isinstance(first, Sequence):
        _check_alike(field, "length", [len(item) for item in batch])
        transposed = enumerate(zip(*batch, strict=True))
        return _like_sequence(first, [_collate(items, f"{field}[{i}]") for i, items in transposed])
    fix = "Add transforms.ToTensor()" if hasattr(first, "getbands") else "Pass a collate_fn"
    raise TypeError(
        f"default_collate: {field} is a {type(first).__name__}, but a batch can be made only of "
        f"tensors, arrays, numbers, strings, and dicts or sequences of those. {fix}."
    )


def _stack(batch: Sequence[Any], field: str) -> Tensor:
    tensors = [
        item if isinstance(item, Tensor) else lucid.as_tensor(item, device="cpu") for item in batch
    ]
    arrays = [tensor._array for tensor in tensors if tensor._history is None]
    kinds = {(type(array), array.dtype, array.shape) for array in arrays}
    if len(arrays) == len(tensors) and len(kinds) == 1 and tensors[0].is_cpu:
        return Tensor._wrap(np.array(arrays))  # the usual case, with nothing to promote or record
    _check_alike(field, "shape", [tuple(tensor.shape) for tensor in tensors])
    return lucid.stack(tensors)


def default_convert(data: Any) -> Any:
    """Turn the NumPy arrays in one sample into tensors. A loader that does not batch uses it."""
    if isinstance(data, np.ndarray | np.generic) and data.dtype.kind not in _NOT_NUMBERS:
        return lucid.as_tensor(np.asarray(data), device="cpu")
    if isinstance(data, Mapping):
        return _like_mapping(data, {key: default_convert(value) for key, value in data.items()})
    if isinstance(data, Sequence) and not isinstance(data, str | bytes):
        return _like_sequence(data, [default_convert(item) for item in data])
    return data


def _check_alike(field: str, what: str, values: list[Any]) -> None:
    for position, value in enumerate(values):
        if value != values[0]:
            raise RuntimeError(
                f"default_collate: {field} has {what} {values[0]} in the batch's first sample, "
                f"but {value} at position {position}. Resize or pad them, or pass a collate_fn."
            )


def _like_mapping(model: Mapping[Any, Any], items: dict[Any, Any]) -> Any:
    if not isinstance(model, MutableMapping):
        return items
    result = copy.copy(model)
    for key, value in items.items():
        result[key] = value
    return result


def _like_sequence(model: Sequence[Any], items: list[Any]) -> Any:
    is_named_tuple = isinstance(model, tuple) and hasattr(model, "_fields")
    return type(model)(*items) if is_named_tuple else items
