"""Teaching the einops package about tensors, whichever of the two is imported first.

einops looks for its back ends among the subclasses of one class, so ours must be defined after
einops is imported. Importing it here would slow `import lucid` for those who never use it.
"""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from lucid._functions.einstein import einsum
from lucid._functions.joining import cat, stack
from lucid._tensor import Tensor

_BACKENDS = "einops._backends"


class _Methods:
    """What einops asks of a back end, where its defaults do not fit."""

    framework_name = "lucid"

    def is_appropriate_type(self, tensor: Any) -> bool:
        return isinstance(tensor, Tensor)

    def is_float_type(self, x: Tensor) -> bool:
        return x.is_floating_point() or x.is_complex()

    def to_numpy(self, x: Tensor) -> Any:
        return x.numpy()

    def transpose(self, x: Tensor, axes: list[int]) -> Tensor:
        return x.permute(axes)

    def reduce(self, x: Tensor, operation: str, axes: tuple[int, ...]) -> Tensor:
        return getattr(x, {"min": "amin", "max": "amax"}.get(operation, operation))(axes)

    def add_axes(self, x: Tensor, n_axes: int, pos2len: dict[int, int]) -> Tensor:
        for axis in sorted(pos2len):
            x = x.unsqueeze(axis)
        return x.expand([pos2len.get(axis, -1) for axis in range(n_axes)])

    def stack_on_zeroth_dimension(self, tensors: list[Tensor]) -> Tensor:
        return stack(tensors)

    def concat(self, tensors: list[Tensor], axis: int) -> Tensor:
        return cat(tensors, axis)

    def einsum(self, pattern: str, *operands: Tensor) -> Tensor:
        return einsum(pattern, *operands)


def _define(backends: Any) -> None:
    # Python holds subclasses weakly, so the module keeps this one alive.
    backends.LucidBackend = type("LucidBackend", (_Methods, backends.AbstractBackend), {})


class _Loader:
    """The loader of einops's back ends, followed by the definition of ours."""

    def __init__(self, loader: Any) -> None:
        self.loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self.loader.exec_module(module)
        _define(module)


class _Finder:
    """Passes on every import but that of einops's back ends."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != _BACKENDS:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if spec := finder.find_spec(name, path, target):
                spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


def register() -> None:
    """Define the back end now if einops is imported, or else when it is."""
    if _BACKENDS in sys.modules:
        _define(sys.modules[_BACKENDS])
    else:
        sys.meta_path.insert(0, _Finder())
