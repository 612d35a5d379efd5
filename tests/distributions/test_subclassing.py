"""The ways in which packages extend distributions and transforms."""

import pytest
from numpy.testing import assert_allclose
from scipy import stats

import lucid
from lucid import distributions as D
from lucid import nn
from lucid.autograd import grad
from lucid.distributions import constraints, kl_divergence, register_kl
from lucid.distributions.constraint_registry import ConstraintRegistry
from lucid.distributions.utils import broadcast_all, lazy_property


class Spike(D.Distribution):
    arg_constraints = {"at": constraints.positive, "twice": constraints.positive}  # noqa: RUF012
    support = constraints.real

    def __init__(self, at):
        (self.at,) = broadcast_all(at)
        super().__init__(self.at.shape)

    @lazy_property
    def twice(self):
        return 2 * self.at


def test_a_new_distribution():
    class Standard(D.Normal):
        pass

    register_kl(Spike, D.Normal)(lambda p, q: -q.log_prob(p.at))
    spike = Spike(1.0)
    assert_allclose(kl_divergence(spike, Standard(0, 1)), -stats.norm.logpdf(1), rtol=1e-6)
    assert repr(spike) == "Spike(at: 1.0)" and spike.twice is spike.twice
    assert spike.expand((3,)).twice.tolist() == [2, 2, 2]
    with pytest.raises(ValueError, match="at must be"):
        Spike(lucid.tensor(0.0))
    with pytest.raises(NotImplementedError, match="Spike has no rsample"):
        spike.sample()


def test_expand_through_a_checked_instance():
    class Tagged(D.Gamma):
        def __init__(self, concentration, tag):
            self.tag = tag
            super().__init__(concentration, 2.0)

        def expand(self, batch_shape, _instance=None):
            new = self._get_checked_instance(Tagged, _instance)
            new.tag = self.tag.expand(batch_shape)
            return super().expand(batch_shape, _instance=new)

    class Further(Tagged):
        def __init__(self):
            super().__init__(1.0, lucid.ones(()))

    wider = Tagged(lucid.ones(2), lucid.zeros(2)).expand((3, 2))
    assert wider.tag.shape == wider.rate.shape == wider.sample().shape == (3, 2)
    with pytest.raises(NotImplementedError, match="its own expand"):
        Further().expand((2,))


def test_a_subclass_that_sets_the_parameters_by_itself():
    class Unit(D.Normal):
        def __init__(self, loc):
            self.loc = loc
            super(D.Normal, self).__init__(loc.shape, validate_args=False)

        @property
        def scale(self):
            return self.loc.new_ones(self.loc.shape)

    class Coin(D.Bernoulli):
        def __init__(self, logits):
            self.logits = self._param = logits
            super(D.Bernoulli, self).__init__(logits.shape)

    x = lucid.zeros(2)
    assert lucid.equal(Unit(x).log_prob(x), D.Normal(x, 1).log_prob(x))
    assert Coin(x).variance.tolist() == [0.25, 0.25]


def test_a_normal_that_keeps_its_factor_behind_a_property():
    class Lazy(D.MultivariateNormal):
        @property
        def _unbroadcasted_scale_tril(self):
            return self.kept

        @_unbroadcasted_scale_tril.setter
        def _unbroadcasted_scale_tril(self, value):
            self.kept = value

    d = Lazy(lucid.zeros(5, 2), 4 * lucid.eye(2))
    assert d.kept.tolist() == [[2, 0], [0, 2]] and d.variance.tolist() == [[4, 4]] * 5


def test_a_policy_that_masks_by_starting_again():
    d = D.Categorical(logits=lucid.zeros(3))
    d.probs = d.probs
    d.__init__(logits=lucid.tensor([0.0, -1e8, 0.0]))
    assert d.probs.tolist() == [0.5, 0, 0.5]


def test_a_distribution_that_is_a_module():
    class Learned(D.Normal, nn.Module):
        def __init__(self):
            nn.Module.__init__(self)
            super().__init__(nn.Parameter(lucid.zeros(2)), nn.Parameter(lucid.ones(2)))

    d = Learned()
    d.double().log_prob(lucid.ones(2)).sum().backward()
    assert [x.grad.tolist() for x in d.parameters()] == [[1, 1], [0, 0]]


def test_a_module_with_learned_odds():
    class Coin(D.Bernoulli, nn.Module):
        def __init__(self):
            nn.Module.__init__(self)
            super().__init__(logits=nn.Parameter(lucid.zeros(())))

    d = Coin()
    assert d.probs == 0.5 and grad(d.log_prob(lucid.ones(())), [*d.parameters()])[0] == 0.5


def test_a_prior_that_turns_its_parameters_into_buffers():
    class Prior(D.MultivariateNormal, nn.Module):
        def __init__(self, loc, covariance):
            nn.Module.__init__(self)
            super().__init__(loc, covariance)
            for name in ("loc", "_unbroadcasted_scale_tril"):
                value = getattr(self, name).clone()
                delattr(self, name)
                self.register_buffer(name, value)

    d = Prior(lucid.zeros(2), lucid.eye(2)[None])
    d.load_state_dict(Prior(lucid.ones(2), 4 * lucid.eye(2)[None]).state_dict())
    assert d.mean.tolist() == [[1, 1]] and d.variance.tolist() == [[4, 4]]


def test_a_transform_that_is_a_module():
    class Scale(D.Transform, nn.Module):
        domain = codomain = constraints.real
        bijective = True

        def __init__(self):
            super().__init__()
            self.log = nn.Parameter(lucid.tensor(0.5))

        def _call(self, x):
            return x * self.log.exp()

        def _inverse(self, y):
            return y / self.log.exp()

        def log_abs_det_jacobian(self, x, y):
            return self.log.expand(x.shape)

    flow = Scale()
    d = D.TransformedDistribution(D.Normal(0.0, 1.0), flow)
    assert grad(d.log_prob(lucid.tensor(0.0)), [*flow.parameters()])[0] == -1
    registry = ConstraintRegistry()
    registry.register(constraints.real)(lambda constraint: flow)
    assert registry(constraints.real) is flow


@pytest.mark.parametrize(
    "build",
    [
        lambda x: D.Normal(x[:1], x),
        lambda x: D.Gamma(x, x[:1]),
        lambda x: D.Bernoulli(logits=x),
        lambda x: D.ContinuousBernoulli(logits=x - 1),
        lambda x: D.Wishart(x + 2, x.diag()),
        D.Exponential,
    ],
)
def test_what_an_exponential_family_gets_from_its_log_normalizer(build):
    x = lucid.tensor([0.5, 2.0], dtype=lucid.float64, requires_grad=True)
    p, q = build(x), build(x.detach() + 1)
    general = D.kl._KL_REGISTRY[D.ExponentialFamily, D.ExponentialFamily](p, q)
    for ours, theirs in [
        (D.ExponentialFamily.entropy(p), p.entropy()),
        (general, kl_divergence(p, q)),
    ]:
        assert_allclose(ours.detach(), theirs.detach(), 1e-9)
        assert_allclose(*[grad(y.sum(), x, retain_graph=True) for y in (ours, theirs)], 1e-9, 1e-12)
    with lucid.no_grad():
        assert_allclose(D.ExponentialFamily.entropy(p), p.entropy(), 1e-9)


def test_supports_that_depend_on_the_instance():
    assert constraints.is_dependent(D.Uniform.support) and D.Binomial.support.is_discrete
    assert D.Uniform(0, 2).arg_constraints["low"].upper_bound == 2
    assert D.Uniform.arg_constraints["low"] is constraints.real
    assert constraints.dependent(event_dim=1).event_dim == 1


def test_a_distribution_without_a_support_warns():
    with pytest.warns(UserWarning, match="define its support"):
        D.Distribution()._validate_sample(lucid.zeros(()))


def test_pytorchs_paths():
    from lucid.distributions.relaxed_bernoulli import LogitRelaxedBernoulli
    from lucid.torch.distributions.multivariate_normal import _batch_mahalanobis
    from lucid.torch.distributions.studentT import StudentT
    from lucid.torch.distributions.utils import _standard_normal, _sum_rightmost

    assert StudentT is D.StudentT and LogitRelaxedBernoulli.__module__.endswith("relaxed_bernoulli")
    x = _standard_normal((4, 3), lucid.float32, "cpu")
    assert_allclose(_batch_mahalanobis(lucid.eye(3), x), _sum_rightmost(x * x, 1), 1e-6)


def test_parameters_that_are_properties(device):
    class Learned(D.Gamma):
        concentration = property(lambda self: self.free.exp())
        rate = property(lambda self: self.free * 0 + 2)

        def __init__(self, free):
            self.free = free
            D.Distribution.__init__(self, free.shape)

    free = lucid.tensor([0.5, 1.0], device=device, requires_grad=True)
    wanted = stats.gamma(free.exp().tolist(), scale=0.5)
    assert_allclose(Learned(free).entropy().tolist(), wanted.entropy(), rtol=1e-5)
    assert grad(Learned(free).rsample().sum(), free).min() > 0
