"""`autocast` and `GradScaler`."""

import math
from concurrent.futures import ThreadPoolExecutor

import pytest

import lucid
from lucid import nn
from lucid.amp import GradScaler, autocast
from lucid.nn import functional as F
from lucid.utils.checkpoint import checkpoint

HALVES = [lucid.bfloat16, lucid.float16]


class Call(nn.Module):
    def __init__(self, function, *modules):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(modules)

    def forward(self, x):
        return self.function(x, *self.parts)


# Each takes a (2, 4, 8) input, which a linear layer has narrowed, and ends in a product.
MODELS = {
    "linear": lambda: nn.Linear(8, 3),
    "bilinear": lambda: Call(lambda x, f: f(x, x.float()), nn.Bilinear(8, 8, 2)),
    "einsum": lambda: Call(lambda x, f: lucid.einsum("bij,kj->bk", x, f.weight), nn.Linear(8, 3)),
    "addmm": lambda: Call(lambda x, f: lucid.addmm(f.bias, x[0], f.weight.T), nn.Linear(8, 3)),
    "convolutions": lambda: nn.Sequential(
        nn.Conv1d(4, 4, 3, bias=False), nn.BatchNorm1d(4), nn.PReLU(), nn.AvgPool1d(2),
        nn.GroupNorm(2, 4), nn.ConvTranspose1d(4, 2, 2),
    ),
    "norms": lambda: nn.Sequential(nn.LayerNorm(8), nn.GELU(), nn.RMSNorm(8), nn.Linear(8, 3)),
    "lstm": lambda: Call(lambda x, f: f(x)[0], nn.LSTM(8, 4, 2, bidirectional=True)),
    "gru cell": lambda: Call(lambda x, f: f(x[0], f(x[1]).float()), nn.GRUCell(8, 4)),
    "transformer": lambda: Call(
        lambda x, f, head: head(f(x, lucid.ones(2, 2, device=x.device).triu(1) * -1e4)),
        nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, activation="gelu"), nn.Linear(8, 3),
    ),
}  # fmt: skip


@pytest.mark.parametrize("dtype", HALVES, ids=str)
@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_models_run_in_16_bits_and_get_float32_gradients(make, dtype, device, rng):
    model = nn.Sequential(nn.Linear(8, 8), make()).to(device)
    x = lucid.randn(2, 4, 8, device=device)

    def run():
        out = model(x)
        loss = F.mse_loss(out, lucid.ones(out.shape, device=device))
        grads = lucid.autograd.grad(loss, list(model.parameters()), materialize_grads=True)
        return out, loss, lucid.cat([grad.flatten() for grad in grads])

    _, exact_loss, exact = run()
    with autocast(device, dtype):
        out, loss, grads = run()
    assert (out.dtype, loss.dtype, grads.dtype) == (dtype, lucid.float32, lucid.float32)
    tolerance = 8 * lucid.finfo(dtype).eps
    assert loss.item() == pytest.approx(exact_loss.item(), rel=tolerance)
    assert 0 < (grads - exact).norm().item() < tolerance * exact.norm().item()


def test_what_needs_range_runs_in_float32(device):
    x = lucid.full((2, 400), 300.0, dtype=lucid.float16, device=device)
    with autocast(device, lucid.float16):
        assert x.sum().item() == 240_000
        assert (x**2).max().item() == 90_000
        assert (x / 25).exp().max().item() == pytest.approx(math.exp(12), rel=1e-5)
        loss = F.cross_entropy(x, lucid.tensor([0, 1], device=device), x[0].float())
        assert loss.item() == pytest.approx(math.log(400), rel=1e-5)
        assert (x + x).dtype is x.relu().dtype is x.softmax(1, dtype=x.dtype).dtype is x.dtype


def test_float64_integers_and_the_other_device_are_left_alone():
    with autocast("cpu"):
        for dtype in (lucid.float64, lucid.int64):
            assert (lucid.ones(2, 2, dtype=dtype) @ lucid.ones(2, 2, dtype=dtype)).dtype is dtype
    with autocast("gpu"):
        assert (lucid.ones(2, 2) @ lucid.ones(2, 2)).dtype is lucid.float32
    with pytest.raises(RuntimeError, match="dtype"):
        F.linear(lucid.ones(2, dtype=lucid.bfloat16), lucid.ones(2, 2))


def test_blocks_nest_decorate_and_stay_in_their_thread(device):
    def dtype():
        return (lucid.ones(2, 2, device=device) @ lucid.ones(2, 2, device=device)).dtype

    default = lucid.bfloat16 if device == "cpu" else lucid.float16
    assert autocast(device)(dtype)() is lucid.get_autocast_dtype(device) is default
    with lucid.autocast(device_type=device, dtype=lucid.bfloat16), ThreadPoolExecutor(1) as pool:
        assert pool.submit(dtype).result() is lucid.float32
        assert autocast(device, lucid.float16)(dtype)() is lucid.float16
        with autocast(device, enabled=False):
            assert dtype() is lucid.float32
            assert not lucid.is_autocast_enabled(device)
            assert autocast(device)(dtype)() is lucid.bfloat16
        assert dtype() is lucid.bfloat16
        assert lucid.is_autocast_enabled(device)
    assert autocast(device, enabled=False)(dtype)() is dtype() is lucid.float32
    with pytest.raises(ValueError, match="int64"):
        autocast(device, lucid.int64)


def test_checkpointing_replays_it(device, rng):
    layer, x = nn.Linear(4, 4).to(device), lucid.randn(3, 4, device=device, requires_grad=True)
    with autocast(device):
        plain, replayed = layer(x).sin(), checkpoint(lambda x: layer(x).sin(), x)
    assert lucid.autograd.grad(plain, x).tolist() == lucid.autograd.grad(replayed, x).tolist()


def iterate(scaler, optimizer, loss):
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()


@pytest.mark.parametrize("enabled, expected", [(True, -1.0), (False, 0.0)])
def test_scaling_saves_a_gradient_that_float16_would_lose(enabled, expected, device):
    weight = nn.Parameter(lucid.zeros(1, 1, device=device))
    with autocast(device, lucid.float16):
        loss = (lucid.ones_like(weight) @ weight).sum() * 2.0**-30
    iterate(GradScaler(device, enabled=enabled), lucid.optim.SGD([weight], lr=2.0**30), loss)
    assert weight.item() == expected


def test_the_scale_backs_off_and_grows(device):
    weight = nn.Parameter(lucid.zeros(2, device=device))
    optimizer = lucid.optim.SGD([weight], lr=1.0)
    scaler, seen = GradScaler(device, 8.0, 4.0, 0.5, growth_interval=2), []
    for slope in (1, math.inf, 1, 1, math.nan):
        iterate(scaler, optimizer, weight[0] * slope)
        seen.append((weight[0].item(), scaler.get_scale()))
        restored = GradScaler(device)
        restored.load_state_dict(scaler.state_dict())
        scaler = restored
    assert seen == [(-1, 8), (-1, 4), (-2, 4), (-3, 16), (-3, 8)]


def test_clipping_and_two_optimizers(device):
    good, bad = (nn.Parameter(lucid.zeros(1, device=device)) for _ in range(2))
    first, second = (lucid.optim.SGD([p], lr=1.0) for p in (good, bad))
    scaler = GradScaler(device)
    lucid.autograd.backward(scaler.scale([good * 5, bad * math.inf]))
    scaler.unscale_(first)
    assert nn.utils.clip_grad_norm_([good], 2.0).item() == 5
    scaler.step(first)
    scaler.step(second)
    scaler.update()
    assert (good.item(), bad.item(), scaler.get_scale()) == pytest.approx((-2, 0, 2**15))


def test_misuse_of_the_scaler():
    weight = nn.Parameter(lucid.zeros(1))
    optimizer, scaler = lucid.optim.SGD([weight]), GradScaler("cpu")
    scaler.scale(weight).backward()
    with pytest.raises(RuntimeError, match="first"):
        scaler.update()
    with pytest.raises(RuntimeError, match="closure"):
        scaler.step(optimizer, lambda: 0)
    scaler.step(optimizer)
    for again in (scaler.step, scaler.unscale_):
        with pytest.raises(RuntimeError, match="update"):
            again(optimizer)
    with pytest.raises(RuntimeError, match="missing"):
        scaler.load_state_dict(GradScaler(enabled=False).state_dict())
    with pytest.raises(ValueError, match="backoff_factor"):
        GradScaler(backoff_factor=1.0)
    half = nn.Parameter(lucid.zeros(1, dtype=lucid.float16))
    half.backward()
    with pytest.raises(ValueError, match="float16"):
        GradScaler().unscale_(lucid.optim.SGD([half]))


@pytest.mark.parametrize("cast, inside", [(None, lucid.bfloat16), (lucid.float32, lucid.float32)])
def test_a_function_runs_backward_in_the_autocast_of_its_forward(cast, inside, device):
    seen = []

    class Gram(lucid.autograd.Function):
        @staticmethod
        @lucid.amp.custom_fwd(device_type=device, cast_inputs=cast)
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x @ x.T

        @staticmethod
        @lucid.amp.custom_bwd(device_type=device)
        def backward(ctx, grad):
            result = (grad + grad.T) @ ctx.saved_tensors[0]
            seen.append(result.dtype)
            return result

    x = lucid.ones(1, 2, dtype=lucid.float16, device=device, requires_grad=True)
    with autocast(device, lucid.bfloat16):
        y = Gram.apply(x)
    y.backward()
    assert (y.dtype, seen, x.grad.tolist()) == (inside, [inside], [[2, 2]])
