"""Type names that every layer shares."""

from typing import Any, TypeAlias

__all__ = ["Array", "Axes", "Namespace", "Number", "Shape"]

#: A NumPy array, an MLX array or, inside a rule under `create_graph`, a tensor.
Array: TypeAlias = Any
#: The functions that work on one kind of `Array`; `numpy_xp` lists them.
Namespace: TypeAlias = Any
Shape: TypeAlias = tuple[int, ...]
Axes: TypeAlias = int | tuple[int, ...] | None
Number: TypeAlias = bool | int | float | complex
