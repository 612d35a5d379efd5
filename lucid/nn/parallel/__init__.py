"""Training one model in several processes."""

from lucid.nn.parallel._data_parallel import DistributedDataParallel

__all__ = ["DistributedDataParallel"]
