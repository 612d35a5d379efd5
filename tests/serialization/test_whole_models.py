"""`torch.save(model)` and `torch.load(..., weights_only=False)`."""

import contextlib
import copy
import dataclasses
import io
import json
import random
import subprocess
import sys
import types
import warnings

import pytest
import safetensors.numpy
from serialization.support import ROUNDS, assert_same, dumps, join, loads, mutate_tree, split

import lucid
import lucid.torch as torch
from lucid import nn
from lucid.nn import functional as F

NETWORKS = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        CALLS.append("init")
        self.first, self.norm, self.last = nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Linear(4, 4)
        self.last.weight = self.first.weight
        self.again, self.steps = self.first, [lucid.tanh, (F.gelu, self.last)]
        self.register_buffer("shift", lucid.randn(4), persistent=False)
        self.options = types.SimpleNamespace(scale=3.0)
        self.last.bias.requires_grad_(False)
        vars(self.norm)["owner"], self.norm.steps = [self], self.steps

    def forward(self, x):
        x = self.steps[0](self.norm(self.first(x))) + self.shift
        return self.steps[1][1](self.steps[1][0](self.again(x))) * self.options.scale

class Restoring(nn.Linear):
    def __setstate__(self, state):
        CALLS.append("setstate")

class Dying(nn.Module):
    def __del__(self):
        CALLS.append("del")

class Watchful(nn.Module):
    def __new__(cls):
        CALLS.append("new")
        return super().__new__(cls)

    def __setattr__(self, name, value):
        CALLS.append("setattr")
        super().__setattr__(name, value)

    def __hash__(self):
        CALLS.append("hash")
        return 0

class Plain:
    pass
"""


@pytest.fixture
def networks(monkeypatch):
    monkeypatch.setitem(sys.modules, "networks", module := types.ModuleType("networks"))
    vars(module).update(nn=nn, F=F, lucid=lucid, types=types, CALLS=[])
    exec(NETWORKS, vars(module))
    return module


def saved(obj):
    torch.save(obj, file := io.BytesIO())
    return file.getvalue()


def rebuilt(obj, **options):
    with warnings.catch_warnings(action="error"):
        return loads(saved(obj), weights_only=False, **options)


def test_a_model_trains_on_as_the_original_does(networks, device):
    model, x = networks.Net().to(device), lucid.randn(5, 4).to(device)
    model(x)
    networks.CALLS.clear()
    twin = rebuilt(model)
    assert type(twin) is networks.Net and not networks.CALLS and repr(twin) == repr(model)
    assert twin.again is twin.first and twin.last.weight is twin.first.weight
    assert twin.norm.owner[0] is twin and twin.norm.steps is twin.steps
    for net in (model, twin):
        optimizer = lucid.optim.SGD(net.parameters(), lr=0.1)
        net(x).square().mean().backward()
        optimizer.step()
    assert_same(twin.state_dict(), model.state_dict())
    assert_same(twin.eval()(x), model.eval()(x))


IDS = lucid.tensor([[1, 2, 3]])
SIZES = {"hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 1, "num_attention_heads": 2}
MODELS = {
    "resnet": (lambda: lucid.models.ResNet((1, 1, 1, 1), 2, width=2), (1, 3, 8, 8)),
    "gpt2": (lambda: lucid.models.GPT2(vocab_size=5, n_embd=4, n_layer=1, n_head=2), IDS),
    "llama": (lambda: lucid.models.Llama(vocab_size=5, **SIZES), IDS),
    "encoder": (lambda: nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 4), 2), (3, 2, 4)),
    "lstm": (lambda: nn.LSTM(2, 3, 2, bidirectional=True), (3, 1, 2)),
    "parallel": (lambda: torch.nn.DataParallel(nn.ConvTranspose1d(2, 2, 3)), (1, 2, 3)),
    "resize": (lambda: nn.Sequential(lucid.transforms.Resize(2), nn.PReLU()), (1, 4, 4)),
}


@pytest.mark.parametrize("name", MODELS)
def test_lucids_own_models(name):
    make, x = MODELS[name]
    model, x = make().eval(), lucid.randn(x) if isinstance(x, tuple) else x
    assert_same(rebuilt(model)(x), model(x))


def test_a_lazy_model_that_has_been_trained():
    model, x = nn.Sequential(nn.LazyLinear(3), nn.LazyBatchNorm1d()), lucid.randn(4, 2)
    model(x).square().sum().backward()
    model[0].weight.register_hook(lambda grad: grad)
    lucid.optim.Adam(model.parameters()).step()
    assert_same(rebuilt(model)(x), model(x))


def test_models_inside_a_checkpoint_share_what_they_shared():
    shared = nn.Linear(2, 2)
    state = {"pair": (nn.Sequential(shared), shared), "epoch": 3}
    loaded = rebuilt(state, map_location="gpu")
    assert loaded["pair"][0][0] is loaded["pair"][1] and loaded["epoch"] == 3
    assert loaded["pair"][1].weight.is_gpu


def test_programs_that_expect_a_state_dict_keep_working(networks):
    model, other = networks.Net(), networks.Net()
    data, state = saved(model), model.state_dict()
    assert_same(loads(data), state)
    assert_same(loads(data, weights_only=True), state)
    assert_same(loads(dumps(state), weights_only=False), state)
    assert set(safetensors.numpy.load(data)) == {*state, "shift"}
    other.load_state_dict(loads(data, weights_only=False))
    assert_same(other.state_dict(), state)


def test_a_class_that_is_not_imported_is_named_and_left_so(networks, tmp_path, monkeypatch):
    model = networks.Net()
    data = saved([model, model.first, nn.ReLU()])
    del sys.modules["networks"]
    (tmp_path / "networks.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.warns(UserWarning, match=r"'networks\.Net' is not imported"):
        state, first, relu = loads(data, weights_only=False)
    assert_same([state, first], [model.state_dict(), model.first.state_dict()])
    assert type(relu) is nn.ReLU and "networks" not in sys.modules


def with_attribute(name, make):
    model = nn.Linear(2, 2)
    setattr(model, name, make(model))
    return model


def local_class():
    class Local(nn.Linear):
        pass

    return Local(2, 2)


CONFIG = dataclasses.make_dataclass("Config", [])()
UNFIT = {
    "is a function": lambda n: with_attribute("step", lambda m: lambda x: x),
    "is a builtin": lambda n: with_attribute("step", lambda m: print),
    "is a Config": lambda n: with_attribute("config", lambda m: CONFIG),
    "replaces a method": lambda n: with_attribute("forward", lambda m: F.relu),
    "view of one of its parameters": lambda n: with_attribute("row", lambda m: m.weight[0]),
    "_forward_hooks": lambda n: with_attribute("h", lambda m: bool(m.register_forward_hook(print))),
    "attribute .decay": lambda n: with_attribute("a", lambda m: setattr(m.bias, "decay", 0)),
    "cannot be found": lambda n: nn.Sequential(local_class()),
    "Parametrized": lambda n: nn.utils.parametrizations.weight_norm(nn.Linear(2, 2)),
    "its own way": lambda n: n.Restoring(2, 2),
}


@pytest.mark.parametrize("reason", UNFIT)
def test_anything_else_is_saved_as_a_state_dict(reason, networks):
    model = UNFIT[reason](networks)
    with pytest.warns(UserWarning, match=f"as its state_dict.*{reason}") as caught:
        data = saved(model)
    assert caught[0].filename == __file__
    assert data == dumps(model.state_dict())


def test_an_lcd_file_holds_the_state_dict(tmp_path):
    with pytest.warns(UserWarning, match="Linear as its state_dict"):
        torch.save(nn.Linear(2, 2), tmp_path / "a.lcd")
    assert list(torch.load(tmp_path / "a.lcd", weights_only=False)) == ["weight", "bias"]


def load_tree(tree):
    header, body = split(dumps({}))
    header["__metadata__"]["lucid.structure"] = json.dumps(tree)
    return loads(join(header, body), weights_only=False, verify=False)


def model_node(module, name, **attributes):
    model = {"type": "Module", "module": module, "class": name, "id": 0, "attributes": attributes}
    return {"type": "dict", "items": [], "model": model}


@pytest.mark.parametrize(
    "node",
    [
        *(model_node("networks", name) for name in ("Plain", "Restoring", "Dying", "CALLS.clear")),
        model_node("lucid", "save"),
        model_node("lucid.nn", "ReLU", step={"type": "function", "name": "lucid.save"}),
        model_node("lucid.nn", "ReLU", step={"type": "function", "name": "builtins.print"}),
        model_node("lucid.nn", "ReLU", forward={"type": "function", "name": "lucid.exp"}),
    ],
)
def test_a_file_names_only_modules_and_the_tables_functions(node, networks):
    with pytest.warns(UserWarning, match="a model as its state_dict"):
        assert load_tree(node) == {}
    assert not networks.CALLS


def test_no_method_of_a_class_runs(networks):
    node = model_node("networks", "Watchful", size=3)
    assert vars(load_tree(node))["size"] == 3
    for tree in (
        {"type": "set", "items": [node]},
        {"type": "dict", "items": [[{"type": "tuple", "items": [node]}, 1]]},
        model_node("lucid.nn", "ReLU", table={"type": "dict", "items": [[node["model"], 1]]}),
    ):
        with pytest.raises(lucid.LoadError):
            load_tree(tree)
    assert not networks.CALLS


@pytest.mark.filterwarnings("ignore:load. Lucid runs no code")
def test_a_damaged_description_loads_or_is_refused(networks):
    (header, body), rng = split(saved(networks.Net())), random.Random(0)
    tree = json.loads(header["__metadata__"]["lucid.structure"])
    for _ in range(ROUNDS // 4):
        damaged = tree | {"model": mutate_tree(copy.deepcopy(tree["model"]), rng)}
        header["__metadata__"]["lucid.structure"] = json.dumps(damaged)
        with contextlib.suppress(lucid.LoadError):
            loads(join(header, body), weights_only=False, verify=False)


SCRIPT = """
import os, torch, torchvision
class Net(torch.nn.Linear): pass
if not os.path.exists("model.pt"):
    torch.save([Net(2, 2), torchvision.models.resnet18().layer1[0]], "model.pt")
else:
    print([type(model).__name__ for model in torch.load("model.pt", weights_only=False)])
"""


def test_a_script_rebuilds_its_own_class_in_a_later_run(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "lucid.torch", "train.py"]
    runs = [subprocess.run(command, cwd=tmp_path, capture_output=True, text=True) for _ in range(2)]
    assert [run.stdout + run.stderr for run in runs] == ["", "['Net', 'BasicBlock']\n"]
