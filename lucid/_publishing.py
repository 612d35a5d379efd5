"""Giving public classes and functions their public paths, which are what pickles name."""

import sys
from types import FunctionType
from typing import Any

_METHODS = "lucid._tensor._methods"

#: What has no public name but can be part of a pickle: its name in `lucid.pickled`, and its home.
#: A name here is kept for good.
PICKLED = {
    "HookHandle": "lucid._hook_table:HookHandle",
    "tensor": f"{_METHODS}.conversion:rebuild",
    "sparse_tensor": "lucid.sparse._matrix:assemble",
    "device": "lucid._backend.devices:as_device",
    "Flag": "lucid._tensor.base:Flag",
    "Fusion": "lucid.autograd._fusion:Fusion",
    "Histogram": f"{_METHODS}.ordering:Histogram",
    "MantissaAndExponent": f"{_METHODS}.elementwise:MantissaAndExponent",
    "MinAndMax": f"{_METHODS}.reductions:MinAndMax",
    "SingularValuesAndVectors": f"{_METHODS}.linalg:SingularValuesAndVectors",
    "SolutionAndMatrix": f"{_METHODS}.linalg:SolutionAndMatrix",
    "ValuesAndIndices": f"{_METHODS}.reductions:ValuesAndIndices",
    **{
        name: f"lucid.linalg.{home}:{name}"
        for home, names in {
            "_factors": "CholeskyResult GeqrfResult LuFactors LuFactorsAndInfo LuResult QrResult",
            "_indefinite": "LdlFactors LdlFactorsAndInfo",
            "_solving": "InverseResult LstsqResult SlogdetResult SolveResult",
            "_spectra": "EigResult SvdResult",
        }.items()
        for name in names.split()
    },
    **{
        f"{model}{part}": f"lucid.models._{model.lower()}:{part}"
        for model in ("GPT2", "Llama")
        for part in ("Attention", "Block", "FeedForward")
    },
    "BasicBlock": "lucid.models._resnet:BasicBlock",
    "Bottleneck": "lucid.models._resnet:Bottleneck",
    "IncompatibleKeys": "lucid.nn._modules.loading:IncompatibleKeys",
    "SpectralNorm": "lucid.nn.utils._weight_norms:_SpectralNorm",
    "WeightNorm": "lucid.nn.utils._weight_norms:_WeightNorm",
    "Summary": "lucid.nn._summary:Summary",
    "SummaryLayer": "lucid.nn._summary:Layer",
    "Required": "lucid.optim._optimizer:_Required",
    "Unscaled": "lucid.amp._scaler:_Unscaled",
    "LoaderPosition": "lucid.data._position:Position",
    "WorkerInfo": "lucid.data._worker:WorkerInfo",
    "DataParallel": "lucid.torch._nn:DataParallel",
    "ToDtype": "lucid.torch._transforms_v2:ToDtype",
    "ToImage": "lucid.torch._transforms_v2:ToImage",
    "TorchVersion": "lucid.torch._version:Version",
    "VGG": "lucid.torch._vgg:VGG",
    "Weights": "lucid.torch._models:_Weights",
}


def is_function(value: Any) -> bool:
    return isinstance(value, FunctionType) or type(value).__name__ == "function"  # or a shortcut


def _place(value: Any, module: str, name: str, inherits: bool = False) -> None:
    if not (isinstance(value, type) or is_function(value)) or "._" not in value.__module__:
        return
    if not value.__module__.startswith("lucid."):
        return
    value.__module__, value.__qualname__ = module, name
    owners = () if not isinstance(value, type) else value.__mro__ if inherits else (value,)
    for owner in owners:
        for key, member in vars(owner).items():
            if is_function(member) and getattr(value, key) is member:
                _place(member, module, f"{name}.{key}")


def publish(module: str) -> None:
    """Give its path to what a public module lists, and to what `PICKLED` lists inside it."""
    names = vars(sys.modules[module])
    listed = [(n, names[n]) for n in names.get("__all__", ()) if n in names and "._" not in module]
    for name, value in sorted(listed, key=lambda item: getattr(item[1], "__name__", 0) != item[0]):
        _place(value, module, name)
    for name, home in PICKLED.items():
        path, _, attribute = home.partition(":")
        if f"{path}.".startswith(f"{module}."):
            _place(getattr(sys.modules.get(path), attribute, None), "lucid.pickled", name)


def publish_class(cls: type, module: str) -> None:
    """Give a public path to a class, and to the methods that it takes from private bases."""
    _place(cls, module, cls.__name__, inherits=True)
