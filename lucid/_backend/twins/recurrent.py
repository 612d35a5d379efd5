"""The time loop of a recurrent layer, forward and backward.

Sequences are packed: the rows of step 0, then those of step 1, and so on, with
`batch_sizes[t]` rows at step t. Sizes never grow, so the sequences that go on are the first rows
of the state. The loops are written over a namespace, and so also serve MLX and `create_graph`.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from lucid._backend import numpy_xp
from lucid._backend.twins.dispatch import accelerated
from lucid._backend.types import Array, Namespace

RNN_TANH, RNN_RELU, LSTM, GRU = range(4)

Arrays = tuple[Any, ...]  # of arrays, with None where a kind of cell has no such value


@accelerated
def recurrence(*arguments: Any) -> Arrays:
    """`scan` on NumPy arrays. The extension puts the gates in `projected`, and gives None."""
    return scan(numpy_xp, *arguments)


@accelerated
def recurrence_backward(*arguments: Any) -> Arrays:
    """`scan_backward` on NumPy arrays."""
    return scan_backward(numpy_xp, *arguments)


def scan(
    xp: Namespace,
    cell: int,
    batch_sizes: Sequence[int],
    reverse: bool,
    projected: Array,
    h: Array,
    c: Array | None,
    w_hh: Array,
    b_ih: Array | None,
    b_hh: Array | None,
    w_hr: Array | None,
) -> Arrays:
    """Run a layer over `projected`, which is its input times `w_ih`.

    Returns the output and the last `h` and `c`, then what backward needs for each row: the
    activated gates, the `h` that went in, and a memo (the `c` that went into an LSTM, or the
    hidden term of a GRU's candidate).
    """
    if b_ih is not None:
        projected = projected + b_ih
    records = []
    for rows, size in _steps(batch_sizes, reverse):
        h_in, c_in = h[:size], None if c is None else c[:size]
        hidden = xp.matmul(h_in, xp.matrix_transpose(w_hh))
        if b_hh is not None:
            hidden = hidden + b_hh
        h_out, c_out, gates, memo = _step(xp, cell, projected[rows], hidden, h_in, c_in)
        if w_hr is not None:
            h_out = xp.matmul(h_out, xp.matrix_transpose(w_hr))
        h, c = _replace_first(xp, h, h_out), _replace_first(xp, c, c_out)
        records.append((h_out, gates, h_in, memo))
    out, gates, previous, memo = _join(xp, records, reverse)
    return out, h, c, gates, previous, memo


def scan_backward(
    xp: Namespace,
    cell: int,
    batch_sizes: Sequence[int],
    reverse: bool,
    d_out: Array,
    d_h: Array,
    d_c: Array | None,
    gates: Array,
    previous: Array,
    memo: Array | None,
    w_hh: Array,
    w_hr: Array | None,
) -> Arrays:
    """Carry the gradients of `scan`'s first three results back through time.

    Returns the gradients of the gates' input term, of their hidden term (None if it is the
    same), of the first `h` and `c`, and of `w_hr`.
    """
    records = []
    for rows, size in _steps(batch_sizes, not reverse):
        d_new = d_out[rows] + d_h[:size]
        d_cell = d_new if w_hr is None else xp.matmul(d_new, w_hr)
        d_hidden = d_direct = cell_out = None
        if cell == LSTM:
            assert d_c is not None and memo is not None
            d_gates, d_c_in, cell_out = _lstm_backward(
                xp, d_cell, d_c[:size], gates[rows], memo[rows]
            )
            d_c = _replace_first(xp, d_c, d_c_in)
        elif cell == GRU:
            assert memo is not None
            d_gates, d_hidden, d_direct = _gru_backward(
                xp, d_cell, gates[rows], previous[rows], memo[rows]
            )
        elif cell == RNN_TANH:
            d_gates = d_cell * (1 - gates[rows] * gates[rows])
        else:
            d_gates = xp.where(gates[rows] <= 0, 0.0, d_cell)
        d_h_in = xp.matmul(d_gates if d_hidden is None else d_hidden, w_hh)
        d_h = _replace_first(xp, d_h, d_h_in if d_direct is None else d_h_in + d_direct)
        projection = (None, None) if w_hr is None else (d_new, cell_out)
        records.append((d_gates, d_hidden, *projection))
    d_gates, d_hidden, d_new, cell_out = _join(xp, records, not reverse)
    d_w_hr = None if w_hr is None else xp.matmul(xp.matrix_transpose(d_new), cell_out)
    return d_gates, d_hidden, d_h, d_c, d_w_hr


def _step(xp: Namespace, cell: int, given: Array, hidden: Array, h: Array, c: Array) -> Arrays:
    """One step's new `h` and `c`, gates and memo, from the gates' input and hidden terms."""
    if cell == LSTM:
        i, f, g, o = _split(given + hidden, 4)
        i, f, g, o = xp.sigmoid(i), xp.sigmoid(f), xp.tanh(g), xp.sigmoid(o)
        new_c = f * c + i * g
        return o * xp.tanh(new_c), new_c, xp.concat([i, f, g, o], axis=1), c
    if cell == GRU:
        (given_r, given_z, given_n), (hidden_r, hidden_z, hidden_n) = (
            _split(given, 3),
            _split(hidden, 3),
        )
        r, z = xp.sigmoid(given_r + hidden_r), xp.sigmoid(given_z + hidden_z)
        n = xp.tanh(given_n + r * hidden_n)
        return n + z * (h - n), None, xp.concat([r, z, n], axis=1), hidden_n
    total = given + hidden
    new_h = xp.tanh(total) if cell == RNN_TANH else xp.where(total <= 0, 0.0, total)
    return new_h, None, new_h, None


def _lstm_backward(xp: Namespace, d_h: Array, d_c: Array, gates: Array, c: Array) -> Arrays:
    """The gradients of the gates and of the old `c`, and the step's output before `w_hr`."""
    i, f, g, o = _split(gates, 4)
    squashed = xp.tanh(f * c + i * g)
    d_c = d_c + d_h * o * (1 - squashed * squashed)
    d_gates = [
        d_c * g * i * (1 - i),
        d_c * c * f * (1 - f),
        d_c * i * (1 - g * g),
        d_h * squashed * o * (1 - o),
    ]
    return xp.concat(d_gates, axis=1), d_c * f, o * squashed


def _gru_backward(xp: Namespace, d_h: Array, gates: Array, h: Array, hidden_n: Array) -> Arrays:
    """The gradients of the gates' input and hidden terms, and the part of `h` carried over."""
    r, z, n = _split(gates, 3)
    d_n = d_h * (1 - z) * (1 - n * n)
    d_r, d_z = d_n * hidden_n * r * (1 - r), d_h * (h - n) * z * (1 - z)
    return xp.concat([d_r, d_z, d_n], axis=1), xp.concat([d_r, d_z, d_n * r], axis=1), d_h * z


def _steps(batch_sizes: Sequence[int], reverse: bool) -> list[tuple[slice, int]]:
    ends = accumulate(batch_sizes)
    steps = [(slice(end - size, end), size) for end, size in zip(ends, batch_sizes, strict=True)]
    return steps[::-1] if reverse else steps


def _split(gates: Array, count: int) -> list[Array]:
    width = gates.shape[1] // count
    return [gates[:, k * width : (k + 1) * width] for k in range(count)]


def _replace_first(xp: Namespace, state: Array | None, rows: Array) -> Array:
    """`state` with its first rows replaced; the others belong to sequences that are not running."""
    if state is None or rows.shape[0] == state.shape[0]:
        return rows
    return xp.concat([rows, state[rows.shape[0] :]], axis=0)


def _join(xp: Namespace, records: list[Arrays], reverse: bool) -> list[Array]:
    """Pack each field of the steps' records, in the order of time."""
    fields = zip(*(records[::-1] if reverse else records), strict=True)
    return [None if parts[0] is None else xp.concat(list(parts), axis=0) for parts in fields]
