"""Neural network layers, losses and containers."""

import importlib as _importlib
import typing as _typing

from lucid._publishing import publish as _publish
from lucid.nn import functional as functional
from lucid.nn import init as init
from lucid.nn import parameter as parameter
from lucid.nn import utils as utils
from lucid.nn._modules.activation import *
from lucid.nn._modules.attention import *
from lucid.nn._modules.batch_norm import *
from lucid.nn._modules.container import *
from lucid.nn._modules.convolution import *
from lucid.nn._modules.cross_entropy import *
from lucid.nn._modules.distance import *
from lucid.nn._modules.dropout import *
from lucid.nn._modules.embedding import *
from lucid.nn._modules.flatten import *
from lucid.nn._modules.hooks import *
from lucid.nn._modules.lazy import *
from lucid.nn._modules.lazy_channels import *
from lucid.nn._modules.linear import *
from lucid.nn._modules.losses import *
from lucid.nn._modules.margin_losses import *
from lucid.nn._modules.module import *
from lucid.nn._modules.normalization import *
from lucid.nn._modules.padding import *
from lucid.nn._modules.pooling import *
from lucid.nn._modules.ragged import *
from lucid.nn._modules.recurrent import *
from lucid.nn._modules.recurrent_cells import *
from lucid.nn._modules.transformer import *
from lucid.nn._modules.transformer_layers import *
from lucid.nn._modules.vision import *
from lucid.nn._parameter import *
from lucid.nn._summary import *

# Each family lists its own public names, and the star imports bring in only those.
__all__ = [name for name in dir() if not name.startswith("_")]

if _typing.TYPE_CHECKING:
    from lucid.nn import parallel as parallel
else:

    def __getattr__(name):
        if name == "parallel":  # imported on first use
            return _importlib.import_module("lucid.nn.parallel")
        raise AttributeError(f"module 'lucid.nn' has no attribute {name!r}")


_publish(__name__)
