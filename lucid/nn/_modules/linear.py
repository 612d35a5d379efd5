"""Fully connected layers."""

from __future__ import annotations

import math
import operator
from typing import Any

import lucid
from lucid._backend.devices import DeviceLike
from lucid._backend.dtypes import DType
from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn import init
from lucid.nn._modules.lazy import LazyModuleMixin
from lucid.nn._modules.module import Module
from lucid.nn._parameter import Parameter, UninitializedParameter, is_lazy

__all__ = ["Bilinear", "Identity", "LazyLinear", "Linear"]


class Identity(Module):
    """Return the input. It takes and ignores any arguments, to stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class _Affine(Module):
    """A weight whose first two dimensions count outputs and inputs, and an optional bias."""

    weight: Parameter
    bias: Parameter | None

    def __init__(
        self, sizes: dict[str, int], bias: bool, device: DeviceLike | None, dtype: DType | None
    ) -> None:
        super().__init__()
        for name, size in sizes.items():
            if not hasattr(size, "__index__"):
                raise TypeError(f"{type(self).__name__}: {name} must be an integer, got {size!r}")
            if size < 0:
                raise RuntimeError(f"{type(self).__name__}: {name} is negative: {size}")
        shape = tuple(map(operator.index, sizes.values()))
        self.weight = Parameter(lucid.empty(shape, device=device, dtype=dtype))
        if bias:
            self.bias = Parameter(lucid.empty(shape[:1], device=device, dtype=dtype))
        else:
            self.register_parameter("bias", None)

    def reset_parameters(self) -> None:
        """Draw the weight and bias uniformly from ±1/√inputs."""
        inputs = self.weight.shape[1]
        bound = 1 / math.sqrt(inputs) if inputs else 0.0
        init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            init.uniform_(self.bias, -bound, bound)


class Linear(_Affine):
    """`y = x @ weight.T + bias`, from (..., in_features) to (..., out_features).

    >>> nn.Linear(3, 5)(lucid.ones(2, 3)).shape == (2, 5)
    True
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        sizes = {"out_features": out_features, "in_features": in_features}
        super().__init__(sizes, bias, device, dtype)
        self.in_features, self.out_features = in_features, out_features
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"bias={self.bias is not None}"
        )


class LazyLinear(LazyModuleMixin, Linear):
    """A `Linear` that takes `in_features` from its first input."""

    cls_to_become = Linear

    def __init__(
        self,
        out_features: int,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__(0, out_features, bias, device, dtype)
        self.weight = UninitializedParameter(device=device, dtype=dtype)
        if bias:
            self.bias = UninitializedParameter(device=device, dtype=dtype)

    def reset_parameters(self) -> None:
        if not self.has_uninitialized_params() and self.in_features:
            super().reset_parameters()

    def initialize_parameters(self, input: Tensor) -> None:
        if not input.ndim:
            raise RuntimeError("LazyLinear: expected an input of shape (..., in), but got ()")
        self.in_features = input.shape[-1] if is_lazy(self.weight) else self.weight.shape[1]
        bound = 1 / math.sqrt(self.in_features) if self.in_features else 0.0
        shape = (self.out_features, self.in_features)
        for parameter, size in ((self.weight, shape), (self.bias, shape[:1])):
            if isinstance(parameter, UninitializedParameter):
                parameter.materialize(size)
                init.uniform_(parameter, -bound, bound)


class Bilinear(_Affine):
    """`y[k] = x1ᵀ weight[k] x2 + bias[k]`, from (..., in1) and (..., in2) to (..., out)."""

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        sizes = {
            "out_features": out_features,
            "in1_features": in1_features,
            "in2_features": in2_features,
        }
        super().__init__(sizes, bias, device, dtype)
        self.in1_features, self.in2_features = in1_features, in2_features
        self.out_features = out_features
        self.reset_parameters()

    def forward(self, input1: Tensor, input2: Tensor) -> Tensor:
        return F.bilinear(input1, input2, self.weight, self.bias)

    def extra_repr(self) -> str:
        return (
            f"in1_features={self.in1_features}, in2_features={self.in2_features}, "
            f"out_features={self.out_features}, bias={self.bias is not None}"
        )
