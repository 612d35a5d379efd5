"""The legacy `.lcd` format, and other pickles of plain values and NumPy arrays."""

from __future__ import annotations

import collections
import io
import pickle
from typing import Any

import numpy as np

from lucid._serialization.foreign import ForeignObject, refusal
from lucid._serialization.output import Output
from lucid._serialization.pickled_values import PLAIN_VALUES, finish
from lucid._serialization.placement import Placer
from lucid._serialization.source import LoadError, Source, brief
from lucid._serialization.stored import Stored
from lucid._serialization.unpickle import unpickle
from lucid._tensor import Tensor

_VERSION = 1.1
_KINDS = {"dict": dict, "OrderedDict": collections.OrderedDict}
_FIELDS = {"type", "format_version", "content"}
#: The function by which NumPy's pickles of protocol 5 make an array of a buffer.
_FROM_BUFFER = np.empty(0).__reduce_ex__(5)[0]


class _Pickler(pickle.Pickler):
    """Writes each array straight from its memory, or if `arrays` is None, an empty one for it."""

    def __init__(self, file: Any, arrays: dict[int, Stored] | None) -> None:
        super().__init__(file, protocol=5)
        self._arrays, self._buffer = arrays, pickle.PickleBuffer(b"")

    def reducer_override(self, obj: Any) -> Any:
        if not (isinstance(obj, Tensor) or type(obj) is np.ndarray):
            return NotImplemented
        if isinstance(obj, Tensor) and obj._is_sparse:
            raise TypeError("it has a sparse matrix")
        stored = Stored(obj)
        if self._arrays is None:
            return np.empty(0, stored.dtype).__reduce__()
        self._buffer.release()  # or the pickler would keep every copy until the end
        self._arrays[id(obj)] = stored
        stored.checksum()
        array = np.require(stored.on_host(), stored.dtype, ["C", "W"])
        self._buffer = pickle.PickleBuffer(array.reshape(-1).view(np.uint8).data)
        return _FROM_BUFFER, (self._buffer, array.dtype, array.shape, "C")


class Writer:
    """An object that has been found fit to save."""

    def __init__(self, obj: Any) -> None:
        advice = "Save it under another extension, such as .safetensors."
        if type(obj) not in _KINDS.values():
            raise TypeError(
                f"save: an .lcd file holds a dict, not a {type(obj).__name__}. {advice}"
            )
        self.arrays: dict[int, Stored] = {}
        self._root = {"type": type(obj).__name__, "format_version": _VERSION, "content": obj.copy()}
        try:
            _Pickler(file := io.BytesIO(), None).dump(self._root)
            file.seek(0)
            read(Source(file), Placer(None), foreign=False)  # never write what would not load
        except (LoadError, pickle.PicklingError, AttributeError, TypeError, RecursionError) as e:
            cause = str(e).partition(", and Lucid never")[0]
            raise TypeError(
                f"save: an .lcd file cannot hold this object ({cause}). {advice}"
            ) from None

    def write(self, file: Any) -> None:
        _Pickler(Output(file), self.arrays).dump(self._root)


def read(source: Source, placer: Placer, foreign: bool = True) -> Any:
    root = unpickle(source, PLAIN_VALUES, foreign=foreign)
    if source.remaining:
        raise LoadError(f"it is damaged: {source.remaining} bytes follow its pickle")
    if not (isinstance(root, dict) and "format_version" in root and len(root.keys() & _FIELDS) > 1):
        return finish(root, lambda value: value)

    def to_tensor(value: Any) -> Any:
        is_numeric = isinstance(value, np.ndarray) and value.dtype.kind not in "USMm"
        return placer.tensor(object(), value) if is_numeric else value

    match root:
        case {"format_version": version} if not isinstance(version, float) or version != _VERSION:
            raise LoadError(f"it has .lcd format version {brief(version)}, not {_VERSION}")
        case {"content": ForeignObject(kind=found)}:
            raise refusal(found.dotted)
        case {"type": str(kind), "content": dict(content)} if kind in _KINDS:
            return _KINDS[kind](finish(content, to_tensor))
    raise LoadError("it is damaged: an .lcd file must hold a dict or an OrderedDict")
