"""How long a graph lives, and whose grad mode it follows."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from checking import check, wide_leaf

import lucid


def test_backward_through_a_deep_graph():
    """Depth: walking the graph must not recurse, nor revisit shared nodes."""
    x = y = wide_leaf(0.0)
    for _ in range(10_000):
        y = (y + y) * 0.5 + 1
    y.backward()
    check(y, 10_000)
    check(x.grad, 1)


def test_saved_buffers_are_freed_without_the_cycle_collector():
    """Leaks: saved inputs go as soon as backward has run or the result is dropped."""
    weight = wide_leaf([0.1, 0.2])

    def forward():
        batch = np.ones(2)
        return (lucid.from_numpy(batch) * weight).exp().sum(), weakref.ref(batch)

    gc.disable()
    try:
        loss, batch_ref = forward()
        loss.backward()
        assert batch_ref() is None

        loss, batch_ref = forward()
        del loss
        assert batch_ref() is None
    finally:
        gc.enable()


def test_grad_mode_belongs_to_one_thread():
    """Threads: switching gradients off in one thread leaves the others recording."""
    x = wide_leaf(1.0)

    def records():
        return (x * 2).requires_grad

    with ThreadPoolExecutor(max_workers=1) as pool:
        with lucid.no_grad():
            assert pool.submit(records).result()
            assert not records()
        pool.submit(lucid.set_grad_enabled, False).result()
        try:
            assert records()
            assert not pool.submit(records).result()
        finally:
            pool.submit(lucid.set_grad_enabled, True).result()
