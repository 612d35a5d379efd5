"""The layers and losses of `lucid.nn` as functions of tensors."""

from lucid._publishing import publish as _publish
from lucid._tensor.shortcuts import add_function_shortcuts as _add_shortcuts
from lucid.nn.functional._activation import *
from lucid.nn.functional._adaptive_pooling import *
from lucid.nn.functional._attention import *
from lucid.nn.functional._batch_norm import *
from lucid.nn.functional._convolution import *
from lucid.nn.functional._cross_entropy import *
from lucid.nn.functional._ctc import *
from lucid.nn.functional._distance import *
from lucid.nn.functional._dropout import *
from lucid.nn.functional._embedding import *
from lucid.nn.functional._grid import *
from lucid.nn.functional._interpolation import *
from lucid.nn.functional._linear import *
from lucid.nn.functional._losses import *
from lucid.nn.functional._margin_losses import *
from lucid.nn.functional._multi_head_attention import *
from lucid.nn.functional._normalization import *
from lucid.nn.functional._padding import *
from lucid.nn.functional._pooling import *
from lucid.nn.functional._ragged import *
from lucid.nn.functional._rearrange import *
from lucid.nn.functional._softmax import *

# Each family lists its own public names, and the star imports bring in only those.
__all__ = [name for name in dir() if not name.startswith("_")]
_add_shortcuts(globals(), __all__)
_publish(__name__)
