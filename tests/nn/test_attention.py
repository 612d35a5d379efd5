"""Scaled dot-product attention and the layers built on it, against NumPy formulas."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lucid
from lucid import nn
from lucid._backend.twins.dispatch import instruction_sets, running_on
from lucid.nn import functional as F
from lucid.testing import check_gradients

attend = F.scaled_dot_product_attention
CLOSE = {"rtol": 1e-4, "atol": 2e-5}

CASES = {
    # query, key, value, mask, options
    "plain": ((2, 3, 5, 4), (2, 3, 6, 4), (2, 3, 6, 2), None, {}),
    "unbatched": ((5, 4), (6, 4), (6, 3), None, {"scale": 0.9}),
    "no heads": ((2, 5, 4), (2, 6, 4), (2, 6, 3), (2, 1, 6), {}),
    "five axes": ((2, 2, 2, 3, 4), (2, 1, 2, 4, 4), (2, 4, 3), (2, 1, 3, 4), {}),
    "broadcast query": ((3, 4), (2, 2, 5, 4), (1, 5, 3), (5,), {}),
    "causal": ((1, 2, 5, 4), (1, 2, 5, 4), (1, 2, 5, 4), None, {"is_causal": True}),
    "causal, more keys": ((1, 2, 3, 4), (1, 2, 6, 4), (1, 2, 6, 4), None, {"is_causal": True}),
    "causal, fewer keys": ((1, 2, 6, 4), (1, 2, 3, 4), (1, 2, 3, 4), None, {"is_causal": True}),
    "causal and mask": ((2, 2, 4, 3), (2, 2, 5, 3), (2, 2, 5, 3), (4, 5), {"is_causal": True}),
    "grouped": ((2, 4, 3, 2), (2, 2, 5, 2), (2, 2, 5, 3), (4, 3, 5), {"enable_gqa": True}),
    "unequal groups": ((6, 2, 2), (2, 3, 2), (3, 3, 2), None, {"enable_gqa": True}),
    "one query": ((1, 4, 1, 3), (1, 2, 7, 3), (1, 2, 7, 3), None, {"enable_gqa": True}),
    "mask of queries": ((1, 2, 4, 3), (1, 2, 5, 3), (1, 2, 5, 3), (4, 1), {}),
}
EMPTY = [(0, 3, 4), (2, 0, 4), (2, 3, 0)]


def reference(q, k, v, mask=None, is_causal=False, scale=None, enable_gqa=False):
    if enable_gqa:
        k, v = (np.repeat(x, q.shape[-3] // x.shape[-3], axis=-3) for x in (k, v))
    weights = np.exp(q @ k.mT * (scale or q.shape[-1] ** -0.5))
    if mask is not None:
        weights = weights * (mask if mask.dtype == bool else np.exp(mask))
    if is_causal:
        weights = np.tril(weights)
    return weights / np.maximum(weights.sum(-1, keepdims=True), 1e-300) @ v


def draw(rng, name):
    *shapes, mask_shape, options = CASES[name]
    arrays = [rng.standard_normal(shape) for shape in shapes]
    if mask_shape:
        mask = np.where(rng.random(mask_shape) < 0.3, -np.inf, rng.standard_normal(mask_shape))
        if len(mask_shape) > 1:
            mask[(0,) * (len(mask_shape) - 1)] = -np.inf
        arrays.append(mask)
    return arrays, options


def leaves(arrays, device="cpu", dtype=lucid.float32):
    return [lucid.tensor(a, dtype=dtype, device=device, requires_grad=True) for a in arrays]


def gradients(out, inputs, **options):
    seed = np.random.default_rng(1).standard_normal(tuple(out.shape))
    seed = lucid.tensor(seed, dtype=out.dtype, device=out.device)
    return [g.numpy() for g in lucid.autograd.grad(out, inputs, seed, **options)]


@pytest.mark.parametrize("name", CASES)
class TestAttention:
    def test_matches_formula(self, name, device, rng):
        arrays, options = draw(rng, name)
        got = attend(*leaves(arrays, device), **options)
        assert_allclose(got.numpy(), reference(*arrays, **options), **CLOSE)

    def test_differentiates_twice(self, name, rng):
        arrays, options = draw(rng, name)
        hidden = [lucid.tensor(np.isinf(mask)) for mask in arrays[3:]]

        def call(q, k, v, *mask):
            mask = [m.masked_fill(h, -np.inf) for m, h in zip(mask, hidden, strict=True)]
            return attend(q, k, v, *mask, **options)

        finite = [np.nan_to_num(a, neginf=0) for a in arrays]
        check_gradients(call, *leaves(finite, dtype=lucid.float64), order=2, fast=True)

    @pytest.mark.parametrize("create_graph", [False, True])
    @pytest.mark.parametrize("dropout", [0.0, 0.4])
    def test_every_path_gives_one_gradient(self, name, create_graph, dropout, device, rng):
        arrays, options = draw(rng, name)
        results = []
        for inputs, graph in [
            (leaves(arrays, dtype=lucid.float64), False),
            (leaves(arrays, device), create_graph),
        ]:
            lucid.manual_seed(3)
            out = attend(*inputs, dropout_p=dropout, **options)
            results.append([out.numpy(), *gradients(out, inputs, create_graph=graph)])
        for want, got in zip(*results, strict=True):
            assert_allclose(got, want, **CLOSE)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case[3]])
def test_boolean_mask_is_an_infinite_bias(name, device, rng):
    (*arrays, bias), options = draw(rng, name)
    inputs, visible = leaves(arrays, device), np.isfinite(bias)
    out = attend(*inputs, lucid.tensor(visible, device=device), **options)
    assert_allclose(out.numpy(), reference(*arrays, visible, **options), **CLOSE)
    wide = leaves(arrays, dtype=lucid.float64)
    expected = attend(*wide, lucid.tensor(np.where(visible, 0, -np.inf)), **options)
    for got, want in zip(gradients(out, inputs), gradients(expected, wide), strict=True):
        assert_allclose(got, want, **CLOSE)


@pytest.mark.parametrize("dtype", [lucid.float32, lucid.float64], ids=str)
def test_lengths_of_several_tiles(dtype, rng):
    arrays = [rng.standard_normal((1, 2, n, 8)) for n in (300, 270, 270)]
    got = attend(*leaves(arrays, dtype=dtype), is_causal=True)
    assert_allclose(got.numpy(), reference(*arrays, is_causal=True), **CLOSE)


def test_a_row_of_very_negative_bias_averages_the_values(device, rng):
    q, k, v = leaves([rng.standard_normal((1, 1, n, 2)) for n in (1, 4, 4)], device)
    out = attend(q, k, v, lucid.full((1, 4), float(np.finfo(np.float32).min), device=device))
    out.sum().backward()
    assert_allclose(out.numpy(), v.numpy().mean(2, keepdims=True), **CLOSE)
    assert_allclose(v.grad.numpy(), 0.25, **CLOSE)


@pytest.mark.parametrize("batch, length, keys", EMPTY)
@pytest.mark.parametrize("causal", [False, True])
def test_empty_inputs(batch, length, keys, causal, device):
    inputs = leaves([np.ones((batch, 2, n, 3)) for n in (length, keys, keys)], device)
    out = attend(*inputs, is_causal=causal)
    assert_allclose(out.numpy(), np.zeros((batch, 2, length, 3), np.float32), strict=True)
    assert not any(g.any() for g in gradients(out, inputs))


@pytest.mark.parametrize("dtype", [lucid.float16, lucid.bfloat16], ids=str)
def test_sixteen_bits(dtype, device, rng):
    arrays, options = draw(rng, "causal and mask")
    inputs = leaves(arrays[:3], device, dtype) + leaves(arrays[3:], device)
    out = attend(*inputs, **options)
    out.sum().backward()
    assert out.dtype == inputs[0].grad.dtype == dtype
    assert_allclose(out.float().numpy(), reference(*arrays, **options), atol=0.05)


def test_dropout_is_fair_and_independent(device):
    zeros, identity = lucid.zeros(2, 2, 200, 1, device=device), lucid.eye(200, device=device)
    lucid.manual_seed(0)
    first, second = (attend(zeros, zeros, identity, dropout_p=0.25).numpy() for _ in range(2))
    assert_allclose(np.unique(first.round(6)), [0, 1 / 150], atol=1e-6)
    kept = first > 0
    assert abs(kept.mean() - 0.75) < 0.005
    for other in [second > 0, *(np.roll(kept, 1, axis) for axis in range(4))]:
        assert abs((kept & other).mean() - 0.75**2) < 0.008
    assert not attend(zeros, zeros, identity, dropout_p=1.0).numpy().any()


@pytest.mark.parametrize("kernels", ["numpy", *instruction_sets()[:1]])
def test_memory_stays_far_below_that_of_the_scores(kernels):
    length = 3072
    x = lucid.randn(1, 1, length, 4, requires_grad=True)
    tracemalloc.start()
    with running_on(kernels):
        attend(x, x, x, is_causal=True).sum().backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * length**2 / 4


def test_the_result_is_laid_out_as_the_query_is(device, rng):
    def merged(x):
        heads = x.view(2, 3, 2, 2).transpose(1, 2)
        return attend(heads, heads, heads).transpose(1, 2).view(2, 3, 4)

    (x,) = leaves([rng.standard_normal((2, 3, 4))], device)
    heads = x.view(2, 3, 2, 2).transpose(1, 2).contiguous()
    plain = attend(heads, heads, heads)
    assert plain.is_contiguous()
    assert_allclose(merged(x).numpy(), plain.transpose(1, 2).flatten(2).numpy(), **CLOSE)
    check_gradients(merged, x, order=2, fast=True)


@pytest.mark.parametrize(
    "shapes, options, message",
    [
        ([(4,), (3, 4), (3, 4)], {}, "at least 2 dimensions"),
        ([(2, 4), (3, 5), (3, 4)], {}, "same last dimension"),
        ([(2, 4), (3, 4), (5, 4)], {}, "same length"),
        ([(4, 2, 4), (2, 3, 4), (2, 3, 4)], {}, "enable_gqa=True"),
        ([(4, 2, 4), (3, 3, 4), (3, 3, 4)], {"enable_gqa": True}, "must divide"),
        ([(2, 4), (3, 4), (3, 4), (2, 2)], {}, r"attn_mask \(2, 2\) does not broadcast"),
        ([(2, 4), (3, 4), (3, 4), (5, 2, 3)], {}, "does not broadcast"),
        ([(2, 4), (3, 4), (3, 4)], {"dropout_p": 1.5}, "dropout_p"),
    ],
)
def test_bad_arguments(shapes, options, message, device):
    with pytest.raises((RuntimeError, ValueError), match=message):
        attend(*(lucid.zeros(shape, device=device) for shape in shapes), **options)


def test_bad_dtypes(device):
    x = lucid.zeros(2, 2, device=device)
    for arguments in [(x.long(), x, x), (x, x.half(), x), (x, x, x, x.long())]:
        with pytest.raises(RuntimeError, match=r"int64|float16"):
            attend(*arguments)


@pytest.mark.parametrize("need_weights", [False, True])
@pytest.mark.parametrize("batch_first", [False, True])
def test_multihead_attention_matches_formula(need_weights, batch_first, device, rng):
    layer = nn.MultiheadAttention(6, 2, batch_first=batch_first, device=device)
    nn.init.normal_(layer.in_proj_bias)
    x, padding = rng.standard_normal((3, 4, 6)), np.arange(4) >= np.array([[4], [2], [0]])
    w_in, b_in, w_out, b_out = (p.numpy() for p in layer.parameters())
    q, k, v = (x @ w_in.T + b_in).reshape(3, 4, 3, 2, 3).transpose(2, 0, 3, 1, 4)
    mixed = reference(q, k, v, ~padding[:, None, None], is_causal=True)
    expected = mixed.transpose(0, 2, 1, 3).reshape(3, 4, 6) @ w_out.T + b_out

    def arrange(a):
        return a if batch_first else a.swapaxes(0, 1)

    (given,) = leaves([arrange(x)], device)
    hidden = lucid.tensor(padding, device=device)
    out, weights = layer(given, given, given, hidden, need_weights, is_causal=True)
    assert_allclose(out.numpy(), arrange(expected), **CLOSE)
    assert out.view(-1, 6).shape == (12, 6)
    assert np.isfinite(gradients(out, [given])).all()
    if need_weights:
        per_head = reference(q, k, np.eye(4), ~padding[:, None, None], is_causal=True)
        assert_allclose(weights.numpy(), per_head.mean(1), **CLOSE)
    else:
        assert weights is None


@pytest.mark.parametrize(
    "name, shape", [("attn_mask", (3, 3)), ("attn_mask", (2, 3, 4)), ("key_padding_mask", (4, 2))]
)
def test_multihead_attention_refuses_a_misshapen_mask(name, shape):
    query, memory = lucid.zeros(3, 2, 4), lucid.zeros(4, 2, 4)
    with pytest.raises(RuntimeError, match=f"{name} must be"):
        nn.MultiheadAttention(4, 2)(query, memory, memory, **{name: lucid.zeros(shape)})


@pytest.mark.parametrize("norm_first", [False, True])
@pytest.mark.parametrize("by", ["mask", "flag"])
def test_transformer_sees_neither_the_future_nor_padding(norm_first, by, device, rng):
    model = nn.Transformer(8, 2, 1, 2, 16, batch_first=True, norm_first=norm_first, device=device)
    src, tgt = leaves([rng.standard_normal((2, n, 8)) for n in (4, 5)], device)
    padding = lucid.tensor(np.arange(4) >= np.array([[4], [3]]), device=device)
    mask = nn.Transformer.generate_square_subsequent_mask(5, device)
    causal = {"tgt_mask": mask} if by == "mask" else {"tgt_is_causal": True}
    out = model(src, tgt, src_key_padding_mask=padding, memory_key_padding_mask=padding, **causal)
    d_src, d_tgt = gradients(out[1, 2], [src, tgt])
    assert d_src.any(-1).tolist() == [[False] * 4, [True, True, True, False]]
    assert d_tgt.any(-1).tolist() == [[False] * 5, [True, True, True, False, False]]
