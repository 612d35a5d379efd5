"""Ctrl-C at any moment leaves the grad mode as it was."""

import sys

import lucid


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
