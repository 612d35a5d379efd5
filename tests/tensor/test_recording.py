"""Everything passes `record`, and its native twin does what the Python does."""

import sys
from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from ops.test_table import NAMES, drawn, exact, inexact

import lucid
from lucid import _native, autograd, nn
from lucid._graph import write_log
from lucid._graph.modes import Observer
from lucid._tensor import recording
from lucid.autograd._plan import ancestors


class Witness(Observer):
    """Notes what it is shown, and whether something that it wraps is running."""

    def __init__(self):
        self.names, self.written, self.made, self.depth = [], [], [], 0

    def _inside(self, run):
        self.depth += 1
        try:
            return run()
        finally:
            self.depth -= 1

    def forward(self, op, args, run):
        self.names.append(op.name())
        self.written += args[: op._targets]
        self.made.append(self._inside(run))
        return self.made[-1]

    def backward(self, node, grad, run):
        self.names.append(f"{node.name()} backward")
        return self._inside(run)

    def collect(self, nodes, grads, run):
        return self._inside(run)


def test_one_observer_sees_all_of_a_training_step(rng):
    model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(inplace=True))
    model.extend([nn.Dropout(0.5), nn.Linear(8, 3)])
    optimizer, witness, unseen = lucid.optim.Adam(model.parameters()), Witness(), []

    def step():
        for _ in range(2):  # the second adds to each `.grad`
            nn.functional.cross_entropy(model(lucid.randn(6, 4)), lucid.arange(6) % 3).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1e-3)
        optimizer.step()

    def spy(frame, event, called):
        """Catch kernels, their twins, the array namespace and the write log running unwrapped."""
        if event == "c_call":
            computes = (
                called.__name__ == "kernel"
                or getattr(_native.extension, called.__name__, None) is called
            )
        else:
            path = frame.f_code.co_filename
            computes = event == "call" and ("twins" in path or path.endswith("numpy_xp.py"))
            computes |= frame.f_code is write_log.log_write.__code__ and event == "call"
        touches_no_values = getattr(called, "__name__", "") in ("use_allocator", "add_ancestors")
        if computes and not witness.depth and not touches_no_values:
            unseen.append(called or frame.f_code)

    before = {name: value.clone() for name, value in model.state_dict().items()}
    with witness:
        sys.setprofile(spy)
        try:
            step()
        finally:
            sys.setprofile(None)
    assert unseen == []
    assert {"Draw", "Full", "Dropout", "BatchNorm backward", "TotalNorm", "Adam.step"} <= {
        *witness.names
    }
    state = [t for entry in optimizer.state.values() for t in entry.values() if lucid.is_tensor(t)]
    changed = [*model.parameters(), *model.buffers(), *state, *(p.grad for p in model.parameters())]
    assert {*map(id, changed)} <= {*map(id, witness.written)}
    assert {*map(id, state)} <= {*map(id, witness.made)}
    assert not any(lucid.equal(before[name], now) for name, now in model.state_dict().items())


def graph_of(results):
    """Describe every node, with all that a rule or the walk can read of it."""
    nodes = ancestors([y._history for y in results if y.requires_grad])
    places = {None: None} | {node: place for place, node in enumerate(nodes)}
    return [
        (
            node.name(),
            node.shape,
            node.dtype,
            node.complex,
            [places[parent] for parent in node.parents],
            node.op and node.op.needs_input_grad,
            [np.asarray(v).tobytes() if type(v) is np.ndarray else type(v) for v in node.saved],
        )
        for node in nodes
    ]


@pytest.mark.parametrize("name", NAMES)
def test_the_native_twin_records_what_python_does(name, rng):
    def outcome(row, tensors, observers, tracked):
        tensors = [x.clone() for x in tensors]
        leaves = [x.requires_grad_() for x in inexact(tensors)[:tracked]]
        with observers:  # the twin declines every call while there is an observer
            results = row.call(*tensors)
        graph, live = graph_of(results), [y for y in results if y.requires_grad]
        seeds = [lucid.ones_like(y) for y in live]
        differentiable = live and "flat" not in row.flags
        grads = autograd.grad(live, leaves, seeds, materialize_grads=True) if differentiable else ()
        facts = [(y.dtype, y.stride(), y._alias is None) for y in results]
        return [*map(exact, (*results, *grads))], (graph, facts)

    for row in NAMES[name]:
        for dtype, tracked in ((lucid.float32, None), (lucid.float64, 1), (lucid.float32, 0)):
            tensors = drawn(row, rng, dtype, "cpu")
            native, plain = (outcome(row, tensors, o, tracked) for o in (nullcontext(), Observer()))
            assert native[1] == plain[1], row
            for ours, theirs in zip(native[0], plain[0], strict=True):
                assert_array_equal(ours, theirs, str(row), strict=True)


@pytest.mark.parametrize("mode", ["vmap", "jvp", "vmap of jvp"])
def test_the_native_twin_records_wrapped_arrays_as_python_does(mode):
    def function(x):
        y = (x.reshape(2, 3).T @ x.reshape(2, 3)).tanh()
        y[0] *= y.argmax(0)
        return lucid.cat([y.sort(1).values.flatten(), lucid.fft.fft(x).abs(), x[1::2].double()])

    def pushed(x):
        return lucid.func.jvp(function, (x,), (x.cos(),))[1]

    def outcome(observers):
        x = lucid.linspace(-1, 2, 12).reshape(2, 6).requires_grad_()
        with observers:
            y = (
                pushed(x[0])
                if mode == "jvp"
                else lucid.vmap(pushed if "jvp" in mode else function)(x)
            )
        return graph_of([y]), y.tolist(), autograd.grad(y.sum(), x).tolist()

    assert outcome(nullcontext()) == outcome(Observer())


def test_the_twin_takes_the_plain_case_and_declines_the_rest():
    def reaches_python(work):
        seen = []
        sys.setprofile(lambda frame, *_: seen.append(frame.f_code))
        try:
            work()
        finally:
            sys.setprofile(None)
        return recording.record_in_python.__code__ in seen

    x, half = lucid.ones(2, 2, requires_grad=True), lucid.ones(2, dtype=lucid.float16)
    assert reaches_python(lambda: (x @ x.T * 2).tanh().sum()) == (_native.extension is None)
    assert reaches_python(lambda: lucid.vmap(lucid.tanh)(x)) == (_native.extension is None)
    assert reaches_python(lambda: x + half)
    with Observer():
        assert reaches_python(x.tanh)
