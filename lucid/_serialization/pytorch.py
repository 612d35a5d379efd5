"""PyTorch's files, read without PyTorch: the zip format, and the plain stream from before 1.6."""

from __future__ import annotations

import dataclasses
import io
import math
import zipfile
import zlib
from typing import Any

import numpy as np

import lucid
from lucid._serialization.container import DTYPE_NAMES, numpy_dtype
from lucid._serialization.foreign import ForeignClass, refusal
from lucid._serialization.pickled_values import PLAIN_VALUES, checked_sizes, finish
from lucid._serialization.placement import Placer, sparse_matrix
from lucid._serialization.source import LoadError, Source, brief, checked, is_count, read_buffer
from lucid._serialization.structure import lucid_dtype
from lucid._serialization.unpickle import Name, unpickle

_STORAGES = {
    "Bool": "bool",
    "Byte": "uint8",
    "Char": "int8",
    "Short": "int16",
    "Int": "int32",
    "Long": "int64",
    "BFloat16": "bfloat16",
    "Half": "float16",
    "Float": "float32",
    "Double": "float64",
    "ComplexFloat": "complex64",
    "ComplexDouble": "complex128",
}
_STORAGE_DTYPES = {
    f"{module}.{kind}Storage": dtype
    for module in ("torch", "torch.cuda")
    for kind, dtype in _STORAGES.items()
} | {"torch.storage.UntypedStorage": "uint8"}
_DTYPES = {f"torch.{name}": name for name in [*DTYPE_NAMES.values(), "complex128"]}
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError)


@dataclasses.dataclass(eq=False)
class _Storage:
    key: str
    dtype: np.dtype
    size: int  # in bytes
    location: str
    buffer: np.ndarray | None = None
    is_taken: bool = False  # a tensor has taken over the buffer


@dataclasses.dataclass(eq=False)
class _View:
    """A tensor, as a window on a storage whose bytes may not have been read yet."""

    storage: _Storage
    dtype: np.dtype
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    requires_grad: bool
    conj: bool = False
    neg: bool = False
    parameter: bool = False


@dataclasses.dataclass(eq=False)
class _Sparse:
    layout: str
    parts: list[_View]
    size: tuple[int, ...]
    is_coalesced: bool


def _tensor(
    storage: Any,
    offset: Any,
    shape: Any,
    strides: Any,
    requires_grad: Any = False,
    hooks: Any = None,
    flags: Any = None,
    dtype: np.dtype | None = None,
) -> _View:
    dtype = checked(storage, _Storage).dtype if dtype is None else dtype
    offset, *shape = checked_sizes([offset, *checked_sizes(shape)])
    strides = checked_sizes(strides)
    last = offset + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
    if 0 not in shape and (last + 1) * dtype.itemsize > checked(storage, _Storage).size:
        raise LoadError(
            f"it is damaged: a tensor of shape {tuple(shape)} claims more than the "
            f"{storage.size} bytes of its storage"
        )
    flags = {} if flags is None else checked(flags, dict)
    conj, neg = flags.get("conj") is True, flags.get("neg") is True
    return _View(storage, dtype, offset, tuple(shape), strides, requires_grad is True, conj, neg)


def _tensor_with_dtype(*fields: Any) -> _View:
    dtype = numpy_dtype(_DTYPES[checked(fields[6], Name).dotted])
    checked(fields[0], _Storage)
    return _tensor(*fields[:6], *fields[7:], dtype=dtype)  # type: ignore[misc]


def _parameter(data: Any, requires_grad: Any, hooks: Any, attributes: Any = None) -> _View:
    view = checked(data, _View)
    return dataclasses.replace(view, requires_grad=requires_grad is True, parameter=True)


def _tensor_with_attributes(rebuild: Any, kind: Any, fields: Any, attributes: Any) -> _View:
    if isinstance(kind, ForeignClass):  # a subclass may give the values another meaning
        raise refusal(kind.dotted)
    if not checked(rebuild, Name).dotted.startswith("torch._utils._rebuild_"):
        raise TypeError("a tensor has no storage")
    return _KNOWN[rebuild.dotted](*checked(fields, tuple))


def _sparse_layout(name: Any) -> str:
    if name not in ("torch.sparse_coo", "torch.sparse_csr", "torch.sparse_csc"):
        raise LoadError(f"it holds the layout {brief(name)}, which Lucid lacks")
    return name.removeprefix("torch.")


def _sparse(layout: Any, fields: Any) -> _Sparse:
    count = 2 if layout == "sparse_coo" else 3
    parts = [checked(part, _View) for part in checked(fields, tuple)[:count]]
    size, *flags = fields[count:]
    if len(checked_sizes(size)) != 2 or len(parts[-1].shape) != 1:
        raise LoadError(
            f"it holds a sparse tensor of shape {tuple(size)}, and Lucid's are matrices"
        )
    return _Sparse(_sparse_layout(f"torch.{checked(layout, str)}"), parts, size, flags == [True])


def _device(kind: Any, index: Any = None) -> Any:
    return lucid.device("gpu" if checked(kind, str).startswith(("cuda", "mps")) else "cpu")


_KNOWN: dict[str, Any] = {
    **PLAIN_VALUES,
    **dict.fromkeys([*_STORAGE_DTYPES, *_DTYPES, "torch.Tensor"]),
    "torch._utils._rebuild_tensor": lambda *fields: _tensor(*fields[:4]),
    "torch._utils._rebuild_tensor_v2": lambda *fields: _tensor(*fields[:7]),
    "torch._utils._rebuild_tensor_v3": _tensor_with_dtype,
    "torch._utils._rebuild_parameter": _parameter,
    "torch._utils._rebuild_parameter_with_state": _parameter,
    "torch._utils._rebuild_sparse_tensor": _sparse,
    "torch.serialization._get_layout": _sparse_layout,
    "torch._tensor._rebuild_from_type_v2": _tensor_with_attributes,
    "torch.Size": lambda sizes: lucid.Size(checked_sizes(sizes)),
    "torch.device": _device,
    "torch.torch_version.TorchVersion": lambda text: checked(text, str),
}


class _Reader:
    """The steps that both formats share: note each storage, then cut tensors from them."""

    def __init__(self, source: Source, placer: Placer) -> None:
        self.source, self.placer = source, placer
        self.storages: dict[str, _Storage] = {}

    def note_storage(self, reference: Any) -> _Storage:
        match reference:
            case ("storage", Name(kind), str(key), str(location), count, *rest) if is_count(
                count
            ) and all(part is None for part in rest):
                dtype = numpy_dtype(_STORAGE_DTYPES[kind])
                new = _Storage(key, dtype, count * dtype.itemsize, location)
                storage = self.storages.setdefault(key, new)
                if (storage.dtype, storage.size) == (new.dtype, new.size):
                    return storage
                if new.size == 0:  # old releases give all empty storages one key
                    return new
        raise ValueError("a reference to a storage is malformed")

    def convert(self, value: Any) -> Any:
        if isinstance(value, Name) and value.dotted in _DTYPES:
            return lucid_dtype(_DTYPES[value.dotted])
        if isinstance(value, _Storage):
            raise LoadError("it holds a bare storage, which is not a tensor")
        if isinstance(value, _Sparse):
            parts, tracked = list(map(self.convert, value.parts)), value.parts[-1].requires_grad
            return sparse_matrix(value.layout, parts, value.size, value.is_coalesced, tracked)
        if not isinstance(value, _View):
            return value
        storage = value.storage
        key = (
            storage,
            value.dtype,
            value.offset,
            value.shape,
            value.strides,
            value.conj,
            value.neg,
        )
        array = np.empty(0) if key in self.placer else self._cut(value)
        return self.placer.tensor(
            key, array, storage.location, value.requires_grad, value.parameter
        )

    def _cut(self, view: _View) -> np.ndarray:
        storage, itemsize = view.storage, view.dtype.itemsize
        self.source.spend(math.prod(view.shape) * itemsize)
        try:
            if 0 in view.shape:
                return np.empty(view.shape, view.dtype)
            steps = zip(view.shape, view.strides, strict=True)
            strides = [step * itemsize if size > 1 else 0 for size, step in steps]
            array: np.ndarray = np.ndarray(
                view.shape, view.dtype, storage.buffer, view.offset * itemsize, strides
            )
            if view.conj or view.neg:
                array = array.conj() if view.conj else array
                return np.array(-array if view.neg else array, order="C")
        except (ValueError, TypeError, OverflowError) as error:
            raise LoadError(f"it is damaged: a tensor is malformed ({error})") from None
        # Two tensors may share memory only as aliases, which know of each other's writes.
        if array.flags.c_contiguous and array.nbytes == storage.size and not storage.is_taken:
            storage.is_taken = True
            return array
        return array.copy()


def read_zip(source: Source, placer: Placer, verify: bool) -> Any:
    reader = _Reader(source, placer)
    try:
        archive = zipfile.ZipFile(source.file)
    except _ZIP_ERRORS:
        raise LoadError("it is a truncated or damaged zip: its index is unreadable") from None

    def read(name: str, expected_size: int | None = None) -> np.ndarray:
        try:
            entry = archive.getinfo(f"{root}/{name}")
        except KeyError:
            raise LoadError(f"it is damaged: its record {brief(name)} is missing") from None
        if expected_size not in (None, entry.file_size):
            raise LoadError(
                f"it is damaged: record {brief(name)} claims {expected_size} bytes, "
                f"but holds {entry.file_size}"
            )
        return _read_record(archive, entry, source, verify)

    with archive:
        names = set(archive.namelist())
        root = _find_root(names)
        if f"{root}/byteorder" in names and read("byteorder").tobytes() != b"little":
            raise LoadError("it was saved on a big-endian machine, or is damaged")
        pickled = Source(io.BytesIO(read("data.pkl").data))
        tree = unpickle(pickled, _KNOWN, reader.note_storage, foreign=True)
        for key, storage in reader.storages.items():
            storage.buffer = read(f"data/{key}", storage.size)
    return finish(tree, reader.convert)


def _find_root(names: set[str]) -> str:
    roots = [name.removesuffix("/data.pkl") for name in names if name.endswith("/data.pkl")]
    if len(roots) != 1:
        example = f" (it holds {brief(min(names))})" if names else ""
        raise LoadError(f"it is a zip, but not a PyTorch checkpoint{example}")
    if f"{roots[0]}/constants.pkl" in names:
        raise LoadError("it is a TorchScript program. Save the model's .state_dict() instead")
    return roots[0]


def _read_record(
    archive: zipfile.ZipFile, entry: zipfile.ZipInfo, source: Source, verify: bool
) -> np.ndarray:
    name = brief(entry.filename)
    is_plain = entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    if entry.flag_bits & 1 or not is_plain or not 0 <= entry.header_offset < 2**62:
        raise LoadError(f"its record {name} is damaged, encrypted or unusually compressed")
    source.spend(entry.file_size)
    if not verify and hasattr(entry, "CRC"):
        del entry.CRC  # zipfile checks only the entries that have one
    try:
        with archive.open(entry) as record:
            return read_buffer(record, entry.file_size)
    except _ZIP_ERRORS as error:
        rescue = ". Pass verify=False to load it regardless" if "CRC" in str(error) else ""
        raise LoadError(f"its record {name} was altered or damaged ({error}){rescue}") from None


def read_stream(source: Source, placer: Placer) -> Any:
    """Read five pickles (magic, version, system, object, storage keys), then the storages."""
    reader = _Reader(source, placer)
    _magic, _version, system = (unpickle(source, {}) for _ in range(3))
    if not isinstance(system, dict) or system.get("little_endian") is not True:
        raise LoadError("it was saved on a big-endian machine, or is damaged")
    tree = unpickle(source, _KNOWN, reader.note_storage, foreign=True)
    keys = unpickle(source, {})
    is_list = isinstance(keys, list) and all(isinstance(key, str) for key in keys)
    if not is_list or sorted(keys) != sorted(reader.storages):
        raise LoadError("it is damaged: its list of storages does not match its tensors")
    for key in keys:
        storage = reader.storages[key]
        if int.from_bytes(source.read(8), "little") * storage.dtype.itemsize != storage.size:
            raise LoadError(f"it is damaged: storage {brief(key)} is given two different sizes")
        storage.buffer = source.read_buffer(storage.size)
    return finish(tree, reader.convert)
