"""`Optimizer`, under the module name that custom PyTorch optimizers import it from."""

from lucid.optim._optimizer import Optimizer, required

__all__ = ["Optimizer", "required"]
