"""The rows for functions that move elements about: shapes, joins and indexing."""

import itertools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from ops.rows import index, marked, mask, real, row, whole
from scipy import linalg

ALL = slice(None)


def changed(x, key, values, fold=None):
    """Return a copy of `x` with `values` written at `key`, or folded in by a ufunc."""
    out = x.copy()
    if fold is None:
        out[key] = values
    else:
        fold.at(out, key, values)
    return out


def by_rows(x, places, values, fold=None):
    """`changed` with an index of full rank along axis 1."""
    height, width = places.shape
    return changed(x, (np.arange(height)[:, None], places), values[:height, :width], fold)


def mean_by_rows(x, places, values):
    counts = by_rows(0 * x, places, np.ones_like(values), np.add)
    return np.where(
        counts != 0, by_rows(0 * x, places, values, np.add) / (counts + (counts == 0)), x
    )


X, M, V, ONE, EMPTY = real(2, 3, 4), real(3, 4), real(4), real(), real(2, 0, 3)
PLACES, ROWS_OF_M = index(4, 2, 5), index(3, 5)

ROWS = marked(
    "complex",
    row("reshape", lambda x: x.reshape(4, 6), X, (4, -1)),
    row("reshape", lambda x: x.reshape(0, 5), EMPTY, (0, 5)),
    row("reshape_as", lambda x, y: x.reshape(2, 2), V, real(2, 2)),
    row("flatten", lambda x: x.reshape(2, 12), X, 1),
    row("flatten", np.ravel, ONE),
    row("ravel", np.ravel, X),
    row("unflatten", lambda x: x.reshape(3, 2, 2), M, 1, (2, -1)),
    row("squeeze", np.squeeze, real(1, 3, 1)),
    row("unsqueeze", lambda x: x[:, None], M, -2),
    row("contiguous", np.copy, X),
    row("permute", lambda x: x.transpose(2, 0, 1), X, (2, 0, 1)),
    row("transpose", lambda x: x.swapaxes(0, 2), X, 0, -1),
    row("t", np.transpose, M),
    row("T", np.transpose, M),
    row("mT", lambda x: x.mT, X),
    row("adjoint", lambda x: x.mT.conj(), X),
    row("movedim", lambda x: np.moveaxis(x, (0, 1), (2, 0)), X, (0, 1), (2, 0)),
    row("expand", lambda x: np.broadcast_to(x, (2, 3, 4)), real(3, 1), 2, -1, 4),
    row("broadcast_tensors", np.broadcast_arrays, real(3, 1), V),
    row("atleast_1d", np.atleast_1d, ONE),
    row("atleast_2d", np.atleast_2d, V, ONE),
    row("atleast_3d", np.atleast_3d, V, M, ONE),
    row("narrow", lambda x: x[:, 1:3], M, 1, -3, 2),
    row("narrow_copy", lambda x: x[1:], M, 0, 1, 2),
    row("select", lambda x: x[:, -1], X, 1, -1),
    row("unfold", lambda x: sliding_window_view(x, 3, 0)[::2], real(7, 2), 0, 3, 2),
    row("unbind", lambda x: list(x.swapaxes(0, 1)), X, 1),
    row("split", lambda x: np.split(x, [3], 1), M, 3, 1),
    row("split_with_sizes", lambda x: np.split(x, [1, 1]), M, [1, 0, 2]),
    row("chunk", lambda x: np.split(x, [2]), M, 2),
    row("tensor_split", lambda x: np.array_split(x, 3, 1), M, 3, 1),
    row("hsplit", lambda x: np.hsplit(x, 2), M, 2),
    row("vsplit", lambda x: np.vsplit(x, [1]), M, [1]),
    row("dsplit", lambda x: np.dsplit(x, 2), X, 2),
    row("flip", lambda x: np.flip(x, (0, 2)), X, (0, 2)),
    row("flip", np.copy, EMPTY, (1,)),
    row("fliplr", np.fliplr, M),
    row("flipud", np.flipud, M),
    row("rot90", lambda x: np.rot90(x, 3, (2, 1)), X, 3, (2, 1)),
    row("roll", lambda x: np.roll(x, (1, -5), (0, 2)), X, (1, -5), (0, 2)),
    row("roll", lambda x: np.roll(x, 2), M, 2),
    row("repeat", lambda x: np.tile(x, (2, 1, 2)), M, 2, 1, 2),
    row("tile", lambda x: np.tile(x, 2), M, (2,)),
    row("repeat_interleave", lambda x: np.repeat(x, 2, 1), M, 2, 1),
    row("repeat_interleave", lambda x, n: np.repeat(x, n, 0), M, index(4, 3), 0),
    row("diagonal", lambda x: x.diagonal(1, 2, 1), X, 1, 2, 1),
    row("diagonal", lambda x: x.diagonal(9), M, 9),
    row("diag", lambda x: np.diag(x, -1), V, -1),
    row("diag", np.diag, M),
    row("diag_embed", lambda x: x[..., None] * np.eye(4), M),
    row("diagflat", lambda x: np.diagflat(x, 1), real(2, 2), 1),
    row("tril", lambda x: np.tril(x, -1), X, -1),
    row("triu", lambda x: np.triu(x, 1), M, 1),
    row("triu", np.triu, EMPTY),
    row("cat", lambda *x: np.concatenate(x, 1), [M, real(3, 0), real(3, 2)], 1),
    row("stack", lambda *x: np.stack(x, -1), [M, M], -1),
    row("stack", lambda *x: np.stack(x), [ONE, ONE]),
    row("hstack", lambda *x: np.hstack(x), [V, ONE]),
    row("vstack", lambda *x: np.vstack(x), [V, M]),
    row("dstack", lambda *x: np.dstack(x), [M, M]),
    row("column_stack", lambda *x: np.column_stack(x), [real(3), M]),
    row("block_diag", linalg.block_diag, M, V, ONE),
    row("meshgrid", np.meshgrid, V, real(3), real(2), indexing="xy"),
    row("cartesian_prod", lambda *x: np.array([*itertools.product(*x)]), V, real(2)),
    row("combinations", lambda x: np.array([*itertools.combinations(x, 3)]), V, 3),
    row("__getitem__", lambda x: x[1, ::-2, None], X, (1, slice(None, None, -2), None)),
    row("__getitem__", lambda x, i: x[:, i], X, (ALL, whole(2, 3, low=-3, high=3))),
    row("__getitem__", lambda x, i, j: x[i, :, j], X, (index(2, 5), ALL, index(4, 2, 1))),
    row("__getitem__", lambda x, i, j: x[i, j], M, (index(3, 9), index(4, 9))),
    row("__getitem__", lambda x, i, j: x[i, j], M, (index(3), index(4))),
    row("__getitem__", lambda x, m: x[m], X, mask(2, 3)),
    row("__getitem__", lambda x, m: x[..., m], X, (..., mask(4))),
    row("index_select", lambda x, i: x[:, i], X, 1, ROWS_OF_M),
    row("index_select", lambda x, i: x[i], M, 0, index(3, 0)),
    row("gather", lambda x, i: np.take_along_axis(x[:2], i, 1), M, 1, PLACES),
    row("gather", lambda x, i: np.take_along_axis(x, i, 0), X, 0, index(2, 5, 3, 4)),
    row("gather", lambda x, i: x, ONE, 0, index(1)),
    row("take", np.take, X, whole(2, 3, low=-24, high=24)),
    row("take_along_dim", lambda x, i: np.take_along_axis(x, i, 1), M, index(4, 1, 6), 1),
    row("masked_select", lambda x, m: x[:, m].ravel(), M, mask(4)),
    row("scatter", by_rows, M, 1, PLACES, real(3, 6)),
    row("scatter", lambda x, i: by_rows(x, i, np.full(i.shape, 7)), M, 1, PLACES, 7),
    row("scatter_add", lambda *x: by_rows(*x, np.add), M, 1, PLACES, real(3, 6)),
    row("scatter_reduce", lambda *x: by_rows(*x, np.multiply), M, 1, PLACES, real(2, 5), "prod"),
    row("scatter_reduce", mean_by_rows, M, 1, PLACES, real(2, 5), "mean", include_self=False),
    row("index_copy", changed, M, 0, ROWS_OF_M, real(5, 4)),
    row(
        "index_add",
        lambda x, i, y: changed(x, i, 2 * y, np.add),
        M,
        0,
        ROWS_OF_M,
        real(5, 4),
        alpha=2,
    ),
    row(
        "index_add", lambda x, i, y: changed(x, (ALL, i), y, np.add), M, 1, index(4, 6), real(3, 6)
    ),
    row("index_fill", lambda x, i, y: changed(x, (ALL, i), y), M, 1, index(4, 2), ONE),
    row(
        "index_put", lambda x, i, j, y: changed(x, (i, j), y), M, (ROWS_OF_M, index(4, 5)), real(5)
    ),
    row("index_put", lambda x, i, y: changed(x, i, y, np.add), M, (index(3, 2, 3),), V, True),
    row("put", lambda x, i, y: changed(x.ravel(), i, y).reshape(3, 4), M, index(12, 4), V),
    row("masked_scatter", lambda x, m, y: changed(x, m, y[: m.sum()]), M, mask(3, 4), real(12)),
    row("select_scatter", lambda x, y: changed(x, 1, y), M, V, 0, 1),
    row("slice_scatter", lambda x, y: changed(x, np.s_[:, 1::2], y), M, real(3, 2), 1, 1, 4, 2),
    row("diagonal_scatter", lambda x, y: changed(x, ([0, 1, 2], [1, 2, 3]), y), M, real(3), 1),
    row("as_strided_scatter", lambda x, y: changed(x, np.s_[1::2], y), real(8), V, (4,), (2,), 1),
)
ROWS += [
    row("scatter_reduce", lambda *x: by_rows(*x, np.maximum), M, 1, PLACES, real(2, 5), "amax"),
    row("index_reduce", lambda *x: changed(*x, np.minimum), M, 0, ROWS_OF_M, real(5, 4), "amin"),
    row("scatter", by_rows, whole(3, 4), 1, PLACES, whole(2, 5)),
    row("scatter", by_rows, mask(3, 4), 1, PLACES, mask(2, 5)),
    row("scatter_add", lambda *x: by_rows(*x, np.add), whole(3, 4), 1, PLACES, whole(2, 5)),
    row("repeat_interleave", lambda n: np.repeat(np.arange(5), n), ROWS_OF_M),
    row("tril", np.tril, mask(3, 4)),
]
