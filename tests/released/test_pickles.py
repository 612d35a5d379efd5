"""Pickles name public paths, and those of earlier releases load."""

import importlib
import inspect
import io
import pickle
import pickletools
from pathlib import Path

import pytest
from released import released_api

import lucid
from lucid import nn
from lucid._publishing import PICKLED


def test_pickles_name_no_private_module():
    assert b"._" not in pickle.dumps(nn.Sequential(nn.Linear(1, 1))).replace(b"numpy._", b"")


def test_what_the_first_release_pickled_still_loads():
    saved = pickle.loads(Path(__file__).with_name("released_a1977e3.pickle").read_bytes())
    assert lucid.allclose(saved["model"](saved["input"]), saved["output"])
    assert saved["optimizer"].param_groups[0]["params"][0] is saved["model"][0].weight
    assert saved["half"].dtype == lucid.bfloat16 and saved["size"] == (2, 3)


PATHS = [
    line.split()
    for line in Path(__file__).with_name("pickled_a1977e3.txt").read_text().splitlines()
]


def resolved(module, name):
    return pickle.Unpickler(io.BytesIO(b"")).find_class(module, name.partition(".")[0])


@pytest.mark.parametrize("module, names", [(m, n) for m, *n in PATHS], ids=[p[0] for p in PATHS])
def test_every_path_that_the_first_release_could_write_is_found(module, names):
    for name in names:
        found = resolved(module, name)
        if "." in name:
            assert callable(getattr(found, name.partition(".")[2]))
        elif found is lucid.Tensor:
            assert name == "Tensor"


def modules_in(value):
    program = pickle.dumps(value, protocol=2)
    return {arg.split()[0] for op, arg, _ in pickletools.genops(program) if op.name == "GLOBAL"}


@pytest.mark.parametrize("name", released_api.MODULES)
def test_public_classes_and_functions_pickle_by_a_public_path(name):
    module = importlib.import_module(name)
    for value in map(module.__getattribute__, filter(vars(module).__contains__, module.__all__)):
        if inspect.isclass(value) or inspect.isfunction(value):
            assert pickle.loads(pickle.dumps(value)) is value
            assert "._" not in value.__module__, value


@pytest.mark.parametrize("name", PICKLED)
def test_a_helper_pickles_by_its_lasting_name(name):
    importlib.import_module(PICKLED[name].partition("._")[0])
    assert modules_in(getattr(lucid.pickled, name)) == {"lucid.pickled"}


OBJECTS = {
    "result": lambda: lucid.ones(2, 2).max(0),
    "decomposition": lambda: lucid.linalg.svd(lucid.eye(2)),
    "facts": lambda: (lucid.bfloat16, lucid.device("cpu"), lucid.Size([1]), lucid.strided),
    "generator": lambda: lucid.Generator().manual_seed(1),
    "method": lambda: (lucid.Tensor.relu, lucid.relu, lucid.special.expit),
    "hooks": lambda: nn.utils.spectral_norm(nn.Linear(2, 2)),
    "transformer": lambda: nn.TransformerEncoderLayer(4, 2, 4),
    "schedule": lambda: lucid.optim.lr_scheduler.StepLR(
        lucid.optim.Adam([lucid.ones(1).requires_grad_()]), 1
    ),
    "loader": lambda: lucid.data.DataLoader(lucid.data.TensorDataset(lucid.ones(2)), shuffle=True),
    "distribution": lambda: lucid.distributions.Normal(0.0, 1.0),
    "model": lambda: lucid.models.resnet18(),
}


@pytest.mark.parametrize("name", OBJECTS)
def test_an_object_pickles_by_public_paths(name):
    value = OBJECTS[name]()
    assert not [m for m in modules_in(value) if m.startswith("lucid") and "._" in m]
    assert type(pickle.loads(pickle.dumps(value))) is type(value)
