"""Write docs/reference/ from the docstrings of the public names, or check that it is current."""

import argparse
import enum
import importlib
import inspect
import pkgutil
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import lucid

FOLDER = Path(__file__).parent.parent / "docs" / "reference"
NOTICE = "<!-- Made from the docstrings by `make reference`. -->"
# `lucid.torch` has a page of its own, and the plugin holds fixtures rather than functions.
LEFT_OUT = re.compile(r"\._|^lucid\.torch|^lucid\.testing\.plugin")


def public_modules() -> list[ModuleType]:
    names = [module.name for module in pkgutil.walk_packages(lucid.__path__, "lucid.")]
    return [lucid, *(importlib.import_module(name) for name in names if not LEFT_OUT.search(name))]


class Shown:
    """A default value, whose text holds no address."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __repr__(self) -> str:
        text = str(self.value) if isinstance(self.value, enum.Enum) else repr(self.value)
        return getattr(self.value, "__name__", "...") if text.startswith("<") else text


def signature(value: Any) -> str:
    try:
        parameters = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return ""
    bare = [
        p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else Shown(p.default))
        for p in parameters
        if p.name not in ("self", "cls")
    ]
    return str(inspect.Signature(bare))


def markdown(docstring: str) -> str:
    """Fence the examples."""
    blocks = docstring.split("\n\n")
    return "\n\n".join(f"```python\n{b}\n```" if b.startswith(">>>") else b for b in blocks)


def own_docstring(value: Any) -> str:
    """Return a docstring that Lucid wrote, rather than one inherited from Python."""
    if not (callable(value) or isinstance(value, property)):
        return ""
    return inspect.cleandoc(value.__doc__ or "")


def members(cls: type, public: set[int]) -> dict[str, Any]:
    """Return the methods and properties of a class that no public base class documents."""
    bases = [base for base in cls.__mro__[1:] if id(base) in public]
    found = {}
    for owner in reversed(cls.__mro__):
        if owner.__module__.startswith("lucid") and not any(issubclass(b, owner) for b in bases):
            found.update({n: getattr(cls, n) for n in vars(owner) if not n.startswith("_")})
    return {name: value for name, value in sorted(found.items()) if own_docstring(value)}


def entries(prefix: str, values: dict[str, Any], public: set[int], level: int) -> Iterator[str]:
    """Document each value once, under all its names."""
    names: dict[int, list[str]] = {}
    for name, value in values.items():
        names.setdefault(id(value), []).append(name)
    for group in names.values():
        value = values[group[0]]
        group.sort(key=lambda name: name != getattr(value, "__name__", None))
        yield f"{'#' * level} {prefix}{group[0]}"
        if call := signature(value):
            yield f"`{group[0]}{call}`"
        if group[1:]:
            yield f"Also named {listed(group[1:])}."
        yield markdown(own_docstring(value))
        if inspect.isclass(value):
            yield from entries(f"{group[0]}.", members(value, public), public, level + 1)


def listed(names: Any) -> str:
    return ", ".join(f"`{name}`" for name in names)


def is_method(value: Any) -> bool:
    wrapped = getattr(value, "__wrapped__", None)
    return wrapped is not None and getattr(lucid.Tensor, wrapped.__name__, None) is wrapped


def page(module: ModuleType, public: set[int]) -> Iterator[str]:
    values = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
    values = {n: v for n, v in values.items() if not inspect.ismodule(v) and v is not lucid.Tensor}
    yield f"# {module.__name__}"
    yield markdown(inspect.getdoc(module) or "")
    if methods := [name for name, value in values.items() if is_method(value)]:
        yield f"These are [methods of `Tensor`](lucid.Tensor.md) too: {listed(methods)}."
    if constants := [name for name, value in values.items() if not callable(value)]:
        yield f"Constants: {listed(constants)}."
    rest = {name: v for name, v in values.items() if callable(v) and not is_method(v)}
    yield from entries("", rest, public, 2)


def pages() -> dict[str, str]:
    modules = public_modules()
    public = {id(getattr(module, name)) for module in modules for name in module.__all__}
    blocks = {module.__name__: list(page(module, public)) for module in modules}
    blocks["lucid.Tensor"] = list(entries("lucid.", {"Tensor": lucid.Tensor}, public, 1))
    rows = [f"- [{name}]({name}.md)" for name in sorted(blocks)]
    blocks["README"] = ["# API reference", "\n".join(rows)]
    return {f"{n}.md": "\n\n".join([NOTICE, *filter(None, b)]) + "\n" for n, b in blocks.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if a page is out of date")
    check = parser.parse_args().check
    wanted = pages()
    present = {path.name: path.read_text(encoding="utf-8") for path in FOLDER.glob("*.md")}
    stale = sorted(name for name in {*wanted, *present} if wanted.get(name) != present.get(name))
    if check and stale:
        sys.exit(
            f"docs/reference is out of date; run `make reference`. Changed: {', '.join(stale)}"
        )
    FOLDER.mkdir(exist_ok=True)
    for name in stale:
        if name in wanted:
            (FOLDER / name).write_text(wanted[name], encoding="utf-8")
        else:
            (FOLDER / name).unlink()


if __name__ == "__main__":
    main()
