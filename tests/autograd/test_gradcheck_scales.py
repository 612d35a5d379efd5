"""At every scale, the gradient checker names a wrong rule and passes a right one."""

import numpy as np
import pytest
from checking import wide_leaf
from ops import arrangement, elementwise, reductions

import lucid
from lucid.autograd import GradcheckError, gradcheck
from lucid.nn import functional as F
from lucid.testing import check_gradients

SCALES = [1e-9, 1e9]
RULES = {
    "sign": lambda xp, slope: -slope,
    "one percent": lambda xp, slope: 1.01 * slope,
    "zero": lambda xp, slope: 0 * slope,
    "frozen": lambda xp, slope: xp.stop_gradient(slope),
}
#: For an operation and a scale, a function and the size of its input.
SETTINGS = {
    "result": lambda op, scale: (lambda x: scale * op(x), 1),
    "input": lambda op, scale: (op, scale),
    "inner": lambda op, scale: (lambda x: op(x / scale), scale),
    "offset": lambda op, scale: (lambda x: op(x).sum() + scale, 1),
    "branch": lambda op, scale: (lambda x: x + max(scale, 1e-6) * op(x), 1),
}


class Planted(lucid.Operation):
    def __init__(self, rule=lambda xp, slope: slope):
        self.rule = rule

    def forward(self, xp, x):
        return xp.sin(x)

    def __grad__(self, xp, grad, x):
        return (grad * self.rule(xp, xp.cos(x)),)


def blame():
    return pytest.raises(GradcheckError, match="own rule is wrong is Planted")


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("setting", SETTINGS)
def test_planted_rules(setting, scale, fast, rng):
    def check(op):
        function, size = SETTINGS[setting](op, scale)
        check_gradients(function, wide_leaf(rng.uniform(0.5, 1.4, 2) * size), fast=fast)

    check(Planted())
    for rule in RULES.values():
        with blame():
            check(Planted(rule))


@pytest.mark.parametrize("shift", [0, 1e6])
def test_a_fast_check_of_a_large_mean(shift, rng):
    x = wide_leaf(rng.standard_normal(20_000) + shift)
    assert gradcheck(lambda x: F.relu(Planted()(x - shift)).mean() + shift, x, fast_mode=True)
    with blame():
        gradcheck(lambda x: Planted(RULES["one percent"])(x).mean() + shift, x, fast_mode=True)


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("scale", SCALES)
def test_a_value_that_leaves_the_graph(scale, fast):
    cases = [
        (lambda x: scale * x * x.detach(), 0.7),
        (lambda x: x * x.detach(), 0.7 * scale),
        (lambda x: (x, scale * x.detach()), 0.7),
        (lambda x: scale * (x + (x.round() - x).detach()), 0.7),
    ]
    for function, value in cases:
        with pytest.raises(GradcheckError, match=r"own rule is right.*detach\(\)"):
            check_gradients(function, wide_leaf([value]), fast=fast)


RIGHT = {
    "uneven terms": (lambda x: x.exp().sum(), [20.0, 0.0]),
    "uneven inputs": (lambda x: x.log().sum(), [1e-9, 1.0, 1e9]),
    "near a pole": (lambda r: 1e-9 / r, [1e-9]),
    "near a kink": (F.relu, [1e-8, -1e-8, 1.0]),
    "cancellation": (lambda x: x + (x.exp() - 1), [1e-9]),
    "lost digits": (lambda x: (x + 1e9) - 1e9, [0.3]),
    "flat": (lambda x: 1 - x.cos(), [1e-12]),
    "constant": (lambda x: x.softmax(0).sum() - 1, [0.3, -1.2, 2.0]),
    "centred": (lambda x: F.layer_norm(x, 3).sum(), [0.3, -1.2, 2.0]),
    "small spread": (lambda x: x.std(), [1e9, 1e9 + 1, 1e9 + 3]),
    "saturated": (lambda x: x.tanh() * x.sigmoid(), [-30.0, 15.0]),
    "quick": (lambda x: (1e9 * x).sin(), [0.0, 0.3]),
}


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("case", RIGHT)
def test_right_rules_that_one_step_would_fail(case, fast):
    function, values = RIGHT[case]
    check_gradients(function, wide_leaf(values), fast=fast)


def test_an_operation_that_works_in_float32():
    class Narrow(Planted):
        def forward(self, xp, x):
            return xp.astype(xp.sin(xp.astype(x, xp.float32)), x.dtype)

    x = wide_leaf([0.3, 1.1])
    assert gradcheck(Narrow(), x)
    with pytest.raises(GradcheckError, match="own rule is wrong is Narrow"):
        gradcheck(Narrow(RULES["sign"]), x)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_no_false_alarm_on_the_op_table(scale, rng):
    rows = elementwise.ROWS + reductions.ROWS + arrangement.ROWS
    firsts = {row.name: row for row in reversed(rows) if row.inputs and "flat" not in row.flags}
    checked = 0
    for row in firsts.values():
        if any(given.kind != "real" for given in row.inputs):
            continue
        inputs = [wide_leaf(given.draw(rng) * scale) for given in row.inputs]
        with np.errstate(all="ignore"):
            results = [y for y in row.call(*inputs) if y.requires_grad]
        if results and all(y.isfinite().all() for y in results):
            check_gradients(row.call, *inputs, order=1, fast=True)
            checked += 1
    assert checked > 150
