"""The parts of `lucid.torch` that are there for packages. `tests/packages` runs the packages."""

import collections
import hashlib
import importlib

import pytest

import lucid
import lucid.torch as torch
from lucid.torch._mentioned import _table
from lucid.torch._mirror import _sources


def test_every_mentioned_name_imports_and_is_one_that_lucid_lacks():
    for module, names in _table().items():
        found = importlib.import_module(f"lucid.{module}")
        assert [name for name in names if getattr(found, name) is not names[name]] == [], module
        assert not any(hasattr(source, name) for source in _sources(module) for name in names)


@pytest.mark.parametrize(
    "code",
    [
        "torch.jit.trace(model, x)",
        "torch.onnx.export(model, x, 'a.onnx')",
        "torch.nn.SyncBatchNorm.convert_sync_batchnorm(model)",
        "type('Mine', (torch.fx.Tracer, torch.nn.Module), {})()",
        "torch.ops.aten.mm.default(x, x)",
        "x.to(torch.float8_e4m3fn)",
        "x.type(torch.qint32)",
        "torch.zeros(1, dtype=torch.chalf)",
        "model.to(torch.float8_e5m2)",
    ],
)
def test_really_using_a_mentioned_name_raises(code):
    with pytest.raises(NotImplementedError, match="Lucid lacks"):
        exec(code, {"torch": torch, "x": torch.ones(1, 1), "model": torch.nn.Linear(1, 1)})


def test_mentioning_a_name_works():
    model = torch.nn.ReLU()
    assert not isinstance(model, torch.jit.ScriptModule | torch.distributed.tensor.DTensor)
    assert torch.jit.script(model) is model and torch.jit.ignore(drop=True)(len) is len
    assert torch.finfo(torch.float8_e4m3fn).max == 448 and torch.finfo(torch.half).max == 65504
    with torch.nn.attention.sdpa_kernel([torch.nn.attention.SDPBackend.MATH]):
        assert not torch.jit.is_tracing()


def test_other_spellings():
    for name in lucid.torch._variants.__all__:
        assert hasattr(torch.Tensor, name.removeprefix("_foreach_").removesuffix("_copy")) or (
            "imum" in name
        )
    x, y = torch.zeros(2), torch.ones(1)
    assert torch.sigmoid_(x) is x and x.tolist() == [0.5, 0.5]
    torch._foreach_addcmul_([x, y], [x, y], [x, y], [4, 2])
    torch._foreach_maximum_([x, y], 2)
    assert [t.tolist() for t in torch._foreach_add([x, y], [x, y], alpha=2)] == [[6, 6], [9]]
    torch.expand_copy(y, (2,)).zero_()
    assert y.item() == 3


def test_trees():
    trees = torch.utils._pytree
    Point, Box = collections.namedtuple("Point", "x y"), type("Box", (list,), {})
    tree = {"b": [1, Point(2, None)], "a": Box([3])}
    assert trees.tree_leaves(tree) == [1, 2, None, [3]]
    trees.register_pytree_node(Box, lambda box: (list(box), None), lambda items, _: Box(items))
    leaves, spec = trees.tree_flatten(tree)
    assert leaves == [1, 2, None, 3] and trees.tree_unflatten(leaves, spec) == tree
    assert trees.tree_map_only(int, str, tree) == {"b": ["1", ("2", None)], "a": ["3"]}
    assert trees.tree_map(max, {"a": 1, "b": 4}, {"b": 2, "a": 3}) == {"a": 3, "b": 4}
    with pytest.raises(ValueError, match="differ in form"):
        trees.tree_map(max, [1], (1,))


def test_a_custom_operation_has_only_the_gradient_that_it_is_given():
    @torch.library.custom_op("mine::scale", mutates_args=())
    def scale(x, factor=2.0):
        return x * factor

    x = torch.ones(2, requires_grad=True)
    with pytest.raises(RuntimeError, match="mine::scale has no gradient"):
        scale(x).sum().backward()
    torch.library.register_autograd(
        "mine::scale",
        lambda ctx, grad: (10 * ctx.factor * grad * ctx.needs_input_grad[0], None),
        setup_context=lambda ctx, inputs, output: setattr(ctx, "factor", inputs[1]),
    )
    torch.ops.mine.scale(x, factor=3.0).sum().backward()
    assert x.grad.tolist() == [30, 30]


def test_flops_by_module():
    model = torch.nn.Sequential(torch.nn.Conv1d(2, 3, 4), torch.nn.ReLU(), torch.nn.Linear(5, 6))
    with torch.utils.flop_counter.FlopCounterMode(display=False) as counter:
        output = model(torch.ones(1, 2, 8))
        with pytest.raises(RuntimeError, match="Lucid lacks"):
            output.sum().backward()
    assert sum(counter.get_flop_counts()["Sequential.0"].values()) == 2 * 2 * 3 * 4 * 5
    assert counter.get_total_flops() == 240 + 2 * 3 * 5 * 6


def test_weights_by_url_are_checked_and_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    lucid.save({"a": lucid.ones(1)}, path := tmp_path / "net-0123.pth")
    with pytest.raises(RuntimeError, match="SHA-256"):
        torch.hub.load_state_dict_from_url(path.as_uri(), check_hash=True, progress=False)
    assert not list((tmp_path / "hub/checkpoints").iterdir())
    path = path.rename(tmp_path / f"net-{hashlib.sha256(path.read_bytes()).hexdigest()[:8]}.pth")
    for _ in range(2):
        assert torch.hub.load_state_dict_from_url(path.as_uri(), check_hash=True)["a"] == 1
        path.unlink(missing_ok=True)
