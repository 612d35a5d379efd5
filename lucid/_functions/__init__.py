"""The top-level functions on tensors, one family a module."""

from lucid._functions import (
    broadcasting,
    calculus,
    comparison,
    complex_numbers,
    creation,
    einstein,
    elementwise,
    exchange,
    indexing,
    joining,
    matrices,
    norms,
    ordering,
    products,
    reductions,
    searching,
    shapes,
    windows,
)
from lucid._functions.broadcasting import *
from lucid._functions.calculus import *
from lucid._functions.comparison import *
from lucid._functions.complex_numbers import *
from lucid._functions.creation import *
from lucid._functions.einstein import *
from lucid._functions.elementwise import *
from lucid._functions.exchange import *
from lucid._functions.indexing import *
from lucid._functions.joining import *
from lucid._functions.matrices import *
from lucid._functions.norms import *
from lucid._functions.ordering import *
from lucid._functions.products import *
from lucid._functions.reductions import *
from lucid._functions.searching import *
from lucid._functions.shapes import *
from lucid._functions.windows import *

__all__: list[str] = []
__all__ += comparison.__all__
__all__ += creation.__all__
__all__ += elementwise.__all__
__all__ += joining.__all__
__all__ += einstein.__all__
__all__ += norms.__all__
__all__ += matrices.__all__
__all__ += products.__all__
__all__ += reductions.__all__
__all__ += shapes.__all__
__all__ += indexing.__all__
__all__ += ordering.__all__
__all__ += windows.__all__
__all__ += broadcasting.__all__
__all__ += calculus.__all__
__all__ += complex_numbers.__all__
__all__ += searching.__all__
__all__ += exchange.__all__
