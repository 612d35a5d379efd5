"""Single steps of the recurrent layers, for loops that the caller writes."""

import lucid
from lucid._backend.devices import DeviceLike
from lucid._backend.dtypes import DType
from lucid._tensor import Tensor
from lucid.nn import init
from lucid.nn._kernel.recurrent import Recurrent
from lucid.nn._modules.module import Module
from lucid.nn._modules.recurrent_state import State, checked_states
from lucid.nn._parameter import Parameter

__all__ = ["GRUCell", "LSTMCell", "RNNCell", "RNNCellBase"]


class RNNCellBase(Module):
    """The parameters of a cell with `num_chunks` gates.

    A cell maps an (N, input_size) input and an (N, hidden_size) state, zeros by default, to the
    next state. Both may leave out N.
    """

    bias_ih: Parameter | None
    bias_hh: Parameter | None

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool,
        num_chunks: int,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias

        def parameter(*columns: int) -> Parameter:
            shape = (num_chunks * hidden_size, *columns)
            return Parameter(lucid.empty(shape, device=device, dtype=dtype))

        self.weight_ih, self.weight_hh = parameter(input_size), parameter(hidden_size)
        self.register_parameter("bias_ih", parameter() if bias else None)
        self.register_parameter("bias_hh", parameter() if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw every parameter uniformly from ±1 / sqrt(hidden_size)."""
        bound = max(self.hidden_size, 1) ** -0.5
        for parameter in self.parameters():
            init.uniform_(parameter, -bound, bound)

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}" + ("" if self.bias else ", bias=False")

    def _step(self, mode: str, x: Tensor, hx: State | None) -> list[Tensor]:
        name, shape = type(self).__name__, tuple(x.shape)
        if x.ndim not in (1, 2):
            raise ValueError(f"{name}: the input must be 1-D or 2-D, not {shape}")
        if shape[-1] != self.input_size:
            raise RuntimeError(f"{name}: input_size is {self.input_size}, but the input is {shape}")
        if not x.dtype.is_floating_point:
            raise ValueError(f"{name}: the input must be floating-point, not {x.dtype}")
        shapes = [(*shape[:-1], self.hidden_size)] * (2 if mode == "LSTM" else 1)
        states = checked_states(name, hx, shapes, x)
        if len(shape) == 1:
            x, states = x.unsqueeze(0), [state.unsqueeze(0) for state in states]
        h, c = states if mode == "LSTM" else (states[0], None)
        weights = self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh, None
        _, *states = Recurrent(mode, (x.shape[0],))(x, h, c, *weights)
        return [state.squeeze(0) for state in states] if len(shape) == 1 else states


class RNNCell(RNNCellBase):
    """One step of an `RNN`, whose `nonlinearity` is "tanh" or "relu"."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(
                f"RNNCell: nonlinearity must be 'tanh' or 'relu', not {nonlinearity!r}"
            )
        super().__init__(input_size, hidden_size, bias, 1, device, dtype)
        self.nonlinearity = nonlinearity

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        """Return the next `h`."""
        return self._step(f"RNN_{self.nonlinearity.upper()}", input, hx)[0]

    def extra_repr(self) -> str:
        return super().extra_repr() + ("" if self.nonlinearity == "tanh" else ", nonlinearity=relu")


class LSTMCell(RNNCellBase):
    """One step of an `LSTM`.

    >>> h, c = nn.LSTMCell(4, 8)(lucid.randn(3, 4))
    >>> tuple(h.shape)
    (3, 8)
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 4, device, dtype)

    def forward(
        self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the next `(h, c)`."""
        h, c = self._step("LSTM", input, hx)
        return h, c


class GRUCell(RNNCellBase):
    """One step of a `GRU`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 3, device, dtype)

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        """Return the next `h`."""
        return self._step("GRU", input, hx)[0]
