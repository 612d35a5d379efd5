"""Parameters as one vector, modules without initial values, and folded batch norms."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any, TypeVar

import lucid
from lucid._tensor import Tensor
from lucid.nn import init
from lucid.nn._modules.module import Module
from lucid.nn._parameter import Parameter
from lucid.nn.utils import parametrize
from lucid.nn.utils._weight_norms import remove_norms

__all__ = [
    "fuse_conv_bn_eval",
    "fuse_linear_bn_eval",
    "parameters_to_vector",
    "skip_init",
    "vector_to_parameters",
]

M = TypeVar("M", bound=Module)


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """Return the elements of all parameters, end to end. Gradients flow back through it."""
    return lucid.cat([parameter.reshape(-1) for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Copy a vector like that of `parameters_to_vector` into the parameters."""
    parameters = list(parameters)
    sizes = [parameter.numel() for parameter in parameters]
    if not isinstance(vec, Tensor) or vec.shape != (sum(sizes),):
        given = f"shape {tuple(vec.shape)}" if isinstance(vec, Tensor) else type(vec).__name__
        raise ValueError(f"vector_to_parameters: expected a tensor ({sum(sizes)},), got {given}")
    with lucid.no_grad():
        for parameter, part in zip(parameters, vec.split(sizes), strict=True):
            parameter.copy_(part.reshape(parameter.shape))


def skip_init(module_cls: type[M], *args: Any, **kwargs: Any) -> M:
    """Make a module whose values you will set yourself, and leave the random state as it was.

    The values are unspecified: the uniform and normal draws of `nn.init` are left out.
    """
    state, token = lucid.get_rng_state(), init._skipping.set(True)
    try:
        return module_cls(*args, **kwargs)
    finally:
        init._skipping.reset(token)
        lucid.set_rng_state(state)


def _plain_copy(layer: M) -> M:
    """Copy a layer, with plain parameters in place of those that it computes."""
    twin = copy.deepcopy(layer)
    remove_norms(twin)
    for name in ("weight", "bias"):
        if parametrize.is_parametrized(twin, name):
            parametrize.remove_parametrizations(twin, name)
    return twin


def _fuse(name: str, layer: M, bn: Module, transposed: bool) -> M:
    if layer.training or bn.training or bn.running_mean is None:
        raise ValueError(f"{name}: needs both modules in eval mode, and running statistics")
    layer = _plain_copy(layer)
    weight, groups = layer.weight, getattr(layer, "groups", 1) if transposed else 1
    channels = weight.shape[1] * groups if transposed else weight.shape[0]
    if bn.num_features != channels:
        raise ValueError(f"{name}: the layer has {channels} outputs, the norm {bn.num_features}")
    with lucid.no_grad():
        scale = (bn.running_var + bn.eps).rsqrt() * (1 if bn.weight is None else bn.weight)
        bias = ((0 if layer.bias is None else layer.bias) - bn.running_mean) * scale
        bias = bias if bn.bias is None else bias + bn.bias
        along = (groups, 1, -1) if transposed else (1, -1, 1)
        grouped = weight.reshape(groups, -1, *weight.shape[1:])
        scaled = grouped * scale.reshape(*along, *[1] * (weight.ndim - 2))
    layer.weight = Parameter(scaled.reshape(weight.shape).to(weight.dtype), weight.requires_grad)
    layer.bias = Parameter(bias.to(weight.dtype), weight.requires_grad)
    return layer


def fuse_conv_bn_eval(conv: M, bn: Module, transpose: bool = False) -> M:
    """Return one convolution that computes `bn(conv(x))`, for modules in eval mode."""
    return _fuse("fuse_conv_bn_eval", conv, bn, transpose or getattr(conv, "transposed", False))


def fuse_linear_bn_eval(linear: M, bn: Module) -> M:
    """Return one linear layer that computes `bn(linear(x))`, for modules in eval mode."""
    return _fuse("fuse_linear_bn_eval", linear, bn, False)
