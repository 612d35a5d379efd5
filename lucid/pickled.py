"""The paths by which pickles name what has no public name, such as the type of a result.

They are kept for good, but are not for use in programs.
"""

import pkgutil
from typing import Any

from lucid._publishing import PICKLED

__all__: list[str] = []


def __getattr__(name: str) -> Any:
    if name not in PICKLED:
        raise AttributeError(f"module 'lucid.pickled' has no attribute {name!r}")
    return pkgutil.resolve_name(PICKLED[name])
