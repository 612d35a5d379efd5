"""Switching recording on and off."""

import pytest

import lucid


def records():
    return (lucid.ones(1, requires_grad=True) * 2).requires_grad


def test_blocks_nest_and_restore_after_an_error():
    with pytest.raises(KeyError), lucid.no_grad():
        with lucid.enable_grad():
            assert records()
        assert not records()
        raise KeyError
    assert records()


@pytest.mark.parametrize(
    "decorator",
    [
        lucid.no_grad,
        lucid.no_grad(),
        lucid.inference_mode(),
        lambda f: lucid.set_grad_enabled(False)(f),
    ],
)
def test_decorators(decorator):
    decorated = decorator(records)
    assert records() and not decorated() and records()


def test_a_decorated_generator_restores_the_mode_at_each_yield():
    @lucid.no_grad()
    def steps():
        yield records()
        yield records()

    assert [(inside, records()) for inside in steps()] == [(False, True)] * 2


def test_set_grad_enabled_acts_as_a_call():
    try:
        lucid.set_grad_enabled(False)
        assert not records()
    finally:
        lucid.set_grad_enabled(True)
