"""Fixtures for the tests, and for the examples in docstrings and in `docs/`."""

import doctest
import gc
import inspect
import os
import re
import sys

import numpy as np
import pytest
from gpu_device import guard

guard.choose_device()

pytest_plugins = ["lucid.testing.plugin", "pytester"]


def _is_defined_in(finder, module, value):
    """Find examples where they are written, although `__module__` names the public module."""
    if inspect.isclass(value):
        return re.search(rf"^class {value.__name__}\b", inspect.getsource(module), re.MULTILINE)
    written = inspect.unwrap(value)
    return isinstance(value, property) or getattr(written, "__globals__", None) is vars(module)


doctest.DocTestFinder._from_module = _is_defined_in


def pytest_collection_finish():
    """Spare each garbage collection a walk over all the tests."""
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """MLX has no build for Windows, so skip there what asks for `"gpu"` by name."""
    try:
        return (yield)
    except RuntimeError as error:
        if sys.platform == "win32" and "device needs MLX" in str(error):
            pytest.skip("needs MLX")
        raise


@pytest.fixture
def uncompiled():
    """Run MLX functions as they are written, and afterwards as the environment says."""
    mx = sys.modules.get("mlx.core")  # which `choose_device` has imported, if it is installed
    if mx:
        mx.disable_compile()
    yield
    if mx:
        (mx.disable_compile if "MLX_DISABLE_COMPILE" in os.environ else mx.enable_compile)()


@pytest.fixture(autouse=True)
def _example_names(request):
    if isinstance(request.node, pytest.DoctestItem):
        import lucid

        lucid.manual_seed(0)
        # The site adds these imports to a docstring's example. A page must show its own.
        if request.node.path.suffix == ".py":
            names = {"lucid": lucid, "np": np, "nn": lucid.nn, "F": lucid.nn.functional}
            request.node.dtest.globs.update(names)
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))


@pytest.fixture(autouse=True)
def _no_overrides_left_behind():
    """A subclass of `Tensor` puts checks in every function, which would change other tests."""
    from lucid._tensor import overriding

    yield
    overriding._subclasses.clear()
    while overriding.originals:
        public, plain = overriding.originals.popitem()
        function = public if type(public) is type(plain) else public.__wrapped__  # a shortcut
        function.__code__, function.__kwdefaults__ = plain.__code__, plain.__kwdefaults__
        if function.__wrapped__ is plain:
            del function.__wrapped__
