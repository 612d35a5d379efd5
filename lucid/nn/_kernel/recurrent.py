"""One direction of one recurrent layer, over all time steps, as one operation."""

from collections.abc import Callable
from functools import partial

from lucid._backend import numpy_xp
from lucid._backend.kinds import mlx_xp
from lucid._backend.twins import recurrent as kernels
from lucid._backend.twins.recurrent import Arrays
from lucid._backend.types import Array, Namespace
from lucid._graph import Dtypes, Operation

CELLS = {
    "RNN_TANH": kernels.RNN_TANH,
    "RNN_RELU": kernels.RNN_RELU,
    "LSTM": kernels.LSTM,
    "GRU": kernels.GRU,
}

Loop = Callable[..., Arrays]


class Recurrent(Operation):
    """Maps `(x, h, c, w_ih, w_hh, b_ih, b_hh, w_hr)` to `(out, h)`, and `c` too for an LSTM.

    `x` and `out` are packed, with `batch_sizes[t]` rows for step t. `c`, the biases and `w_hr`
    may be None. Only the products with `w_hh` and `w_hr` are inside the time loop.
    """

    _dtypes = Dtypes.MATCH
    gates: Array
    previous: Array
    memo: Array | None

    def __init__(self, mode: str, batch_sizes: tuple[int, ...], reverse: bool = False) -> None:
        self.schedule = CELLS[mode], batch_sizes, reverse
        self._piecewise = "relu" in mode.lower()

    def cpu(self, *inputs: Array) -> Arrays:
        return self._results(*self._run(numpy_xp, kernels.recurrence, *inputs))

    def gpu(self, *inputs: Array) -> Arrays:
        return self._results(*self._run(mlx_xp(), partial(kernels.scan, mlx_xp()), *inputs))

    def __grad_cpu__(self, grad: Arrays, *inputs: Array) -> Arrays:
        return self._backward(numpy_xp, kernels.recurrence_backward, grad, self._kept(), inputs)

    def __grad_gpu__(self, grad: Arrays, *inputs: Array) -> Arrays:
        loop = partial(kernels.scan_backward, mlx_xp())
        return self._backward(mlx_xp(), loop, grad, self._kept(), inputs)

    def __grad__(self, xp: Namespace, grad: Arrays, *inputs: Array) -> Arrays:
        trace = self._run(xp, partial(kernels.scan, xp), *inputs)[3:]
        return self._backward(xp, partial(kernels.scan_backward, xp), grad, trace, inputs)

    def __flops__(self, x: Array, h: Array, c: Array, *parameters: Array) -> int:
        weights = [p for p in parameters if p is not None and p.ndim == 2]
        return 2 * x.shape[0] * sum(w.shape[0] * w.shape[1] for w in weights)

    def _run(self, xp: Namespace, loop: Loop, *inputs: Array) -> Arrays:
        x, h, c, w_ih, *parameters = inputs
        projected = xp.matmul(x, xp.matrix_transpose(w_ih))
        out, h, c, gates, previous, memo = loop(*self.schedule, projected, h, c, *parameters)
        return out, h, c, projected if gates is None else gates, previous, memo

    def _results(
        self, out: Array, h: Array, c: Array, gates: Array, previous: Array, memo: Array
    ) -> Arrays:
        if any(self.needs_input_grad):
            self.save(gates=gates, previous=previous)
            if memo is not None:
                self.save(memo=memo)
        return (out, h) if c is None else (out, h, c)

    def _kept(self) -> Arrays:
        has_memo = self.schedule[0] in (kernels.LSTM, kernels.GRU)
        return self.gates, self.previous, self.memo if has_memo else None

    def _backward(
        self, xp: Namespace, loop: Loop, grad: Arrays, trace: Arrays, inputs: Arrays
    ) -> Arrays:
        x, _, c, w_ih, w_hh, _, _, w_hr = inputs
        d_out, d_h, d_c = (*grad, None) if c is None else grad
        d_given, d_hidden, d_h, d_c, d_w_hr = loop(
            *self.schedule, d_out, d_h, d_c, *trace, w_hh, w_hr
        )
        d_hidden = d_given if d_hidden is None else d_hidden
        needs = self.needs_input_grad
        d_x = xp.matmul(d_given, w_ih) if needs[0] else None
        d_w_ih = xp.matmul(xp.matrix_transpose(d_given), x) if needs[3] else None
        d_w_hh = xp.matmul(xp.matrix_transpose(d_hidden), trace[1]) if needs[4] else None
        d_b_ih = d_b_hh = xp.sum(d_given, axis=0) if needs[5] or needs[6] else None
        if needs[6] and d_hidden is not d_given:
            d_b_hh = xp.sum(d_hidden, axis=0)
        return d_x, d_h, d_c, d_w_ih, d_w_hh, d_b_ih, d_b_hh, d_w_hr
