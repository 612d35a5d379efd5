"""Tools for training: gradient clipping, reparametrized weights and packed sequences."""

from lucid._publishing import publish as _publish
from lucid.nn.utils import parametrizations as parametrizations
from lucid.nn.utils import parametrize as parametrize
from lucid.nn.utils import rnn as rnn
from lucid.nn.utils._clipping import *
from lucid.nn.utils._conversion import *
from lucid.nn.utils._weight_norms import *

__all__ = [name for name in dir() if not name.startswith("_")]

_publish(__name__)
