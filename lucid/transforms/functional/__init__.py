"""The transforms as functions, with no randomness. Each takes a Pillow image or a tensor."""

from lucid._publishing import publish as _publish
from lucid.transforms.functional import _color, _convert, _geometry, _warp
from lucid.transforms.functional._color import *
from lucid.transforms.functional._convert import *
from lucid.transforms.functional._geometry import *
from lucid.transforms.functional._image import InterpolationMode, get_dimensions, get_image_size
from lucid.transforms.functional._warp import *

__all__ = ["InterpolationMode", "get_dimensions", "get_image_size"]
__all__ += _color.__all__
__all__ += _convert.__all__
__all__ += _geometry.__all__
__all__ += _warp.__all__

_publish(__name__)
