"""Users' operations and functions under `vmap` and forward mode."""

import itertools

import numpy as np
import pytest

import lucid
from lucid import autograd
from lucid.func import grad, hessian, jacfwd, jacrev, jvp, vmap
from lucid.testing import assert_close

XS = lucid.tensor([[0.5, 1.0, -2.0], [0.1, 0.2, 0.3]])
W = lucid.tensor([1.0, 2.0, 3.0])


def reference(x, w):
    return (x * w).sin() * x.sum()


class Plain(lucid.Operation):
    def forward(self, xp, x, w):
        return xp.sin(x * w) * xp.sum(x)

    def __grad__(self, xp, grad, x, w):
        inner = grad * xp.cos(x * w) * xp.sum(x)
        return inner * w + xp.sum(grad * xp.sin(x * w)), inner * x


class WithRules(Plain):
    def __batch__(self, xp, batched, x, w):
        return xp.sin(x * w) * xp.sum(x, axis=-1, keepdims=True)

    def __jvp__(self, xp, tangents, out, x, w):
        dx, dw = (xp.zeros_like(x) if t is None else t for t in tangents)
        return xp.cos(x * w) * (dx * w + x * dw) * xp.sum(x) + xp.sin(x * w) * xp.sum(dx)


class InNumPy(lucid.Operation):
    def cpu(self, x, w):
        self.sine = np.sin(x * w)
        return self.sine * x.sum()

    def __grad_cpu__(self, grad, x, w):
        inner = grad * np.cos(x * w) * x.sum()
        return inner * w + (grad * self.sine).sum(), inner * x


class OnTensors(autograd.Function):
    @staticmethod
    def forward(ctx, x, w):
        ctx.save_for_backward(x)
        ctx.w = w
        return reference(x, w)

    @staticmethod
    def backward(ctx, grad):
        (x,), w = ctx.saved_tensors, ctx.w
        inner = grad * (x * w).cos() * x.sum()
        return inner * w + (grad * (x * w).sin()).sum(), inner * x


class WithIntermediate(autograd.Function):
    @staticmethod
    def forward(ctx, x, w):
        ctx.save_for_backward(x, w, (x * w).sin(), (x * w).cos())
        return reference(x, w)

    @staticmethod
    def backward(ctx, grad):
        x, w, sine, cosine = ctx.saved_tensors
        return grad * cosine * x.sum() * w + (grad * sine).sum(), grad * cosine * x.sum() * x


class ThroughNumPy(OnTensors):
    @staticmethod
    def backward(ctx, grad):
        x, w, grad = (t.detach().numpy() for t in (*ctx.saved_tensors, ctx.w, grad))
        inner = grad * np.cos(x * w) * x.sum()
        return lucid.tensor(inner * w + (grad * np.sin(x * w)).sum()), lucid.tensor(inner * x)


class WithOwnRules(autograd.Function):
    """Its `backward` is useless, so only its own rules can give the right results."""

    @staticmethod
    def forward(x, w):
        assert x.ndim == 1
        return reference(x, w)

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_forward(*inputs)

    @staticmethod
    def jvp(ctx, dx, dw):
        x, w = ctx.saved_tensors
        return (x * w).cos() * (dx * w + x * dw) * x.sum() + (x * w).sin() * dx.sum()

    @staticmethod
    def vmap(info, in_dims, x, w):
        assert (info.batch_size, in_dims) == (2, (0, None))
        return ((x * w).sin() * x.sum(1, True)).T, 1


TWICE = {"plain": Plain(), "with rules": WithRules(), "function": OnTensors.apply}
ONCE = {
    "numpy": InNumPy(),
    "intermediate": WithIntermediate.apply,
    "numpy function": ThroughNumPy.apply,
}


def total(f):
    return lambda *args: f(*args).square().sum()


FIRST = {
    "vmap": lambda f: vmap(f, (0, None))(XS, W),
    "per-sample": lambda f: vmap(grad(total(f), 1), (0, None))(XS, W),
    "through vmap": lambda f: grad(total(vmap(f, (0, None))), (0, 1))(XS, W),
    "jacrev": lambda f: jacrev(f, (0, 1))(XS[0], W),
    "jacfwd": lambda f: jacfwd(f, (0, 1))(XS[0], W),
    "vmap of jvp": lambda f: vmap(lambda x: jvp(f, (x, W), (x, W)))(XS),
    "jvp of vmap": lambda f: jvp(vmap(f, (0, None)), (XS, W), (XS, W)),
    "vectorize": lambda f: autograd.functional.jacobian(f, (XS[0], W), vectorize=True),
}
SECOND = {
    "hessian": lambda f: hessian(total(f), (0, 1))(XS[0], W),
    "forward over backward": lambda f: jacfwd(jacrev(f, 1))(XS[0], W),
    "backward over forward": lambda f: jacrev(jacfwd(f, 1))(XS[0], W),
    "forward over forward": lambda f: jacfwd(jacfwd(f, 1))(XS[0], W),
    "per-sample hessian": lambda f: vmap(hessian(total(f), 1), (0, None))(XS, W),
}


@pytest.mark.parametrize("transform", FIRST)
@pytest.mark.parametrize("name", TWICE | ONCE)
def test_first_derivatives(name, transform):
    assert_close(FIRST[transform]((TWICE | ONCE)[name]), FIRST[transform](reference))


@pytest.mark.parametrize("transform", SECOND)
@pytest.mark.parametrize("name", TWICE)
def test_second_derivatives(name, transform):
    assert_close(SECOND[transform](TWICE[name]), SECOND[transform](reference))


@pytest.mark.parametrize("transform", SECOND)
@pytest.mark.parametrize("name", ONCE)
def test_a_second_derivative_that_would_be_wrong_is_refused(name, transform):
    with pytest.raises(RuntimeError):
        SECOND[transform](ONCE[name])


@pytest.mark.parametrize("f", [Plain(), WithIntermediate.apply, ThroughNumPy.apply])
def test_a_batched_backward_that_is_recorded(f):
    found = autograd.functional.jacobian(f, (XS[0], W), create_graph=True, vectorize=True)
    assert_close(found, FIRST["vectorize"](reference))


def test_a_function_s_own_rules_are_used():
    for transform in (FIRST["vmap"], FIRST["jacfwd"], SECOND["forward over forward"]):
        assert_close(transform(WithOwnRules.apply), transform(reference))


def test_hooks_see_one_gradient_at_a_time():
    x, seen = W.clone().requires_grad_(), []
    y = x * 2
    y.register_hook(lambda grad: seen.append(grad.tolist()))
    found = autograd.grad(y * 1, x, lucid.eye(3), is_grads_batched=True)
    assert seen == lucid.eye(3).tolist() and lucid.equal(found, 2 * lucid.eye(3))


class Triple(autograd.Function):
    @staticmethod
    def forward(ctx, x, other):
        ctx.mark_dirty(x.mul_(3))
        return x

    @staticmethod
    def backward(ctx, grad):
        return 3 * grad, None


class TripleAtOnce(Triple):
    @staticmethod
    def vmap(info, in_dims, x, other):
        return Triple.apply(x, other), in_dims[0]


@pytest.mark.parametrize("function", [Triple, TripleAtOnce])
def test_a_function_s_write_reaches_its_argument(function, device):
    def written(x):
        y = x * x
        function.apply(y[1:], None)
        return y

    xs, gains = XS.to(device), lucid.tensor([1.0, 3.0, 3.0], device=device)
    assert_close(vmap(written)(xs), gains * xs * xs)
    assert_close(vmap(grad(lambda x: written(x).sum()))(xs), 2 * gains * xs)
    assert_close(grad(lambda xs: vmap(written)(xs).sum())(xs), 2 * gains * xs)


def test_a_function_may_not_write_once_for_each_example_into_a_shared_tensor():
    with pytest.raises(RuntimeError, match="Triple writes to an argument that is not batched"):
        vmap(Triple.apply, (None, 0))(W.clone(), XS)


class Sine(autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.sin()


class InABuffer(Sine):
    @staticmethod
    def backward(ctx, grad):
        out = lucid.zeros(grad.shape, device=grad.device)
        out += grad
        return out.mul_(ctx.saved_tensors[0].cos())


class RecomputedInTheGraph(Sine):
    @staticmethod
    def backward(ctx, grad):
        return lucid.func.vjp(lucid.sin, *ctx.saved_tensors)[1](grad)


class Recomputed(Sine):
    @staticmethod
    def backward(ctx, grad):
        x = ctx.saved_tensors[0].detach().requires_grad_()
        with lucid.enable_grad():
            return autograd.grad(x.sin(), x, grad)


class TangentByNumpy(InABuffer):
    @staticmethod
    def jvp(ctx, tangent):
        return tangent * tangent.new_tensor(np.cos(ctx.saved_tensors[0].numpy()))


class TangentByIntermediate(lucid.Operation):
    def forward(self, xp, x):
        self.save(slope=xp.cos(x))
        return xp.sin(x)

    def __jvp__(self, xp, tangents, out, x):
        return tangents[0] * self.slope


def along_ones(function):
    return lambda x: jvp(function, (x,), (lucid.ones_like(x),))[1]


def summed_back(function):
    return grad(lambda x: function(x).sum())


@pytest.mark.parametrize("function", [InABuffer, RecomputedInTheGraph])
@pytest.mark.parametrize("outer", [along_ones, summed_back])
@pytest.mark.parametrize("inner", [along_ones, summed_back])
def test_a_backward_with_work_of_its_own_has_second_derivatives(function, outer, inner, device):
    assert_close(outer(inner(function.apply))(W.to(device)).cpu(), -W.sin())


@pytest.mark.parametrize(
    ("function", "outer", "inner", "words"),
    [
        (Recomputed.apply, along_ones, summed_back, "recomputes from detached"),
        (Recomputed.apply, summed_back, along_ones, "recomputes from detached"),
        (Recomputed.apply, along_ones, along_ones, "recomputes from detached"),
        (TangentByNumpy.apply, along_ones, along_ones, "TangentByNumpy takes values out"),
        (TangentByIntermediate(), along_ones, along_ones, "reads the intermediate self.slope"),
    ],
)
def test_a_rule_that_hides_its_inputs_has_only_a_first_derivative(
    function, outer, inner, words, device
):
    assert_close(inner(function)(W.to(device)).cpu(), W.cos())
    with pytest.raises(RuntimeError, match=words):
        outer(inner(function))(W.to(device))


class KeptInNumpy(autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.slope = np.cos(x.numpy())
        return x.sin()

    @staticmethod
    def backward(ctx, grad):
        return grad.new_tensor(grad.numpy() * ctx.slope)


class SkipsZeros(Sine):
    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0].cos() if grad.any() else None


@pytest.mark.parametrize("function", [KeptInNumpy, SkipsZeros])
def test_forward_mode_through_a_backward_that_looks_at_values(function, device):
    assert_close(jacfwd(function.apply)(W.to(device)).cpu(), W.cos().diag())
    assert_close(along_ones(function.apply)(W.to(device)).cpu(), W.cos())


def test_intermediates_in_numpy_allow_no_second_derivative():
    for outer, inner in itertools.product([along_ones, summed_back], repeat=2):
        with pytest.raises(RuntimeError, match="no second derivative"):
            outer(inner(KeptInNumpy.apply))(W)


def test_a_module_s_backward_hook_acts_on_every_row_and_example():
    layer = lucid.nn.Tanh()
    layer.register_full_backward_hook(lambda _, inputs, outputs: (3 * inputs[0],))
    slopes = 3 * (1 - XS.tanh() ** 2)
    assert_close(jacrev(layer)(XS[0]), slopes[0].diag())
    assert_close(vmap(summed_back(layer))(XS), slopes)
    assert_close(summed_back(vmap(layer))(XS), slopes)
