"""Layers under `vmap` and forward mode, against a loop and against backward."""

import copy

import pytest

import lucid
from lucid import autograd, nn
from lucid.func import functional_call, grad, jvp, stack_module_state, vmap
from lucid.nn import functional as F
from lucid.testing import assert_close


class Recurrent(nn.LSTM):
    def forward(self, x):
        return super().forward(x)[0]


class Lookup(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.rows = nn.Embedding(7, 3), nn.Parameter(lucid.randn(7, 3))

    def forward(self, x):
        ids = (x.detach() * 2).abs().long().clamp(max=6)
        return self.table(ids) * self.rows[ids] * x.unsqueeze(-1)


class Scored(nn.Linear):
    def forward(self, x):
        y, target = super().forward(x), x.argmax(1) % 3
        return (
            F.cross_entropy(y, target, label_smoothing=0.1)
            + F.nll_loss(y, target)
            + F.mse_loss(y, x[:, :3])
        )


LAYERS = {
    "mlp": (lambda: nn.Sequential(nn.Linear(4, 5), nn.GELU(), nn.Linear(5, 2, bias=False)), (3, 4)),
    "vector": (lambda: nn.Sequential(nn.Linear(4, 5), nn.LayerNorm(5), nn.ReLU()), (4,)),
    "cnn": (
        lambda: nn.Sequential(
            nn.Conv2d(2, 4, 3, padding=1),
            nn.GroupNorm(2, 4),
            nn.MaxPool2d(2),
            nn.ConvTranspose2d(4, 2, 2, groups=2),
            nn.AvgPool2d(2),
            nn.Upsample(scale_factor=2),
        ),
        (2, 2, 6, 6),
    ),
    "one image": (lambda: nn.Sequential(nn.Conv2d(2, 3, 3, 2), nn.Unfold(2)), (1, 2, 7, 7)),
    "frozen batch norm": (lambda: nn.BatchNorm1d(4).eval(), (3, 4)),
    "batch norm": (lambda: nn.BatchNorm1d(4, track_running_stats=False), (5, 4)),
    "transformer": (lambda: nn.TransformerEncoderLayer(8, 2, 12, 0.0, batch_first=True), (2, 3, 8)),
    "lstm": (lambda: Recurrent(3, 4), (3, 2, 3)),
    "embedding": (Lookup, (2, 3)),
    "losses": (lambda: Scored(4, 3), (5, 4)),
}


def close(found, wanted):
    assert_close(found, wanted, rtol=2e-3, atol=2e-4)


@pytest.mark.parametrize("name", LAYERS)
class TestLayers:
    @pytest.fixture(autouse=True)
    def prepare(self, name, device, rng):
        make, shape = LAYERS[name]
        self.models = [make().to(device) for _ in range(3)]
        self.model, self.xs = self.models[0], lucid.randn(3, *shape, device=device)
        self.weights = dict(self.model.named_parameters())

    def loss(self, weights, x):
        return functional_call(self.model, weights, (x,)).sin().sum()

    def test_per_sample_gradients(self):
        weights = {name: w.detach() for name, w in self.weights.items()}
        by_weights, by_x = vmap(grad(self.loss, (0, 1)), (None, 0))(weights, self.xs)
        for i, x in enumerate(self.xs):
            wanted = grad(self.loss, (0, 1))(weights, x)
            close(({name: g[i] for name, g in by_weights.items()}, by_x[i]), wanted)

    def test_backward_through_vmap(self):
        found = vmap(self.loss, (None, 0))(self.weights, self.xs).sum()
        wanted = sum(self.loss(self.weights, x) for x in self.xs)
        close(autograd.grad(found, self.weights), autograd.grad(wanted, self.weights))

    def test_ensemble(self):
        weights, _ = stack_module_state(self.models)
        vmap(self.loss, (0, None))(weights, self.xs[0]).sum().backward()
        for i, model in enumerate(self.models):
            own = dict(model.named_parameters())
            close(
                {n: w.grad[i] for n, w in weights.items()},
                autograd.grad(self.loss(own, self.xs[0]), own),
            )

    def test_forward_mode_over_and_under_backward(self):
        x, v = self.xs[:2]
        moves = {name: lucid.randn_like(w) for name, w in self.weights.items()}
        by_weights, by_x = grad(self.loss, (0, 1))(self.weights, x)
        wanted = (
            sum((by_weights[name] * move).sum() for name, move in moves.items()) + (by_x * v).sum()
        )
        found = jvp(self.loss, (self.weights, x), (moves, v))[1]
        close(found, wanted)
        curvature = autograd.grad(wanted, self.weights, materialize_grads=True)
        close(autograd.grad(found, self.weights, materialize_grads=True), curvature)
        close(jvp(grad(self.loss), (self.weights, x), (moves, v))[1], curvature)


def test_an_ensemble_updates_its_running_statistics(device):
    models = [nn.BatchNorm1d(2).to(device) for _ in range(3)]
    weights, buffers = stack_module_state(models)
    xs, shell = lucid.randn(3, 5, 2, device=device), copy.deepcopy(models[0])
    vmap(lambda w, b, x: functional_call(shell, (w, b), x))(weights, buffers, xs)
    for i, model in enumerate(models):
        model(xs[i])
        close({name: value[i] for name, value in buffers.items()}, dict(model.named_buffers()))
