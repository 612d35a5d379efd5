"""`assert_close` and the pytest plugin."""

import numpy as np
import pytest

import lucid
from lucid.testing import assert_close

ONES = lucid.ones(2)


def test_accepts_what_is_close():
    assert_close({"a": [ONES + 1e-6, 3]}, {"a": (np.ones(2), 3)})
    assert_close(ONES.half() + 0.001, ONES, check_dtype=False)
    assert_close(lucid.tensor([np.nan, np.inf]), [np.nan, np.inf], equal_nan=True)


@pytest.mark.parametrize(
    "actual, expected, message",
    [
        (lucid.tensor([1.0, 1.5]), ONES, r"1 of 2 elements.* at \[1\], is 1.5, expected 1"),
        (ONES, lucid.ones(1), r"shape \(2,\), expected \(1,\)"),
        (ONES.double(), ONES, "has dtype lucid.float64"),
        (ONES * np.nan, ONES * np.nan, "2 of 2"),
        (lucid.tensor([2**60]), lucid.tensor([2**60 + 1]), "1 of 1"),
        ({"a": [ONES, None]}, {"a": [ONES, ONES]}, r"actual\['a'\]\[1\]: is None"),
        ({"a": 1}, {"b": 1}, "keys"),
        ([ONES], [ONES, ONES], "1 items, expected 2"),
    ],
)
def test_says_what_differs(actual, expected, message):
    with pytest.raises(AssertionError, match=message):
        assert_close(actual, expected)


def test_the_plugin_is_opt_in_and_seeds_both_generators(pytester):
    pytester.makepyfile("""
        import numpy as np
        import lucid

        def test_it(device, rng):
            assert rng.random() == np.random.default_rng(7).random()
            drawn = lucid.rand(1, device=device)
            lucid.manual_seed(7)
            assert drawn.item() == lucid.rand(1, device=device).item()
    """)
    pytester.runpytest().assert_outcomes(errors=1)
    chosen = pytester.runpytest("-p", "lucid.testing.plugin", "--lucid-seed=7", "-k", "cpu")
    chosen.assert_outcomes(passed=1, deselected=1)
