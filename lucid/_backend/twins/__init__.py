"""CPU kernels on raw arrays, one family a file.

Each function here is the readable NumPy definition, or "twin", of a C++ kernel of the same name.
"""
