"""Import torchvision beside a CPU build of PyTorch.

The torchvision wheel is built against CUDA, so its compiled operators do not load. Its import
then fails for want of two of their names. Nothing compared here uses those operators.
"""

import contextlib

import torch

try:
    import torchvision
except RuntimeError:
    for name in ("nms", "qnms"):
        with contextlib.suppress(RuntimeError):
            torch.library.define(f"torchvision::{name}", "(Tensor a, Tensor b, float c) -> Tensor")
    import torchvision

__all__ = ["torchvision"]
