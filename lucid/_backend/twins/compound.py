"""Arithmetic that would take NumPy several passes over memory, or one slow one."""

import numpy as np

from lucid._backend.twins.dispatch import accelerated


@accelerated
def add_product(x: np.ndarray, scale: float, a: np.ndarray, b: np.ndarray | None) -> np.ndarray:
    """Return `x + scale * a`, or `x + scale * a * b`."""
    return x + scale * (a if b is None else a * b)


@accelerated
def interpolate(start: np.ndarray, end: np.ndarray, weight: float) -> np.ndarray:
    """Return `start + weight * (end - start)`, measured from the nearer end to keep both exact."""
    span = end - start
    return start + weight * span if abs(weight) < 0.5 else end - (1 - weight) * span


@accelerated
def interpolate_each(start: np.ndarray, end: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Do `interpolate` with a weight for each element."""
    near = abs(weight) < 0.5
    return np.where(near, start, end) + np.where(near, weight, weight - 1) * (end - start)


@accelerated
def division_remainder(a: np.ndarray, b: np.ndarray, floored: bool) -> np.ndarray:
    """Return the remainder with the sign of `b` if `floored`, and otherwise with that of `a`."""
    return np.remainder(a, b) if floored else np.fmod(a, b)


@accelerated
def floored_quotient(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.floor_divide(a, b)
