"""`backward` and `grad`: what runs, what is kept, and what is refused."""

import gc
import sys
import threading
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lucid
from lucid import autograd


def leaf(values, device="cpu"):
    return lucid.tensor(values, requires_grad=True, device=device)


class Logged(lucid.Operation):
    """Doubles its input, and notes each run of its rule."""

    saves = ()

    def __init__(self, log, label):
        self.log, self.label = log, label

    def forward(self, xp, x):
        return x * 2

    def __grad__(self, xp, grad):
        self.log.append(self.label)
        return (grad * 2,)


class TestGrad:
    def test_sums_over_outputs_with_their_seeds(self, device):
        x = leaf([1.0, 2.0], device)
        seeds = [lucid.tensor([1.0, -1.0], device=device), 3]
        assert autograd.grad([x * x, x.sum()], x, seeds).tolist() == [5, -1]

    def test_takes_one_output_twice_and_an_output_that_feeds_another(self):
        x = leaf(3.0)
        y = x * x
        assert autograd.grad([y, y, y * x], x).item() == 6 + 6 + 27

    def test_takes_intermediates_and_outputs_as_inputs(self, device):
        x = leaf(3.0, device)
        h = x * x
        y = h * x
        assert [g.item() for g in autograd.grad(y, [x, h, y])] == [27, 3, 1]

    def test_gives_separate_results_for_a_repeated_input(self):
        x = leaf([1.0])
        first, second = autograd.grad(x * 2, [x, x])
        first += 1
        assert second.tolist() == [2]

    def test_result_does_not_share_the_seed(self):
        x, seed = leaf([1.0]), lucid.ones(1)
        autograd.grad(x + 0, x, seed).zero_()
        assert seed.tolist() == [1]

    def test_unused_inputs(self):
        x, unused = leaf(1.0), leaf([1.0, 1.0])
        y = x * x
        with pytest.raises(RuntimeError, match=r"input 1 \(shape \(2,\)\).*allow_unused"):
            autograd.grad(y, [x, unused])
        assert autograd.grad(y, [x, unused], allow_unused=True, retain_graph=True)[1] is None
        assert autograd.grad(y, unused, materialize_grads=True).tolist() == [0, 0]

    def test_runs_only_the_nodes_between_outputs_and_inputs(self):
        log, a, b = [], leaf(1.0), leaf(1.0)
        middle = Logged(log, "below")(a)
        y = Logged(log, "above")(middle) + Logged(log, "beside")(b)
        assert autograd.grad(y, middle).item() == 2
        assert log == ["above"]

    @pytest.mark.parametrize("order", range(1, 7))
    def test_derivatives_of_any_order(self, order, device):
        x = leaf(0.3, device)
        y = x.exp() * x.sin()
        for _ in range(order):
            y = autograd.grad(y, x, create_graph=True)
        assert_allclose(y.item(), ((1 + 1j) ** order * np.exp(0.3 + 0.3j)).imag, rtol=1e-5)

    def test_differentiates_with_respect_to_the_seed(self):
        x, seed = leaf([1.0, 2.0]), leaf([1.0, 1.0])
        slope = autograd.grad(x**3, x, seed, create_graph=True)
        assert autograd.grad(slope, seed).tolist() == [3, 12]

    def test_works_inside_no_grad(self):
        x = leaf(2.0)
        y = x**3
        with lucid.no_grad():
            slope = autograd.grad(y, x, create_graph=True)
            assert not lucid.is_grad_enabled()
        assert autograd.grad(slope, x).item() == 12

    @pytest.mark.parametrize(
        "call, error, message",
        [
            (lambda x: autograd.grad(x.detach(), x), RuntimeError, "output 0 .* does not require"),
            (
                lambda x: autograd.grad(x * x, x.detach()),
                RuntimeError,
                "input 0 .* does not require",
            ),
            (lambda x: autograd.grad(x * x, []), ValueError, "inputs is empty"),
            (lambda x: autograd.grad(x * x, [x, 3]), TypeError, "item 1 of inputs is int"),
            (lambda x: autograd.grad(1.0, x), TypeError, "got float"),
            (lambda x: (x * x).backward(lucid.ones(3)), RuntimeError, r"\(3,\), but .* \(2,\)"),
            (lambda x: autograd.grad([x, x], x, [x]), RuntimeError, "1 seed gradients for 2"),
            (lambda x: (x * 1j).backward(), RuntimeError, "complex output"),
        ],
    )
    def test_bad_arguments(self, call, error, message):
        with pytest.raises(error, match=message):
            call(leaf([1.0, 2.0]))


class TestBackward:
    def test_accumulates_in_place(self, device):
        x = leaf([1.0, 2.0], device)
        (x * x).sum().backward()
        held = x.grad
        x.sum().backward()
        assert x.grad is held and held.tolist() == [3, 5]

    def test_inputs_limit_who_gets_a_gradient(self):
        a, b = leaf(2.0), leaf(3.0)
        h = a * b
        (h * b).backward(inputs=[a, h])
        assert (a.grad.item(), h.grad.item(), b.grad) == (9, 3, None)

    def test_second_pass_needs_retain_graph(self, device):
        x = leaf(2.0, device)
        y = x.sin()
        y.backward(retain_graph=True)
        y.backward()
        with pytest.raises(lucid.BackwardError, match=r"Sin.*retain_graph=True"):
            y.backward()
        assert_allclose(x.grad.item(), 2 * np.cos(2), rtol=1e-6)

    def test_create_graph_tracks_grad(self):
        x = leaf(2.0)
        (x**3).backward(create_graph=True)
        assert autograd.grad(x.grad, x).item() == 12

    @pytest.mark.parametrize("dtype", [lucid.float16, lucid.bfloat16, lucid.float32])
    def test_a_gradient_has_the_dtype_of_its_input(self, dtype, device):
        x = lucid.tensor([1.5], dtype=dtype, device=device, requires_grad=True)
        (x * lucid.tensor([2.0], device=device)).backward()
        assert (x.grad.dtype, x.grad.tolist()) == (dtype, [2])

    def test_crosses_devices(self, device):
        x = leaf([1.0, 2.0])
        (x.to(device) ** 2).sum().cpu().backward()
        assert (x.grad.device, x.grad.tolist()) == ("cpu", [2, 4])

    def test_a_gradient_can_be_written_although_it_came_from_a_broadcast(self):
        x = leaf([1.0, 2.0])
        x.sum().backward()
        x.grad[0] = 5
        assert x.grad.tolist() == [5, 1]

    def test_complex_gradients_follow_pytorchs_convention(self):
        z = leaf([1 + 2j])
        (z * z).real.backward()  # x² - y², whose gradient is 2x - 2yi
        assert z.grad.tolist() == [2 - 4j]

    def test_a_frozen_leaf_gets_nothing(self):
        a, b = leaf(2.0), leaf(3.0)
        y = a * b
        a.requires_grad_(False)
        y.backward()
        assert (a.grad, b.grad.item()) == (None, 2)

    def test_threads_build_and_walk_their_own_graphs(self):
        xs = [leaf(float(n)) for n in range(4)]

        def work(x):
            for _ in range(200):
                (x * x).backward()

        threads = [threading.Thread(target=work, args=(x,)) for x in xs]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert [x.grad.item() for x in xs] == [0, 400, 800, 1200]

    def test_leaves_the_users_numpy_error_state_alone(self):
        x = leaf([0.0])
        with np.errstate(all="raise"):
            x.double().log().backward()
            assert np.geterr()["divide"] == "raise"
        assert x.grad.tolist() == [np.inf]


class TestHooks:
    def test_see_the_whole_gradient_once_and_may_replace_it(self, device):
        x, seen = leaf([1.0], device), []
        h = x * 3
        h.register_hook(lambda grad: seen.append(grad.tolist()))
        h.register_hook(lambda grad: grad * 10)
        (h + h * h).backward()
        assert (seen, x.grad.tolist()) == ([[7]], [210])

    def test_writing_to_the_gradient_spares_other_branches(self):
        a, b = leaf([1.0]), leaf([1.0])
        h = a * 1
        h.register_hook(lambda grad: grad.zero_())
        (b * 1 + h).backward()
        assert (a.grad.tolist(), b.grad.tolist()) == ([0], [1])

    def test_apply_to_grad_and_are_differentiated(self):
        x = leaf(2.0)
        h = x * x
        h.register_hook(lambda grad: grad * x)
        slope = autograd.grad(h, x, create_graph=True)
        assert (slope.item(), autograd.grad(slope, x).item()) == (8, 8)

    def test_must_keep_the_shape(self):
        x = leaf([1.0])
        x.register_hook(lambda grad: grad.expand(2))
        with pytest.raises(RuntimeError, match=r"a hook changed .* \(1,\) .* \(2,\)"):
            x.backward()

    def test_a_leaf_finishes_right_after_its_last_consumer(self):
        log, early, late = [], leaf(1.0), leaf(1.0)
        late.register_post_accumulate_grad_hook(lambda t: log.append(t.grad.item()))
        Logged(log, "second")(Logged(log, "first")(early) * late).backward()
        assert log == ["second", 4, "first"]

    def test_may_run_a_backward_of_their_own(self):
        x, other = leaf(1.0), leaf(3.0)
        inner = other * other
        x.register_hook(lambda grad: grad * autograd.grad(inner, other))
        (x * 2).backward()
        assert x.grad.item() == 12


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("no_collector")
class TestMemory:
    def test_saved_values_go_while_backward_still_runs(self):
        x, alive = leaf([1.0, 2.0]), []
        first = x * 2
        second = first.exp()
        saved = weakref.ref(second._data)
        y = second.sum()
        del second
        first.register_hook(lambda grad: alive.append(saved() is not None))
        y.backward()
        assert alive == [False]

    def test_graphs_with_views_writes_and_hooks_need_no_collector(self):
        x = leaf([1.0, 2.0])
        h = x.exp().clone()
        h[0].mul_(2)
        h.register_hook(lambda tensor, grad: None)
        h.retain_grad()
        slope = autograd.grad(h.tanh().sum(), x, create_graph=True)
        nodes = [weakref.ref(t.grad_fn) for t in (h, slope)]
        del h, slope
        assert [node() for node in nodes] == [None, None]

    def test_a_million_nodes_run_backward_and_can_be_dropped(self):
        x = leaf(0.0)
        y = x + 1
        first = weakref.ref(y.grad_fn)
        for _ in range(1_000_000):
            y = y + 1
        y.backward(retain_graph=True)
        assert x.grad.item() == 1
        del y
        assert first() is None

    @pytest.mark.parametrize("step", ["view", "write", "diamond"])
    def test_work_is_linear_in_the_size_of_the_graph(self, step):
        def calls(length):
            count = 0

            def counter(frame, event, arg):
                nonlocal count
                count += 1

            x = leaf([1.0, 2.0])
            y = x.clone()
            sys.setprofile(counter)
            try:
                for _ in range(length):
                    if step == "write":
                        y[0] = y[1] + 1
                    else:
                        y = y[::-1] if step == "view" else (y + y) / 2
                y.backward()
            finally:
                sys.setprofile(None)
            return count

        assert calls(800) < 4.2 * calls(200)


def test_running_out_of_memory_in_backward_is_a_memory_error():
    x = lucid.ones(1, requires_grad=True)
    y = x.expand(2**58)[:1].sum()
    with pytest.raises(MemoryError, match="backward of") as caught:
        y.backward()
    assert isinstance(caught.value, lucid.BackwardError)
