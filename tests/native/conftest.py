"""Fixtures for comparing the extension's kernels with their NumPy twins."""

import pytest

from lucid._backend.twins.dispatch import instruction_sets, running_on
from lucid._native import extension


@pytest.fixture(autouse=True)
def _needs_extension():
    if extension is None:
        pytest.skip("the C++ extension is not loaded")


@pytest.fixture(params=instruction_sets() or ["none"])
def isa(request, set_threads):
    """Run the test once on each instruction set that this machine has, with three threads."""
    set_threads(3)
    with running_on(request.param):
        yield request.param


@pytest.fixture
def set_threads(_needs_extension):
    """A function that resizes the thread pool until the test ends."""
    before = extension.get_num_threads()
    yield extension.set_num_threads
    extension.set_num_threads(before)
