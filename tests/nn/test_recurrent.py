"""Recurrent layers, cells and packed sequences, against a NumPy loop over single sequences."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lucid
from lucid import nn
from lucid.nn._kernel.recurrent import Recurrent
from lucid.nn.utils import rnn
from lucid.testing import check_gradients

CLOSE = {"rtol": 1e-4, "atol": 2e-5}
KINDS = {
    "tanh": (nn.RNN, {}),
    "relu": (nn.RNN, {"nonlinearity": "relu"}),
    "lstm": (nn.LSTM, {}),
    "projected": (nn.LSTM, {"proj_size": 2}),
    "gru": (nn.GRU, {}),
    "gru without bias": (nn.GRU, {"bias": False}),
}


def build(kind, **options):
    lucid.manual_seed(0)
    layer, fixed = KINDS[kind]
    return layer(3, 4, **fixed, **options)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def step(mode, weight, x, h, c):
    given = weight("weight_ih") @ x + weight("bias_ih")
    hidden = weight("weight_hh") @ h + weight("bias_hh")
    if mode == "LSTM":
        i, f, g, o = np.split(given + hidden, 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        return (weight("weight_hr") @ h if np.ndim(weight("weight_hr")) else h), c
    if mode == "GRU":
        r, z, _ = np.split(sigmoid(given + hidden), 3)
        return (1 - z) * np.tanh(np.split(given, 3)[2] + r * np.split(hidden, 3)[2]) + z * h, c
    return (np.tanh(given + hidden) if mode == "RNN_TANH" else np.maximum(given + hidden, 0)), c


def reference(layer, x, h, c):
    """The output, and the last h and c, for one (length, features) sequence."""
    weights = {name: p.numpy() for name, p in layer.named_parameters()}
    h, c, directions = h.copy(), c.copy(), 1 + layer.bidirectional
    for depth in range(layer.num_layers):
        outputs = np.zeros((len(x), directions, h.shape[1]))
        for back in range(directions):
            suffix, i = f"_l{depth}" + "_reverse" * back, depth * directions + back
            for t in range(len(x))[:: 1 - 2 * back]:
                h[i], c[i] = step(
                    layer.mode, lambda name, s=suffix: weights.get(name + s, 0), x[t], h[i], c[i]
                )
                outputs[t, back] = h[i]
        x = outputs.reshape(len(x), -1)
    return x, h, c


def floats(array, device="cpu"):
    return lucid.tensor(array, dtype=lucid.float32, device=device, requires_grad=True)


def parts(state):
    return list(state) if isinstance(state, tuple) else [state]


@pytest.mark.parametrize("kind", KINDS)
class TestLayer:
    @pytest.mark.parametrize("form", ["padded", "batch first", "packed", "unbatched"])
    def test_matches_formula(self, kind, form, device, rng):
        batch_first = form == "batch first"
        layer = build(kind, num_layers=2, bidirectional=True, batch_first=batch_first).to(device)
        lengths = {"packed": [2, 5, 1, 5], "unbatched": [5]}.get(form, [5, 5, 5])
        x = rng.standard_normal((5, len(lengths), 3))
        h, c = (rng.standard_normal((4, len(lengths), n)) for n in (layer.proj_size or 4, 4))

        given = [floats(a[:, 0] if form == "unbatched" else a, device) for a in (x, h, c)]
        first = tuple(given[1:]) if layer.mode == "LSTM" else given[1]
        if form == "packed":
            out, last = layer(rnn.pack_padded_sequence(given[0], lengths, False, False), first)
            out = rnn.pad_packed_sequence(out)[0]
        elif batch_first:
            out, last = layer(given[0].transpose(0, 1), first)
            out = out.transpose(0, 1)
        else:
            out, last = layer(given[0], first)

        results = [t.unsqueeze(1) if form == "unbatched" else t for t in (out, *parts(last))]
        for n, length in enumerate(lengths):
            expected = reference(layer, x[:length, n], h[:, n], c[:, n])
            for got, want in zip(results, expected, strict=False):
                assert_allclose(got.numpy()[: len(want), n], want, **CLOSE)

    @pytest.mark.parametrize("reverse", [False, True])
    def test_differentiates_twice(self, kind, reverse, rng):
        layer = build(kind, dtype=lucid.float64)
        shapes = [(4, 3), (2, layer.proj_size or 4), (2, 4) if layer.mode == "LSTM" else None]
        inputs = [shape and lucid.tensor(rng.standard_normal(shape)) for shape in shapes]
        names = "weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr"
        inputs += [getattr(layer, f"{name}_l0", None) for name in names]

        def call(*tensors):
            rest = iter(tensors)
            arguments = [None if x is None else next(rest) for x in inputs]
            return lucid.cat([y.flatten() for y in operation(*arguments)])

        operation = Recurrent(layer.mode, (2, 1, 1), reverse)
        check_gradients(call, *(x.detach() for x in inputs if x is not None), order=2, fast=True)

    @pytest.mark.parametrize("create_graph", [False, True])
    def test_every_path_gives_one_gradient(self, kind, create_graph, device, rng):
        layer, x = build(kind, num_layers=2, bidirectional=True), rng.standard_normal((4, 3, 3))
        results = []
        for model, given, graph in [
            (copy.deepcopy(layer).double(), lucid.tensor(x, requires_grad=True), False),
            (layer.to(device), floats(x, device), create_graph),
        ]:
            out, last = model(rnn.pack_padded_sequence(given, [4, 2, 1]))
            loss = sum(y.sin().sum() for y in (out.data, *parts(last)))
            inputs = [given, *model.parameters()]
            results.append(lucid.autograd.grad(loss, inputs, create_graph=graph))
        for want, got in zip(*results, strict=True):
            assert_allclose(got.numpy(), want.numpy(), **CLOSE)

    def test_backward_can_be_repeated_and_the_output_overwritten(self, kind, device, rng):
        layer, x = build(kind).to(device), floats(rng.standard_normal((4, 2, 3)), device)
        out = layer(x)[0]
        first = lucid.autograd.grad(out.sum(), x, retain_graph=True)
        second = lucid.autograd.grad(out.mul_(2).sum(), x)
        assert_allclose(second.numpy(), 2 * first.numpy(), **CLOSE)

    def test_empty_batch(self, kind, device):
        layer = build(kind).to(device)
        out = layer(lucid.zeros(4, 0, 3, device=device))[0]
        out.sum().backward()
        assert tuple(out.shape) == (4, 0, layer.proj_size or 4)
        assert not layer.weight_hh_l0.grad.numpy().any()


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "projected"])
@pytest.mark.parametrize("batch", [(), (2,)], ids=str)
def test_a_cell_is_one_step_of_its_layer(kind, batch, device, rng):
    layer = build(kind).to(device)
    cell = getattr(nn, f"{type(layer).__name__}Cell")(3, 4, **KINDS[kind][1], device=device)
    cell.load_state_dict({k.removesuffix("_l0"): v for k, v in layer.state_dict().items()})
    x, state = floats(rng.standard_normal((3, *batch, 3)), device), None
    for row in x:
        state = cell(row, state)
    for got, want in zip(parts(state), parts(layer(x)[1]), strict=True):
        assert_allclose(got.numpy(), want.numpy()[0], **CLOSE, strict=True)
        grads = [lucid.autograd.grad(y.sum(), x, retain_graph=True).numpy() for y in (got, want)]
        assert_allclose(*grads, **CLOSE)


def test_the_two_biases_get_separate_gradients(device):
    layer = build("lstm").to(device)
    layer(lucid.ones(2, 1, 3, device=device))[0].sum().backward()
    layer.bias_ih_l0.grad.zero_()
    assert layer.bias_hh_l0.grad.numpy().any()


def test_dropout_acts_between_layers_and_only_in_training(device):
    layer, x = build("gru", num_layers=2, dropout=1.0).to(device), lucid.randn(3, 2, 3).to(device)
    assert layer(x)[0].numpy().all()
    assert_allclose(layer(x)[0].numpy(), layer(2 * x)[0].numpy())
    layer.eval()
    assert not np.allclose(layer(x)[0].numpy(), layer(2 * x)[0].numpy())


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: nn.LSTM(3, 0), "hidden_size must be positive"),
        (lambda: nn.LSTM(3, 4, proj_size=4), "proj_size"),
        (lambda: nn.GRU(3, 4, 2, dropout=2), "dropout"),
        (lambda: nn.GRU(3, 4, 2, dropout="0.5"), "dropout"),
        (lambda: nn.RNN(3, 4, nonlinearity="elu"), "nonlinearity"),
        (lambda: nn.GRU(3, 4)(lucid.zeros(3)), "2-D or 3-D"),
        (lambda: nn.GRU(3, 4)(lucid.zeros(2, 2, 5)), "input_size is 3"),
        (lambda: nn.GRU(3, 4)(lucid.zeros(0, 2, 3)), "no steps"),
        (lambda: nn.GRU(3, 4)(lucid.zeros(2, 2, 3).long()), "int64"),
        (lambda: nn.GRU(3, 4)(lucid.zeros(2, 2, 3).double()), "GRU: the input is lucid.float64"),
        (lambda: nn.GRU(3, 4)(lucid.zeros(5, 2, 3), lucid.zeros(1, 1, 4)), r"be \(1, 2, 4\)"),
        (lambda: nn.LSTM(3, 4)(lucid.zeros(5, 2, 3), lucid.zeros(2, 1, 2, 4)), "a pair"),
        (lambda: nn.GRUCell(3, 4)(lucid.zeros(2, 3), lucid.zeros(4)), r"be \(2, 4\)"),
        (lambda: rnn.pack_padded_sequence(lucid.zeros(3, 2), [1, 2]), "enforce_sorted=False"),
        (lambda: rnn.pack_padded_sequence(lucid.zeros(3, 2), [4, 2]), "up to 3 steps"),
        (lambda: rnn.pack_padded_sequence(lucid.zeros(3, 2), [3]), "holds 2 sequences"),
        (lambda: rnn.pack_padded_sequence(lucid.zeros(3, 2), [3, 0]), "empty"),
        (lambda: rnn.pack_padded_sequence(lucid.zeros(3, 2), [2.5, 1]), "integers"),
        (lambda: rnn.pad_sequence([]), "no sequences"),
        (lambda: rnn.pad_sequence([lucid.zeros(2, 3), lucid.zeros(2, 4)]), "only in length"),
        (lambda: nn.GRU(3, 4)(packed(3, [1, 2])), "never grow"),
        (lambda: nn.GRU(3, 4)(packed(3, [2, 2])), "add up to 4"),
        (lambda: rnn.pad_packed_sequence(packed(3, [2, 1]), total_length=1), "total_length"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((RuntimeError, TypeError, ValueError), match=message):
        call()


def packed(rows, batch_sizes):
    return rnn.PackedSequence(lucid.zeros(rows, 3), lucid.tensor(batch_sizes))


def test_packing_and_padding(device):
    lists = [[1, 2], [3, 4, 5], [6]]
    sequences = [lucid.tensor(items, device=device) for items in lists]
    assert rnn.pad_sequence(sequences, padding_value=9).tolist() == [
        [1, 3, 6],
        [2, 4, 9],
        [9, 5, 9],
    ]
    left = rnn.pad_sequence(sequences, batch_first=True, padding_side="left")
    assert left.tolist() == [[0, 1, 2], [3, 4, 5], [0, 0, 6]]

    batch = pickle.loads(pickle.dumps(rnn.pack_sequence(sequences, enforce_sorted=False)))
    assert [t.tolist() for t in batch] == [[3, 1, 6, 4, 2, 5], [3, 2, 1], [1, 0, 2], [1, 0, 2]]
    assert [t.tolist() for t in rnn.unpack_sequence(batch)] == lists
    padded, lengths = rnn.pad_packed_sequence(batch.cpu().float(), True, -1, total_length=4)
    assert padded.tolist() == [[1, 2, -1, -1], [3, 4, 5, -1], [6, -1, -1, -1]]
    assert lengths.tolist() == [2, 3, 1]


def test_gradients_pass_through_packing(rng):
    def call(*sequences):
        batch = rnn.pack_sequence(sequences, enforce_sorted=False)
        return rnn.pad_packed_sequence(batch)[0].sin()

    check_gradients(call, *(lucid.tensor(rng.standard_normal((n, 2))) for n in (1, 3)), order=2)


def test_autocast_takes_an_input_of_its_own_dtype(rng):
    layer, x = nn.LSTM(3, 4), lucid.tensor(rng.standard_normal((5, 2, 3))).bfloat16()
    with lucid.autocast("cpu", dtype=lucid.bfloat16):
        out = layer(x)[0]
    np.testing.assert_allclose(out.float().numpy(), layer(x.float())[0].numpy(), atol=0.02)
