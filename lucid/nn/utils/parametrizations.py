"""Ready-made parametrizations. `parametrize.remove_parametrizations` takes them off."""

from __future__ import annotations

from typing import Any, TypeVar

import lucid
from lucid._tensor import Tensor
from lucid.nn._modules.module import Module
from lucid.nn.functional import normalize, pad
from lucid.nn.utils import _weight_norms as norms
from lucid.nn.utils.parametrize import register_parametrization

__all__ = ["orthogonal", "spectral_norm", "weight_norm"]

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


class _Orthogonal(Module):
    """Reads the lower triangle of its input, as the parameters of a rotation of `base`."""

    def __init__(self, method: str, has_base: bool) -> None:
        super().__init__()
        self.method, self.has_base = method, has_base
        if has_base:
            self.register_buffer("base", None)

    def forward(self, free: Tensor) -> Tensor:
        is_wide = free.shape[-2] < free.shape[-1]
        free = free.mT if is_wide else free
        rows, columns = free.shape[-2:]
        if self.method == "householder":
            vectors = free.tril(-1)
            scales = 2 / (1 + vectors.square().sum(-2))
            signs = free.diagonal(0, -2, -1).int().unsqueeze(-2)
            result = lucid.linalg.householder_product(vectors, scales) * signs
        else:
            lower = pad(free.tril(), (0, rows - columns))
            skew, eye = lower - lower.mH, lucid.eye(rows, dtype=free.dtype, device=free.device)
            if self.method == "cayley":
                result = lucid.linalg.solve(eye - skew / 2, eye + skew / 2)[..., :columns]
            else:
                result = skew.matrix_exp()[..., :columns]
        result = self.base @ result if self.has_base else result
        return result.mT if is_wide else result

    def right_inverse(self, weight: Tensor) -> Tensor:
        is_wide = weight.shape[-2] < weight.shape[-1]
        tall = weight.mT if is_wide else weight
        rows, columns = tall.shape[-2:]
        if self.has_base:
            rest = tall.new_empty(*tall.shape[:-1], rows - columns).normal_()
            q, r = lucid.cat([tall, rest], -1).qr()
            diagonal = r.diagonal(0, -2, -1)
            self.base = q * diagonal.sgn().masked_fill(diagonal == 0, 1).unsqueeze(-2)
            free = lucid.zeros_like(weight)
            free.diagonal(0, -2, -1).fill_(-1)  # with which each map gives the identity
            return free
        if self.method != "householder":
            raise NotImplementedError(f"{self.method} cannot be assigned to without trivialization")
        free, scales = tall.geqrf()
        signs = free.diagonal(0, -2, -1).sign() * (1 - 2 * (scales == 0).int())
        free = free.tril(-1) + pad(signs.diag_embed(), (0, 0, 0, rows - columns))
        return free.mT if is_wide else free


def orthogonal(
    module: M,
    name: str = "weight",
    orthogonal_map: str | None = None,
    *,
    use_trivialization: bool = True,
) -> M:
    """Keep the rows or the columns of a parameter orthonormal, whichever are fewer.

    `orthogonal_map` is `"matrix_exp"`, the default for square and complex matrices, `"cayley"` or
    `"householder"`. With `use_trivialization` the map turns a stored matrix, which starts as the
    parameter made orthonormal.
    """
    weight = getattr(module, name, None)
    if not isinstance(weight, Tensor) or weight.ndim < 2:
        raise ValueError(f"orthogonal: {type(module).__name__} has no matrix {name!r}")
    is_square = weight.shape[-2] == weight.shape[-1]
    method = orthogonal_map or ("matrix_exp" if is_square or weight.is_complex() else "householder")
    if method not in ("matrix_exp", "cayley", *["householder"] * (not weight.is_complex())):
        raise ValueError(f"orthogonal: there is no map {method!r} for {weight.dtype}")
    rotation = _Orthogonal(method, use_trivialization)
    return register_parametrization(module, name, rotation, unsafe=True)
