"""`torch.Tensor(2, 3)`, `torch.FloatTensor` and the other constructors that are also types."""

from __future__ import annotations

import numbers
from typing import Any

import lucid

__all__ = [
    "BFloat16Tensor",
    "BoolTensor",
    "ByteTensor",
    "CharTensor",
    "DoubleTensor",
    "FloatTensor",
    "HalfTensor",
    "IntTensor",
    "LongTensor",
    "ShortTensor",
    "Tensor",
]


def _construct(name: str, args: tuple[Any, ...], dtype: Any, device: Any) -> lucid.Tensor:
    """Integers or a Size give a shape to allocate, and anything else is data."""
    if len(args) == 1 and isinstance(args[0], lucid.Size):
        args = tuple(args[0])
    elif len(args) == 1 and not isinstance(args[0], numbers.Number):
        if isinstance(args[0], lucid.Tensor):
            return args[0].to(device=device or args[0].device, dtype=dtype or args[0].dtype)
        return lucid.tensor(
            args[0], dtype=dtype or lucid.get_default_dtype(), device=device or "cpu"
        )
    if not all(isinstance(size, numbers.Integral | lucid.Tensor) for size in args):
        raise TypeError(
            f"{name}: expected sizes or one sequence of data, got {args}. "
            "For a single number, use torch.tensor."
        )
    return lucid.zeros(tuple(map(int, args)) or (0,), dtype=dtype, device=device or "cpu")


class _StandsForTensor(type):
    """Makes `torch.Tensor` pass for `lucid.Tensor` in all but its constructor."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is not Tensor:
            return super().__call__(*args, **kwargs)
        if unknown := kwargs.keys() - {"device"}:
            raise TypeError(f"Tensor: takes no {unknown.pop()}=. Use torch.tensor.")
        return _construct("Tensor", args, None, kwargs.get("device"))

    def __instancecheck__(cls, instance: Any) -> bool:
        return issubclass(type(instance), cls)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return type.__subclasscheck__(lucid.Tensor if cls is Tensor else cls, subclass)

    def __eq__(cls, other: object) -> bool:
        return cls is other or (cls is Tensor and other is lucid.Tensor)

    def __hash__(cls) -> int:
        return hash(lucid.Tensor) if cls.__bases__ == (lucid.Tensor,) else id(cls)

    def __setattr__(cls, name: str, value: Any) -> None:
        type.__setattr__(lucid.Tensor if cls is Tensor else cls, name, value)

    def __delattr__(cls, name: str) -> None:
        type.__delattr__(lucid.Tensor if cls is Tensor else cls, name)


class Tensor(lucid.Tensor, metaclass=_StandsForTensor):
    """Gives a `lucid.Tensor` of the default dtype: from data, or of zeros from sizes."""

    __slots__ = ()


class TensorType(type):
    """A dtype and a device: a constructor, an argument of `.type()` and of `isinstance`."""

    dtype: lucid.dtype
    device: str
    layout = lucid.strided

    def __call__(cls, *args: Any, size: Any = (), device: Any = None) -> Any:
        if device is not None and lucid.device(device) != cls.device:
            raise RuntimeError(f"{cls.__name__}: makes tensors on {cls.device!r}, not {device!r}")
        return _construct(cls.__name__, (*args, *size), cls.dtype, cls.device)

    def __instancecheck__(cls, instance: Any) -> bool:
        is_tensor = isinstance(instance, lucid.Tensor) and instance.layout is cls.layout
        return is_tensor and instance.dtype == cls.dtype and instance.device == cls.device


def tensor_type(name: str, dtype: lucid.dtype, device: str = "cpu") -> TensorType:
    module = "torch" if device == "cpu" else "torch.cuda"
    return TensorType(name, (), {"dtype": dtype, "device": device, "__module__": module})


BFloat16Tensor = tensor_type("BFloat16Tensor", lucid.bfloat16)
BoolTensor = tensor_type("BoolTensor", lucid.bool)
ByteTensor = tensor_type("ByteTensor", lucid.uint8)
CharTensor = tensor_type("CharTensor", lucid.int8)
DoubleTensor = tensor_type("DoubleTensor", lucid.float64)
FloatTensor = tensor_type("FloatTensor", lucid.float32)
HalfTensor = tensor_type("HalfTensor", lucid.float16)
IntTensor = tensor_type("IntTensor", lucid.int32)
LongTensor = tensor_type("LongTensor", lucid.int64)
ShortTensor = tensor_type("ShortTensor", lucid.int16)
