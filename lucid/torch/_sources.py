"""Where in Lucid each of PyTorch's modules is found."""

import re

_HERE = "lucid.torch._"
_DISTRIBUTIONS = "bernoulli|categorical|distribution|independent|multivariate_normal|normal|uniform"

#: Patterns, and the places to look in order. Any other `torch.x` is `lucid.x`.
_SOURCES = {
    r"torch": (_HERE + "functions", _HERE + "legacy", "lucid"),
    r"torch\.autograd(\.function|\.variable|\.grad_mode)?": (_HERE + "autograd", "lucid.autograd"),
    r"torch\.nn(\.parameter|\.modules)?": (_HERE + "nn", "lucid.nn"),
    r"torch\.nn\.modules\.[a-z]+": (_HERE + "nn_bases", "lucid.nn"),
    r"torch\.nn\.parallel(\.distributed)?": (_HERE + "nn", "lucid.nn.parallel"),
    r"torch\.optim\.(optimizer|sgd|adam|adamw|rmsprop|adagrad|adadelta|lbfgs)": ("lucid.optim",),
    r"torch\.utils\.data(\.dataset|\.dataloader|\.sampler|\.distributed)?": ("lucid.data",),
    r"torch\.utils\.data\._utils(\.collate)?": ("lucid.data",),
    rf"torch\.distributions\.({_DISTRIBUTIONS})": ("lucid.distributions",),
    r"torch\.(cuda|mps|accelerator)": (_HERE + "devices", "lucid.gpu"),
    r"torch\.amp\.(autocast_mode|grad_scaler)": ("lucid.amp",),
    r"torch\.cuda\.amp": (_HERE + "amp",),
    r"torch\.backends(\.cudnn|\.cuda|\.cuda\.matmul|\.mps)?": (_HERE + "backends",),
    r"torch\.version": (_HERE + "backends:version",),
    r"torch\.serialization": (_HERE + "serialization",),
    r"torch\.multiprocessing": (_HERE + "multiprocessing", "multiprocessing"),
    r"torch\.random": ("lucid.random", "lucid"),
    r"torchvision(\.utils)?": (_HERE + "vision",),
    r"torchvision\.datasets(\.mnist|\.cifar|\.folder|\.vision)?": ("lucid.datasets",),
    r"torchvision\.transforms(\.transforms)?": ("lucid.transforms",),
    r"torchvision\.transforms\.v2": (_HERE + "transforms_v2", "lucid.transforms"),
    r"torchvision\.transforms(\.v2)?\.functional": ("lucid.transforms.functional",),
    r"torchvision\.models(\.resnet|\.vgg)?": (_HERE + "models",),
}

_OUT_OF_SCOPE = {
    r"torch\.jit\b": "Lucid has no TorchScript: call the model itself, and save its state_dict()",
    r"torch\.onnx\b": "Lucid does not export to ONNX",
    r".*(\.|_)(sparse|spmm$)": "Lucid has no sparse tensors: use dense ones, or index_add",
    r"torchvision\.datasets\.LSUN": "Export its images, and read them with ImageFolder",
}


def sources_of(module: str) -> tuple[str, ...]:
    for pattern, sources in _SOURCES.items():
        if re.fullmatch(pattern, module):
            return sources
    if re.fullmatch(r"torch(\.(?!torch\b)[a-z]\w*)+", module):
        return ("lucid" + module.removeprefix("torch"),)
    return ()


def lacks(name: str) -> str:
    """Say that a name is missing, so that nobody looks for the fault in PyTorch."""
    reasons = [reason for pattern, reason in _OUT_OF_SCOPE.items() if re.match(pattern, name)]
    reason = reasons[0] if reasons else "See docs/from-pytorch.md for what differs from PyTorch"
    return f"Lucid lacks {name}. {reason}."
