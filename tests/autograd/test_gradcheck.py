"""The gradient checker must be able to fail, and must say where."""

import re
import warnings

import numpy as np
import pytest
from checking import wide_leaf

import lucid
from lucid import autograd, nn
from lucid.autograd import GradcheckError, gradcheck, gradgradcheck
from lucid.nn import functional as F
from lucid.testing import check_gradients
from lucid.utils.checkpoint import checkpoint


class Sine(lucid.Operation):
    def forward(self, xp, x):
        return xp.sin(x)

    def __grad__(self, xp, grad, x):
        return (grad * xp.cos(x),)


class OnePercentOff(Sine):
    def __grad__(self, xp, grad, x):
        return (grad * xp.cos(x) * 1.01,)


class FrozenSlope(Sine):
    def __grad__(self, xp, grad, x):
        return (grad * xp.stop_gradient(xp.cos(x)),)


class WrongFastPath(Sine):
    def __grad_cpu__(self, grad, x):
        return (grad,)


class WrongGeneralRule(Sine):
    def __grad__(self, xp, grad, x):
        return (grad,)

    def __grad_cpu__(self, grad, x):
        return (grad * np.cos(x),)


class WrongOnGpu(Sine):
    def __grad_gpu__(self, grad, x):
        return (grad,)


class NotANumber(Sine):
    def __grad__(self, xp, grad, x):
        return (grad * float("nan"),)


class WrongFunction(autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.sin()

    @staticmethod
    def backward(ctx, grad):
        return grad


class Square(autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, grad):
        return 2 * ctx.saved_tensors[0] * grad


class Deep(nn.Module):
    def __init__(self, planted):
        super().__init__()
        self.before = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.LayerNorm(3))
        self.after = nn.Sequential(nn.Linear(3, 3), nn.GELU(), nn.Linear(3, 1))
        self.planted = planted

    def forward(self, x):
        return self.after(self.planted(self.before(x)))


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize(
    "planted, name, order",
    [
        (OnePercentOff(), "OnePercentOff", 1),
        (FrozenSlope(), "FrozenSlope", 2),
        (WrongFastPath(), "WrongFastPath", 1),
        (WrongGeneralRule(), "WrongGeneralRule", 1),
        (NotANumber(), "NotANumber", 1),
        (WrongFunction.apply, "WrongFunction", 1),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_names_a_wrong_rule_deep_in_a_model(planted, name, order, fast, rng):
    pattern = rf"(?s)order {order} is wrong.*own rule is wrong is {name} .*self\.planted\("
    with pytest.raises(GradcheckError, match=pattern):
        check_gradients(Deep(planted), lucid.randn(2, 3), fast=fast)


@pytest.mark.parametrize("fast", [False, True])
def test_passes_the_same_model_with_a_right_rule_and_leaves_it_alone(fast, device, rng):
    model = Deep(Sine()).to(device)
    before = [(p.dtype, p.tolist()) for p in model.parameters()]
    check_gradients(model, lucid.randn(2, 3, device=device), fast=fast)
    assert [(p.dtype, p.tolist()) for p in model.parameters()] == before
    assert all(p.grad is None for p in model.parameters())


@pytest.mark.parametrize("device", ["gpu"], indirect=True)
def test_names_a_rule_that_is_wrong_only_on_the_gpu(device, rng):
    with pytest.raises(GradcheckError, match=r"(?s)on 'gpu'.*own rule is wrong is WrongOnGpu"):
        check_gradients(Deep(WrongOnGpu()).to(device), lucid.randn(2, 3, device=device))


@pytest.mark.parametrize("device", ["gpu"], indirect=True)
def test_a_small_gradient_that_is_wrong_only_on_the_gpu(device, rng):
    with pytest.raises(GradcheckError, match="own rule is wrong is WrongOnGpu"):
        check_gradients(lambda x: 1e-9 * WrongOnGpu()(x), lucid.randn(3, device=device))


def test_names_the_first_of_two_wrong_rules(rng):
    with pytest.raises(GradcheckError, match=r"wrong is WrongFastPath \(operation \d+ of"):
        check_gradients(lambda x: OnePercentOff()(WrongFastPath()(x.exp())), lucid.rand(2))


@pytest.mark.parametrize("fast", [False, True])
def test_shows_the_input_the_index_and_both_values(fast):
    b = lucid.zeros(2, 3)
    b[1, 2] = 1.0  # the only place where the cosine is not 1
    with pytest.raises(GradcheckError) as caught:
        check_gradients(lambda a, b: a + WrongFastPath()(b), lucid.ones(()), b, fast=fast)
    message = str(caught.value)
    assert "input 1 (shape (2, 3)), at index [1, 2]" in message
    analytic, numeric = (
        float(re.search(rf"{w} +(\S+)", message)[1]) for w in ("analytic", "numeric")
    )
    assert numeric / analytic == pytest.approx(np.cos(1))


@pytest.mark.parametrize(
    "transform",
    [lucid.func.vmap, lambda f: lambda x: lucid.func.jvp(f, (x,), (x,))[0]],
    ids=["vmap", "jvp"],
)
def test_looks_inside_a_transform(transform):
    x = lucid.tensor([0.3, 1.0])
    check_gradients(transform(lambda x: Sine()(x.exp())), x, order=1)
    with pytest.raises(GradcheckError, match="own rule is wrong is OnePercentOff"):
        check_gradients(transform(lambda x: OnePercentOff()(x.exp())), x, order=1)


def test_points_to_a_detach_when_every_rule_is_right():
    with pytest.raises(GradcheckError, match=r"own rule is right.*detach\(\)"):
        check_gradients(lambda x: x * x.detach(), lucid.ones(2))


class Noisy(Sine):
    def forward(self, xp, x):
        return xp.sin(x) + 1e-9 * NOISE.standard_normal(x.shape)


def strict_log(x):
    if (x > 1).any():
        raise ValueError("not a probability")
    return x.log1p()


NOISE = np.random.default_rng(0)
SYMMETRIC = [[2.0, 0.5], [0.5, 1.0]]
INNOCENT = {
    "kink": (F.relu, [0.0, 1.0], "Relu .* has a kink"),
    "small kink": (lambda x: 1e-9 * F.relu(x), [0.0, 1e-9], "has a kink"),
    "kinks that cancel": (lambda x: F.relu(x) - F.relu(-x), [0.0], "has a kink"),
    "tie": (lambda x: x.max(0).values, [1e9, 1e9, 0.0], "a tie"),
    "tie in a sort": (lambda x: x.sort().values, [0.5, 0.5], "a tie"),
    "kink of the gradient": (lambda x: x.norm(), [0.0, 0.0], "has a kink"),
    "cusp": (lambda x: x.abs().sqrt(), [0.0, 1.0], "has a kink"),
    "labels that select": (lambda y: y[y == 1], [1.0, 1.0], "shape.*float labels"),
    "jump": (lambda x: x * (x > 0.5), [0.5, 0.75], "a jump"),
    "cholesky": (lucid.linalg.cholesky, SYMMETRIC, "Cholesky .* symmetric"),
    "eigenvalues": (lucid.linalg.eigvalsh, SYMMETRIC, "symmetric"),
    "one triangle": (lambda x: lucid.linalg.cholesky(x.tril()), SYMMETRIC, "symmetric"),
    "labels": (lambda y: y * lucid.arange(3.0)[y.long()].exp(), [1.0, 2.0], "float labels"),
    "checked labels": (strict_log, [0.0, 1.0], "not a probability.*float labels"),
    "edge": (strict_log, [0.5, 1.0], "not a probability.*beyond"),
    "numpy noise": (lambda x: x * float(NOISE.uniform()), [1.0], "random"),
    "noisy operation": (Noisy(), [1.0], "random"),
    "round-off": (lambda x: (x * x).sin(), [3e7], "round-off in Sin"),
}


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("case", INNOCENT)
def test_names_a_cause_that_is_no_wrong_rule(case, fast):
    function, values, cause = INNOCENT[case]
    with pytest.raises(GradcheckError, match=f"(?s)cannot be checked.*{cause}") as caught:
        check_gradients(function, lucid.tensor(values), fast=fast)
    assert "own rule is wrong" not in str(caught.value)


@pytest.mark.parametrize(
    "before",
    [
        lambda x: F.relu(x - x.detach()) + x,
        lambda x: lucid.linalg.cholesky(x @ x.T),
        lambda x: F.batch_norm(lucid.cat([x, x.sin()]), None, None, training=True),
        lambda x: F.instance_norm(lucid.cat([x, x.sin()], 1)[None]),
        lambda x: F.dropout(x, 0.2),
        lambda x: Square.apply(x),
    ],
    ids=["kink", "symmetric", "batch norm", "instance norm", "dropout", "function"],
)
def test_an_innocent_operation_does_not_take_the_blame(before, rng):
    with pytest.raises(GradcheckError, match="own rule is wrong is FrozenSlope"):
        gradgradcheck(lambda x: FrozenSlope()(before(x)), wide_leaf(SYMMETRIC))


def test_a_rule_that_is_wrong_only_at_zero_is_no_kink():
    class Product(lucid.Operation):
        def forward(self, xp, x):
            return xp.prod(x)

        def __grad__(self, xp, grad, x):
            return (grad * xp.prod(x) / x,)

    with pytest.raises(GradcheckError, match="own rule is wrong is Product"):
        check_gradients(Product(), lucid.tensor([0.0, 2.0]))


def test_a_wrong_rule_is_named_at_its_own_kink():
    class Ramp(lucid.Operation):
        def forward(self, xp, x):
            return xp.abs(x)

        def __grad__(self, xp, grad, x):
            return (3 * grad,)

    with pytest.raises(GradcheckError, match="own rule is wrong is Ramp"):
        check_gradients(Ramp(), lucid.zeros(2))


def test_a_rule_may_be_wrong_where_it_is_not_used():
    x = lucid.tensor([0.0, 1.0])
    check_gradients(lambda x: lucid.where(x < 0.5, WrongFastPath()(x), x), x, order=1)


def test_a_weight_that_the_function_closes_over(device, rng):
    weight, x = lucid.randn(3, device=device, requires_grad=True), lucid.randn(3, device=device)
    before = weight.tolist()
    with pytest.raises(GradcheckError, match=r"(?s)closes over \(shape \(3,\)\).*is OnePercentOff"):
        check_gradients(lambda x: x * OnePercentOff()(weight), x)
    with pytest.warns(UserWarning, match="(?s)closes over.*is OnePercentOff"):
        assert gradcheck(lambda x: x * OnePercentOff()(weight), x.requires_grad_())
    with pytest.warns(UserWarning, match=r"(?s)closes over.*detach\(\)"):
        check_gradients(lambda x: x * weight * weight.detach(), x)
    assert (weight.tolist(), weight.grad, weight.is_leaf) == (before, None, True)


def test_right_weights_pass_in_silence_and_statistics_move_once(rng):
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Dropout(0.2))
    scale = lucid.rand(2, requires_grad=True).exp()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_gradients(lambda x: checkpoint(model, x) * Square.apply(scale), lucid.randn(3, 2))
    assert model[1].num_batches_tracked.item() == 1


def test_replays_a_generator_of_the_functions_own():
    own = lucid.Generator()
    position = own.get_state()
    check_gradients(lambda x: x.sin() * lucid.rand(2, generator=own), lucid.ones(2))
    assert own.get_state().equal(position)


def test_a_step_or_tolerance_that_is_passed_stands_as_it_is():
    x = wide_leaf([0.3, 1.0])
    for options in {"atol": 1e-5}, {"eps": 1e-6, "atol": 1e-5}, {"rtol": 0.1}:
        check_gradients(lambda x: 1e-6 * OnePercentOff()(x), x, **options)
    for options in {}, {"eps": 1e-6}, {"atol": 1e-12}:
        assert not gradcheck(
            lambda x: 1e-6 * OnePercentOff()(x), x, raise_exception=False, **options
        )
    for options in {"eps": 0.5}, {"eps": 1e-14}, {"atol": 0, "rtol": 1e-16}:
        with pytest.raises(GradcheckError, match="at this step, round-off or curvature"):
            check_gradients(lucid.sin, x, **options)
    check_gradients(lucid.sin, x, eps=0.5, rtol=0.1)
    with pytest.raises(ValueError, match="eps > 0"):
        check_gradients(lucid.sin, x, eps=0)


def test_pytorchs_other_keywords():
    x = wide_leaf([0.3])
    assert gradcheck(Noisy(), x, nondet_tol=1e-7, check_undefined_grad=False, masked=False)
    assert gradgradcheck(Sine(), x, gen_non_contig_grad_outputs=True, check_batched_grad=False)
    with pytest.raises(ValueError, match="forward mode's must be on"):
        gradcheck(Sine(), x, check_backward_ad=False)


def test_handles_randomness_buffers_closures_and_integer_inputs(rng):
    model = nn.Sequential(nn.Embedding(4, 2), nn.BatchNorm1d(2), nn.Dropout(0.5))
    check_gradients(model, lucid.tensor([0, 3, 1, 3]))
    assert model[1].num_batches_tracked.item() == 0
    layer = nn.Linear(2, 2)
    check_gradients(lambda x: layer(x).tanh() @ lucid.ones(2), lucid.rand(2))


def test_complex_inputs(rng):
    check_gradients(lambda z: (z * z).exp().abs(), lucid.tensor([0.3 + 0.4j, -0.2j]))


def test_pytorch_spellings(rng):
    x = lucid.rand(2, dtype=lucid.float64, requires_grad=True)
    assert gradcheck(FrozenSlope(), (x,)) and gradgradcheck(Sine(), x, fast_mode=True)
    assert not gradgradcheck(FrozenSlope(), x, raise_exception=False)
    assert not gradcheck(OnePercentOff(), x, raise_exception=False)


def test_refuses_to_check_nothing():
    with pytest.raises(ValueError, match="no tensor that requires grad"):
        gradcheck(lucid.sin, lucid.ones(2))
    with pytest.raises(ValueError, match="returned no floating-point tensor"):
        check_gradients(lambda x: x > 0, lucid.ones(2))
    with pytest.raises(ValueError, match="not finite"):
        check_gradients(lucid.log, -lucid.ones(2))
