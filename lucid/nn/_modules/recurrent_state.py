"""The state that recurrent layers and cells take: `h`, or `(h, c)` for an LSTM."""

from collections.abc import Sequence

from lucid._backend.types import Shape
from lucid._tensor import Tensor

State = Tensor | tuple[Tensor, Tensor]


def checked_states(
    name: str, hx: State | None, shapes: Sequence[Shape], input: Tensor
) -> list[Tensor]:
    """Return `hx` as a list of tensors that have `shapes`, or zeros like `input` for None."""
    if hx is None:
        return [input.new_zeros(shape) for shape in shapes]
    is_pair = isinstance(hx, (tuple, list))
    states = list(hx) if is_pair else [hx]
    if is_pair != (len(shapes) == 2) or len(states) != len(shapes):
        expected = "a pair (h, c)" if len(shapes) == 2 else "one tensor"
        given = f"a sequence of {len(states)}" if is_pair else f"a {type(hx).__name__}"
        raise TypeError(f"{name}: the state must be {expected}, not {given}")
    checked = []
    for part, state, shape in zip("hc", states, shapes, strict=False):
        if not isinstance(state, Tensor) or not state.dtype.is_floating_point:
            kind = state.dtype if isinstance(state, Tensor) else type(state).__name__
            raise TypeError(f"{name}: state {part} must be a floating-point tensor, not {kind}")
        if tuple(state.shape) != shape:
            raise RuntimeError(f"{name}: state {part} must be {shape}, not {tuple(state.shape)}")
        checked.append(state)
    return checked
