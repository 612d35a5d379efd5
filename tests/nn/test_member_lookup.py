"""Modules that reach for their members as PyTorch stores them."""

import copy
import gc
import pickle
import weakref

import lucid
from lucid import nn


class Doubling(nn.Module):
    def __getattr__(self, name):
        value = super().__getattr__(name)
        return 2 * value if name == "weight" else value


class DoublingLinear(nn.Linear, Doubling):
    pass


class Forwarding(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.Linear(2, 3)

    def __getattr__(self, name):
        try:
            return super().__getattr__(name)
        except AttributeError:
            return getattr(self.__dict__.get("_modules", {}).get("inner"), name)


def test_getattr_sees_reads_of_members():
    layer = DoublingLinear(1, 1, bias=False)
    layer.load_state_dict({"weight": lucid.tensor([[3.0]])})
    layer(lucid.ones(1)).backward()
    assert layer(lucid.ones(1)).item() == 6 and next(layer.parameters()).grad.item() == 2


def test_the_tables_in_dict_follow_copies_and_make_no_cycle(tmp_path):
    model = Forwarding()
    lucid.torch.serialization.save([model], tmp_path / "a.pt")
    (loaded,) = lucid.load(tmp_path / "a.pt", weights_only=False)
    for twin in (copy.copy(model), copy.deepcopy(model), pickle.loads(pickle.dumps(model)), loaded):
        twin.inner = nn.Linear(5, 1)
        assert (twin.in_features, model.in_features) == (5, 2)
    gc.disable()
    alive, model = weakref.ref(model), None
    gc.enable()
    assert alive() is None


def test_a_getattr_that_counts_on_plain_attributes_still_works():
    class Wrapper(nn.Module):
        def __getattr__(self, name):
            return getattr(self.inner if "inner" in vars(self) else None, name)

    wrapper = Wrapper()
    wrapper.inner = nn.Linear(2, 3)
    assert wrapper.out_features == 3


def test_a_clone_with_tables_of_its_own_passes_gradients_back():
    layer = nn.Linear(1, 1)
    clone = object.__new__(nn.Linear)
    clone.__dict__ = layer.__dict__.copy()
    clone._parameters = clone._parameters.copy()
    clone._parameters["weight"], clone._parameters["bias"] = 3 * layer.weight, None
    clone._parameters["extra"] = None
    clone(lucid.ones(1)).backward()
    assert layer.weight.grad.item() == 3 and list(layer._parameters) == ["weight", "bias"]
    layer._parameters = {"bias": layer.bias}
    assert list(layer.state_dict()) == ["bias"] and not hasattr(layer, "weight")
