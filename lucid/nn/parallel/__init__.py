"""Training one model in several processes."""

from lucid._publishing import publish as _publish
from lucid.nn.parallel._data_parallel import DistributedDataParallel

__all__ = ["DistributedDataParallel"]

_publish(__name__)
