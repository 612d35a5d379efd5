"""What a replay computes and leaves behind is what eager does."""

import collections
import copy
import dataclasses
import gc
import pickle
import signal
import threading
import tracemalloc
import warnings
import weakref

import numpy as np
import pytest
from compile.comparing import CALLS, assert_replayed, compared, needs_extension, replays

import lucid
from lucid import autograd, nn
from lucid._backend.twins.dispatch import instruction_sets, running_on
from lucid.nn import functional as F

pytestmark = needs_extension


def calls(function, *makers, count=CALLS):
    return [function(*[make() for make in makers]) for _ in range(count)]


def normal(*shape, **options):
    return lambda: lucid.randn(shape, **options)


def training(model, loss_of, optimizer):
    def step(*batch):
        optimizer.zero_grad()
        loss = loss_of(*batch)
        loss.backward()
        optimizer.step()
        return loss

    return step


@pytest.mark.parametrize("instruction_set", instruction_sets())
@pytest.mark.parametrize("shape", [(1, 1, 2), (3, 5, 6), (7, 33, 10), (9, 64, 130)], ids=str)
def test_fused_loops_take_any_size_and_layout(shape, instruction_set):
    def body(x, row, column, number):
        half = shape[-1] // 2
        turned = lucid.cat([-x[..., half:], x[..., :half]], -1)
        y = (x * row + turned * column).tanh() / (number.exp() + 1)
        y[:, ::2] += y.transpose(0, 1).flip(0).transpose(0, 1)[:, ::2].sigmoid()
        parts = [(y + k).sin() for k in range(20)]  # more than there are registers
        return y, sum(parts), lucid.stack([x.permute(2, 0, 1), x.permute(2, 0, 1) * 2])

    makers = normal(*shape), normal(shape[-1]), normal(shape[1], 1), normal()
    with running_on(instruction_set):
        assert_replayed(lambda wrap: calls(wrap(body), *makers, count=4))


MODELS = {
    "convolution": lambda: nn.Sequential(
        nn.Unflatten(1, (2, 4, 6)), nn.Conv2d(2, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(),
        nn.MaxPool2d(2), nn.Dropout2d(0.2), nn.Flatten(), nn.Linear(24, 5),
    ),
    "transformer": lambda: nn.Sequential(
        nn.Unflatten(1, (6, 8)), nn.TransformerEncoderLayer(8, 2, 16, batch_first=True),
        nn.Flatten(), nn.Linear(48, 5),
    ),
    "derived weights": lambda: nn.Sequential(
        nn.utils.parametrizations.weight_norm(nn.Linear(48, 9)), nn.ELU(inplace=True),
        nn.utils.parametrizations.spectral_norm(nn.Linear(9, 5)),
    ),
}  # fmt: skip


@pytest.mark.parametrize("dtype", [lucid.float32, lucid.float64], ids=str)
@pytest.mark.parametrize("name", MODELS)
def test_training_with_padded_targets(name, dtype):
    def scenario(wrap):
        model = MODELS[name]().to(dtype)
        optimizer = lucid.optim.AdamW(model.parameters())
        step = training(model, lambda x, y: F.cross_entropy(model(x), y, ignore_index=0), optimizer)
        losses = calls(wrap(step), normal(16, 48, dtype=dtype), lambda: lucid.randint(5, (16,)))
        return losses, model.state_dict(), [p.grad for p in model.parameters()], lucid.rand(2)

    assert_replayed(scenario)


@pytest.mark.parametrize("name", MODELS)
def test_a_module_with_backward_outside(name):
    def scenario(wrap):
        model = MODELS[name]()
        fast = wrap(model)
        for _ in range(CALLS):
            fast(lucid.randn(4, 48)).square().sum().backward()
        return model.state_dict(), [p.grad for p in model.parameters()]

    assert_replayed(scenario)


def test_a_second_derivative_through_dropout_in_attention():
    def body(x):
        y = F.scaled_dot_product_attention(x, x, x, dropout_p=0.5)
        return autograd.grad(autograd.grad(F.dropout(y), x, create_graph=True).square(), x)

    compared(lambda wrap: calls(wrap(body), normal(1, 2, 3, 4, requires_grad=True)))


def test_draws_from_parameters():
    def body(p):
        move = lucid.distributions.Categorical(p).sample()
        return (
            lucid.bernoulli(p),
            lucid.poisson(p),
            lucid.normal(p, p),
            move,
            lucid.distributions.Normal(p, 1).rsample(),
        )

    assert_replayed(lambda wrap: calls(wrap(body), lambda: lucid.rand(4)))


def test_checks_of_ranges_are_made_at_each_replay():
    loss = lucid.compile(F.binary_cross_entropy, fullgraph=True)
    calls(loss, lambda: lucid.rand(4), lambda: lucid.rand(4))
    assert replays(loss) == CALLS - 2
    with pytest.raises(RuntimeError, match="must lie in"):
        loss(lucid.rand(4) + 1, lucid.rand(4))


def test_transforms_inside():
    def scenario(wrap):
        net = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))
        weights = {name: p.detach() for name, p in net.named_parameters()}

        def loss(weights, x):
            return lucid.func.functional_call(net, weights, (x,)).square().sum()

        each = wrap(lambda x: lucid.vmap(lucid.func.grad(loss), (None, 0))(weights, x))
        curvature = wrap(lambda x: lucid.func.hessian(lambda v: (v.sin() * v.flip(0)).sum())(x))
        return calls(each, normal(5, 3)), calls(curvature, normal(3))

    assert_replayed(scenario)


class Cube(lucid.Operation):
    def __init__(self, factor):
        self.factor = factor

    def cpu(self, x):
        self.square = np.array([value**2 for value in x.tolist()], x.dtype)
        return self.square * x * self.factor

    def __grad_cpu__(self, grad, x):
        return (3 * self.factor * self.square * grad,)


class Halved(autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.round()

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0] / 2


def test_users_operations_and_functions():
    def scenario(wrap):
        w = lucid.randn(3, requires_grad=True)
        inside = wrap(lambda x: autograd.grad(Cube(2.0)(Halved.apply(3 * x * w)).sum(), w))
        outside = wrap(lambda x: Cube(0.5)(x * w).sum())
        later = calls(outside, normal(3))
        return calls(inside, normal(3)), [autograd.grad(y, w) for y in later]

    assert_replayed(scenario)


def test_a_miss_after_an_optimizers_step_takes_the_step_back():
    def scenario(wrap):
        model, count = nn.Linear(3, 1), lucid.zeros(())
        optimizer = lucid.optim.Adam(model.parameters(), lr=0.1)
        inner = training(model, lambda x: F.dropout(model(x), 0.5).sum(), optimizer)

        def step(x):
            count.add_(1)
            loss = inner(x)
            return loss * 2 if x.sum() > 0 else loss

        fast = wrap(step)
        held = optimizer.state[model.weight]
        losses = [fast(lucid.rand(4, 3) * (-1 if i % 4 == 3 else 1)) for i in range(14)]
        return losses, count, model.state_dict(), optimizer.state_dict()["state"], held

    assert_replayed(scenario)


@pytest.mark.parametrize(
    "after", [lambda x: x[x > 0], lambda x: lucid.linalg.cholesky(x.diag())], ids=["shape", "error"]
)
def test_a_kernel_can_go_another_way_after_an_optimizers_step(after):
    def scenario(wrap):
        model = nn.Linear(3, 1)
        inner = training(model, lambda x: model(x).sum(), lucid.optim.Adam(model.parameters()))
        step, seen = wrap(lambda x: (inner(x), after(x))), []
        for sign in [1] * 5 + [-1, 1]:
            try:
                seen.append(step(lucid.rand(3) * sign))
            except lucid.linalg.LinAlgError:
                seen.append(None)
        return seen, model.state_dict()

    assert_replayed(scenario)


def test_a_step_that_freezes_and_thaws_a_critic():
    def scenario(wrap):
        maker, critic = nn.Linear(2, 3), nn.Linear(3, 1)
        first, second = (lucid.optim.Adam(m.parameters()) for m in (critic, maker))

        def step(x):
            critic.requires_grad_(True)
            training(critic, lambda: critic(x).square().sum(), first)()
            critic.requires_grad_(False)
            loss = training(maker, lambda: critic(maker(lucid.randn(2))).sum(), second)()
            return loss * 2 if x.sum() > 0 else loss

        fast = wrap(step)
        seen = [fast(lucid.rand(3) * sign) for sign in [1] * 6 + [-1, 1]]
        return seen, maker.state_dict(), critic.state_dict(), critic.weight.requires_grad

    assert_replayed(scenario)


def test_a_hook_counts_on_a_frozen_leaf_and_not_once_it_is_removed():
    def scenario(wrap):
        w = lucid.randn(3, requires_grad=True)
        w.register_hook(abs).remove()

        def body(x):
            grad = autograd.grad((w.requires_grad_() * x).sum(), w)
            w.requires_grad_(False)
            return grad

        fast = wrap(body)
        seen = calls(fast, normal(3))
        w.requires_grad_().register_hook(lambda grad: grad * 2)
        w.requires_grad_(False)
        return seen, fast(lucid.randn(3))

    assert_replayed(scenario)


def test_a_result_whose_leaf_was_frozen_afterwards():
    def scenario(wrap):
        body = wrap(lambda x: (x.requires_grad_() * 2, x.requires_grad_(False)))
        return [autograd.grad(y.sum(), x.requires_grad_()) for y, x in calls(body, normal(3))]

    compared(scenario)


def test_a_view_reports_strides_that_its_memory_lacks():
    def scenario(wrap):
        layer = nn.Conv2d(3, 4, 1).requires_grad_(False)
        body = wrap(lambda x: (x.is_contiguous(), x.reshape(-1).add_(1), x))
        turned = layer(lucid.randn(2, 3, 5, 5)).permute(0, 2, 3, 1)
        return calls(body, normal(2, 5, 5, 4)), body(turned)

    assert_replayed(scenario)


def test_a_number_too_large_for_float32_gives_no_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert_replayed(lambda wrap: calls(wrap(lambda x: x * 1e300), normal(3)))


def _wide_training(wrap, after=lambda x, loss: loss):
    """Return a weight whose gradient is large enough for a replay to use its memory again."""
    model = nn.Linear(160, 160, bias=False)
    inner = training(model, lambda x: model(x).tanh().sum(), lucid.optim.SGD(model.parameters()))
    return model.weight, wrap(lambda x: after(x, inner(x)))


def test_a_new_gradient_takes_the_memory_of_the_dropped_one():
    weight, step = _wide_training(lucid.compile)
    places = []
    for _ in range(CALLS):
        step(lucid.randn(4, 160))
        places.append(weight.grad._data.ctypes.data)  # `data_ptr` would hand the memory out
    assert len(set(places[-3:])) == 1


@pytest.mark.parametrize(
    "hold",
    [
        lambda grad: grad,
        lambda grad: grad.detach(),
        lambda grad: grad[3:5],
        lambda grad: grad.numpy(),
        lambda grad: grad.numpy()[::2].T,
    ],
    ids=["itself", "detached", "a view", "an array", "a view of an array"],
)
def test_an_old_gradient_that_is_still_held_keeps_its_values(hold):
    def scenario(wrap):
        weight, step = _wide_training(wrap)
        return [(step(lucid.randn(4, 160)), hold(weight.grad)) for _ in range(CALLS)]

    assert_replayed(scenario)


def test_an_old_gradient_that_a_graph_has_saved_keeps_its_values():
    def scenario(wrap):
        weight, step = _wide_training(wrap)
        factor, total = lucid.ones(160, 160, requires_grad=True), 0
        for _ in range(CALLS):
            step(lucid.randn(4, 160))
            total = total + (factor * weight.grad).sum()
        return autograd.grad(total, factor)

    assert_replayed(scenario)


def test_a_miss_after_an_old_gradient_was_overwritten():
    def scenario(wrap):
        weight, step = _wide_training(wrap, lambda x, loss: loss * 2 if x.sum() > 0 else loss)
        signs = [-1 if i % 4 == 3 else 1 for i in range(14)]
        return [(step(lucid.rand(4, 160) * sign), weight.grad.clone()) for sign in signs], weight

    assert_replayed(scenario)


def test_a_branch_can_read_the_old_gradient_after_backward():
    def scenario(wrap):
        weight = lucid.randn(160, 160, requires_grad=True)
        weight.grad = lucid.zeros_like(weight)

        def step(x):
            old, weight.grad = weight.grad, None
            (x @ weight).tanh().sum().backward()
            return x.sum() if x.sum() > 0 else old.sum()

        fast = wrap(step)
        return [fast(lucid.rand(4, 160) * (-1 if i % 4 == 3 else 1)) for i in range(14)]

    assert_replayed(scenario)


def test_updates_by_hand():
    def scenario(wrap):
        w, average = lucid.randn(3, requires_grad=True), lucid.zeros(3)

        def step(x):
            x.requires_grad_()
            (w * x).square().sum().backward()
            with lucid.no_grad():
                w.sub_(0.1 * w.grad)
            w.grad.zero_()
            average.data = 0.9 * average + 0.1 * w.detach()

        fast, inputs = wrap(step), calls(normal(3))
        return [fast(x) for x in inputs], w, average, [x.grad for x in inputs]

    assert_replayed(scenario)


def test_slices_of_one_array_at_ever_new_places():
    def scenario(wrap):
        text, other = lucid.randn(40), lucid.randn(40)
        body = wrap(lambda x, y: x * 2 - y)
        seen = [body(text[i : i + 8], text[i + 1 : i + 9]) for i in range(CALLS)]
        return seen, body(text[:8], text[3:11]), body(text[:8], other[:8])

    assert_replayed(scenario)


def test_written_arguments_that_come_to_overlap():
    def scenario(wrap):
        body, base = wrap(lambda x, y: x.add_(1) * y), lucid.randn(5)
        return calls(body, normal(4), normal(4)), body(base[:4], base[1:]), base

    assert_replayed(scenario)


def test_results_share_memory_and_history_as_in_eager():
    def scenario(wrap):
        w = lucid.randn(4, requires_grad=True)

        def body(x):
            h = x * w
            return h, h[:2], h.detach(), h.sum(), lucid.zeros(2)

        seen = []
        for h, part, same, total, zeros in calls(wrap(body), normal(4)):
            seen.append(autograd.grad(total, h))
            part.mul_(3)
            seen += [zeros.add_(1), same, autograd.grad(h.square().sum(), w)]
        return seen

    assert_replayed(scenario)


def test_a_returned_view_of_a_parameter_is_on_the_way_to_it():
    def scenario(wrap):
        w = lucid.randn(5, requires_grad=True)
        body = wrap(lambda x: (rest := w[1:], part := rest[1:], (part * x).sum()))
        return [autograd.grad(y, [rest, part, w]) for rest, part, y in calls(body, normal(3))]

    assert_replayed(scenario)


def test_backward_can_go_through_the_part_of_a_graph_that_is_not_freed():
    def scenario(wrap):
        v, w = lucid.randn(3, requires_grad=True), lucid.randn(3, requires_grad=True)

        def body(x):
            (hidden := (v * x).tanh()).sum().backward()
            return (hidden * w).sum()

        return [autograd.grad(y, w) for y in calls(wrap(body), normal(3))]

    assert_replayed(scenario)


def test_an_outer_graph_keeps_or_refuses_what_a_replay_overwrites():
    scale, w = lucid.ones(2), lucid.ones(2, requires_grad=True)
    double = lucid.compile(lambda: scale.mul_(2), fullgraph=True)
    calls(double)
    before, y = scale.clone(), (w * scale).sum()
    double()
    assert autograd.grad(y, w).equal(before)
    view, y = scale[:], (w * scale).sum()
    double()
    with pytest.raises(lucid.BackwardError, match="changed afterwards by mul_"):
        y.backward()
    assert view.equal(4 * before) and replays(double) == CALLS


def test_a_loss_that_has_been_through_backward_cannot_go_again():
    model = nn.Linear(2, 1)
    step = training(model, lambda x: model(x).square().sum(), lucid.optim.SGD(model.parameters()))
    with pytest.raises(lucid.BackwardError, match="freed"):
        calls(lucid.compile(step, fullgraph=True), normal(3, 2))[-1].backward()


@dataclasses.dataclass
class Report:
    mean: lucid.Tensor
    label: str


def test_results_keep_their_containers():
    body = lucid.compile(lambda x: {"a": Report(x.mean(), "m"), "b": x.max(0)}, fullgraph=True)
    x = lucid.randn(3)
    result = calls(body, lambda: x)[-1]
    assert result["a"] == Report(x.mean(), "m") and result["b"].indices == x.argmax()
    assert replays(body)


@dataclasses.dataclass
class Fields(collections.OrderedDict):
    mean: lucid.Tensor

    def __post_init__(self):
        self.update((field.name, getattr(self, field.name)) for field in dataclasses.fields(self))


class Tagged(list):
    def __init__(self, item, tag):
        self.append(item)
        self.tag = tag


def test_results_may_be_objects_with_items_and_attributes():
    def scenario(wrap):
        body = wrap(lambda x: (Fields(-x), Tagged(x + 1, x * 2), lucid.distributions.Normal(-x, 1)))
        return [(a, a.mean, b, b.tag, c.sample()) for a, b, c in calls(body, normal(3))]

    assert_replayed(scenario)


def test_what_a_result_holds_twice_is_one_object():
    class Attributes(dict):
        def __init__(self):
            self.__dict__ = self

    body = lucid.compile(lambda x: [[-x]] * 2 + [Attributes()], fullgraph=True)
    first, second, table = calls(body, normal(3))[-1]
    assert first is second and vars(table) is table and replays(body)


@pytest.mark.parametrize("body", [lambda xs: (xs,), lambda xs: (ys := [], ys.append(ys))])
def test_a_result_that_cannot_be_copied(body):
    with pytest.warns(UserWarning, match="that it was given, or that holds itself"):
        calls(lucid.compile(body), list)


def test_arguments_that_are_made_anew_for_each_call():
    def scenario(wrap):
        layer = nn.Linear(3, 3)
        body = wrap(lambda a, b, f, where: f(a.mean * len(a.label) + b["x"]).to(where))
        makers = (
            lambda: Report(lucid.randn(3), "ab"),
            lambda: collections.OrderedDict(x=lucid.randn(3)),
            lambda: layer.forward,
            lambda: lucid.device("cpu"),
        )
        return calls(body, *makers), calls(body, lambda: Report(lucid.randn(3), ""), *makers[1:])

    assert_replayed(scenario)


def test_slices_and_copies_of_a_compiled_module_are_modules_of_their_own():
    def scenario(wrap):
        fast = wrap(nn.Sequential(nn.Linear(2, 3), nn.Linear(3, 1)))
        other = copy.copy(fast).append(nn.Tanh())
        return [calls(f, normal(2)) for f in (fast, fast[:1], other, copy.deepcopy(fast[:1]))]

    assert_replayed(scenario)


def test_a_compiled_module_can_change_its_class():
    def scenario(wrap):
        fast = wrap(nn.LazyLinear(3))
        seen = [calls(fast, normal(2)), type(fast).__name__]
        nn.utils.parametrizations.weight_norm(fast)
        return seen, calls(fast, normal(2)), fast.weight

    assert_replayed(scenario)


@lucid.compile
def doubled(x):
    return x * 2


def test_a_compiled_function_is_pickled_and_bound_as_its_function_is():
    class Holder:
        total = lucid.compile(lucid.ones(2).add)

    assert pickle.loads(pickle.dumps(doubled)) is doubled
    assert Holder().total(lucid.ones(2)).tolist() == [2, 2]
    with pytest.raises(RuntimeError, match="cannot be captured"):
        calls(copy.deepcopy(lucid.compile(lambda: print(end=""), fullgraph=True)))


def test_a_compiled_module_is_its_module():
    model = nn.Sequential(nn.Linear(2, 2), nn.Dropout())
    fast = lucid.compile(model).eval()
    x = lucid.ones(2)
    assert isinstance(fast, nn.Sequential) and not model.training and fast[0] is model[0]
    for twin in (fast, copy.deepcopy(fast), pickle.loads(pickle.dumps(fast))):
        assert calls(twin, lambda: x)[-1].equal(model(x)) and replays(twin)


def test_methods_and_the_decorator_with_options():
    class Scaled:
        def __init__(self, factor):
            self.factor = factor

        @lucid.compile(fullgraph=True)
        def apply(self, x):
            return x * self.factor

    objects = [Scaled(2.0), Scaled(3.0)] * CALLS
    assert [each.apply(lucid.ones(())).item() for each in objects] == [2, 3] * CALLS
    assert replays(Scaled.apply)


def test_observers_see_the_function_itself():
    body = lucid.compile(lambda x: x @ x)
    calls(body, normal(4, 4))
    with lucid.count_flops() as count:
        body(lucid.ones(4, 4))
    assert count.total == 128 and replays(body) == CALLS - 2


def test_threads_share_a_compiled_function():
    body, wrong = lucid.compile(lambda x: (x @ x).tanh() + x), []

    def work(seed):
        x = lucid.tensor(np.random.default_rng(seed).random((96, 96), np.float32))
        wrong.extend(seed for _ in range(60) if not body(x).equal((x @ x).tanh() + x))

    calls(body, normal(96, 96))
    threads = [threading.Thread(target=work, args=(seed,)) for seed in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not wrong and replays(body) > CALLS


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="it needs a timer's signal")
def test_a_signal_interrupts_a_replay():
    def body(x):
        for _ in range(150):
            x = (x @ x).tanh()
        return x

    def interrupt(number, frame):
        where.append(frame.f_code.co_name)
        raise KeyboardInterrupt

    fast, x, where = lucid.compile(body, fullgraph=True), lucid.randn(200, 200), []
    expected = calls(fast, lambda: x, count=3)[0]
    old = signal.signal(signal.SIGVTALRM, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.005)
            while True:
                fast(x)
    finally:
        signal.signal(signal.SIGVTALRM, old)
    assert fast(x).equal(expected)


def test_memory_is_flat_and_arguments_are_let_go():
    body = lucid.compile(lambda x: (x * 2).sum())
    inputs = calls(normal(5))
    alive = list(map(weakref.ref, inputs))
    for x in inputs:
        body(x)
    del inputs, x
    gc.collect()
    assert not any(reference() for reference in alive)
    tracemalloc.start()
    try:
        sizes = []
        for _ in range(2):
            for size in range(1, 500):
                body(lucid.ones(5)), body(lucid.ones(5)), body(lucid.ones(500 * len(sizes) + size))
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert sizes[1] - sizes[0] < 100_000


def test_explain_names_what_is_fused_dropped_and_left_to_python():
    def body(x):
        x.cos()
        return Cube(1.0)((x + 1).exp() * 2)

    fast = lucid.compile(body)
    calls(fast, normal(3))
    for words in ("3 elementwise steps fused into 1", "1 dead", "left to Python: Cube"):
        assert words in fast.explain()


def test_numpy_cannot_write_to_an_expanded_result():
    body = lucid.compile(lambda x: (x + 1).expand(3, 2), fullgraph=True)
    assert not any(body(lucid.ones(2)).numpy().flags.writeable for _ in range(CALLS))
