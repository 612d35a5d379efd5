"""The private base classes that scripts import from `torch.nn.modules`, mostly for `isinstance`."""

from lucid.nn._modules.batch_norm import _BatchNorm, _InstanceNorm, _NormBase
from lucid.nn._modules.convolution import _ConvNd
from lucid.nn._modules.loss_base import _Loss, _WeightedLoss

__all__ = ["_BatchNorm", "_ConvNd", "_InstanceNorm", "_Loss", "_NormBase", "_WeightedLoss"]
