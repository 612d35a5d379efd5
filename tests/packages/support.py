"""What the cases share. They import `torch`, which is PyTorch in one run and Lucid in the other."""

import importlib
import zlib

import numpy as np
import torch

_cases = {}


def case(tolerance=1e-4):
    """Register a function of a folder that returns named results, which both runs must agree on."""

    def register(function):
        _cases[function.__name__] = function, tolerance
        return function

    return register


def all_cases():
    for module in ("language", "science", "training", "vision"):
        importlib.import_module(module)
    return _cases


def normal(name, *shape):
    """Return numbers that depend only on the name, since the libraries' random streams differ."""
    values = np.random.default_rng(zlib.crc32(name.encode())).standard_normal(shape, np.float32)
    return torch.from_numpy(np.asarray(values))


def filled(model, only=""):
    """Give a model's parameters the same values in both runs, at a scale that trains."""
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if only in name and parameter.is_floating_point():
                values = normal(name, *parameter.shape)
                if parameter.ndim > 1:
                    parameter.copy_(values / max(parameter[0].numel(), 1) ** 0.5)
                else:
                    parameter.copy_(values / 10 + (0 if "bias" in name else 1))
    return model


def flat(tensors):
    return torch.cat([tensor.detach().reshape(-1) for tensor in tensors])


def as_arrays(results):
    def array(value):
        return value.detach().numpy() if isinstance(value, torch.Tensor) else np.asarray(value)

    return {name: array(value) for name, value in results.items()}


def classes(count=32):
    """Return points of eight coordinates, and which of the first three is greatest."""
    points = normal("points", count, 8)
    return points, points[:, :3].argmax(1)


def classifier():
    nn = torch.nn
    return filled(nn.Sequential(nn.Linear(8, 16), nn.LayerNorm(16), nn.Tanh(), nn.Linear(16, 3)))
