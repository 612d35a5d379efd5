"""Recurrent layers: stacked, in one or both directions, over padded or packed sequences."""

import numbers
import warnings
from typing import Any

import lucid
from lucid._backend.devices import DeviceLike
from lucid._backend.dtypes import DType
from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn import init
from lucid.nn._kernel.recurrent import Recurrent
from lucid.nn._modules.module import Module
from lucid.nn._modules.recurrent_state import State, checked_states
from lucid.nn._parameter import Parameter
from lucid.nn.utils.rnn import PackedSequence

__all__ = ["GRU", "LSTM", "RNN", "RNNBase"]

_GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "LSTM": 4, "GRU": 3}


class RNNBase(Module):
    """What `RNN`, `LSTM` and `GRU` share. `mode` is "RNN_TANH", "RNN_RELU", "LSTM" or "GRU".

    Args:
        input_size: The features of the input.
        hidden_size: The features of the state.
        num_layers: Each layer reads the output of the one before.
        bias: Whether the layers have `bias_ih` and `bias_hh`.
        batch_first: Input and output are (N, L, ·) rather than (L, N, ·). States are not affected.
        dropout: The chance, in training, of dropping each output of every layer but the last.
        bidirectional: Also run backwards in time, which doubles the output's features.
        proj_size: If positive, an LSTM's `h` is projected to this many features.
    """

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        self.mode, self.input_size, self.hidden_size = mode, input_size, hidden_size
        self.num_layers, self.bias, self.batch_first = num_layers, bias, batch_first
        self.dropout, self.bidirectional, self.proj_size = dropout, bidirectional, proj_size
        self._check_options()
        for layer in range(num_layers):
            for suffix in self._suffixes(layer):
                for name, shape in self._shapes(layer).items():
                    if shape is not None:
                        empty = lucid.empty(shape, device=device, dtype=dtype)
                        self.register_parameter(name + suffix, Parameter(empty))
        self.reset_parameters()

    def _check_options(self) -> None:
        name = type(self).__name__
        if self.mode not in _GATES:
            raise ValueError(f"{name}: mode must be one of {list(_GATES)}, not {self.mode!r}")
        for option in ("input_size", "hidden_size", "num_layers"):
            size = getattr(self, option)
            if not isinstance(size, numbers.Integral):
                raise TypeError(f"{name}: {option} must be an integer, not {size!r}")
            if size < 1:
                raise ValueError(f"{name}: {option} must be positive, not {size}")
        is_number = isinstance(self.dropout, numbers.Real) and not isinstance(self.dropout, bool)
        if not (is_number and 0 <= self.dropout <= 1):
            raise ValueError(f"{name}: dropout must be between 0 and 1, not {self.dropout!r}")
        if self.dropout and self.num_layers == 1:
            warnings.warn(f"{name}: dropout acts between layers, so with one it has no effect")
        if self.proj_size and self.mode != "LSTM":
            raise ValueError(f"{name}: only an LSTM takes proj_size")
        if not 0 <= self.proj_size < self.hidden_size:
            raise ValueError(
                f"{name}: proj_size must be 0 or less than hidden_size={self.hidden_size}, "
                f"not {self.proj_size}"
            )

    def _suffixes(self, layer: int) -> list[str]:
        """What ends the parameters' names in each direction of a layer."""
        return [f"_l{layer}", f"_l{layer}_reverse"] if self.bidirectional else [f"_l{layer}"]

    def _shapes(self, layer: int) -> dict[str, tuple[int, ...] | None]:
        """One direction's parameters in the kernel's order, with None for those it lacks."""
        gates, width = _GATES[self.mode] * self.hidden_size, self.proj_size or self.hidden_size
        features = width * len(self._suffixes(layer)) if layer else self.input_size
        return {
            "weight_ih": (gates, features),
            "weight_hh": (gates, width),
            "bias_ih": (gates,) if self.bias else None,
            "bias_hh": (gates,) if self.bias else None,
            "weight_hr": (width, self.hidden_size) if self.proj_size else None,
        }

    def _weights(self, layer: int, suffix: str) -> list[Tensor | None]:
        weights = []
        for name, shape in self._shapes(layer).items():
            weight = None if shape is None else getattr(self, name + suffix)
            if weight is not None and tuple(weight.shape) != shape:
                raise RuntimeError(
                    f"{type(self).__name__}: {name}{suffix} must be {shape}, "
                    f"not {tuple(weight.shape)}"
                )
            weights.append(weight)
        return weights

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """The parameters of each layer and direction."""
        return [
            [weight for weight in self._weights(layer, suffix) if weight is not None]
            for layer in range(self.num_layers)
            for suffix in self._suffixes(layer)
        ]

    def reset_parameters(self) -> None:
        """Draw every parameter uniformly from ±1 / sqrt(hidden_size)."""
        bound = self.hidden_size**-0.5
        for parameter in self.parameters():
            init.uniform_(parameter, -bound, bound)

    def flatten_parameters(self) -> None:
        """Do nothing: the kernels take the parameters wherever they lie."""

    def forward(self, input: Tensor | PackedSequence, hx: State | None = None) -> tuple[Any, Any]:
        """Return the last layer's output at every step, and every layer's last state.

        `input` is (L, N, input_size), (L, input_size) or a `PackedSequence`, and the output is of
        the same kind. A state is (directions · num_layers, N, features), without N if the input
        has none; an LSTM's is a pair `(h, c)`. The first state `hx` defaults to zeros.
        """
        if isinstance(input, PackedSequence):
            return self._forward_packed(input, hx)
        if not isinstance(input, Tensor):
            kind = type(input).__name__
            raise TypeError(f"{type(self).__name__}: expected a tensor as input, not {kind}")
        self._check_input(input, (2, 3))
        swap = self.batch_first and input.ndim == 3
        x = input.transpose(0, 1) if swap else input
        length, *batch, features = x.shape
        if length == 0:
            raise RuntimeError(f"{type(self).__name__}: input {tuple(input.shape)} has no steps")
        states = self._first_states(hx, x, tuple(batch))
        if not batch:
            out, states = self._run(x, (1,) * length, [state.unsqueeze(1) for state in states])
            return out, self._as_state([state.squeeze(1) for state in states])
        rows = x.reshape(length * batch[0], features)
        out, states = self._run(rows, (batch[0],) * length, states)
        out = out.reshape(length, batch[0], out.shape[1])
        return (out.transpose(0, 1) if swap else out), self._as_state(states)

    def _forward_packed(self, input: PackedSequence, hx: State | None) -> tuple[Any, Any]:
        self._check_input(input.data, (2,))
        batch_sizes = input._checked_sizes(type(self).__name__)
        states = self._first_states(hx, input.data, batch_sizes[:1])
        if hx is not None and input.sorted_indices is not None:
            states = [state[:, input.sorted_indices] for state in states]
        out, states = self._run(input.data, batch_sizes, states)
        if input.unsorted_indices is not None:
            states = [state[:, input.unsorted_indices] for state in states]
        return input._replace(data=out), self._as_state(states)

    def _check_input(self, x: Tensor, ranks: tuple[int, ...]) -> None:
        name, shape = type(self).__name__, tuple(x.shape)
        if x.ndim not in ranks:
            expected = " or ".join(f"{rank}-D" for rank in ranks)
            raise ValueError(f"{name}: the input must be {expected}, not {shape}")
        if shape[-1] != self.input_size:
            raise RuntimeError(f"{name}: input_size is {self.input_size}, but the input is {shape}")
        if not x.dtype.is_floating_point:
            raise ValueError(f"{name}: the input must be floating-point, not {x.dtype}")
        own = next(self.parameters(), x).dtype
        if x.dtype != own and not lucid.is_autocast_enabled(x.device):
            raise ValueError(f"{name}: the input is {x.dtype}, but the weights are {own}")

    def _first_states(self, hx: State | None, x: Tensor, batch: tuple[int, ...]) -> list[Tensor]:
        leading = (self.num_layers * (2 if self.bidirectional else 1), *batch)
        shapes = [(*leading, self.proj_size or self.hidden_size)]
        if self.mode == "LSTM":
            shapes.append((*leading, self.hidden_size))
        return checked_states(type(self).__name__, hx, shapes, x)

    def _as_state(self, states: list[Tensor]) -> State:
        return (states[0], states[1]) if self.mode == "LSTM" else states[0]

    def _run(
        self, x: Tensor, batch_sizes: tuple[int, ...], states: list[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        """Run all layers over packed rows."""
        finals: list[list[Tensor]] = []
        for layer in range(self.num_layers):
            if layer and self.dropout:
                x = F.dropout(x, self.dropout, self.training)
            outputs = []
            for direction, suffix in enumerate(self._suffixes(layer)):
                h = states[0][len(finals)]
                c = states[1][len(finals)] if self.mode == "LSTM" else None
                operation = Recurrent(self.mode, batch_sizes, reverse=direction == 1)
                out, *final = operation(x, h, c, *self._weights(layer, suffix))
                outputs.append(out)
                finals.append(final)
            x = lucid.cat(outputs, dim=1) if self.bidirectional else outputs[0]
        return x, [lucid.stack(parts) for parts in zip(*finals, strict=True)]

    def extra_repr(self) -> str:
        defaults = {
            "proj_size": 0,
            "num_layers": 1,
            "bias": True,
            "batch_first": False,
            "dropout": 0,
            "bidirectional": False,
        }
        changed = [f"{k}={getattr(self, k)}" for k, v in defaults.items() if getattr(self, k) != v]
        return ", ".join([str(self.input_size), str(self.hidden_size), *changed])


class RNN(RNNBase):
    """Elman layers, `h' = f(W_ih x + b_ih + W_hh h + b_hh)`, where f is "tanh" or "relu".

    The other arguments are those of `RNNBase`.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f"RNN: nonlinearity must be 'tanh' or 'relu', not {nonlinearity!r}")
        options = num_layers, bias, batch_first, dropout, bidirectional, 0, device, dtype
        super().__init__(f"RNN_{nonlinearity.upper()}", input_size, hidden_size, *options)
        self.nonlinearity = nonlinearity


class LSTM(RNNBase):
    """Long short-term memory layers, with the arguments of `RNNBase`.

    The weights stack the input, forget, candidate and output gates i, f, g and o, and a step is
    `c' = σ(f) c + σ(i) tanh(g)`, `h' = σ(o) tanh(c')`.

    >>> out, (h, c) = nn.LSTM(4, 8, num_layers=2)(lucid.randn(5, 3, 4))
    >>> tuple(out.shape), tuple(h.shape)
    ((5, 3, 8), (2, 3, 8))
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        options = num_layers, bias, batch_first, dropout, bidirectional, proj_size, device, dtype
        super().__init__("LSTM", input_size, hidden_size, *options)


class GRU(RNNBase):
    """Gated recurrent layers, with the arguments of `RNNBase`.

    The weights stack the reset, update and candidate gates r, z and n, and a step is
    `n = tanh(W_in x + b_in + σ(r) (W_hn h + b_hn))`, `h' = (1 - σ(z)) n + σ(z) h`.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        options = num_layers, bias, batch_first, dropout, bidirectional, 0, device, dtype
        super().__init__("GRU", input_size, hidden_size, *options)
