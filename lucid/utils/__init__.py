"""PyTorch's places for `data` and `checkpoint`."""

import sys

from lucid import data
from lucid.utils import checkpoint, dlpack

__all__ = ["checkpoint", "data", "dlpack"]

sys.modules[f"{__name__}.data"] = data
sys.modules.update(
    {
        name.replace("lucid.", "lucid.utils.", 1): module
        for name, module in list(sys.modules.items())
        if name.startswith("lucid.data.")
    }
)
