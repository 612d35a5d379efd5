"""Image data sets, from a folder or by a checksummed download."""

from lucid._publishing import publish as _publish
from lucid.datasets._base import FakeData, VisionDataset
from lucid.datasets._cifar import CIFAR10, CIFAR100
from lucid.datasets._folder import DatasetFolder, ImageFolder
from lucid.datasets._mnist import MNIST, FashionMNIST

__all__ = [
    "CIFAR10",
    "CIFAR100",
    "MNIST",
    "DatasetFolder",
    "FakeData",
    "FashionMNIST",
    "ImageFolder",
    "VisionDataset",
]

_publish(__name__)
