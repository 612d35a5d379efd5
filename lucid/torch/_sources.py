"""Where in Lucid each of PyTorch's modules is found."""

import importlib.util
import re

_HERE = "lucid.torch._"

#: Patterns, and the places to look in order. After those, `torch.x` is `lucid.x`.
_SOURCES = {
    r"torch": tuple(
        _HERE + name
        for name in ("functions", "variants", "legacy", "settings", "dtypes", "internals")
    ),
    r"torch\.(_C(\._nn)?|_tensor|_utils|storage)": (_HERE + "internals", _HERE + "legacy"),
    r"torch\._vendor(\.packaging)?": (_HERE + "backends:nothing",),
    r"torch\._vendor\.packaging\.version": ("packaging.version",),
    r"torch\.torch_version": (_HERE + "internals",),
    r"torch\.(types|nn\.common_types)": (_HERE + "annotations",),
    r"torch\.(hub|utils\.model_zoo)": (_HERE + "hub",),
    r"torch\.distributed(\.tensor(\.placement_types)?)?": (_HERE + "distributed",),
    r"torch\.distributed\.distributed_c10d": ("lucid.distributed",),
    r"torch\.library": (_HERE + "custom_operations",),
    r"torch\.utils\._pytree": (_HERE + "pytree",),
    r"torch\.utils\.hooks": (_HERE + "nn_internals",),
    r"torch\.utils\.flop_counter": (_HERE + "flop_counter",),
    r"torch\.utils\.tensorboard(\.writer)?": (_HERE + "tensorboard",),
    r"torch\.utils\.tensorboard\.summary": (_HERE + "summaries",),
    r"torch\.nn\.attention": (_HERE + "attention",),
    r"torch\.utils\.data\.dataloader": (_HERE + "nn_internals", "lucid.data"),
    r"torch\.autograd(\.function|\.variable|\.grad_mode)?": (_HERE + "autograd", "lucid.autograd"),
    r"torch\.autograd\.profiler": ("lucid.profiler",),
    r"torch\.nn(\.modules)?": (_HERE + "nn", "lucid.nn"),
    r"torch\.nn\.init": (_HERE + "init",),
    r"torch\.nn\.modules\.[a-z]+": (_HERE + "nn_internals", "lucid.nn"),
    r"torch\.nn\.parallel(\.distributed)?": (_HERE + "nn", "lucid.nn.parallel"),
    r"torch\.nn\.utils\.clip_grad": ("lucid.nn.utils",),
    r"torch\.optim\.(sgd|adam|adamw|rmsprop|adagrad|adadelta|lbfgs)": ("lucid.optim",),
    r"torch\.utils\.data\.(dataset|sampler|_utils|_utils\.collate)": ("lucid.data",),
    r"torch\.(cuda(\.random)?|mps|accelerator)": (_HERE + "devices", "lucid.gpu"),
    r"torch\.amp\.(autocast_mode|grad_scaler)": ("lucid.amp",),
    r"torch\.cuda\.amp": (_HERE + "amp",),
    r"torch\.backends(\.cudnn|\.cuda|\.cuda\.matmul|\.mps)?": (_HERE + "backends",),
    r"torch\.(xpu|backends\.mkl|backends\.mkldnn)": (_HERE + "backends:absent",),
    r"torch\.version": (_HERE + "backends:build",),
    r"torch\.compiler": (_HERE + "functions:compiler",),
    r"torch\.sparse": (_HERE + "sparse",),
    r"torch\.serialization": (_HERE + "serialization",),
    r"torch\.multiprocessing": (_HERE + "multiprocessing", "multiprocessing"),
    r"torchvision(\.utils)?": (_HERE + "vision",),
    r"torchvision\.datasets(\.mnist|\.cifar|\.vision)?": ("lucid.datasets",),
    r"torchvision\.datasets\.folder": ("lucid.datasets._folder",),
    r"torchvision\.transforms(\.transforms)?": ("lucid.transforms",),
    r"torchvision\.transforms\.v2": (_HERE + "transforms_v2", "lucid.transforms"),
    r"torchvision\.transforms(\.v2)?\.functional": ("lucid.transforms.functional",),
    r"torchvision\.models(\.resnet|\.vgg)?": (_HERE + "models",),
}

_OUT_OF_SCOPE = {
    r"torch\.jit\b": "Lucid has no TorchScript: call the model itself, and save its state_dict()",
    r"torch\.onnx\b": "Lucid does not export to ONNX",
    r".*(\.|_)(sparse|spmm$)": "See docs/sparse.md: most calls need a matrix's .to_dense()",
    r"torch\.utils\.tensorboard$": "It comes with TensorBoard: pip install tensorboard",
    r"torchvision\.(?!datasets\.LSUN)": "The real one runs on Lucid: see docs/packages.md",
    r"torchvision\.datasets\.LSUN": "Export its images, and read them with ImageFolder",
}


def sources_of(module: str) -> tuple[str, ...]:
    if module == "torch.utils.tensorboard" and not importlib.util.find_spec("tensorboard"):
        return ()
    listed = next((s for pattern, s in _SOURCES.items() if re.fullmatch(pattern, module)), ())
    if re.fullmatch(r"torch(\.(?!torch\b)[a-z]\w*)*", module):
        return (*listed, "lucid" + module.removeprefix("torch"))
    return listed


def lacks(name: str) -> str:
    """Say that a name is missing, so that nobody looks for the fault in PyTorch."""
    reasons = [reason for pattern, reason in _OUT_OF_SCOPE.items() if re.match(pattern, name)]
    reason = reasons[0] if reasons else "See docs/from-pytorch.md for what differs from PyTorch"
    return f"Lucid lacks {name}. {reason}."
