"""Running several modules of one class as a batch."""

from collections.abc import Sequence
from typing import Any

from lucid._functions.joining import stack
from lucid._tensor import Tensor


def stack_module_state(models: Sequence[Any]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Return the parameters and the buffers of some modules, each stacked along a new first axis.

    The parameters are new leaves, for an optimizer and for `vmap` over `functional_call`.

    >>> parameters, _ = lucid.func.stack_module_state([nn.Linear(3, 2) for _ in range(5)])
    >>> parameters["weight"].shape
    lucid.Size([5, 2, 3])
    """
    if not models:
        raise RuntimeError("stack_module_state: expected at least one model")
    if len({(type(model), model.training) for model in models}) > 1:
        raise RuntimeError(
            "stack_module_state: the models must have one class and one training mode"
        )
    parameters = _stacked([dict(model.named_parameters()) for model in models])
    return parameters, _stacked([dict(model.named_buffers()) for model in models])


def _stacked(states: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    for name in {name for state in states for name in state}:
        forms = {
            (x.shape, x.requires_grad) if (x := state.get(name)) is not None else None
            for state in states
        }
        if len(forms) > 1:
            raise RuntimeError(
                f"stack_module_state: the models differ in the shape or requires_grad of {name!r}"
            )
    return {
        name: stack([state[name].detach() for state in states]).requires_grad_(first.requires_grad)
        for name, first in states[0].items()
    }


def replace_all_batch_norm_modules_(root: Any) -> Any:
    """Make each batch norm layer use its batch's statistics, and keep none. Return `root`."""
    for module in root.modules():
        if getattr(module, "track_running_stats", False) and "BatchNorm" in str(
            type(module).__mro__
        ):
            module.running_mean = module.running_var = module.num_batches_tracked = None
            module.track_running_stats = False
    return root
