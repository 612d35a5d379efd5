"""Makes MLX's CPU back end refuse what a real GPU would, so that tests without one can tell.

The rules come from the kernels and messages in MLX's Metal build, and from its CUDA sources. They
raise `GpuWouldRefuse`, which no `except Exception` hides.
"""

import functools
import importlib.util
import os
import sys

_CPU_ONLY_LINALG = (
    "cholesky", "cholesky_inv", "det", "eig", "eigh", "eigvals", "eigvalsh", "inv", "lu",
    "lu_factor", "pinv", "qr", "slogdet", "solve", "solve_triangular", "svd", "tri_inv",
)  # fmt: skip
_NO_COMPLEX_KERNEL = (
    "acosh", "arange", "arccosh", "arcsinh", "arctan2", "arctanh", "argmax", "argmin", "asinh",
    "atan2", "atanh", "ceil", "erf", "erfinv", "expm1", "floor", "sigmoid", "softmax",
)  # fmt: skip
#: Functions that MLX builds from a scatter into their result.
_SCATTERS = ("diag", "eye", "identity", "put_along_axis")
_METHODS = ("argmax", "argmin", "astype", "diag", "view")
#: How many new convolutions in a row make CUDA's cache of plans raise.
MOST_NEW_CONVOLUTIONS = 256


class GpuWouldRefuse(BaseException):
    pass


def choose_device():
    """Use a real GPU if there is one, and otherwise MLX's CPU back end under the guard."""
    if importlib.util.find_spec("mlx") is None:
        return
    import mlx.core as mx

    found = "gpu" if mx.is_available(mx.Device(mx.gpu)) else "cpu"
    if os.environ.setdefault("LUCID_MLX_DEVICE", found) == "cpu":
        _install(mx)
        # The CPU back end spends over a second in g++ on each fused kernel.
        if not os.environ.get("LUCID_TEST_COMPILE"):
            os.environ["MLX_DISABLE_COMPILE"] = "1"


def is_on():
    return _install.cache_info().currsize > 0


@functools.cache
def _install(mx):
    for module in (mx, mx.fast, mx.fft, mx.linalg, mx.random):
        for name, function in list(vars(module).items()):
            if type(function).__name__ == "nb_func":
                setattr(module, name, _guarded(mx, name, function))
    for name in _METHODS:
        setattr(mx.array, name, _guarded(mx, name, getattr(mx.array, name)))

    mx.conv_general = _guarded_convolution(mx, mx.conv_general)

    assign, at = mx.array.__setitem__, mx.array.at

    def set_item(array, key, value):
        parts = key if type(key) is tuple else (key,)
        if any(isinstance(part, mx.array | list) for part in parts):
            _check_scatter(mx, "assignment by an index array", array.dtype)
        assign(array, key, value)

    mx.array.__setitem__ = set_item
    mx.array.at = property(lambda array: _At(mx, array.dtype, at.__get__(array)))


def _guarded(mx, name, function):
    def call(*args, **kwargs):
        if name in _CPU_ONLY_LINALG:
            raise GpuWouldRefuse(f"{name} has no GPU kernel")
        result = function(*args, **kwargs)
        for array in (*args, result):
            if type(array) is mx.array:
                _check_dtype(mx, name, array.dtype)
        if name in _SCATTERS and (name != "diag" or result.ndim == 2):
            _check_scatter(mx, name, result.dtype)
        return result

    return call


def _guarded_convolution(mx, convolve):
    seen, new_in_a_row = set(), []

    def call(x, weight, stride, padding, *args, groups=1):
        # Its weight's gradient takes the same kernel, whatever the number of input channels.
        if x.ndim == 3 and groups == len(weight) and padding[0][0] <= 0 < padding[1][0]:
            raise GpuWouldRefuse("Metal's depthwise 1-D kernel would read past the end of a sample")
        plan = repr((x.shape, weight.shape, stride, padding, args, groups))
        new_in_a_row[:] = [] if plan in seen else [*new_in_a_row, plan]
        seen.add(plan)
        thrashing = len(new_in_a_row) > MOST_NEW_CONVOLUTIONS
        if thrashing and mx.config.get("MLX_ENABLE_CACHE_THRASHING_CHECK", 1):
            raise GpuWouldRefuse("CUDA's cache of convolutions is thrashing")
        return convolve(x, weight, stride, padding, *args, groups=groups)

    return call


def _check_dtype(mx, name, dtype):
    if dtype == mx.float64:
        raise GpuWouldRefuse(f"{name}: a GPU has no float64")
    if name in _NO_COMPLEX_KERNEL and dtype == mx.complex64:
        raise GpuWouldRefuse(f"{name} has no GPU kernel for complex64")


def _check_scatter(mx, name, dtype):
    if dtype.size == 8 and not (dtype == mx.complex64 and name in ("add", "subtract")):
        raise GpuWouldRefuse(f"{name}: a GPU cannot scatter into {dtype}")


class _At:
    """Stands in for `array.at`, which does not tell the dtype of its array."""

    def __init__(self, mx, dtype, real):
        self.mx, self.dtype, self.real = mx, dtype, real

    def __getitem__(self, key):
        return _At(self.mx, self.dtype, self.real[key])

    def __getattr__(self, name):
        _check_scatter(self.mx, name, self.dtype)
        rounds = name in ("add", "subtract") and self.mx.issubdtype(self.dtype, self.mx.inexact)
        if rounds and sys.modules["lucid"].are_deterministic_algorithms_enabled():
            raise GpuWouldRefuse(f"{name}: a GPU's atomics would give other bits in each run")
        return getattr(self.real, name)
