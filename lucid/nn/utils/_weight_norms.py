"""Weight and spectral normalization as hooks, which recompute the weight before each call."""

from __future__ import annotations

from typing import Any, TypeVar

import lucid
from lucid._tensor import Tensor
from lucid.nn._modules.hooks import DerivedAttribute
from lucid.nn._modules.module import Module
from lucid.nn._parameter import Parameter, is_lazy
from lucid.nn.functional import normalize

__all__ = ["remove_spectral_norm", "remove_weight_norm", "spectral_norm", "weight_norm"]

M = TypeVar("M", bound=Module)


def initialized(call: str, tensor: Tensor) -> Tensor:
    """Return a tensor, unless it is a lazy module's and has no values to compute from yet."""
    if is_lazy(tensor):
        raise ValueError(f"{call}: the tensor is uninitialized. Call the lazy module once first.")
    return tensor


def norm_except(weight: Tensor, dim: int | None) -> Tensor:
    """Return the norm of each slice along `dim`, or with None or -1 that of the whole tensor."""
    if dim is None or dim == -1:
        return weight.norm()
    if not -weight.ndim <= dim < weight.ndim:
        raise IndexError(f"weight_norm: dim {dim} is out of range for shape {tuple(weight.shape)}")
    others = [axis for axis in range(weight.ndim) if axis != dim % weight.ndim]
    return weight.norm(dim=others, keepdim=True) if others else weight.abs()


def output_dim(module: Module, dim: int | None) -> int:
    """Return `dim`, or else the dimension of the module's weight that counts its outputs."""
    return int(getattr(module, "transposed", False) is True) if dim is None else dim


def as_matrix(weight: Tensor, dim: int) -> Tensor:
    return weight.movedim(dim, 0).reshape(weight.shape[dim], -1)


def random_vectors(matrix: Tensor, iterations: int, eps: float) -> list[Tensor]:
    """Return unit vectors, a left and a right one, for the power iteration to start from."""
    if iterations <= 0:
        raise ValueError(f"spectral_norm: n_power_iterations must be positive, got {iterations}")
    starts = [lucid.randn(n, dtype=matrix.dtype, device=matrix.device) for n in matrix.shape]
    return [normalize(start, dim=0, eps=eps) for start in starts]


@lucid.no_grad()
def refine(matrix: Tensor, u: Tensor, v: Tensor, iterations: int, eps: float) -> None:
    """Move `u` and `v`, in place, towards the matrix's leading singular vectors; `v` goes first."""
    for _ in range(iterations):
        v.copy_(normalize(u @ matrix, dim=0, eps=eps))
        u.copy_(normalize(matrix @ v, dim=0, eps=eps))


def largest_singular_value(matrix: Tensor, u: Tensor, v: Tensor) -> Tensor:
    return u.clone().dot(matrix @ v.clone())  # copies, since the next call changes the vectors


class _Recompute(DerivedAttribute):
    """A hook that sets the attribute `name` from the members with these suffixes."""

    suffixes: tuple[str, ...]

    def __init__(self, name: str) -> None:
        self.name = name

    def compute(self, module: Module, advance: bool) -> Tensor:
        raise NotImplementedError

    def current(self, module: Module) -> Tensor:
        return self.compute(module, False)

    def members(self, module: Module) -> list[Tensor]:
        return [getattr(module, self.name + suffix) for suffix in self.suffixes]

    def __call__(self, module: Module, args: Any) -> None:
        setattr(module, self.name, self.compute(module, module.training))

    def install(self, module: Module, members: list[Tensor]) -> None:
        delattr(module, self.name)
        for suffix, member in zip(self.suffixes, members, strict=True):
            kind = "parameter" if isinstance(member, Parameter) else "buffer"
            module._register(kind, self.name + suffix, member)
        setattr(module, self.name, self.current(module))
        module.register_forward_pre_hook(self)


class _WeightNorm(_Recompute):
    suffixes = ("_g", "_v")

    def __init__(self, name: str, dim: int | None) -> None:
        super().__init__(name)
        self.dim = dim

    def compute(self, module: Module, advance: bool) -> Tensor:
        length, direction = self.members(module)
        return direction * (length / norm_except(direction, self.dim))


class _SpectralNorm(_Recompute):
    suffixes = ("_orig", "_u", "_v")
    called = True  # for older pickles

    def __init__(self, name: str, dim: int, iterations: int, eps: float) -> None:
        super().__init__(name)
        self.dim, self.iterations, self.eps = dim, iterations, eps
        self.called = False

    def __call__(self, module: Module, args: Any) -> None:
        self.called = True
        super().__call__(module, args)

    def current(self, module: Module) -> Tensor:
        if self.called:
            return self.compute(module, False)
        return self.members(module)[0].detach()  # so that initialising `weight` still takes effect

    def compute(self, module: Module, advance: bool) -> Tensor:
        weight, u, v = self.members(module)
        matrix = as_matrix(weight, self.dim)
        refine(matrix, u, v, self.iterations if advance else 0, self.eps)
        return weight / largest_singular_value(matrix, u, v)


def remove_norms(
    module: Module, name: str | None = None, kind: type[_Recompute] = _Recompute
) -> bool:
    """Make plain parameters of what hooks compute, and tell whether there was any."""
    hooks = module._forward_pre_hooks
    found = {h: f for h, f in hooks.items() if isinstance(f, kind) and name in (None, f.name)}
    for handle, hook in found.items():
        trained = any(member.requires_grad for member in hook.members(module))
        weight = Parameter(hook.compute(module, False), trained)
        for suffix in ("", *hook.suffixes):
            delattr(module, hook.name + suffix)
        module.register_parameter(hook.name, weight)
        del hooks[handle]  # a shallow copy has its own table
    return bool(found)


def _remove(call: str, kind: type[_Recompute], module: M, name: str) -> M:
    if remove_norms(module, name, kind):
        return module
    raise ValueError(f"{call}: {name!r} of {type(module).__name__} has no such normalization")


def weight_norm(module: M, name: str = "weight", dim: int | None = 0) -> M:
    """Split a parameter into lengths `<name>_g`, one for each index of `dim`, and `<name>_v`."""
    weight = initialized("weight_norm", module.get_parameter(name))
    parts = [norm_except(weight, dim), weight]
    _WeightNorm(name, dim).install(module, [Parameter(x, weight.requires_grad) for x in parts])
    return module


def remove_weight_norm(module: M, name: str = "weight") -> M:
    """Undo `weight_norm`, keeping the weight's present value."""
    return _remove("remove_weight_norm", _WeightNorm, module, name)


def spectral_norm(
    module: M,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> M:
    """Divide a parameter, now `<name>_orig`, by an estimate of its largest singular value.

    Each call in training mode refines the estimate. `dim` counts the matrix's rows.
    """
    weight, dim = initialized("spectral_norm", module.get_parameter(name)), output_dim(module, dim)
    vectors = random_vectors(as_matrix(weight, dim), n_power_iterations, eps)
    _SpectralNorm(name, dim, n_power_iterations, eps).install(module, [weight, *vectors])
    return module


def remove_spectral_norm(module: M, name: str = "weight") -> M:
    """Undo `spectral_norm`, keeping the weight's present value."""
    return _remove("remove_spectral_norm", _SpectralNorm, module, name)
