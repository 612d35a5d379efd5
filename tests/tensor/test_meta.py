"""The "meta" device, and the default device."""

import copy
import io
import pickle
import threading
import tracemalloc

import numpy as np
import pytest
from ops import arrangement, elementwise, reductions
from ops.rows import as_tuple

import lucid
from lucid import nn
from lucid.nn import functional as F

ROWS = {row.name: row for row in (elementwise.ROWS + reductions.ROWS + arrangement.ROWS)[::-1]}
#: These read values, to find the shape of their result or on the host.
NEED_VALUES = {
    "argwhere", "bincount", "histc", "histogram", "masked_scatter", "masked_select", "nonzero",
    "nonzero_static", "scatter_reduce", "unique", "unique_consecutive",
}  # fmt: skip


def outline(tensors):
    return [(x.shape, x.dtype, x.requires_grad) for x in as_tuple(tensors)]


def inputs_of(row, rng):
    made = [lucid.tensor(given.draw(rng)) for given in row.inputs]
    return [x.requires_grad_(x.is_floating_point() and "flat" not in row.flags) for x in made]


@pytest.mark.parametrize("name", ROWS)
def test_an_operation_gives_the_outline_of_its_result_on_the_cpu(name, rng):
    row = ROWS[name]
    real = inputs_of(row, rng)
    empty = [x.detach().to("meta").requires_grad_(x.requires_grad) for x in real]
    if name in NEED_VALUES:
        with pytest.raises(NotImplementedError, match="'meta', which has none"):
            row.call(*empty)
        return
    results = as_tuple(row.call(*empty))
    assert outline(results) == outline(row.call(*real)) and all(x.is_meta for x in results)
    if tracked := [x.abs().sum() for x in results if x.requires_grad]:
        sum(tracked).backward()
        assert all(x.grad.is_meta and x.grad.shape == x.shape for x in empty if x.grad is not None)


@pytest.mark.parametrize("name", ROWS)
def test_the_default_device_does_not_reach_inside_an_operation(name, rng):
    real = inputs_of(ROWS[name], rng)
    with lucid.device("meta"):
        assert all(x.is_cpu for x in as_tuple(ROWS[name].call(*real)))


MAKERS = {
    "tensor": lambda: lucid.tensor([[1.0, 2.0]]),
    "no elements": lambda: lucid.tensor([]),
    "as_tensor": lambda: lucid.as_tensor(np.ones(2)),
    "asarray": lambda: lucid.asarray(np.ones(2)),
    "empty": lambda: lucid.empty(2, 3, dtype=lucid.bfloat16, device=None),
    "arange": lambda: lucid.arange(1, 9, 3),
    "linspace": lambda: lucid.linspace(0, 1, 5),
    "eye": lambda: lucid.eye(2, 3),
    "rand": lambda: lucid.rand(2, requires_grad=True),
    "normal": lambda: lucid.normal(lucid.zeros(3), lucid.ones(3)),
    "randint": lambda: lucid.randint(5, (2,)),
    "randperm": lambda: lucid.randperm(4),
    "multinomial": lambda: lucid.ones(2, 5).multinomial(3),
    "bernoulli": lambda: lucid.ones(2).bernoulli(),
    "exponential_": lambda: lucid.ones(2).exponential_(),
}


@pytest.mark.parametrize("name", MAKERS)
@pytest.mark.parametrize("where", ["meta", "gpu"])
def test_new_tensors_go_on_the_default_device(name, where):
    make = MAKERS[name]
    if where == "gpu" and name in ("as_tensor", "asarray"):
        make = lambda: lucid.as_tensor(np.ones(2, np.float32))  # noqa: E731
    with lucid.device(where):
        made = make()
    assert made.device == where and outline(made) == outline(make()) and make().is_cpu


def test_what_the_default_device_leaves_alone():
    x = lucid.ones(2)
    with lucid.device("meta"):
        kept = [lucid.zeros_like(x), lucid.rand_like(x), x.new_ones(1), x + np.ones(2)]
        kept += [lucid.ones(1, device="cpu"), lucid.from_numpy(np.ones(1)), lucid.get_rng_state()]
        kept += next(iter(lucid.data.DataLoader(lucid.data.TensorDataset(x), shuffle=True)))
    assert all(tensor.is_cpu for tensor in kept)


def test_the_default_device_nests_and_belongs_to_one_thread():
    seen = []
    lucid.set_default_device("meta")
    try:
        with pytest.raises(KeyError), lucid.device("cpu"):
            seen.append(lucid.ones(1).device)
            raise KeyError
        thread = threading.Thread(target=lambda: seen.append(lucid.ones(1).device))
        thread.start()
        thread.join()
        seen += [lucid.ones(1).device, lucid.get_default_device()]
    finally:
        lucid.set_default_device(None)
    assert seen == ["cpu", "cpu", "meta", "meta"] and lucid.get_default_device() == "cpu"


def test_a_huge_model_takes_no_memory_and_no_random_numbers():
    before, inits = lucid.get_rng_state(), (nn.init.trunc_normal_, nn.init.orthogonal_)
    tracemalloc.start()
    with lucid.device("meta"):
        model = nn.Sequential(nn.Embedding(10**6, 10**5), nn.Linear(10**5, 10**5), nn.GELU())
        for fill in (*inits, nn.init.eye_, nn.init.zeros_, nn.init.kaiming_normal_):
            fill(model[1].weight)
        with lucid.no_grad():
            model[0].weight[3].zero_()
        out = copy.deepcopy(model).half()[1:](lucid.ones(10**4, 10**5).half())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (out.shape, out.dtype) == ((10**4, 10**5), lucid.float16) and peak < 10**7
    assert lucid.equal(before, lucid.get_rng_state())


@pytest.mark.parametrize(
    "read",
    [
        lambda x: x.sum().item(),
        lambda x: x.tolist(),
        lambda x: x.numpy(),
        lambda x: np.asarray(x),
        lambda x: bool(x[0]),
        lambda x: x.cpu(),
        lambda x: x.to("gpu"),
        lambda x: x[x > 0],
        lambda x: lucid.tensor(x, device="cpu"),
        lambda x: lucid.ones(2).copy_(x),
        lambda x: lucid.ones(2).__setitem__(0, x[0]),
        lambda x: lucid.equal(x, x),
        lambda x: lucid.save(x, io.BytesIO()),
        lambda x: lucid.ones(2, requires_grad=True).to("meta").sum().backward(),
    ],
)
def test_values_that_are_not_there_cannot_be_read(read):
    with pytest.raises(RuntimeError, match="'meta', which has none"):
        read(lucid.ones(2, device="meta"))


@pytest.mark.parametrize(
    "mix",
    [
        lucid.add,
        lucid.Tensor.add_,
        lucid.matmul,
        lambda a, b: lucid.cat([a, b]),
        lambda a, b: F.linear(a, b[None]),
        lambda a, b: a[b.long()],
        lambda a, b: a.index_add_(0, a.long(), b),
        lambda a, b: a.masked_fill_(b > 0, 1),
        lambda a, b: F.embedding(a.long(), b[:, None]),
    ],
)
def test_real_tensors_do_not_mix_with_it(mix, device):
    with pytest.raises(RuntimeError, match="'meta'"):
        mix(lucid.ones(2, device=device), lucid.ones(2, device="meta"))


def test_views_copies_and_printing():
    x = lucid.ones(2, 3, dtype=lucid.float64).to("meta")
    assert (x.T.stride(), x.T.is_contiguous(), x[1].storage_offset()) == ((1, 3), False, 3)
    assert x.view(lucid.int32).shape == (2, 6) and (x * lucid.tensor(2.0)).is_meta
    assert repr(x) == "tensor(..., device='meta', size=(2, 3), dtype=lucid.float64)"
    for twin in (copy.deepcopy(x), pickle.loads(pickle.dumps(x)), lucid.vmap(lucid.sin)(x)):
        assert twin.is_meta and outline(twin) == outline(x)


def network():
    model = nn.Sequential(nn.Conv1d(2, 4, 3), nn.BatchNorm1d(4), nn.Dropout(), nn.MaxPool1d(2))
    model.append(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True))
    model.register_buffer("table", lucid.arange(3), persistent=False)
    return model


def test_a_training_step_runs_without_values():
    with lucid.device("meta"):
        model = network()
        optimizer = lucid.optim.AdamW(model.parameters())
        F.cross_entropy(model(lucid.ones(5, 2, 10))[:, 0], lucid.zeros(5).long()).backward()
    optimizer.step()
    assert all(p.grad.is_meta and p.grad.shape == p.shape for p in model.parameters())


def test_assigning_a_state_leaves_only_what_it_does_not_hold():
    real, x = network().eval(), lucid.randn(5, 2, 10)
    with lucid.device("meta"):
        model = network().eval()
    with pytest.warns(UserWarning, match="assign=True"):
        model.load_state_dict(real.state_dict())
    with pytest.raises(RuntimeError, match="has no values"):
        real.load_state_dict(model.state_dict())
    model.load_state_dict(real.state_dict(), assign=True)
    assert lucid.equal(model(x), real(x)) and model.table.is_meta


def test_to_empty_gives_a_model_that_can_be_filled_and_trained(device):
    model = nn.Linear(2, 1, device="meta")
    with pytest.raises(NotImplementedError, match="to_empty"):
        model.to(device)
    model.to_empty(device=device).reset_parameters()
    model(lucid.ones(2, device=device)).backward()
    assert model.weight.grad.tolist() == [[1, 1]] and model.weight.any()
