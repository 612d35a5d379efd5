"""Modules with PyTorch's names, whose contents are Lucid's. Each is made on first use."""

from __future__ import annotations

import functools
import importlib
import pkgutil
import re
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from lucid.torch._mentioned import mentioned
from lucid.torch._sources import lacks, sources_of

#: For each name that can be imported, such as "lucid.torch", the PyTorch name it stands for.
_served: dict[str, str] = {}
_mirrors: list[Mirror] = []
_has_real_torchvision = False


class Mirror(ModuleType):
    """A submodule, such as `torch.nn`."""

    def __init__(self, stands_for: str, doc: str | None) -> None:
        super().__init__(_own_name(stands_for), doc)
        _mirrors.append(self)
        self.__path__ = []
        self._stands_for = stands_for
        vars(self).update(contents(stands_for))

    def __getattr__(self, name: str) -> Any:
        value = resolve(self._stands_for, name)
        setattr(self, name, value)
        return value

    def __dir__(self) -> list[str]:
        return public_names(self._stands_for)


def _own_name(module: str) -> str:
    """`from module import missing` imports by `__name__`, which must not reach the real PyTorch."""
    if is_served("torch") and not module.startswith("torchvision"):
        return module
    return "lucid." + module.replace("torchvision", "torch.vision", 1)


def resolve(module: str, name: str) -> Any:
    """Return what `module.name` means in Lucid, where `module` is PyTorch's name."""
    if name == "__all__":
        return public_names(module)
    if name.startswith("__") and name != "__version__":
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    for source in _sources(module):
        if isinstance(source, ModuleType) and _is_adapter(source) and name not in source.__all__:
            continue
        if hasattr(source, name) and not isinstance(value := getattr(source, name), ModuleType):
            return value
    if found := mirror(f"{module}.{name}"):
        return found
    if name in (listed := mentioned(module) or {}):
        return listed[name]
    if _has_real_torchvision and module.startswith("torchvision"):
        return getattr(importlib.import_module(module), name)
    raise AttributeError(lacks(f"{module}.{name}"))


def fall_back_on_real_torchvision() -> None:
    """Take from the installed torchvision the names that Lucid's lacks."""
    global _has_real_torchvision
    _has_real_torchvision = True


def public_names(module: str) -> list[str]:
    listed = (getattr(source, "__all__", None) or dir(source) for source in _sources(module))
    return sorted({name for names in listed for name in names if not name.startswith("_")})


def contents(module: str) -> dict[str, Any]:
    """Return the public names that need no import, for scripts that use `models.__dict__[name]`."""
    found: dict[str, Any] = {}
    for source in reversed(_sources(module)):
        listed = vars(source).keys() & getattr(source, "__all__", ())
        found |= {name: getattr(source, name) for name in listed}
    return {name: value for name, value in found.items() if not isinstance(value, ModuleType)}


@functools.cache
def mirror(module: str) -> ModuleType | None:
    """Return the module for one of PyTorch's names, or None if Lucid has nothing like it."""
    if module == "torch":
        return sys.modules["lucid.torch"]
    if _spelled_out(module) != module:
        return mirror(_spelled_out(module))
    sources = _sources(module)
    if not sources and mentioned(module) is None:
        return None
    return Mirror(module, sources[-1].__doc__ if sources else None)


def _spelled_out(name: str) -> str:
    """`lucid.torch.vision` is torchvision."""
    return re.sub(r"^torch\.vision\b", "torchvision", name)


@functools.cache
def _sources(module: str) -> list[Any]:
    return [source for name in sources_of(module) if (source := _find(name)) is not None]


def _find(name: str) -> Any:
    """Import "package.module", or "package.module:attribute". Return None if it is not there."""
    path, _, attribute = name.partition(":")
    try:
        module = importlib.import_module(path)
    except ModuleNotFoundError as error:
        if not (error.name and f"{path}.".startswith(f"{error.name}.")):
            raise
        parent, _, last = path.rpartition(".")
        value = getattr(_find(parent), last, None)  # a module that is only an attribute
        return value if isinstance(value, ModuleType) else None
    return getattr(module, attribute) if attribute else module


def _is_adapter(module: ModuleType) -> bool:
    return module.__name__.startswith("lucid.torch.")


def serve(prefix: str, as_: str) -> None:
    """Answer `import prefix.anything` with what PyTorch calls `as_.anything`."""
    _served[prefix] = as_
    if _Importer not in sys.meta_path:
        sys.meta_path.insert(0, _Importer)
    sys.modules["lucid.torch"].__name__ = _own_name("torch")
    for module in _mirrors:
        module.__name__ = _own_name(module._stands_for)


def is_served(prefix: str) -> bool:
    return prefix in _served


@functools.cache
def _own_files() -> set[str]:
    return {module.name for module in pkgutil.iter_modules(sys.modules["lucid.torch"].__path__)}


class _Importer:
    @classmethod
    def find_spec(cls, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if fullname.startswith("lucid.torch._") and fullname.split(".")[2] in _own_files():
            return None
        for prefix, name in _served.items():
            if f"{fullname}.".startswith(f"{prefix}."):
                name += fullname.removeprefix(prefix)
                if (module := mirror(name)) is None:
                    if sys._getframe(2).f_globals["__name__"] == "importlib.util":  # only a probe
                        return None
                    # With no `name=`, so that `from torch import x` shows this message too.
                    raise ModuleNotFoundError(lacks(_spelled_out(name)))
                return ModuleSpec(fullname, cls, loader_state=module, is_package=True)  # type: ignore[arg-type]
        return None

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        return None

    @staticmethod
    def exec_module(placeholder: Any) -> None:
        spec = placeholder.__spec__
        module = sys.modules[spec.name] = spec.loader_state
        module.__spec__ = module.__spec__ or spec
