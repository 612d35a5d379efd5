"""Module: registration, walks, conversion, state and copies."""

import copy
import gc
import pickle
import weakref
from collections import OrderedDict

import numpy as np
import pytest

import lucid
from lucid import nn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(lucid.tensor([1.0, 2.0]))
        self.register_parameter("absent", None)
        self.register_buffer("count", lucid.tensor(3))
        self.cache = nn.Buffer(lucid.ones(2), persistent=False)

    def forward(self, x):
        return x * self.weight


class Tree(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = Block(), Block()
        self.again = self.first
        self.second.weight, self.second.cache = self.first.weight, self.first.cache
        self.scale = nn.Parameter(lucid.tensor(5.0))


def values(module):
    return {key: value.tolist() for key, value in module.state_dict().items()}


def names(pairs):
    return [name for name, _ in pairs]


def test_walks_list_each_member_once_in_order():
    tree = Tree()
    assert names(tree.named_parameters()) == ["scale", "first.weight"]
    assert names(tree.named_parameters("p", recurse=False)) == ["p.scale"]
    assert len(list(tree.named_parameters(remove_duplicate=False))) == 4
    assert names(tree.named_buffers()) == ["first.count", "first.cache", "second.count"]
    assert names(tree.named_modules()) == ["", "first", "second"]
    assert list(tree.state_dict()) == ["scale"] + [
        f"{child}.{name}" for child in ("first", "second", "again") for name in ("weight", "count")
    ]
    assert tree.get_parameter("again.weight") is tree.first.weight
    assert tree.get_buffer("first.count") is tree.first.count
    with pytest.raises(AttributeError, match="no buffer 'weight'"):
        tree.get_buffer("first.weight")


def test_assignment_keeps_the_tables_in_step():
    block = Block()
    block.count = nn.Parameter(lucid.ones(1))
    block.weight = None
    del block.cache
    block.cache = lucid.ones(1)
    assert names(block.named_parameters()) == ["count"] and not list(block.buffers())
    block._parameters["weight"] = replacement = lucid.zeros(2)
    assert block.weight is replacement


@pytest.mark.parametrize(
    "act, error",
    [
        (lambda m: setattr(m, "weight", lucid.ones(2)), TypeError),
        (lambda m: setattr(m, "weight", Block()), TypeError),
        (lambda m: setattr(m, "count", 3), TypeError),
        (lambda m: m.register_buffer("weight", lucid.ones(2)), KeyError),
        (lambda m: m.register_buffer("a.b", lucid.ones(2)), KeyError),
        (lambda m: m.add_module("train", Block()), KeyError),
        (lambda m: m.add_module("child", len), TypeError),
        (lambda m: m.to(lucid.int32), TypeError),
        (lambda m: m.to("gpu", lucid.float64), TypeError),
        (lambda m: m.train("yes"), ValueError),
    ],
)
def test_a_refused_change_loses_nothing(act, error):
    block = Block()
    with pytest.raises(error):
        act(block)
    assert values(block) == values(Block()) and block.weight.is_cpu


def test_members_need_the_base_constructor():
    class Early(nn.Module):
        def __init__(self):
            self.weight = nn.Parameter(lucid.ones(1))

    with pytest.raises(AttributeError, match=r"super\(\).__init__"):
        Early()


def test_to_keeps_identity_ties_gradients_and_integers(device):
    tree = Tree()
    weight = tree.first.weight
    tree.first(lucid.ones(2)).sum().backward()
    assert tree.to(device, lucid.float16) is tree
    assert tree.second.weight is weight and tree.second.cache is tree.first.cache
    for tensor in (weight, weight.grad, tree.first.cache):
        assert (tensor.dtype, tensor.device) == (lucid.float16, device)
    assert (tree.first.count.dtype, tree.first.count.device) == (lucid.int64, device)
    assert "first.cache" not in tree.state_dict()
    tree.first(lucid.ones(2, dtype=lucid.float16, device=device)).sum().backward()
    assert weight.grad.tolist() == [2, 2] and weight.grad.dtype == lucid.float16


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_copies_are_independent_and_keep_ties(clone, device):
    tree = Tree().to(device)
    twin = clone(tree)
    assert values(twin) == values(tree) and twin.again is twin.first
    assert type(twin.scale) is nn.Parameter and twin.second.weight is twin.first.weight
    nn.init.zeros_(twin.scale)
    assert tree.scale.item() == 5 and twin.scale.requires_grad


def test_a_shallow_copy_shares_members_but_not_tables():
    block = Block()
    twin = copy.copy(block)
    twin.extra = nn.Parameter(lucid.ones(1))
    assert twin.weight is block.weight and names(block.named_parameters()) == ["weight"]


def test_a_module_is_freed_without_the_cycle_collector():
    gc.disable()
    try:
        tree = Tree()
        tree.load_state_dict(tree.state_dict())
        alive = weakref.ref(tree.first)
        del tree
        assert alive() is None
    finally:
        gc.enable()


class TestLoading:
    def test_values_are_cast_moved_and_copied_in_place(self, device):
        block = Block().to(device)
        alias = block.state_dict()["weight"]
        source = {"weight": lucid.tensor([7, 8], dtype=lucid.float64), "count": np.array([4])}
        assert block.load_state_dict(source) == ([], [])
        assert alias.tolist() == [7, 8] and block.count.item() == 4
        assert (block.weight.dtype, block.weight.device) == (lucid.float32, device)

    def test_a_failure_lists_everything_and_changes_nothing(self):
        tree = Tree()
        state = {key: value + 1 for key, value in tree.state_dict().items()}
        state |= {"first.weight": lucid.ones(3), "second.count": "3", "first.what": lucid.ones(1)}
        del state["again.count"]
        with pytest.raises(RuntimeError) as caught:
            tree.load_state_dict(state)
        for part in ("'again.count'", "'first.what'", "first.weight: size", "second.count: exp"):
            assert part in str(caught.value)
        assert values(tree) == values(Tree())

    def test_without_strict_the_keys_are_returned(self):
        block = Block()
        result = block.load_state_dict({"count": lucid.tensor(9), "x.y": 1}, strict=False)
        assert result == (["weight"], ["x.y"]) and block.count.item() == 9

    def test_assign_adopts_the_tensors(self):
        block, state = Block(), Block().double().state_dict()
        block.load_state_dict(state, assign=True)
        state["weight"].zero_()
        assert block.weight.tolist() == [0, 0] and block.weight.requires_grad

    def test_hooks_may_rename_and_excuse_keys(self):
        block = Block()
        block.register_load_state_dict_pre_hook(lambda m, s, *_: s.update(weight=s.pop("old")))
        block.register_load_state_dict_post_hook(lambda m, keys: keys.missing_keys.clear())
        state = {"old": lucid.zeros(2)}
        block.load_state_dict(state)
        assert block.weight.tolist() == [0, 0] and list(state) == ["old"]

    def test_an_override_sees_the_new_values_and_a_failure_still_undoes_them(self):
        class Derived(Block):
            def _load_from_state_dict(self, *args):
                super()._load_from_state_dict(*args)
                seen.append(self.weight.tolist())

        seen, block = [], Derived()
        with pytest.raises(RuntimeError, match="count"):
            block.load_state_dict({"weight": lucid.zeros(2)})
        assert seen == [[0, 0]] and block.weight.tolist() == [1, 2]

    def test_failing_user_code_is_rolled_back(self):
        class Tagged(Block):
            tag = "a"

            def get_extra_state(self):
                return self.tag

            def set_extra_state(self, state):
                self.tag = state.lower()

        block = Tagged()
        state = block.state_dict() | {"weight": lucid.zeros(2)}
        with pytest.raises(AttributeError):
            block.load_state_dict(state | {"_extra_state": 5})
        assert block.weight.tolist() == [1, 2]
        block.load_state_dict(state | {"_extra_state": "B"})
        assert block.tag == "b"


class LazyScale(nn.LazyModuleMixin, nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.shift = nn.UninitializedParameter(), nn.UninitializedBuffer()

    def initialize_parameters(self, x):
        if self.has_uninitialized_params():
            self.weight.materialize(x.shape)
            self.shift.materialize(x.shape)
            self.weight.fill_(2)

    def forward(self, x):
        return x * self.weight + self.shift


def test_a_lazy_module_takes_its_shape_from_a_call_or_a_state(device):
    lazy, x = copy.deepcopy(LazyScale()).to(device), lucid.ones(3, device=device)
    optimizer = lucid.optim.SGD(lazy.parameters(), lr=0.5)
    with pytest.raises(RuntimeError, match="no shape"):
        lazy.weight.numel()
    lazy(x).sum().backward()
    optimizer.step()
    loaded = LazyScale().to(device)
    loaded.load_state_dict(lazy.state_dict())
    assert loaded(x).tolist() == [1.5] * 3 and type(loaded.weight) is nn.Parameter


class TestContainers:
    @pytest.mark.parametrize("make", [lambda items: nn.Sequential(*items), nn.ModuleList])
    def test_sequences_act_as_lists(self, make):
        a, b, c, d = (Block() for _ in range(4))
        sequence = make([a, b]).append(c).insert(0, d)
        assert list(sequence) == [d, a, b, c] and list(sequence[1::2]) == [a, c]
        assert sequence.pop(-2) is b and names(sequence.named_children()) == ["0", "1", "2"]
        sequence[0] = b
        assert list(sequence[1:].append(d)) == [a, c, d] and (sequence + make([d]))[0] is b
        with pytest.raises(IndexError):
            sequence[3]

    def test_sequential_calls_a_repeated_module_each_time(self):
        assert (nn.Sequential(OrderedDict(a=Block())) * 3)(lucid.ones(2)).tolist() == [1, 8]

    def test_dicts_and_parameter_lists_register_their_entries(self):
        holder = nn.ModuleDict({"list": nn.ParameterList([lucid.ones(1), "text"])})
        holder["dict"] = nn.ParameterDict({"b": lucid.ones(1), "a": lucid.ones(1), "n": 3})
        assert names(holder.named_parameters()) == ["list.0", "dict.a", "dict.b"]
        assert holder.dict.pop("n") == 3 and holder["list"][-1] == "text"
        del holder["dict"]["a"], holder["list"]
        assert list(holder.state_dict()) == ["dict.b"] and "list" not in holder

    def test_repr_nests_and_folds_repeats(self):
        model = nn.Sequential(nn.ModuleList([Block(), Block()]), nn.Flatten())
        assert repr(model).splitlines() == [
            "Sequential(",
            "  (0): ModuleList(",
            "    (0-1): 2 x Block()",
            "  )",
            "  (1): Flatten(start_dim=1, end_dim=-1)",
            ")",
        ]
