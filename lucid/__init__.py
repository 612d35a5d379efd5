"""Lucid: an eager autograd tensor library with PyTorch's API, for CPUs and MLX."""

import importlib
from typing import TYPE_CHECKING, Any

from numpy import e, inf, nan, newaxis, pi

from lucid import _einops_backend, _functions, _moved, _publishing, autograd, random
from lucid._backend.devices import Device as device
from lucid._backend.devices import DeviceMismatchError, get_default_device, set_default_device
from lucid._backend.dtypes import DType as dtype
from lucid._backend.dtypes import (
    bfloat16,
    bool,
    can_cast,
    complex64,
    complex128,
    finfo,
    float16,
    float32,
    float64,
    get_default_dtype,
    iinfo,
    int8,
    int16,
    int32,
    int64,
    promote_types,
    set_default_dtype,
    uint8,
    uint16,
    uint32,
    uint64,
)
from lucid._functions import *
from lucid._graph import BackwardError, Operation
from lucid._graph.modes import (
    enable_grad,
    inference_mode,
    is_grad_enabled,
    no_grad,
    set_grad_enabled,
)
from lucid._tensor import Tensor
from lucid._tensor.base import Size
from lucid._tensor.formats import Layout as layout
from lucid._tensor.formats import MemoryFormat as memory_format
from lucid._tensor.printing import set_printoptions
from lucid._tensor.promotion import result_type
from lucid._tensor.storages import TypedStorage, UntypedStorage
from lucid._version import __version__ as __version__
from lucid.random import *

if TYPE_CHECKING:
    from lucid import amp as amp
    from lucid import data, nn, optim
    from lucid import datasets as datasets
    from lucid import distributed as distributed
    from lucid import distributions as distributions
    from lucid import einops as einops
    from lucid import fft as fft
    from lucid import func as func
    from lucid import gpu as gpu
    from lucid import linalg as linalg
    from lucid import models as models
    from lucid import overrides as overrides
    from lucid import profiler as profiler
    from lucid import signal as signal
    from lucid import sparse as sparse
    from lucid import special as special
    from lucid import testing as testing
    from lucid import torch as torch
    from lucid import transforms as transforms
    from lucid import utils as utils
    from lucid import visual as visual
    from lucid._compile import compile as compile
    from lucid._config import (
        are_deterministic_algorithms_enabled,
        get_num_threads,
        is_deterministic_algorithms_warn_only_enabled,
        set_num_threads,
        show_config,
        use_deterministic_algorithms,
    )
    from lucid._serialization import LoadError, load, save
    from lucid.amp import autocast, get_autocast_dtype, is_autocast_enabled
    from lucid.func import vmap as vmap
    from lucid.profiler import count_flops as count_flops
    from lucid.sparse._functions import (
        sparse_coo_tensor,
        sparse_csc_tensor,
        sparse_csr_tensor,
        spmm,
    )

#: Whether backward on the CPU fuses runs of operations. It is read at each backward.
ENABLE_FUSION = True

half, float, double = float16, float32, float64
short, int, long = int16, int32, int64
cfloat, cdouble = complex64, complex128
strided, sparse_coo, sparse_csr, sparse_csc = layout
contiguous_format, preserve_format, channels_last, channels_last_3d = memory_format

# What is imported on first use: submodules, and names with the modules that define them.
_SUBMODULES = (
    "amp", "data", "datasets", "distributed", "distributions", "einops", "fft", "func", "gpu",
    "linalg", "models", "nn", "optim", "overrides", "pickled", "profiler", "signal", "sparse",
    "special", "testing", "torch", "transforms", "utils", "visual",
)  # fmt: skip
_DEFERRED = {
    "autocast": "lucid.amp",
    "get_autocast_dtype": "lucid.amp",
    "is_autocast_enabled": "lucid.amp",
    "compile": "lucid._compile",
    "count_flops": "lucid.profiler",
    "get_num_threads": "lucid._config",
    "LoadError": "lucid._serialization",
    "load": "lucid._serialization",
    "save": "lucid._serialization",
    "set_num_threads": "lucid._config",
    "show_config": "lucid._config",
    "sparse_coo_tensor": "lucid.sparse._functions",
    "sparse_csc_tensor": "lucid.sparse._functions",
    "sparse_csr_tensor": "lucid.sparse._functions",
    "spmm": "lucid.sparse._functions",
    "vmap": "lucid.func",
    "are_deterministic_algorithms_enabled": "lucid._config",
    "is_deterministic_algorithms_warn_only_enabled": "lucid._config",
    "use_deterministic_algorithms": "lucid._config",
}

__all__ = [
    "ENABLE_FUSION", "BackwardError", "DeviceMismatchError", "LoadError", "Operation", "Size",
    "Tensor", "autograd", "bfloat16", "bool", "can_cast", "cdouble", "cfloat", "complex64",
    "complex128", "data", "device", "double", "dtype", "e", "enable_grad", "finfo", "float",
    "float16", "float32", "float64", "get_default_dtype", "get_num_threads", "half", "iinfo", "inf",
    "inference_mode", "int", "int8", "int16", "int32", "int64", "is_grad_enabled", "load", "long",
    "nan", "newaxis", "nn", "no_grad", "optim", "pi", "promote_types", "random", "result_type",
    "save", "set_default_dtype", "set_grad_enabled", "set_num_threads", "set_printoptions", "short",
    "show_config", "uint8", "uint16", "uint32", "uint64", "vmap",
]  # fmt: skip
__all__ += [
    "channels_last", "channels_last_3d", "contiguous_format", "layout", "memory_format",
    "preserve_format", "strided",
]  # fmt: skip
__all__ += ["TypedStorage", "UntypedStorage", "get_default_device", "set_default_device"]
__all__ += [
    "sparse_coo", "sparse_coo_tensor", "sparse_csc", "sparse_csc_tensor", "sparse_csr",
    "sparse_csr_tensor", "spmm",
]  # fmt: skip
__all__ += ["autocast", "compile", "get_autocast_dtype", "is_autocast_enabled"]
__all__ += [
    "are_deterministic_algorithms_enabled", "is_deterministic_algorithms_warn_only_enabled",
    "use_deterministic_algorithms",
]  # fmt: skip
__all__ += _functions.__all__  # type: ignore[attr-defined]
__all__ += random.__all__

_einops_backend.register()
_moved.register()
_publishing.publish(__name__)


def _imported(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"lucid.{name}")
    if name in _DEFERRED:
        value = globals()[name] = getattr(importlib.import_module(_DEFERRED[name]), name)
        _publishing.publish(__name__)
        return value
    raise AttributeError(f"Lucid has no {name!r}. PyTorch's other names are in lucid.torch.")


if not TYPE_CHECKING:
    __getattr__ = _imported


def __dir__() -> list[str]:
    return sorted({*__all__, *_SUBMODULES, *_DEFERRED})
