"""Optimizers and learning-rate schedules.

Every optimizer takes PyTorch's arguments. `foreach`, `fused` and `capturable` are accepted and
change nothing, since each step is fused anyway; `differentiable=True` is refused. The state of
a 16-bit parameter is kept in float32.
"""

from lucid._publishing import publish as _publish
from lucid.optim import lr_scheduler as lr_scheduler
from lucid.optim import optimizer as optimizer
from lucid.optim import swa_utils as swa_utils
from lucid.optim._adam import *
from lucid.optim._adaptive import *
from lucid.optim._lbfgs import *
from lucid.optim._matrix import *
from lucid.optim._optimizer import *
from lucid.optim._sgd import *

__all__ = [name for name in dir() if not name.startswith("_")]

_publish(__name__)
