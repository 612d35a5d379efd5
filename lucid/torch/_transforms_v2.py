"""The two transforms with which `torchvision.transforms.v2` replaces `ToTensor`."""

from __future__ import annotations

from typing import Any

import lucid
from lucid import Tensor, nn
from lucid._publishing import publish as _publish
from lucid.transforms import functional as F

__all__ = ["ToDtype", "ToImage"]


class ToImage(nn.Module):
    """Turn an image or an (H, W, C) array into a (C, H, W) tensor of the same values."""

    def forward(self, pic: Any) -> Tensor:
        return pic if isinstance(pic, Tensor) else F.pil_to_tensor(pic)


class ToDtype(nn.Module):
    """Change an image tensor's dtype, and with `scale` its range of values."""

    def __init__(self, dtype: lucid.dtype, scale: bool = False) -> None:
        super().__init__()
        self.dtype, self.scale = dtype, scale

    def forward(self, image: Tensor) -> Tensor:
        return F.convert_image_dtype(image, self.dtype) if self.scale else image.to(self.dtype)


_publish(__name__)
