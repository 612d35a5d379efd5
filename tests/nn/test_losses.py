"""The losses other than cross-entropy, and the distances, against their formulas."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lucid
from lucid import nn
from lucid.nn import functional as F
from lucid.testing import check_gradients

_rng = np.random.default_rng(1)
X, Y, Z = _rng.normal(size=(3, 4, 3))
P, Q = _rng.uniform(0.1, 0.9, (2, 4, 3))
SIGNS, WEIGHT = np.sign(Z).astype(np.int64), np.array([0.5, 1, 2], np.float32)
CLASSES = np.array([0, 2, 1, 2])
LISTS = np.array([[0, -1, 2], [2, 1, -1], [-1, 0, 0], [0, 1, 2]])
ERROR, UP, DOWN = np.abs(X - Y), np.logaddexp(0, X), np.logaddexp(0, -X)
COSINE = (X * Y).sum(1) / np.sqrt((X * X).sum(1) * (Y * Y).sum(1))
COUNTS = 5 * P
STIRLING = COUNTS * np.log(COUNTS) - COUNTS + np.log(2 * np.pi * COUNTS) / 2


def hinge(x):
    return np.maximum(x, 0)


def distance(a, b, p=2):
    return np.linalg.norm(a - b + 1e-6, p, axis=1)


def listed_margins(scores, labels):
    listed = list(itertools.takewhile(lambda label: label >= 0, labels))
    return sum(hinge(1 - scores[j] + scores[i]) for j in listed for i in {0, 1, 2} - {*listed}) / 3


LOSSES = [
    # module, options, arguments, losses before reduction
    ("MSELoss", {}, (X, Y), ERROR**2),
    ("L1Loss", {}, (X, Y), ERROR),
    ("SmoothL1Loss", {"beta": 0.7}, (X, Y), np.where(ERROR < 0.7, ERROR**2 / 1.4, ERROR - 0.35)),
    ("SmoothL1Loss", {"beta": 0}, (X, Y), ERROR),
    ("HuberLoss", {"delta": 0.5}, (X, Y), np.where(ERROR < 0.5, ERROR**2, ERROR - 0.25) / 2),
    ("BCELoss", {"weight": WEIGHT}, (P, Q), -WEIGHT * (Q * np.log(P) + (1 - Q) * np.log(1 - P))),
    ("BCEWithLogitsLoss", {}, (X, Q), Q * DOWN + (1 - Q) * UP),
    ("BCEWithLogitsLoss", {"pos_weight": WEIGHT}, (X, Q), WEIGHT * Q * DOWN + (1 - Q) * UP),
    ("KLDivLoss", {}, (X, P), P * (np.log(P) - X)),
    ("KLDivLoss", {"log_target": True}, (X, Y), np.exp(Y) * (Y - X)),
    ("PoissonNLLLoss", {"log_input": False}, (Q, COUNTS), Q - COUNTS * np.log(Q)),
    ("PoissonNLLLoss", {"full": True}, (X, COUNTS), np.exp(X) - COUNTS * X + (P > 0.2) * STIRLING),
    ("GaussianNLLLoss", {"full": True}, (X, Y, P), (np.log(2 * np.pi * P) + ERROR**2 / P) / 2),
    ("SoftMarginLoss", {}, (X, SIGNS), np.logaddexp(0, -SIGNS * X)),
    ("MultiLabelSoftMarginLoss", {}, (X, Q), (Q * DOWN + (1 - Q) * UP).mean(1)),
    ("HingeEmbeddingLoss", {"margin": 0.5}, (P, SIGNS), np.where(SIGNS == 1, P, hinge(0.5 - P))),
    ("MarginRankingLoss", {"margin": 0.3}, (X, Y, SIGNS), hinge(0.3 - SIGNS * (X - Y))),
    (
        "CosineEmbeddingLoss",
        {"margin": -0.5},
        (X, Y, np.array([1, -1, 1, -1])),
        np.where([True, False] * 2, 1 - COSINE, hinge(COSINE + 0.5)),
    ),
    (
        "MultiMarginLoss",
        {"p": 2, "weight": WEIGHT},
        (X, CLASSES),
        WEIGHT[CLASSES] * ((hinge(1 - X[range(4), CLASSES, None] + X) ** 2).sum(1) - 1) / 3,
    ),
    ("MultiLabelMarginLoss", {}, (X, LISTS), np.array([*map(listed_margins, X, LISTS)])),
    ("TripletMarginLoss", {"p": 1}, (X, Y, Z), hinge(1 + distance(X, Y, 1) - distance(X, Z, 1))),
    (
        "TripletMarginWithDistanceLoss",
        {"swap": True},
        (X, Y, Z),
        hinge(1 + distance(X, Y) - np.minimum(distance(X, Z), distance(Y, Z))),
    ),
]


def tensor(array, device="cpu", dtype=lucid.float32):
    floating = array.dtype.kind == "f"
    return lucid.tensor(array, dtype=dtype if floating else None, device=device)


def build(name, options, **more):
    given = {key: tensor(v) if isinstance(v, np.ndarray) else v for key, v in options.items()}
    return getattr(nn, name)(**given, **more)


@pytest.mark.parametrize("name, options, arguments, expected", LOSSES, ids=[r[0] for r in LOSSES])
class TestLoss:
    def test_matches_formula(self, name, options, arguments, expected, device):
        for reduction, reduce in (("none", np.array), ("mean", np.mean), ("sum", np.sum)):
            loss = build(name, options, reduction=reduction).to(device)
            got = loss(*(tensor(argument, device) for argument in arguments)).numpy()
            assert_allclose(got, np.float32(reduce(expected)), rtol=2e-5, atol=1e-6, strict=True)

    def test_differentiates_twice(self, name, options, arguments, expected):
        loss, given = build(name, options), [tensor(a, dtype=lucid.float64) for a in arguments]
        floats = [x for x in given if x.is_floating_point()]
        check_gradients(lambda *xs: loss(*xs, *given[len(xs) :]), *floats, order=2)


@pytest.mark.parametrize(
    "loss, x, y, value, slope",
    [
        (F.binary_cross_entropy, [0.0, 1.0, 0.0], [0.0, 1.0, 1.0], [0, 0, 100], [0, 0, -1e12]),
        (F.binary_cross_entropy_with_logits, [-np.inf, 500.0], [0.0, 0.0], [0, 500], [0, 1]),
        (F.binary_cross_entropy_with_logits, [30.0], [1.0], [np.exp(-30)], [0]),
        (F.kl_div, [-np.inf, -1.0], [0.0, 1.0], [0, 1], [0, -1]),
        (F.soft_margin_loss, [-500.0], [1.0], [500], [-1]),
        (F.l1_loss, [2.0], [2.0], [0], [0]),
    ],
)
def test_extremes(loss, x, y, value, slope, device):
    x = lucid.tensor(x, device=device, requires_grad=True)
    losses = loss(x, lucid.tensor(y, device=device), reduction="none")
    assert_allclose(losses.numpy(), value, rtol=1e-5)
    assert_allclose(lucid.autograd.grad(losses.sum(), x).numpy(), slope, rtol=1e-5, atol=1e-7)


def test_a_float16_mean_over_many_elements(device):
    x = lucid.full((2**17,), 200.0, dtype=lucid.float16, device=device, requires_grad=True)
    loss = F.mse_loss(x, lucid.zeros_like(x))
    loss.backward()
    assert loss.item() == 40000 and x.grad[0].item() == 400 / 2**17


def test_a_weighted_mean_divides_by_the_total_weight():
    got = F.mse_loss(tensor(X), tensor(Y), weight=tensor(WEIGHT))
    assert_allclose(got.item(), (ERROR**2 * WEIGHT).sum() / (4 * WEIGHT.sum()), rtol=1e-5)


def test_a_broadcast_target_warns():
    with pytest.warns(UserWarning, match=r"broadcast to \(3, 3\)"):
        F.mse_loss(lucid.ones(3, 1), lucid.ones(3))


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda x: F.mse_loss(x, x[:, :2]), "mse_loss: these shapes"),
        (lambda x: F.l1_loss(x, [1.0]), "target must be a Tensor"),
        (lambda x: F.huber_loss(x, x, delta=0), "delta"),
        (lambda x: F.binary_cross_entropy_with_logits(x, x[0]), "must be the same"),
        (lambda x: F.binary_cross_entropy(x, x, weight=x[None]), "weight of shape"),
        (lambda x: F.binary_cross_entropy(x + 1, x), "not logits"),
        (lambda x: F.gaussian_nll_loss(x, x, -x), "var must lie"),
        (lambda x: F.multi_margin_loss(x, x[:, 0].long() - 1), "-1 is out of range"),
        (lambda x: F.multilabel_margin_loss(x, x.long() + 3), "3 is out of range"),
        (lambda x: F.ctc_loss(x, x[0, :2].long() + 7, [4], [2]), "7 is out of range"),
        (lambda x: F.ctc_loss(x, x[0, :2].long() + 1, [5], [2]), "input_lengths"),
    ],
)
def test_bad_input(call, message, device):
    with pytest.raises((RuntimeError, ValueError, TypeError, IndexError), match=message):
        call(tensor(P, device)).item()


def test_distances(device):
    x, y = tensor(X, device), tensor(Y, device)
    assert_allclose(nn.CosineSimilarity()(x, y).numpy(), COSINE, rtol=1e-5)
    assert F.cosine_similarity(x * 0, y).tolist() == [0] * 4
    assert_allclose(nn.PairwiseDistance(3)(x, y).numpy(), distance(X, Y, 3), rtol=1e-5)
    pairs = [np.linalg.norm(a - b) for a, b in itertools.combinations(X, 2)]
    assert_allclose(F.pdist(x).numpy(), pairs, rtol=1e-5)


class TestCtc:
    SCORES = _rng.normal(size=(5, 4, 3))
    TARGETS, FRAMES, LENGTHS = [[1, 1], [2, 1], [2, 9], [9, 9]], [5, 3, 4, 2], [2, 2, 1, 0]

    def by_enumeration(self, n):
        total = 0
        for path in itertools.product(range(3), repeat=self.FRAMES[n]):
            if [c for c, _ in itertools.groupby(path) if c] == self.TARGETS[n][: self.LENGTHS[n]]:
                total += np.exp(self.SCORES[range(len(path)), n, path].sum())
        return -np.log(total)

    @pytest.mark.parametrize("targets", [TARGETS, [1, 1, 2, 1, 2]], ids=["padded", "flat"])
    def test_sums_over_all_alignments(self, targets, device):
        loss, targets = nn.CTCLoss(reduction="none"), lucid.tensor(targets, device=device)
        got = loss(tensor(self.SCORES, device), targets, self.FRAMES, lucid.tensor(self.LENGTHS))
        assert_allclose(got.numpy(), [self.by_enumeration(n) for n in range(4)], rtol=1e-5)

    def test_differentiates_twice(self):
        rest = lucid.tensor(self.TARGETS), self.FRAMES, self.LENGTHS
        check_gradients(lambda x: F.ctc_loss(x, *rest), lucid.tensor(self.SCORES), order=2)

    @pytest.mark.parametrize("zero_infinity, expected", [(False, np.inf), (True, 0)])
    def test_an_impossible_target_spoils_no_gradient(self, zero_infinity, expected, device):
        x, twice = tensor(self.SCORES[:2, 0], device).requires_grad_(), lucid.tensor([1, 1])
        loss = F.ctc_loss(x, twice, [2], [2], zero_infinity=zero_infinity)
        assert loss.item() == expected and not lucid.autograd.grad(loss, x).any()


@pytest.mark.parametrize("loss", [lucid.nn.MSELoss, lucid.nn.CrossEntropyLoss])
def test_calling_a_loss_class_on_tensors_says_to_make_it_first(loss):
    with pytest.raises(TypeError, match="made first"):
        loss(lucid.ones(3), lucid.ones(3))
