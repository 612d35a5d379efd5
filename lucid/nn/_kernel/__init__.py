"""Fused operations, each with a CPU and a GPU path."""
