"""Linear algebra on stacks of matrices `(*, m, n)`, with gradients of any order.

Factorizations and solvers run on the CPU through NumPy's LAPACK, also for `"gpu"` tensors.
"""

from lucid._ops.linalg.base import LinAlgError
from lucid._publishing import publish as _publish
from lucid.linalg import _factors, _indefinite, _norms, _products, _solving, _spectra
from lucid.linalg._factors import *
from lucid.linalg._indefinite import *
from lucid.linalg._norms import *
from lucid.linalg._products import *
from lucid.linalg._solving import *
from lucid.linalg._spectra import *

__all__ = ["LinAlgError"]
__all__ += _factors.__all__
__all__ += _indefinite.__all__
__all__ += _norms.__all__
__all__ += _products.__all__
__all__ += _solving.__all__
__all__ += _spectra.__all__

_publish(__name__)
