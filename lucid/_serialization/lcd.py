"""The legacy `.lcd` format, and other pickles of plain values and NumPy arrays."""

from __future__ import annotations

import collections
import io
import pickle
from typing import Any

import numpy as np

from lucid._serialization.pickled_values import PLAIN_VALUES, finish
from lucid._serialization.placement import Placer
from lucid._serialization.source import LoadError, Source, brief
from lucid._serialization.structure import host_array
from lucid._serialization.unpickle import unpickle
from lucid._tensor import Tensor

_VERSION = 1.1
_KINDS = {"dict": dict, "OrderedDict": collections.OrderedDict}
_FIELDS = {"type", "format_version", "content"}


class _Pickler(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, Tensor):
            return np.asarray(host_array(obj), order="C").__reduce__()
        return NotImplemented


def serialize(obj: Any) -> bytes:
    advice = "Save it under another extension, such as .safetensors."
    if type(obj) not in _KINDS.values():
        raise TypeError(f"save: an .lcd file holds a dict, not a {type(obj).__name__}. {advice}")
    file = io.BytesIO()
    try:
        envelope = {"type": type(obj).__name__, "format_version": _VERSION, "content": obj}
        _Pickler(file, protocol=4).dump(envelope)
        file.seek(0)
        read(Source(file), Placer(None))  # never write what we would refuse to open
    except (LoadError, pickle.PicklingError, AttributeError, TypeError, RecursionError) as error:
        cause = str(error).partition(", and Lucid never")[0]
        raise TypeError(f"save: an .lcd file cannot hold this object ({cause}). {advice}") from None
    return file.getvalue()


def read(source: Source, placer: Placer) -> Any:
    root = unpickle(source, PLAIN_VALUES)
    if source.remaining:
        raise LoadError(f"it is damaged: {source.remaining} bytes follow its pickle")
    if not (isinstance(root, dict) and "format_version" in root and len(root.keys() & _FIELDS) > 1):
        return finish(root, lambda value: value)

    def to_tensor(value: Any) -> Any:
        is_numeric = isinstance(value, np.ndarray) and value.dtype.kind not in "US"
        return placer.tensor(object(), value) if is_numeric else value

    match root:
        case {"format_version": version} if not isinstance(version, float) or version != _VERSION:
            raise LoadError(f"it has .lcd format version {brief(version)}, not {_VERSION}")
        case {"type": str(kind), "content": dict(content)} if kind in _KINDS:
            return _KINDS[kind](finish(content, to_tensor))
    raise LoadError("it is damaged: an .lcd file must hold a dict or an OrderedDict")
