"""NumPy's functions as tensor operations. Importing this fills in `numpy_dispatch.HANDLERS`."""

from lucid._numpy import elementwise, linear, moving, reductions, ufuncs

__all__ = ["elementwise", "linear", "moving", "reductions", "ufuncs"]
