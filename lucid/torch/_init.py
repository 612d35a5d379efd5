"""The initialisers of `torch.nn.init` under their older names, which have no underscore."""

from lucid import Tensor
from lucid.nn import init

__all__ = [
    "_calculate_correct_fan", "constant", "kaiming_normal", "kaiming_uniform", "normal",
    "orthogonal", "uniform", "xavier_normal", "xavier_uniform",
]  # fmt: skip

constant, normal, uniform = init.constant_, init.normal_, init.uniform_
kaiming_normal, kaiming_uniform = init.kaiming_normal_, init.kaiming_uniform_
xavier_normal, xavier_uniform = init.xavier_normal_, init.xavier_uniform_
orthogonal = init.orthogonal_


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    return init._calculate_fan_in_and_fan_out(tensor)[("fan_in", "fan_out").index(mode.lower())]
