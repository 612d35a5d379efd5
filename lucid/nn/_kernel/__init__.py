"""Fused operations, each with a CPU and a GPU path."""

from lucid.nn._kernel import fusion as fusion
