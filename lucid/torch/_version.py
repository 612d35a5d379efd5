"""`torch.__version__`."""

import re
from typing import Any


def _numbers(version: Any) -> tuple[int, ...]:
    text = ".".join(map(str, version)) if isinstance(version, tuple) else str(version)
    return (*map(int, re.findall(r"\d+", text.partition("+")[0])), 0, 0)[:3]


class Version(str):
    """Text that is ordered by its numbers, so that 2.13 comes after "2.9" and after (2, 9)."""

    def __lt__(self, other: Any) -> bool:
        return _numbers(self) < _numbers(other)

    def __le__(self, other: Any) -> bool:
        return _numbers(self) <= _numbers(other)

    def __gt__(self, other: Any) -> bool:
        return _numbers(self) > _numbers(other)

    def __ge__(self, other: Any) -> bool:
        return _numbers(self) >= _numbers(other)
