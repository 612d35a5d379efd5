"""The extension's argument checks, thread pool and allocator."""

import contextvars
import importlib
import os
import pkgutil
import re
import signal
import subprocess
import sys
import time
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import lucid
from lucid._backend import twins
from lucid._backend.twins.dispatch import running_on
from lucid._native import extension, use_allocator

ONES = np.ones(5, np.float32)


def in_own_context(function):
    def run():
        use_allocator()
        return function()

    return contextvars.Context().run(run)


def test_every_native_kernel_has_a_twin():
    named = set()
    for module in pkgutil.walk_packages(twins.__path__, f"{twins.__name__}."):
        members = vars(importlib.import_module(module.name)).values()
        named |= {member.__name__ for member in members if hasattr(member, "twin")}
    undocumented = {name for name, f in vars(extension).items() if callable(f) and not f.__doc__}
    assert undocumented - named == set()


@pytest.mark.parametrize(
    "value",
    [
        np.ones(5, np.float16),
        np.ones(5, np.complex64),
        np.ones(5, ">f4"),
        np.ones(5, object),
        np.zeros(21, np.uint8)[1:].view(np.float32),
        np.ones(5, "f4,u1")["f0"],
        np.ones((1,) * 9, np.float32),
        np.ma.array(ONES),
        [ONES],
        [[[[[1.0]]]]],
        "text",
        "\ud800",
        None,
        2**64,
    ],
    ids=range(14),
)
def test_kernels_decline_what_they_cannot_index(value):
    assert extension.elementwise_add(ONES, value) is NotImplemented


def test_kernels_do_not_write_where_they_may_not():
    read_only = ONES.copy()
    read_only.flags.writeable = False
    overlapping = np.lib.stride_tricks.as_strided(ONES.copy(), (5,), (0,))
    for total in (read_only, overlapping, np.ones(4, np.float32)):
        assert extension.add_into(total, ONES) is NotImplemented


def test_errors_name_the_kernel():
    with pytest.raises(TypeError, match="elementwise_add: 1 is the wrong number"):
        extension.elementwise_add(ONES)
    with pytest.raises(MemoryError, match="elementwise_exp"):
        extension.elementwise_exp(np.broadcast_to(np.float32(1), 2**58))
    column = np.broadcast_to(np.float32(1), (2**40, 1))
    with pytest.raises(ValueError, match="elementwise_add: array is too big"):
        extension.elementwise_add(column, column.T)


def test_twins_can_be_selected():
    with running_on("numpy"):
        assert extension.elementwise_exp(ONES) is NotImplemented
    assert extension.elementwise_exp(ONES).shape == (5,)
    with pytest.raises(ValueError, match="'mmx' is not among"), running_on("mmx"):
        pass


def threaded_work(x):
    return extension.sum_over(extension.elementwise_tanh(x), 0, False)


@pytest.fixture
def matrix(rng):
    return rng.standard_normal((2000, 50), np.float32)


def test_results_repeat_exactly_under_concurrent_callers(matrix, set_threads):
    set_threads(4)
    expected = threaded_work(matrix)
    with ThreadPoolExecutor(4) as callers:
        for result in callers.map(threaded_work, [matrix] * 200):
            assert np.array_equal(result, expected)


def test_the_pool_can_be_resized_while_in_use(matrix, set_threads):
    def resize_and_work(count):
        set_threads(count)
        return threaded_work(matrix)

    expected = np.tanh(matrix, dtype=float).sum(0)
    with ThreadPoolExecutor(3) as callers:
        for result in callers.map(resize_and_work, [1, 5, 2, 9, 3] * 10):
            np.testing.assert_allclose(result, expected, atol=1e-4)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.skipif("QEMU_LD_PREFIX" in os.environ, reason="qemu cannot fork a threaded process")
def test_a_child_forked_in_the_middle_of_a_kernel_can_run_kernels(matrix, set_threads):
    set_threads(3)
    expected = threaded_work(matrix)
    with ThreadPoolExecutor(1) as background, warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        background.map(threaded_work, [matrix] * 100)
        child = os.fork()
        if child == 0:
            try:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(120)
                os._exit(int(not np.array_equal(threaded_work(matrix), expected)))
            finally:
                os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def thread_states():
    states = []
    for thread in os.listdir("/proc/self/task"):
        with open(f"/proc/self/task/{thread}/stat") as file:
            name, _, rest = file.read().partition("(")[2].rpartition(")")
        if name == "lucid-worker":
            states.append(rest.split()[0])
    return states


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc")
def test_idle_workers_sleep(matrix, set_threads):
    set_threads(3)
    threaded_work(matrix)
    for _ in range(1000):
        time.sleep(0.01)
        if thread_states() == ["S", "S"]:
            return
    pytest.fail(f"the workers' states are {thread_states()}")


def test_the_allocator_stays_in_its_context():
    name_of = np._core.multiarray.get_handler_name
    assert name_of(in_own_context(lambda: np.ones(3))) == "lucid"
    assert name_of(np.ones(3)) == "default_allocator"


@pytest.mark.parametrize("size", [0, 1, 17, 1000, 3_000_000])
def test_buffers_are_aligned_and_zeros_are_zero(size):
    def dirty_then_zeros():
        np.full(size, 7, np.float32)
        return np.zeros(size, np.float32)

    zeros = in_own_context(dirty_then_zeros)
    assert zeros.ctypes.data % 64 == 0
    assert not zeros.any()


def test_a_kernels_result_is_an_ordinary_array():
    tracemalloc.start()
    try:
        result = extension.elementwise_add(np.arange(100_000, dtype=np.float32), 1)
        assert tracemalloc.get_traced_memory()[0] >= result.nbytes
    finally:
        tracemalloc.stop()
    result.resize(200_000, refcheck=False)
    assert result.base is None
    assert (result[99_999], result[100_000]) == (100_000, 0)


def test_memory_is_returned_and_the_cache_is_bounded():
    extension.empty_cache()
    before = extension.memory_usage()["live"]
    for megabytes in range(1, 60):
        in_own_context(lambda size=megabytes << 20: np.empty(size, np.uint8))
    usage = extension.memory_usage()
    assert usage["live"] <= before
    assert usage["cached"] <= min(usage["cache_limit"], before // 2 + (110 << 20))
    extension.empty_cache()
    assert extension.memory_usage()["cached"] == 0


IN_A_CONTAINER = """
import builtins, io
import numpy as np

FILES = {"/proc/self/cgroup": b"0::/", "/sys/fs/cgroup/memory.max": b"%d" % (256 << 20)}
def pretend(path, *args, real=open, **kwargs):
    text = FILES.get(str(path).replace("//", "/"))
    return io.BytesIO(text) if text else real(path, *args, **kwargs)
builtins.open = pretend

from lucid._native import extension, use_allocator
use_allocator()
blocks = [np.empty(1 << 20, np.uint8) for _ in range(100)]
del blocks
print(extension.memory_usage()["cached"] >> 20)
"""


@pytest.mark.skipif("QEMU_LD_PREFIX" in os.environ, reason="qemu cannot start another Python")
def test_the_cache_keeps_to_an_eighth_of_a_containers_memory():
    cached = subprocess.check_output([sys.executable, "-c", IN_A_CONTAINER], timeout=60)
    assert int(cached) == (32 if extension.memory_usage()["cache_limit"] else 0)


def test_each_kernel_is_in_the_file_or_folder_of_its_twin():
    package = Path(lucid.__file__).parent
    sources = package / "_native" / "src" / "kernels"
    for source in sources.rglob("*.cpp"):
        family = source.relative_to(sources).parts[0].removesuffix(".cpp")
        twins = (package / "_backend" / "twins" / f"{family}.py").read_text("utf-8")
        for name in re.findall(r"^[A-Z]+_KERNEL\((\w+)", source.read_text("utf-8"), re.MULTILINE):
            assert f"def {name}(" in twins, source
