"""Random tensors follow their distributions, and their streams can be repeated."""

import copy
import itertools
import pickle

import numpy as np
import pytest
from scipy import stats

import lucid

N = 4000
#: A right sampler fails a test for about one seed in 100,000.
LEVEL = 1e-5

CONTINUOUS = [
    (lambda x: lucid.rand_like(x), stats.uniform()),
    (lambda x: lucid.randn_like(x), stats.norm()),
    (lambda x: lucid.randn_like(x.cfloat()).imag, stats.norm(0, 0.5**0.5)),
    (lambda x: lucid.normal(x + 2, 3), stats.norm(2, 3)),
    (lambda x: lucid.normal(2, 3, x.shape, device=x.device), stats.norm(2, 3)),
    (lambda x: x.uniform_(-1, 4), stats.uniform(-1, 5)),
    (lambda x: x.normal_(1, 0.5), stats.norm(1, 0.5)),
    (lambda x: x.log_normal_(1, 0.5), stats.lognorm(0.5, scale=np.e)),
    (lambda x: x.exponential_(4), stats.expon(scale=0.25)),
    (lambda x: x.cauchy_(1, 2), stats.cauchy(1, 2)),
]
DISCRETE = [
    (lambda x: lucid.randint_like(x, 2, 5), stats.randint(2, 5)),
    (lambda x: lucid.randint(4, x.shape, device=x.device), stats.randint(0, 4)),
    (lambda x: x.random_(3), stats.randint(0, 3)),
    (lambda x: x.bool().random_(), stats.bernoulli(0.5)),
    (lambda x: x.bernoulli_(0.2), stats.bernoulli(0.2)),
    (lambda x: lucid.bernoulli(x + 0.7), stats.bernoulli(0.7)),
    (lambda x: x.geometric_(0.4), stats.geom(0.4)),
    (lambda x: lucid.poisson(x + 1.5), stats.poisson(1.5)),
    (lambda x: x.new([1, 2, 1]).multinomial(N, True), stats.binom(2, 0.5)),
    (lambda x: x.new([1, 2, 1, 0]).expand(N, 4).multinomial(1)[:, 0], stats.binom(2, 0.5)),
]


def assert_frequencies(hits, chance):
    assert stats.binomtest(int(hits.sum()), len(hits), chance).pvalue > LEVEL


@pytest.mark.parametrize("draw, law", CONTINUOUS)
def test_continuous(draw, law, device, rng):
    drawn = draw(lucid.zeros(N, device=device))
    assert (drawn.device, drawn.dtype) == (device, lucid.float32)
    assert stats.kstest(drawn.numpy(), law.cdf).pvalue > LEVEL


@pytest.mark.parametrize("draw, law", DISCRETE)
def test_discrete(draw, law, device, rng):
    drawn = draw(lucid.zeros(N, device=device))
    assert drawn.device == device
    for value in range(6):
        assert_frequencies(drawn.numpy() == value, law.pmf(value))


def test_multinomial_without_replacement(rng):
    weights = [0.1, 0.3, 0.6, 0]
    drawn = lucid.tensor(weights).expand(N, 4).multinomial(2).numpy()
    for a, b in itertools.product(range(4), repeat=2):
        chance = (a != b) * weights[a] * weights[b] / (1 - weights[a])
        assert_frequencies((drawn == (a, b)).all(1), chance)


def test_randperm(rng):
    orders = np.array([lucid.randperm(3).tolist() for _ in range(600)])
    for order in itertools.permutations(range(3)):
        assert_frequencies((orders == order).all(1), 1 / 6)


@pytest.mark.parametrize("dtype", [lucid.float16, lucid.bfloat16])
def test_sixteen_bit_uniforms_stay_below_one(dtype, rng):
    assert lucid.rand(20000, dtype=dtype).max() < 1
    assert lucid.empty(20000, dtype=dtype).uniform_(2, 3).max() < 3


def test_a_seed_gives_one_result_on_both_devices(device):
    lucid.manual_seed(5)
    first = lucid.randn(3).tolist()
    assert lucid.initial_seed() == 5
    assert (
        lucid.randn(3, device=device, generator=lucid.Generator().manual_seed(5)).tolist() == first
    )


def test_a_generator_leaves_the_default_stream_alone(rng):
    before, own = lucid.get_rng_state(), lucid.Generator()
    lucid.rand(2, generator=own).multinomial(1, generator=own)
    lucid.normal(lucid.zeros(2), generator=own).exponential_(generator=own)
    assert lucid.get_rng_state().equal(before)


def test_state_resumes_in_the_middle_of_a_word(tmp_path, rng):
    lucid.rand(1)  # takes half of a 64-bit draw
    lucid.save({"state": lucid.get_rng_state()}, tmp_path / "state.lcd")
    twins = [
        copy.deepcopy(lucid.default_generator),
        pickle.loads(pickle.dumps(lucid.default_generator)),
    ]
    expected = lucid.rand(3).tolist()
    lucid.set_rng_state(lucid.load(tmp_path / "state.lcd")["state"])
    assert [lucid.rand(3, generator=g).tolist() for g in [None, *twins]] == [expected] * 3
    with pytest.raises(RuntimeError, match="set_state: expected"):
        lucid.set_rng_state(lucid.zeros(3))


def test_fork_rng_restores_after_an_error(rng):
    before = lucid.get_rng_state()
    with pytest.raises(ZeroDivisionError), lucid.random.fork_rng():
        lucid.manual_seed(9)
        raise ZeroDivisionError
    assert lucid.get_rng_state().equal(before)


@pytest.mark.parametrize("dtype", [lucid.float16, lucid.bfloat16], ids=str)
class TestSixteenBitDraws:
    @pytest.mark.parametrize(
        "fill",
        [
            lambda x: x.uniform_(-1, 3),
            lambda x: x.normal_(3, 0.7),
            lambda x: lucid.rand_like(x),
            lambda x: lucid.normal(x + 3, x + 0.75),
        ],
    )
    def test_they_are_float32_draws_rounded_once(self, dtype, fill, device):
        found = []
        for each in (dtype, lucid.float32):
            lucid.manual_seed(0)
            found.append(fill(lucid.zeros(20_000, dtype=each, device=device)).to(dtype))
        assert (found[0] != found[1]).float().mean() < 0.005  # those that would leave the range

    def test_they_stay_in_their_range(self, dtype):
        x = lucid.empty(300_000, dtype=dtype)
        assert lucid.rand_like(x).max() < 1
        for values in (
            x.uniform_(0.1, 0.3).double(),
            lucid.nn.init.trunc_normal_(x, 0, 1, 0.1, 0.3).double(),
        ):
            assert 0.1 <= values.min() < values.max() < 0.3
        assert x.exponential_(1e4).min() > 0
        assert x.log_normal_(0, 9).log().isfinite().all()
        assert x.cauchy_().isfinite().all()


def test_uniform_draws_from_a_range_wider_than_the_dtype():
    x = lucid.empty(1000).uniform_(-3e38, 3e38)
    assert abs(x.mean()) < 3e37 < x.std()


# A draw like `x`, whose elements are 0.25, and NumPy's form of it
STREAMS = [
    (lucid.randn_like, lambda s, n: s.standard_normal(n, np.float32)),
    (lambda x: lucid.randint_like(x, 7), lambda s, n: s.integers(0, 7, n)),
    (lucid.bernoulli, lambda s, n: s.random(n) < 0.25),
    (lucid.poisson, lambda s, n: s.poisson(0.25, n)),
    (lambda x: x.clone().exponential_(2), lambda s, n: s.exponential(0.5, n)),
    (lambda x: x[:, :4].multinomial(x.shape[1], True), lambda s, n: 3 - s.random(n) // 0.25),
]


@pytest.mark.parametrize("shape", [(3, 5), (301, 203)], ids=str)
@pytest.mark.parametrize("draw, reference", STREAMS)
def test_repeated_draws_follow_numpys_stream(draw, reference, shape):
    x, stream = lucid.full(shape, 0.25), np.random.default_rng(3)
    lucid.manual_seed(3)
    for _ in range(4):
        assert np.array_equal(draw(x).float().numpy(), reference(stream, shape).astype(np.float32))


@pytest.mark.parametrize("bad", [-1, np.nan])
@pytest.mark.parametrize(
    "draw",
    [lucid.bernoulli, lucid.poisson, lambda x: lucid.normal(0, x), lambda x: x.multinomial(1)],
)
def test_a_repeated_draw_still_checks_its_parameters(draw, bad, device):
    for _ in range(4):
        draw(lucid.tensor([0.5, 0.5], device=device))
    before = lucid.get_rng_state()
    with pytest.raises(RuntimeError, match=r"between 0 and 1|rates in|negative"):
        draw(lucid.tensor([0.5, bad], device=device))
    assert lucid.get_rng_state().equal(before)
