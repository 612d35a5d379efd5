"""Dtypes, devices, and one array namespace each for NumPy and MLX."""
