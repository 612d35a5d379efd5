"""Activation checkpointing."""

import collections
import contextlib
import copy
import weakref

import pytest

import lucid
from lucid import autograd, nn
from lucid.nn.utils import parametrizations, parametrize
from lucid.testing import assert_close, check_gradients
from lucid.utils.checkpoint import checkpoint, checkpoint_sequential


def network(device="cpu"):
    layers = nn.Linear(3, 8), nn.Dropout(0.5), nn.GELU(), nn.LayerNorm(8), nn.Linear(8, 2)
    return nn.Sequential(*layers).to(device)


@pytest.mark.parametrize(
    "run",
    [
        checkpoint,
        lambda model, x: checkpoint_sequential(model, 2, x),
        lambda model, x: checkpoint(lambda x: model[3:](checkpoint(model[:3], x)), x),
    ],
    ids=["whole", "sequential", "nested"],
)
def test_replays_dropout_and_leaves_the_random_stream_alone(run, device, rng):
    model, x = network(device), lucid.randn(4, 3, device=device)

    def gradients(run):
        lucid.manual_seed(1)
        loss = run(model, x).square().sum()
        lucid.rand(5)
        return autograd.grad(loss, model.parameters()), lucid.rand(2)

    assert_close(gradients(run), gradients(lambda model, x: model(x)), rtol=0, atol=0)


def test_drops_activations_and_recomputes_once():
    memory = []

    def block(x):
        hidden = x.exp()
        memory.append(weakref.ref(hidden._data))
        return hidden.sin().cos()

    y = checkpoint(block, lucid.ones(3, requires_grad=True))
    assert memory[0]() is None
    y.backward()
    assert [ref() for ref in memory] == [None, None]


def test_higher_derivatives_and_keyword_arguments(rng):
    def block(x, *, y):
        return {"a": (x * y).sin(), "b": x.exp().tanh()}

    check_gradients(lambda x, y: checkpoint(block, x, y=y), lucid.rand(2), lucid.rand(2), order=3)


def test_batch_norm_gives_the_plain_gradient(rng):
    model, x = nn.Sequential(nn.BatchNorm1d(3), nn.Tanh()), lucid.randn(5, 3, requires_grad=True)
    assert_close(autograd.grad(checkpoint(model, x), x), autograd.grad(model(x), x))


class Stateful(nn.Module):
    """A layer whose result depends on a buffer, which `change` updates in each call."""

    def __init__(self, change):
        super().__init__()
        self.change, self.linear = change, nn.Linear(3, 3)
        self.level, self.count = nn.Buffer(lucid.ones(3)), nn.Buffer(lucid.tensor(1))

    def forward(self, x):
        y = (self.linear(x) * self.level.clone()).sin() * int(self.count)
        self.change(self, x.detach().mean(0))
        return y * self.level.clone()


class SetUpOnce(nn.Module):
    """Initializes itself from its first batch, behind a plain flag."""

    def __init__(self):
        super().__init__()
        self.ready, self.scale = False, nn.Parameter(lucid.ones(3))
        self.table = nn.Buffer(lucid.ones(1))

    def forward(self, x):
        if not self.ready:
            self.scale.data.mul_(x.detach().std(0))
            self.ready, self.table = True, lucid.cat([self.table] * 3).cumsum(0)
        return (x * self.scale * self.table).sin()


LAYERS = {
    "batch norm": lambda: nn.BatchNorm1d(3),
    "cumulative batch norm": lambda: nn.BatchNorm1d(3, momentum=None),
    "spectral hook": lambda: nn.utils.spectral_norm(nn.Linear(3, 3)),
    "spectral parametrization": lambda: parametrizations.spectral_norm(nn.Linear(3, 3)),
    "weight norm": lambda: nn.utils.weight_norm(nn.Linear(3, 3)),
    "in place": lambda: Stateful(lambda m, new: m.level.mul_(0.5).add_(new)),
    "through data": lambda: Stateful(lambda m, new: m.level.data.lerp_(new, 0.5)),
    "one element": lambda: Stateful(lambda m, new: m.level.__setitem__(1, new[0])),
    "assigned": lambda: Stateful(lambda m, new: setattr(m, "level", m.level + new)),
    "data assigned": lambda: Stateful(lambda m, new: setattr(m.level, "data", m.level.data + new)),
    "counted": lambda: Stateful(lambda m, new: m.count.fill_(int(m.count) + 1)),
    "set up once": SetUpOnce,
    "lazy linear": lambda: nn.LazyLinear(3),
    "lazy batch norm": nn.LazyBatchNorm1d,
}
RUNS = {
    "plain": checkpoint,
    "unchecked": lambda layer, x: checkpoint(layer, x, determinism_check="none"),
    "nested": lambda layer, x: checkpoint(lambda x: checkpoint(layer, x * 1).clone(), x),
}


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_with_state_trains_as_without_a_checkpoint(name, run, device, rng):
    def train(run):
        lucid.manual_seed(0)
        layer, seen = LAYERS[name]().to(device), []
        x = lucid.randn(5, 3, device=device, requires_grad=True)
        for _ in range(2):
            loss = run(layer, run(layer, x).tanh()).sin().sum()
            seen.append(autograd.grad(loss, [x, *layer.parameters()]))
            seen.append(copy.deepcopy(dict(layer.state_dict())))
        return seen

    assert_close(train(RUNS[run]), train(lambda layer, x: layer(x)), rtol=0, atol=0)


def test_a_tensor_outside_any_module_is_written_once(device):
    total, x = lucid.ones(2, device=device), lucid.ones(2, device=device, requires_grad=True)
    alias = total[:1]

    def block(x):
        y = (x * alias.clone()).exp()
        total.add_(1)
        return y

    assert_close(autograd.grad(checkpoint(block, x), x), x.detach().exp())
    assert (total.tolist(), alias.tolist()) == ([2, 2], [2])


def test_a_buffer_saved_before_its_update_survives_the_second_run():
    level, x = lucid.tensor([2.0]), lucid.ones(1, requires_grad=True)
    y = checkpoint(lambda x: (x * level, level.add_(1))[0], x)
    assert (autograd.grad(y, x).item(), level.item()) == (2, 3)


@pytest.mark.parametrize(
    "change",
    [
        lambda m: m[0].weight.add_(1),
        lambda m: m[1].running_var.mul_(4),
        lambda m: setattr(m[1], "running_var", m[1].running_var * 4),
        lambda m: setattr(m[0].weight, "data", m[0].weight * 2),
        lambda m: m.requires_grad_(False),
    ],
    ids=["weight", "buffer", "assigned", "data", "frozen"],
)
def test_the_second_run_does_not_see_a_later_change(change, device, rng):
    model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Tanh()).to(device).eval()
    x = lucid.randn(4, 3, device=device, requires_grad=True)
    expected, y = autograd.grad(model(x), x), checkpoint(model, x)
    with lucid.no_grad():
        change(model)
    changed = copy.deepcopy(model.state_dict())
    assert_close(autograd.grad(y, x), expected)
    assert_close(model.state_dict(), changed)


def test_a_residual_added_in_place(device, rng):
    layer, x = network(device)[:1], lucid.randn(4, 3, device=device, requires_grad=True)

    def gradient(run):
        hidden = x * 2
        hidden += run(lambda h: layer(h).sin()[:, :3], hidden)
        return autograd.grad(hidden.square(), x)

    assert_close(gradient(checkpoint), gradient(lambda block, h: block(h)))


def test_a_function_that_writes_to_its_argument(device, rng):
    x = lucid.randn(4, device=device, requires_grad=True)

    def gradient(run):
        hidden = x * 2
        return autograd.grad(run(lambda h: h.mul_(3).sin(), hidden) + hidden, x)

    assert_close(gradient(checkpoint), gradient(lambda block, h: block(h)))


def test_around_vmap_and_forward_mode(rng):
    layer, x = nn.Linear(2, 2), lucid.randn(3, 2, requires_grad=True)

    def block(x):
        return lucid.func.jvp(lucid.func.vmap(lambda row: layer(row).sin()), (x,), (x,))[1]

    assert_close(autograd.grad(checkpoint(block, x), x), autograd.grad(block(x), x))


def test_inside_a_functional_call(rng):
    class Block(nn.Sequential):
        def forward(self, x):
            return checkpoint(super().forward, x)

    check_gradients(Block(nn.Linear(2, 2), nn.Tanh()), lucid.randn(1, 2))


@pytest.mark.parametrize("read_before", [False, True])
def test_with_a_cached_parametrization(read_before, rng):
    def gradient(run):
        lucid.manual_seed(0)
        layer = parametrizations.spectral_norm(nn.Linear(3, 3))
        with parametrize.cached():
            y = layer(lucid.ones(3)) if read_before else lucid.ones(3)
            for _ in range(2):
                y = run(lambda y: layer(layer(y).sin()), y)
        return autograd.grad(y, layer.parameters())

    assert_close(gradient(checkpoint), gradient(lambda block, y: block(y)))


def test_replays_a_generator_of_its_own():
    own, x = lucid.Generator(), lucid.ones(3, requires_grad=True)
    y = checkpoint(lambda x: x * lucid.rand(3, generator=own), x)
    lucid.rand(1, generator=own)
    position = own.get_state()
    assert_close((autograd.grad(y, x), own.get_state()), (y, position))


def test_a_graph_does_not_hold_the_one_before():
    layer, x = nn.utils.weight_norm(nn.Linear(2, 2)), lucid.ones(2, requires_grad=True)
    checkpoint(layer, x)
    first = weakref.ref(layer.weight)
    checkpoint(layer, x)
    assert first() is None


def test_context_fn_wraps_each_run(rng):
    log, model, x = [], network(), lucid.ones(1, 3)

    @contextlib.contextmanager
    def context(name):
        log.append(name)
        with lucid.autocast("cpu"):
            yield

    options = {"context_fn": lambda: (context(1), context(2)), "debug": True, "early_stop": False}
    y = checkpoint(model, x, use_reentrant=False, **options)
    assert (y.dtype, log) == (lucid.bfloat16, [1])
    y.backward()
    checkpoint_sequential(model[:3], 2, x, use_reentrant=False, **options).backward()
    assert log == [1, 2, 1, 2]


def test_determinism_check_and_debug():
    x, factors = lucid.ones(1, requires_grad=True), iter(lucid.tensor([[2.0], [3.0]]))
    y = checkpoint(lambda x: x * next(factors), x, determinism_check="none")
    assert autograd.grad(y, x).item() == 3
    functions = iter([lucid.sin, lucid.cos])
    with pytest.raises(lucid.BackwardError, match=r"First run: Sin\(1,\)\nSecond run: Cos"):
        checkpoint(lambda x: next(functions)(x), x, debug=True).backward()
    with pytest.raises(ValueError, match="'default' or 'none'"):
        checkpoint(lucid.sin, x, determinism_check="all")


def test_refuses_to_replay_after_a_weight_was_overwritten(rng):
    model = network()
    y = checkpoint(model, lucid.randn(4, 3))
    model[0].weight.data.add_(1)
    with pytest.raises(lucid.BackwardError, match="has been overwritten"):
        y.backward()


def test_refuses_a_replay_with_other_random_numbers(device, rng):
    x = lucid.randn(4, 3, device=device, requires_grad=True)
    y = checkpoint(network(device), x, preserve_rng_state=False)
    with pytest.raises(lucid.BackwardError, match="computed something else"):
        autograd.grad(y, x).tolist()


@pytest.mark.parametrize("box", [dict, lambda y: collections.UserDict(y=y)], ids=["dict", "other"])
def test_refuses_a_replay_that_sees_a_later_layer_of_a_loop(box, device, rng):
    y = x = lucid.randn(4, 3, device=device, requires_grad=True)
    for layer in nn.Linear(3, 3).to(device), nn.Linear(3, 3).to(device):
        y = checkpoint(lambda x: box(y=layer(x).sin()), y)["y"]  # noqa: B023
    with pytest.raises(lucid.BackwardError, match="computed something else"):
        autograd.grad(y, x).tolist()


def test_bad_segment_count():
    with pytest.raises(ValueError, match="5 steps into 6"):
        checkpoint_sequential(network(), 6, lucid.ones(3))
