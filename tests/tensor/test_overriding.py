"""Subclasses of `Tensor`, and `__torch_function__`."""

import copy
import inspect

import pytest

import lucid
from lucid import nn, overrides
from lucid._tensor import overriding
from lucid.nn import functional as F


class Echo:
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return func, args, kwargs


class Refusing:
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return NotImplemented

    def __radd__(self, other):
        return "reflected"


x, echo = lucid.eye(2), Echo()
CALLS = [
    (lucid.add, (x, echo), {"alpha": 2}),
    (lucid.add, (x, echo), {}),
    (lucid.add, (echo, 1), {}),
    (lucid.sub, (x,), {"other": echo}),
    (lucid.matmul, (x, echo), {}),
    (lucid.exp, (echo,), {"out": x}),
    (lucid.sum, (echo,), {"dim": 0}),
    (lucid.max, (echo, 1), {}),
    (lucid.cat, ([x, echo],), {"dim": 1}),
    (lucid.stack, ((echo, echo),), {}),
    (lucid.hstack, ([echo],), {}),
    (lucid.isclose, (x, echo), {}),
    (lucid.where, (x > 0, echo, x), {}),
    (lucid.einsum, ("ij,jk", x, echo), {}),
    (lucid.transpose, (echo, 0, 1), {}),
    (lucid.numel, (echo,), {}),
    (lucid.zeros_like, (echo,), {}),
    (lucid.full_like, (echo, 1), {}),
    (lucid.linalg.solve, (echo, x), {}),
    (lucid.linalg.cholesky, (echo,), {}),
    (lucid.fft.fft, (echo,), {}),
    (lucid.Tensor.matmul, (x, echo), {}),
    (lucid.Tensor.mul, (x, echo), {}),
]


@pytest.mark.parametrize("func, args, kwargs", CALLS, ids=[call[0].__name__ for call in CALLS])
def test_an_operand_that_is_no_tensor_takes_over_with_no_checks_in_place(func, args, kwargs):
    called, given, options = func(*args, **kwargs)
    assert called is func and options.keys() == kwargs.keys() and not overriding.originals
    assert all(a is b for a, b in zip(given, args, strict=True))


def test_operators_and_refusals():
    assert [(x + echo)[0], (x @ echo)[0]] == [lucid.Tensor.add, lucid.Tensor.matmul]
    assert (x < echo)[0] is lucid.Tensor.lt and x + Refusing() == "reflected"
    assert lucid.mm(Refusing(), echo)[0] is lucid.mm
    with pytest.raises(TypeError, match="no implementation found for 'exp'"):
        lucid.exp(Refusing())
    with pytest.raises(TypeError, match="expected a tensor or a number, got object"):
        lucid.exp(object())


def test_overriding_everywhere_keeps_functions_and_their_signatures():
    relu, signature = F.relu, inspect.signature(F.linear)
    overrides.override_everywhere()
    assert relu(echo)[0] is F.relu and x.maximum(echo)[0] is lucid.Tensor.maximum
    assert nn.Linear(1, 1)(echo)[0] is F.linear and inspect.signature(F.linear) == signature
    assert F.relu(lucid.tensor([-1.0, 2.0])).tolist() == [0, 2]


class Image(lucid.Tensor):
    pass


class Mask(Image):
    pass


def test_as_subclass_shares_values_and_history(device):
    leaf = lucid.ones(2, device=device, requires_grad=True)
    hidden = leaf * 2
    image = hidden.as_subclass(Image)
    image.mul_(3)
    image.sum().backward()
    assert type(image) is Image and hidden.tolist() == leaf.grad.tolist() == [6, 6]
    assert type(image.as_subclass(lucid.Tensor)) is lucid.Tensor


def test_results_take_the_most_derived_class():
    image, mask = x.as_subclass(Image), x.as_subclass(Mask)
    results = [image + 1, x @ image, image[0], image.T, image.max(0).indices, copy.deepcopy(image)]
    results += [lucid.cat([x, image]), F.linear(x, image), nn.ReLU()(image), *image.split(1)]
    assert {type(result) for result in results} == {Image} and type(image * mask) is Mask
    assert type(nn.Parameter(x) * 2) is type(x * 2) is lucid.Tensor and image.size() == (2, 2)
    with overrides.DisableTorchFunctionSubclass():
        assert type(image + 1) is lucid.Tensor


def test_a_class_with_only_a_constructor_gives_plain_tensors():
    assert type(Image([1.0]) + 1) is lucid.Tensor and not overriding.originals


def test_a_class_that_is_built_in_new_and_sees_each_outermost_call():
    seen = []

    class Logged(lucid.Tensor):
        def __new__(cls, data, *, unit):
            made = lucid.Tensor._make_subclass(cls, data, True)
            made.unit = unit
            return made

        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            seen.append(func)
            return super().__torch_function__(func, types, args, kwargs)

    logged = Logged(lucid.ones(2, 2), unit="m")
    F.mse_loss(x.mm(logged), x).backward()
    assert seen == [lucid.Tensor.mm, F.mse_loss, lucid.Tensor.backward]
    assert logged.unit == "m" and logged.is_leaf and logged.grad.tolist() == [[0, 0.5], [0.5, 0]]
    with pytest.raises(NotImplementedError, match="Lucid lacks a Parameter that is also a Logged"):
        nn.Parameter(logged)


def test_a_subclass_of_parameter_can_override():
    class Doubled(nn.Parameter):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            with overrides.DisableTorchFunctionSubclass():
                result = func(*args, **kwargs)
            return result * 2 if func is F.linear else result

    layer = nn.Linear(2, 2, bias=False)
    layer.weight = Doubled(x.clone())
    assert layer(lucid.ones(2)).tolist() == [2, 2]


def test_torch_dispatch_is_refused():
    class Lower(lucid.Tensor):
        __torch_dispatch__ = None

    for make in (lambda: Lower([1.0]), lambda: x.as_subclass(Lower)):
        with pytest.raises(NotImplementedError, match="Lucid lacks __torch_dispatch__"):
            make()


def test_a_mode_sees_the_calls_in_its_block():
    class Skipping(overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            return args[0] if func is lucid.exp else func(*args, **kwargs)

    with Skipping():
        assert overrides.has_torch_function((x,)) and lucid.exp(x + 1).tolist() == [[2, 1], [1, 2]]
    assert lucid.exp(x)[0, 1] == 1 and not overrides.has_torch_function((x,))


def test_warnings_still_name_the_users_line():
    lucid.ones(1).as_subclass(type("Marked", (lucid.Tensor,), {}))
    with pytest.warns(UserWarning) as caught:
        lucid.tensor([lucid.ones(1, requires_grad=True)] * 2)
    assert caught[0].filename == __file__
