"""The rows for reductions, running totals, sorting and counting."""

import numpy as np
from ops.rows import index, marked, mask, real, row, whole
from scipy import integrate, special, stats


def with_nans(x):
    return np.where(np.arange(x.size).reshape(x.shape) % 7 == 1, np.nan, x)


def ranked(x, axis, places, sign=1):
    order = np.argsort(sign * x, axis, kind="stable")
    return np.take_along_axis(x, order, axis).take(places, axis), order.take(places, axis)


def running(x, extreme):
    values = extreme.accumulate(x, 1)
    return values, np.maximum.accumulate(np.where(x == values, np.arange(x.shape[1]), 0), 1)


def most_frequent(x):
    values = stats.mode(x, 1).mode
    return values, x.shape[1] - 1 - (x == values[:, None])[:, ::-1].argmax(1)


def runs(x):
    starts = np.flatnonzero(np.diff(x, prepend=x[0] - 1))
    return x[starts], np.diff(starts, append=len(x))


X, EMPTY, ONE, GAPS = real(3, 4, 5), real(2, 0, 3), real(), real(4, 5, change=with_nans)
MATRIX, RISING = real(4, 5), real(5, change=lambda x: np.cumsum(abs(x) + 0.5))

ROWS = []
for name, reference, flags, empty_too in [
    ("sum", np.sum, "complex", True),
    ("mean", np.mean, "complex", False),
    ("amax", np.max, "", False),
    ("amin", np.min, "", False),
    ("logsumexp", special.logsumexp, "", False),
    ("any", np.any, "", True),
    ("all", np.all, "", True),
]:
    cases = [
        (X, None, False),
        (X, 1, False),
        (X, (0, -1), True),
        (ONE, None, False),
        (EMPTY, 0, True),
    ]
    for x, dim, keep in cases + [(EMPTY, 1, False)] * empty_too:
        at = lambda x, f=reference, dim=dim, keep=keep: f(x, dim, keepdims=keep)  # noqa: E731
        ROWS.append(row(name, at, x, dim, keep).marked(*flags.split()))

ROWS += marked(
    "complex",
    row("prod", lambda x: x.prod(1), X, 1),
    row("prod", np.prod, real(2, 3)),
    row("prod", lambda x: x.prod(1), EMPTY, 1),
    row("prod", lambda x: x.prod(0), real(5, 2, change=lambda x: x * (x > -0.7)), 0),
    row("prod", np.prod, ONE),
    row("var", lambda x: x.var(1, ddof=1), X, 1),
    row("var", lambda x: x.var((0, 2), keepdims=True), X, (0, 2), correction=0, keepdim=True),
    row("std", lambda x: x.std(ddof=1), X),
    row("std", lambda x: x.std(-1), X, axis=-1, unbiased=False),
    row("var_mean", lambda x: (x.var(0, ddof=1), x.mean(0)), X, 0),
    row("std_mean", lambda x: (x.std(0, ddof=1), x.mean(0)), X, 0),
    row("count_nonzero", lambda x: np.count_nonzero(x, 1), X, 1),
    row("sum_to_size", lambda x: x.sum((0, 2))[:, None], X, 4, 1),
    row("cumsum", lambda x: x.cumsum(1), X, 1),
    row("cumsum", lambda x: x.cumsum(1), EMPTY, 1),
    row("cumsum", np.copy, ONE, 0),
    row("cumprod", lambda x: x.cumprod(-1), X, -1),
    row("cumprod", lambda x: x.cumprod(0), real(7, 2, change=lambda x: x * (x > -0.7)), 0),
    row("diff", lambda x: np.diff(x, 2, 1), X, 2, 1),
    row("diff", lambda x, y: np.diff(x, prepend=y), MATRIX, prepend=real(4, 2)),
    row("trapezoid", lambda y: np.trapezoid(y, dx=0.5, axis=0), X, dx=0.5, dim=0),
)
ROWS += [
    row("sum", lambda x: x.sum(0), whole(3, 4), 0),
    row("sum", np.sum, mask(3, 4)),
    row("nansum", lambda x: np.nansum(x, 1), GAPS, 1),
    row("nanmean", np.nanmean, GAPS),
    row("aminmax", lambda x: (x.min(1), x.max(1)), X, dim=1),
    row("max", np.max, X),
    row("max", lambda x: x.max(1), X, axis=1),
    row("max", lambda x: (x.max(1), x.argmax(1)), X, 1),
    row("max", lambda x: (x.max(0), x.argmax(0)), EMPTY, 0),
    row("max", lambda x: (x, 0), ONE, 0),
    row("max", np.maximum, X, X),
    row("min", lambda x: (x.min(0)[None], x.argmin(0)[None]), X, 0, True),
    row("min", lambda x: (x.min(1), x.argmin(1)), whole(3, 9), 1),
    row("argmax", np.argmax, X),
    row("argmax", lambda x: x.argmax(0), GAPS, 0),
    row("argmin", lambda x: x.argmin(1), GAPS, 1),
    row("argmin", lambda x: x.argmin(1), mask(3, 4), 1),
    row("softmax", lambda x: special.softmax(x, 1), X, 1),
    row("log_softmax", lambda x: special.log_softmax(x, 1), X, 1),
    row("logcumsumexp", lambda x: np.log(np.exp(x).cumsum(1)), X, 1),
    row("cummax", lambda x: running(x, np.maximum), MATRIX, 1),
    row("cummin", lambda x: running(x, np.minimum), whole(4, 9), 1),
    row("trapezoid", np.trapezoid, MATRIX, RISING),
    row("cumulative_trapezoid", integrate.cumulative_trapezoid, MATRIX, RISING),
    row("gradient", lambda x: np.gradient(x, 0.5), MATRIX, spacing=0.5),
    row(
        "gradient",
        lambda y, x: np.gradient(y, x, axis=1, edge_order=2),
        MATRIX,
        spacing=[RISING],
        dim=1,
        edge_order=2,
    ),
    row("sort", lambda x: ranked(x, 1, range(4)), X, 1),
    row("sort", lambda x: ranked(x, 1, range(40), -1), real(2, 40), descending=True),
    row("sort", lambda x: ranked(x, 0, range(9), -1), whole(9, 2), 0, True),
    row("sort", lambda x: (x, x.astype(int)), EMPTY, 1),
    row("sort", lambda x: (x, 0), ONE),
    row("argsort", lambda x: x.argsort(1, kind="stable"), GAPS),
    row("msort", lambda x: np.sort(x, 0), X),
    row("topk", lambda x: ranked(x, 1, range(3), -1), real(2, 40), 3),
    row("topk", lambda x: ranked(x, 0, range(2)), X, 2, 0, largest=False),
    row("topk", lambda x: (x[..., :0], x[..., :0].astype(int)), X, 0),
    row("kthvalue", lambda x: ranked(x, 1, 2), X, 3, 1),
    row("median", lambda x: ranked(x, 1, 1), X, 1),
    row("median", np.median, real(3, 5)),
    row("nanmedian", lambda x: np.nanquantile(x, 0.5, method="lower"), GAPS),
    row("mode", most_frequent, index(3, 4, 7), 1),
    row("quantile", lambda x: np.quantile(x, 0.3, 1), X, 0.3, 1),
    row("quantile", lambda x, q: np.quantile(x, q), MATRIX, real(3, low=0.1, high=0.9)),
    row("nanquantile", lambda x: np.nanquantile(x, 0.6, 1), GAPS, 0.6, 1),
    row("nonzero", np.argwhere, mask(3, 4)),
    row("nonzero", np.nonzero, index(2, 3, 4), as_tuple=True),
    row("nonzero", np.argwhere, EMPTY),
    row("nonzero_static", lambda x: np.r_[np.argwhere(x), [[-1]] * 9][:6], mask(7), size=6),
    row("argwhere", np.argwhere, ONE),
    row("where", np.where, mask(3, 4)),
    row("unique", lambda x: np.unique(x, False, True, True), index(6, 3, 4), True, True, True),
    row("unique", lambda x: np.unique(x, axis=0), index(2, 9, 2), dim=0),
    row("unique", np.unique, MATRIX),
    row("unique_consecutive", runs, index(2, 12), return_counts=True),
    row("bincount", lambda x: np.bincount(x, minlength=7), index(5, 9), minlength=7),
    row("bincount", np.bincount, index(5, 9), real(9)).marked("wide"),
    row("histc", lambda x: np.histogram(x, 4, (-1, 1))[0] * 1.0, X, 4, -1, 1).marked(
        "flat", "wide"
    ),
    row("histogram", lambda x: np.histogram(x, 3, density=True), X, 3, density=True).marked("flat"),
    row("searchsorted", np.searchsorted, RISING, real(2, 3, low=0, high=8)),
    row(
        "searchsorted",
        lambda rows, x: (rows[:, None] <= x[..., None]).sum(-1),
        whole(3, 6, change=np.sort),
        whole(3, 4),
        side="right",
    ),
    row("bucketize", lambda x, edges: np.searchsorted(edges, x), X, RISING),
    row("isin", np.isin, whole(3, 4), whole(8)),
    row("isin", lambda x, y: ~np.isin(x, y), whole(3), whole(0), invert=True),
    row("unravel_index", lambda i: np.unravel_index(i, (2, 3, 4)), index(24, 2, 3), (2, 3, 4)),
]
