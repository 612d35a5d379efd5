"""Ready-made parametrizations. `parametrize.remove_parametrizations` takes them off."""

from __future__ import annotations

from typing import Any, TypeVar

from lucid._tensor import Tensor
from lucid.nn._modules.module import Module
from lucid.nn.functional import normalize
from lucid.nn.utils import _weight_norms as norms
from lucid.nn.utils.parametrize import register_parametrization

__all__ = ["spectral_norm", "weight_norm"]

M = TypeVar("M", bound=Module)


class _WeightNorm(Module):
    def __init__(self, dim: int | None) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, length: Tensor, direction: Tensor) -> Tensor:
        return direction * (length / norms.norm_except(direction, self.dim))

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return norms.norm_except(weight, self.dim), weight


class _RenameHookKeys:
    """Lets a state saved under `nn.utils.weight_norm` load into the parametrization."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, module: Module, state: dict[str, Any], prefix: str, *unused: Any) -> None:
        for i, suffix in enumerate("gv"):
            if (old := f"{prefix}{self.name}_{suffix}") in state:
                state[f"{prefix}parametrizations.{self.name}.original{i}"] = state.pop(old)


def weight_norm(module: M, name: str = "weight", dim: int | None = 0) -> M:
    """Learn a parameter as lengths, one for each index of `dim`, times directions."""
    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    module.register_load_state_dict_pre_hook(_RenameHookKeys(name))
    return module


class _SpectralNorm(Module):
    def __init__(self, weight: Tensor, iterations: int, dim: int, eps: float) -> None:
        super().__init__()
        self.n_power_iterations, self.dim, self.eps = iterations, dim, eps
        if weight.ndim > 1:
            matrix = norms.as_matrix(weight, dim)
            u, v = norms.random_vectors(matrix, iterations, eps)
            self.register_buffer("_u", u)
            self.register_buffer("_v", v)
            norms.refine(matrix.T, v, u, 15, eps)

    def forward(self, weight: Tensor) -> Tensor:
        if weight.ndim <= 1:
            return normalize(weight, dim=0, eps=self.eps)
        matrix = norms.as_matrix(weight, self.dim)
        if self.training:
            norms.refine(matrix.T, self._v, self._u, self.n_power_iterations, self.eps)
        return weight / norms.largest_singular_value(matrix, self._u, self._v)

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def spectral_norm(
    module: M,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> M:
    """Divide a parameter by an estimate of its largest singular value.

    Each read in training mode refines the estimate. `dim` counts the matrix's rows.
    """
    weight = getattr(module, name, None)
    if not isinstance(weight, Tensor):
        raise ValueError(f"spectral_norm: {type(module).__name__} has no tensor {name!r}")
    norms.initialized("spectral_norm", weight)
    scaling = _SpectralNorm(weight, n_power_iterations, norms.output_dim(module, dim), eps)
    return register_parametrization(module, name, scaling)
