"""Ctrl-C at any moment leaves the grad mode as it was."""

import itertools
import linecache
import sys

import pytest

import lucid
from lucid import autograd, nn
from lucid._graph.modes import state
from lucid.utils.checkpoint import checkpoint


def leaf():
    return lucid.tensor([1.0, 2.0], requires_grad=True)


def test_an_interrupt_at_any_line_of_backward_leaves_recording_on():
    for stop in range(1, 200):
        loss, lines = (leaf() * 2).sum(), []

        def interrupt(frame, event, _, lines=lines, stop=stop):
            lines += [event] * (event == "line")
            if event == "line" and len(lines) == stop:
                raise KeyboardInterrupt
            return interrupt

        try:
            sys.settrace(interrupt)
            loss.backward()
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(None)
        recording = lucid.is_grad_enabled()
        lucid.set_grad_enabled(True)
        assert recording, f"after an interrupt at line {stop}"


class Double(autograd.Function):
    forward = staticmethod(lambda ctx, x: x * 2)
    backward = staticmethod(lambda ctx, grad: grad * 2)


def stepped(optimizer):
    w = leaf()

    def closure():
        w.grad, loss = None, w.square().sum()
        loss.backward()
        return loss

    optimizer([w]).step(closure)


def clipped(clip):
    w = leaf()
    w.grad = lucid.ones(2)
    clip([w], 0.1)


WORK = {
    "grad": lambda: autograd.grad((x := leaf()) * 2, x),
    "Function": lambda: Double.apply(leaf()),
    "checkpoint": lambda: checkpoint(lucid.sin, leaf()).backward(),
    "decorator": lucid.no_grad()(lambda: None),
    "Adam": lambda: stepped(lucid.optim.Adam),
    "L-BFGS": lambda: stepped(lambda weights: lucid.optim.LBFGS(weights, max_iter=1)),
    "clipping": lambda: clipped(nn.utils.clip_grad_norm_),
    "clamping": lambda: clipped(nn.utils.clip_grad_value_),
    "init": lambda: nn.init.normal_(leaf()),
    "sample": lambda: lucid.distributions.Normal(0.0, 1.0, validate_args=False).sample(),
}


@pytest.mark.parametrize("name", WORK)
def test_an_interrupt_where_the_mode_changes_leaves_all_as_it_was(name):
    def run(stop):
        """Interrupt the `stop`-th line that could switch the mode. Return whether there is one."""
        lines = itertools.count(1)

        def interrupt(frame, event, _):
            source = linecache.getline(frame.f_code.co_filename, frame.f_lineno)
            switches = frame.f_code.co_filename.endswith("modes.py") or "_grad(" in source
            if event == "line" and switches and next(lines) == stop:
                raise KeyboardInterrupt
            return interrupt

        try:
            sys.settrace(interrupt)
            WORK[name]()
        except KeyboardInterrupt:
            return True
        finally:
            sys.settrace(None)
        return False

    for stop in itertools.takewhile(run, itertools.count(1)):
        found = state.recording, state.observers, state.walk
        state.recording = True
        assert found == (True, (), None), f"after an interrupt at line {stop}"
    assert stop > 3


def test_a_mode_for_a_with_block_does_not_change_before_the_block_begins():
    class Interrupted(lucid.set_grad_enabled):
        def __enter__(self):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), Interrupted(False):
        pass
    assert lucid.is_grad_enabled()
