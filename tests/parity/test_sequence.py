"""What PyTorch's databases leave out: packed sequences and the options of multi-head attention."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import lucid


def compare(build, run, device):
    """Give both libraries one module and its inputs, and compare results and gradients."""
    torch.manual_seed(0)
    theirs, ours = build(torch.nn), build(lucid.nn).to(device)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict({k: lucid.tensor(v.numpy()) for k, v in theirs.state_dict().items()})
    results = []
    for lib, module, place in [(torch, theirs, "cpu"), (lucid, ours, device)]:
        rng = np.random.default_rng(0)

        def tensor(values, lib=lib, place=place, rng=rng):
            shape = isinstance(values, tuple)
            return lib.tensor(rng.standard_normal(values, "f") if shape else values, device=place)

        outputs = [y for y in run(lib, module, tensor) if y is not None]
        sum((y * tensor(tuple(y.shape))).sum() for y in outputs).backward()
        results.append([*outputs, *(p.grad for p in module.parameters())])
    for want, got in zip(*results, strict=True):
        assert_allclose(got.numpy(), want.detach().numpy(), rtol=1e-3, atol=1e-4, strict=True)


@pytest.mark.parametrize(
    "name, options", [("RNN", {}), ("GRU", {}), ("LSTM", {}), ("LSTM", {"proj_size": 9})]
)
def test_packed_sequences(name, options, device):
    def run(lib, layer, tensor):
        rnn = lib.nn.utils.rnn
        x = rnn.pack_padded_sequence(tensor((4, 6, 5)), [3, 6, 1, 4], True, enforce_sorted=False)
        h = tensor((4, 4, options.get("proj_size", 20)))
        out, last = layer(x, (h, tensor((4, 4, 20))) if name == "LSTM" else h)
        return [rnn.pad_packed_sequence(out, padding_value=2.0)[0], *last]

    compare(lambda nn: getattr(nn, name)(5, 20, 2, bidirectional=True, **options), run, device)


@pytest.mark.parametrize(
    "options",
    [{}, {"add_bias_kv": True, "add_zero_attn": True}, {"kdim": 3, "vdim": 5, "bias": False}],
    ids=str,
)
@pytest.mark.parametrize("need_weights", [False, True])
def test_multihead_attention(options, need_weights, device):
    def run(lib, layer, tensor):
        inputs = tensor((4, 2, 8)), tensor((6, 2, layer.kdim)), tensor((6, 2, layer.vdim))
        padding = tensor(np.where(np.arange(6) < [[6], [3]], 0, -np.inf).astype("f"))
        return layer(*inputs, padding, need_weights, tensor((4, 4, 6)), average_attn_weights=False)

    compare(lambda nn: nn.MultiheadAttention(8, 2, **options), run, device)


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize("norm_first", [False, True])
def test_transformer(norm_first, device):
    def run(lib, model, tensor):
        padding = tensor(np.arange(6) >= [[6], [3]])
        masks = {"src_key_padding_mask": padding, "memory_key_padding_mask": padding}
        future = tensor(~np.tri(5, dtype=bool))
        return [model(tensor((6, 2, 8)), tensor((5, 2, 8)), tgt_mask=future, **masks)]

    compare(
        lambda nn: nn.Transformer(8, 2, 2, 2, 16, 0, "gelu", norm_first=norm_first), run, device
    )
