"""Which writes spoil a backward pass, and which are harmless."""

import numpy as np
import pytest
from checking import python_calls

import lucid
from lucid import autograd, nn


class Times(lucid.Operation):
    def __init__(self, factor):
        self.factor = factor

    def forward(self, xp, x):
        return x * xp.asarray(self.factor)

    def __grad__(self, xp, grad, x):
        return (grad * xp.asarray(self.factor),)


def leaf():
    return lucid.tensor([1.0, 2.0], requires_grad=True)


def test_a_write_beside_a_saved_slice_is_harmless():
    w, stages = leaf(), lucid.ones(2, 3)
    y = (stages[:, 0] * w).sum()
    stages.data[:, 2] = 7
    assert autograd.grad(y, w).tolist() == [1, 1]


def test_a_write_through_another_owner_of_the_memory_is_noticed():
    x, a = leaf(), lucid.full((2,), 2.0)
    b = lucid.from_numpy(np.from_dlpack(a))
    y = x * a
    b.fill_(7)
    try:
        assert autograd.grad(y, x).tolist() == [2, 2]
    except lucid.BackwardError as error:
        assert "fill_" in str(error)


def test_looking_at_a_value_does_not_break_backward():
    x = leaf()
    y = x.exp()
    y[0].item()
    y *= 2
    np.testing.assert_allclose(autograd.grad(y, x), 2 * np.exp([1, 2]), rtol=1e-6)


def random_view(rng):
    rows, columns = (slice(*sorted(rng.integers(0, 13, 2)), rng.integers(1, 4)) for _ in range(2))
    turned = rng.random() < 0.5
    return lambda x: (x.T if turned else x)[rows, columns]


@pytest.mark.parametrize("writes", [1, 5, 60])
def test_backward_refuses_exactly_the_writes_that_hit(writes, rng):
    for _ in range(60):
        table, hit, saved = lucid.ones(12, 12), np.zeros((12, 12), bool), random_view(rng)
        w = lucid.ones((), requires_grad=True)
        table[0, 0] = 1  # older than the node, and so harmless
        y = (saved(table) * w).sum()
        for _ in range(writes):
            place = tuple(rng.integers(0, 12, 2).tolist())
            view = random_view(rng) if writes < 9 else lambda x, place=place: x[(*place, ...)]
            view(table).fill_(7)
            view(hit)[...] = True
        if saved(hit).any():
            with pytest.raises(lucid.BackwardError, match="fill_"):
                y.backward()
        else:
            assert autograd.grad(y, w).item() == saved(hit).size


def test_an_indexed_write_beside_a_saved_row_is_harmless():
    w, table = leaf(), lucid.ones(3, 2)
    y = (table[1] * w).sum()
    table[[0, -1]] = 7
    assert autograd.grad(y, w, retain_graph=True).tolist() == [1, 1]
    table[[1]] = 7
    with pytest.raises(lucid.BackwardError, match="index assignment"):
        y.backward()


def test_a_buffer_that_is_filled_from_its_own_rows_costs_linear_work():
    def run(steps):
        w, rows, total = leaf(), lucid.ones(2, steps + 1), 0
        for step in range(steps):
            total = total + rows[:, step] * w
            rows.data[:, step + 1] = 2
        assert autograd.grad(total, w).tolist() == [2 * steps - 1] * 2

    assert python_calls(lambda: run(800)) < 4.2 * python_calls(lambda: run(200))


def test_a_log_that_overflows_still_refuses(monkeypatch):
    monkeypatch.setattr("lucid._graph.regions.MOST_REGIONS", 8)
    w, table = leaf(), lucid.ones(40, 2)
    y = table[0] * w
    for row in range(40):
        table[row] = 2
    with pytest.raises(lucid.BackwardError, match="changed afterwards"):
        y.backward()


def test_two_tensors_of_one_buffer_see_each_others_writes():
    memory = bytearray(np.ones(4, np.float32).tobytes())
    w = leaf()
    y = w * lucid.frombuffer(memory, dtype=lucid.float32, count=2)
    lucid.frombuffer(memory, dtype=lucid.float32, offset=8).zero_()
    assert autograd.grad(y, w, retain_graph=True).tolist() == [1, 1]
    lucid.frombuffer(memory, dtype=lucid.float32, offset=4).zero_()
    with pytest.raises(lucid.BackwardError, match="zero_"):
        y.backward()


READS = {
    "repr": repr,
    "detach": lambda y: y.detach().max(),
    "numpy": lambda y: y.detach().numpy()[0:1].sum(),
    "iteration": lambda y: [value.item() for value in y],
    "view": lambda y: y.view(-1).T.shape,
}


@pytest.mark.parametrize("write", ["mul_", "index_fill_", "copy_"])
@pytest.mark.parametrize("read", READS)
def test_a_saved_value_survives_a_write_after_any_read(read, write):
    x = leaf()
    y = x.exp()
    total = y.sum()
    READS[read](y)
    operands = {"mul_": [2], "index_fill_": [0, lucid.tensor([0]), 1], "copy_": [x * 0]}
    getattr(y, write)(*operands[write])
    np.testing.assert_allclose(autograd.grad(total, x), np.exp([1, 2]), rtol=1e-6)


@pytest.mark.parametrize("dtype", [lucid.float32, lucid.bfloat16], ids=str)
def test_a_view_of_an_exported_array_keeps_following_the_tensor(dtype):
    x = lucid.ones(3, dtype=dtype)
    tail = x.numpy()[1:]
    y = x * lucid.ones(3, dtype=dtype, requires_grad=True)
    x += 1
    assert tail.tolist() == [2, 2]
    assert y.tolist() == [1, 1, 1]


# Each is linear in its first operand, whose values its gradient therefore does not read.
UNREAD = {
    "multiply": lambda x, w: x * w,
    "divide": lambda x, w: x / w,
    "complex by a number": lambda x, w: (x / 4).real,
    "matmul": lambda x, w: x @ w,
    "linear": lambda x, w: nn.functional.linear(x, w[0]),
    "convolution": lambda x, w: nn.functional.conv1d(x, w.expand(2, 2, 2), padding=1),
    "custom": lambda x, w: Times(2.0)(x),
}


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("name", UNREAD)
def test_a_write_to_an_operand_that_no_wanted_gradient_reads(name, create_graph, rng):
    dtype = lucid.complex64 if "complex" in name else lucid.float32
    x, w = (
        lucid.randn(1, 2, 2, dtype=dtype).requires_grad_(),
        (lucid.rand(1, 2, 2) + 1).requires_grad_(),
    )
    wanted, y = autograd.grad(UNREAD[name](x, w), x), UNREAD[name](x, w)
    x.data.zero_()
    assert lucid.allclose(autograd.grad(y, x, retain_graph=True, create_graph=create_graph), wanted)
    if name not in ("complex by a number", "custom"):
        with pytest.raises(lucid.BackwardError, match="zero_"):
            autograd.grad(y, w, create_graph=create_graph)


def test_a_rule_cannot_swallow_the_refusal():
    class Lenient(Times):
        def __grad__(self, xp, grad, x):
            try:
                return (grad * x,)
            except Exception:
                return (grad,)

    x = leaf()
    y = Lenient(1.0)(x)
    x.data.zero_()
    with pytest.raises(lucid.BackwardError, match="zero_"):
        y.backward()


INDEXED = {
    "index_copy_": lambda cache, i, v: cache.index_copy_(0, lucid.tensor([i], device=v.device), v),
    "index_put_": lambda cache, i, v: cache.index_put_((lucid.tensor([i], device=v.device),), v),
    "index_add_": lambda cache, i, v: cache.index_add_(0, lucid.tensor([i], device=v.device), v),
    "scatter_": lambda cache, i, v: cache.scatter_(0, lucid.tensor([[i, i]], device=v.device), v),
}


@pytest.mark.parametrize("name", INDEXED)
def test_a_tracked_indexed_write_beside_a_saved_slice(name, device):
    w, cache = (
        lucid.tensor([[1.0, 2.0]], device=device, requires_grad=True),
        lucid.zeros(3, 2, device=device),
    )
    INDEXED[name](cache, 0, w)
    loss = (keys := cache[:1]).square().sum()
    INDEXED[name](cache, 2, w * 3)
    assert autograd.grad(loss + cache.sum() + keys.sum(), w).tolist() == [[7, 9]]
