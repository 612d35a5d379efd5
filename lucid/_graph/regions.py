"""Which parts of an array's memory have been written, and when."""

import itertools
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from lucid._backend.twins.copy import address_of
from lucid._backend.twins.dispatch import without_wrapper
from lucid._backend.types import Shape

#: Beyond this many regions of one array, the older half count as a write to all of it.
MOST_REGIONS = 1 << 14
#: Up to this many writes are compared one by one. More are looked up in a map of the memory.
_FEW = 32
_address_of = without_wrapper(address_of)


class Region(NamedTuple):
    """Where the elements of a NumPy array are. It does not keep them alive."""

    address: int
    shape: Shape
    strides: Shape
    itemsize: int

    @staticmethod
    def of(array: np.ndarray) -> "Region":
        return tuple.__new__(
            Region, (_address_of(array), array.shape, array.strides, array.itemsize)
        )

    def outline(self) -> np.ndarray:
        """Return an array in this place, whose elements must never be read."""
        layout = {"shape": self.shape, "strides": self.strides, "typestr": f"|V{self.itemsize}"}
        interface = {"version": 3, "data": (self.address, True), **layout}
        return np.asarray(SimpleNamespace(__array_interface__=interface))

    def overlaps(self, other: Any) -> bool:
        try:
            return np.shares_memory(self.outline(), other.outline(), max_work=1 << 16)  # type: ignore[arg-type]
        except np.exceptions.TooHardError:
            return True


class WrittenParts:
    """The last write to each of several regions inside `whole`, oldest first."""

    def __init__(self, whole: Region) -> None:
        self.whole = whole
        self.writes: dict[Region, tuple[int, str]] = {}
        #: For each element of the memory, the place in `ordered` of its last write, from 1.
        self.map: np.ndarray | None = None
        self.ordered: list[tuple[int, str]] = []

    def add(self, region: Region, time: int, name: str) -> None:
        self.writes.pop(region, None)
        self.writes[region], self.map = (time, name), None
        if len(self.writes) > MOST_REGIONS:
            newer = list(self.writes.items())[MOST_REGIONS // 2 :]
            self.writes = {self.whole: newer[0][1], **dict(newer[1:])}

    def write_to(self, array: np.ndarray, time: int) -> str | None:
        """Name a write after `time` that changed `array`."""
        region = Region.of(array)
        last = list(itertools.islice(reversed(self.writes.items()), _FEW + 1))
        if len(last) > _FEW and last[-1][1][0] > time:
            if (cells := self._mapped(region)) is not None:
                when, name = self.ordered[cells.max(initial=0)]
                return name if when > time else None
            last = list(self.writes.items())[::-1]
        for written, (when, name) in last:
            if when <= time or region.overlaps(written):
                return name if when > time else None
        return None

    def _mapped(self, region: Region) -> np.ndarray | None:
        """Return the part of the map for a region, unless it cuts through elements."""
        start, stop = byte_bounds(self.whole.outline())
        size, cells = self.whole.itemsize, self.map

        def part(cells: np.ndarray, of: Region) -> np.ndarray:
            offsets = (of.address - start, *of.strides)
            if of.itemsize != size or any(offset % size for offset in offsets):
                raise ValueError
            first, *strides = (offset // size * cells.itemsize for offset in offsets)
            return np.ndarray(of.shape, cells.dtype, cells, first, strides)

        try:
            if cells is None:
                cells, writes = np.zeros((stop - start) // size, np.uint16), dict(self.writes)
                for place, written in enumerate(writes, 1):
                    part(cells, written)[...] = place
                self.ordered, self.map = [(0, ""), *writes.values()], cells
            return part(cells, region)
        except (ValueError, TypeError):
            return None
