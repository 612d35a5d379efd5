"""The initialisers of `torch.nn.init` under their older names, which have no underscore."""

from lucid.nn import init

__all__ = [
    "constant", "kaiming_normal", "kaiming_uniform", "normal", "orthogonal", "uniform",
    "xavier_normal", "xavier_uniform",
]  # fmt: skip

constant, normal, uniform = init.constant_, init.normal_, init.uniform_
kaiming_normal, kaiming_uniform = init.kaiming_normal_, init.kaiming_uniform_
xavier_normal, xavier_uniform = init.xavier_normal_, init.xavier_uniform_
orthogonal = init.orthogonal_
