"""Watching what reaches MLX."""

import contextlib
import io
import re

import numpy as np
import pytest

from lucid._backend.gpu import load, mx

_READS = ("item", "tolist", "__array__", "__bool__", "__float__", "__index__", "__int__")


@contextlib.contextmanager
def recorded_waits():
    """Give a list that collects each MLX array for which the host waits, by whatever route."""
    waited = []

    def watched(function):
        def call(*args, **kwargs):
            first = args[0] if args else None
            reads = isinstance(first, mx.array) or function not in (array, asarray)
            if reads and not any(first is seen for seen in waited):
                waited.append(first)
            return function(*args, **kwargs)

        return call

    array, asarray = np.array, np.asarray
    targets = [(mx, "eval"), (mx, "synchronize"), (np, "array"), (np, "asarray")]
    with pytest.MonkeyPatch.context() as patch:
        for owner, name in [*targets, *((load().array, name) for name in _READS)]:
            patch.setattr(owner, name, watched(getattr(owner, name)))
        yield waited


@contextlib.contextmanager
def recorded_graphs():
    """Give a set that collects the structure of each graph that is sent to the device."""
    graphs = set()

    def watched(function):
        def call(*arrays):
            mx.export_to_dot(picture := io.StringIO(), *arrays)
            graphs.add(tuple(re.findall(r'label ="(\w+)"', picture.getvalue())))
            return function(*arrays)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("eval", "async_eval"):
            patch.setattr(mx, name, watched(getattr(mx, name)))
        yield graphs
