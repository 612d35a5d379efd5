"""The base classes of the loss modules."""

from lucid._tensor import Tensor
from lucid.nn._modules.module import Module
from lucid.nn.functional._reduction import resolve_reduction

__all__: list[str] = []


class _Loss(Module):
    """A loss that keeps its resolved `reduction`."""

    _other_reductions: tuple[str, ...] = ()

    def __init__(
        self, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
    ) -> None:
        super().__init__()
        self.reduction = resolve_reduction(
            type(self).__name__, reduction, size_average, reduce, also=self._other_reductions
        )


class _WeightedLoss(_Loss):
    """A loss that also keeps an optional `weight` buffer."""

    weight: Tensor | None

    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.register_buffer("weight", weight)
