"""Discrete Fourier transforms, with gradients of any order.

`n` or `s` gives the length of the signal along each transformed axis: the input is cut, or
padded with zeros, to fit. `norm` says which direction is divided by that length: `"backward"`,
the default, `"forward"`, or `"ortho"` for its square root in both. Integers are transformed in
the default dtype, and 16-bit floats in float32.
"""

from lucid._publishing import publish as _publish
from lucid.fft import _frequencies, _transforms
from lucid.fft._frequencies import *
from lucid.fft._transforms import *

__all__: list[str] = []
__all__ += _frequencies.__all__
__all__ += _transforms.__all__

_publish(__name__)
