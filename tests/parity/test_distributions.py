"""Distributions, their divergences and their transforms, against PyTorch."""

import importlib
import inspect
import pkgutil

import pytest
import torch
from distributions.cases import CASES, facts
from distributions.maps import TRANSFORMS
from numpy.testing import assert_allclose

import lucid

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def _in_float64():
    for library in (lucid, torch):
        library.set_default_dtype(library.float64)
    yield
    for library in (lucid, torch):
        library.set_default_dtype(library.float32)


def with_slopes(library, results, leaves):
    """Return each result, and the gradients of a weighted sum of its finite elements."""
    found = {}
    for key, y in results.items():
        found[key] = y.detach().numpy()
        if y.is_floating_point() and key != "mode" and y.isfinite().all():
            weights = library.arange(1, y.numel() + 1, dtype=y.dtype).reshape(y.shape)
            loss = (y * weights).sum() + sum(0 * x.sum() for x in leaves)
            for place, x in enumerate(library.autograd.grad(loss, leaves, retain_graph=True)):
                found[f"{key} by {place}"] = x.numpy()
    return found


def compare(compute, excused=(), rtol=1e-7):
    ours, theirs = (with_slopes(library, *compute(library)) for library in (lucid, torch))
    for key in theirs.keys() - excused:
        assert_allclose(ours[key], theirs[key], rtol, 1e-8, err_msg=key, strict=True)


#: Where PyTorch is wrong. `tests/distributions` checks these against SciPy or finite differences.
WRONG = {
    "Kumaraswamy": ["mode"],  # NaN
    "Laplace": ["icdf by 3"],  # 0 at the median
    "MultivariateNormal factor": [  # a gradient for the triangle that is no part of the factor
        f"{name} by 1" for name in ("variance", "stddev", "covariance_matrix", "precision_matrix")
    ],
}


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name):
    case = CASES[name]
    lucid.manual_seed(0)
    drawn = case.build(lucid.distributions, *case.leaves(lucid)).sample((3,))

    def compute(library):
        leaves = case.leaves(library)
        d, values = case.build(library.distributions, *leaves), library.tensor(drawn.numpy())
        levels = library.tensor([[0.03], [0.5], [0.9]])
        if name.startswith("Relaxed"):  # PyTorch's needs a tensor
            d.base_dist.temperature = library.tensor(1.5)
        if not (d.support.is_discrete or name == "LogisticNormal"):
            leaves += [values.requires_grad_(), levels.requires_grad_()]
        found = facts(d, values, levels)
        if name in ("Gamma", "Chi2", "InverseGamma"):  # PyTorch has no derivative by the shape
            found["cdf"] = found["cdf"].detach()
        return found, leaves

    # PyTorch's Bessel functions have seven digits.
    compare(compute, WRONG.get(name, ()), 1e-5 if name == "VonMises" else 1e-7)


@pytest.mark.parametrize("name", CASES)
def test_flags_shapes_and_supports(name):
    def described(library):
        d = CASES[name].build(library.distributions, *CASES[name].leaves(library))
        outcomes = d.has_enumerate_support and [
            d.enumerate_support(expand).tolist() for expand in (True, False)
        ]
        bases = {base.__name__ for base in type(d).__mro__} & {*library.distributions.__all__}
        sets = {key: c.event_dim for key, c in d.arg_constraints.items()}
        support = d.support.event_dim, d.support.is_discrete
        dtype, shapes = str(d.sample().dtype)[6:], (tuple(d.batch_shape), tuple(d.event_shape))
        return d.has_rsample, outcomes, bases, sets, support, dtype, shapes

    assert described(lucid) == described(torch)


PAIRS = [
    (p, q)
    for p, q in ((p.__name__, q.__name__) for p, q in torch.distributions.kl._KL_REGISTRY)
    if p not in ("ExponentialFamily", "TransformedDistribution")
] + [(name, name) for name in ("LogNormal", "InverseGamma", "Chi2", "HalfCauchy")]


@pytest.mark.parametrize("p, q", PAIRS)
def test_divergences(p, q):
    def compute(library):
        def made(name, order):
            parameters = CASES[name].parameters
            if name == "Uniform":
                parameters = (
                    ([0.8, 0.125], [0.9, 0.75]) if order > 0 else ([-1.0, -0.5], [1.5, 4.0])
                )
            if name == "Pareto" and order < 0:
                parameters = ([0.1, 0.5], [2.0, 3.0])
            leaves = [library.tensor(x[::order]) for x in parameters]
            leaves = [x.requires_grad_() for x in leaves]
            return CASES[name].build(library.distributions, *leaves), leaves

        (first, ours), (second, theirs) = made(p, 1), made(q, -1)
        return {"kl": library.distributions.kl_divergence(first, second)}, ours + theirs

    compare(compute)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms(name, rng):
    build, shape = TRANSFORMS[name]
    start = rng.uniform(0.1, 1.5, (2, *shape))

    def compute(library):
        x, t = library.tensor(start, requires_grad=True), build(library.distributions, library)
        y = t(x)
        found = {"y": y, "x": t.inv(y)}
        if t.bijective and name not in ("stack last", "affine vectors"):  # PyTorch forgets to sum
            found |= {"log": t.log_abs_det_jacobian(x, y), "back": t.inv.log_abs_det_jacobian(y, x)}
        ranks = [t.domain.event_dim, t.codomain.event_dim, t.bijective, *t.forward_shape(x.shape)]
        return found | {"ranks": library.tensor(ranks)}, [x]

    compare(compute)


@pytest.mark.parametrize("name", ["Gamma", "Beta", "Dirichlet"])
def test_implicit_gradients_at_the_same_draws(name):
    """PyTorch approximates them, to a few parts in a thousand."""
    lucid.manual_seed(0)
    shapes = (lucid.rand(200, 3) * 5 - 1).exp().requires_grad_()
    a = torch.tensor(shapes.tolist())
    if name == "Gamma":
        x = lucid.distributions.Gamma(shapes, 1.0).rsample()
        wanted = torch._standard_gamma_grad(a, torch.tensor(x.numpy(force=True)))[:, 0]
    else:
        d = lucid.distributions
        is_beta = name == "Beta"
        x = (d.Beta(shapes[:, :1], shapes[:, 1:2]) if is_beta else d.Dirichlet(shapes)).rsample()
        share, total = torch.tensor(x.numpy(force=True))[:, 0], a[:, : 3 - is_beta].sum(1)
        wanted = torch._dirichlet_grad(share, a[:, 0], total) * (1 - share)
    assert_allclose(lucid.autograd.grad(x[:, 0].sum(), shapes)[:, 0], wanted, rtol=0.01)


def arguments(value):
    found = inspect.signature(value).parameters.values()
    return [(p.name, p.default if p.default != () else "()") for p in found if p.name != "self"]


@pytest.mark.parametrize(
    "name", [m.name for m in pkgutil.iter_modules(torch.distributions.__path__)]
)
def test_modules_names_and_signatures(name):
    theirs = importlib.import_module(f"torch.distributions.{name}")
    ours = importlib.import_module(f"lucid.torch.distributions.{name}")
    assert sorted(ours.__all__) == sorted(theirs.__all__)
    for key in theirs.__all__:
        mine, other = getattr(ours, key), getattr(theirs, key)
        if inspect.isclass(other) or inspect.isfunction(other):
            assert arguments(mine) == arguments(other), key
        for member in dir(other) if inspect.isclass(other) else ():
            assert member.startswith("_") or hasattr(mine, member), (key, member)
            if not member.startswith("_") and inspect.isfunction(getattr(other, member)):
                names = [[n for n, _ in arguments(getattr(c, member))] for c in (mine, other)]
                assert names[0] == names[1] or key == "dependent_property", (key, member)
    assert {*torch.distributions.__all__} <= {*lucid.distributions.__all__}
