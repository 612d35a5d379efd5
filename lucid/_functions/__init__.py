"""The top-level functions on tensors, one family a module."""

import typing as _typing

from lucid._functions.arithmetic import *
from lucid._functions.comparison import *
from lucid._functions.complex_numbers import *
from lucid._functions.conversion import *
from lucid._functions.creation import *
from lucid._functions.einstein import *
from lucid._functions.elementwise import *
from lucid._functions.fft import *
from lucid._functions.gradients import *
from lucid._functions.indexing import *
from lucid._functions.joining import *
from lucid._functions.linalg import *
from lucid._functions.ordering import *
from lucid._functions.products import *
from lucid._functions.reductions import *
from lucid._functions.scattering import *
from lucid._functions.special import *
from lucid._functions.statistics import *
from lucid._functions.strided import *
from lucid._functions.views import *
from lucid._tensor.shortcuts import add_function_shortcuts as _add_shortcuts

if not _typing.TYPE_CHECKING:  # a type checker follows the star imports
    _families = [m for m in globals().values() if getattr(m, "__package__", None) == __name__]
    __all__ = [name for family in _families for name in getattr(family, "__all__", ())]
    _add_shortcuts(globals(), __all__)
