"""Image transforms with torchvision's names, for Pillow images and (..., C, H, W) tensors."""

from lucid._publishing import publish as _publish
from lucid.transforms import _color, _compose, _convert, _geometry, functional
from lucid.transforms._color import *
from lucid.transforms._compose import *
from lucid.transforms._convert import *
from lucid.transforms._geometry import *
from lucid.transforms.functional import InterpolationMode

__all__ = ["InterpolationMode", "functional"]
__all__ += _color.__all__
__all__ += _compose.__all__
__all__ += _convert.__all__
__all__ += _geometry.__all__

_publish(__name__)
