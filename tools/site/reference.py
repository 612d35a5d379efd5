"""A Sphinx extension that tells autodoc which names are public, one page for each module.

Autodoc would take them from the source files, where many of Lucid's functions do not appear.
"""

import enum
import importlib
import inspect
import pkgutil
import re
import textwrap
import typing
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from sphinx.application import Sphinx
from sphinx.pycode import ModuleAnalyzer

import lucid

# `lucid.torch` repeats PyTorch's names, and `lucid.pickled` has those that only pickles use.
LEFT_OUT = re.compile(r"\._|^lucid\.(torch\.|pickled)")
#: The special methods that users write, and the class that documents them.
SPECIAL = {
    lucid.Operation: "__grad__ __grad_cpu__ __grad_gpu__ __batch__ __jvp__ __flops__",
    lucid.Tensor: "__torch_function__",
}
OWN_PAGES = (lucid.Tensor, lucid.Operation)
#: What the examples in docstrings take as given.
IMPORTS = {
    "np": "import numpy as np",
    "lucid": "import lucid",
    "nn": "from lucid import nn",
    "F": "from lucid.nn import functional as F",
}


def public_names() -> dict[ModuleType, dict[str, Any]]:
    names = [module.name for module in pkgutil.walk_packages(lucid.__path__, "lucid.")]
    modules = [lucid, *(importlib.import_module(n) for n in names if not LEFT_OUT.search(n))]
    found = {m: {n: getattr(m, n) for n in sorted(m.__all__, key=str.lower)} for m in modules}
    return found | {lucid.torch: {"activate": lucid.torch.activate}}


def documented_attributes(cls: type) -> Iterator[tuple[str, str]]:
    """Yield the attributes that have a `#:` comment in the file where the class is written."""
    functions = [inspect.unwrap(getattr(v, "__func__", v)) for v in vars(cls).values()]
    files = {f.__code__.co_filename for f in functions if inspect.isfunction(f)}
    for file in sorted(files):
        if Path(file).is_file() and "    #: " in Path(file).read_text(encoding="utf-8"):
            comments = ModuleAnalyzer.for_file(file, cls.__module__).find_attr_docs()
            for (owner, name), lines in comments.items():
                if owner == cls.__name__ and not name.startswith("_"):
                    yield name, "\n".join(lines)


def class_entry(name: str, cls: type, public: set[int]) -> Iterator[str]:
    """Document a class with the members that no public base of it documents."""
    bases = [base for base in cls.__mro__[1:] if id(base) in public]
    owners = [
        owner
        for owner in cls.__mro__
        if owner.__module__.startswith("lucid") and not any(issubclass(b, owner) for b in bases)
    ]
    body = []
    if bases:
        body.append(f"A kind of :class:`~{bases[0].__module__}.{bases[0].__qualname__}`.")
    if issubclass(cls, enum.Enum):
        body.append(f"One of {listed(cls.__members__)}.")
    for attribute, comment in documented_attributes(cls):
        body += [f".. attribute:: {attribute}", textwrap.indent(restructured(comment), "   ")]
    members = sorted({key for owner in owners for key in vars(owner) if not key.startswith("_")})
    for member in [*members, *SPECIAL.get(cls, "").split()]:
        value = inspect.getattr_static(cls, member)
        if isinstance(value, property) and (value.__doc__ or cls is lucid.Tensor):
            body.append(f".. autoproperty:: {member}")
        elif inspect.isroutine(value) and (value.__doc__ or cls is lucid.Tensor):
            if callable(getattr(cls, member)):
                body.append(f".. automethod:: {member}")
            else:
                body.append(f".. autoattribute:: {member}\n   :no-value:")
    if cls.__qualname__ == name != cls.__name__:
        cls.__name__ = name  # or `lucid.device` is shown as an alias of a private class
    yield f".. auto{'exception' if issubclass(cls, Exception) else 'class'}:: {name}"
    yield from (textwrap.indent(block, "   ") for block in body)


def module_page(module: ModuleType, names: dict[str, Any], public: set[int]) -> Iterator[str]:
    yield f".. automodule:: {module.__name__}"
    values = {name: value for name, value in names.items() if not inspect.ismodule(value)}
    functions = {n for n, v in values.items() if inspect.isroutine(v) or hasattr(v, "__wrapped__")}
    classes = {name for name, value in values.items() if inspect.isclass(value)}
    if constants := [name for name in values if name not in functions | classes]:
        yield f"Constants: {listed(constants)}."
    if elsewhere := [c.__name__ for c in OWN_PAGES if values.get(c.__name__) is c]:
        yield f"See also {' and '.join(f':class:`~lucid.{name}`' for name in elsewhere)}."
    for name, value in values.items():
        if name in classes and name not in elsewhere:
            yield from class_entry(name, value, public)
        elif name in functions:
            yield f".. autofunction:: {name}"


def write_pages(app: Sphinx) -> None:
    modules = public_names()
    public = {id(value) for names in modules.values() for value in names.values()}
    pages = {m.__name__: list(module_page(m, names, public)) for m, names in modules.items()}
    for cls in OWN_PAGES:
        entry = class_entry(cls.__name__, cls, public)
        pages[f"lucid.{cls.__name__}"] = [".. currentmodule:: lucid", *entry]
    folder = Path(app.srcdir, "reference")
    folder.mkdir(exist_ok=True)
    for stale in folder.glob("*.rst"):
        stale.unlink()
    for name, blocks in pages.items():
        text = "\n\n".join([f"{name}\n{'=' * len(name)}", *blocks])
        (folder / f"{name}.rst").write_text(text + "\n", encoding="utf-8")


def listed(names: Any) -> str:
    return ", ".join(f"``{name}``" for name in names)


def inline(prose: str) -> str:
    parts = re.split(r"`([^`]+)`", " ".join(prose.split()))
    parts[::2] = [re.sub(r"([*|_`\\])", r"\\\1", part) for part in parts[::2]]
    parts[1::2] = [rf"\ ``{part.strip()}``\ " for part in parts[1::2]]
    return "".join(parts)


def restructured(markdown: str) -> str:
    """Convert a docstring: paragraphs with code in backticks, arguments, code and examples."""
    blocks = []
    for block in markdown.strip().split("\n\n"):
        prose, prompt, example = block.partition(">>> ")
        if prose.startswith("    "):
            blocks += [".. code-block:: python", block]
        elif prose.startswith(("Args:\n", "Attributes:\n")):
            _, *entries = re.split(r"\n    (?=\S)", prose)
            pairs = (entry.split(": ", 1) for entry in entries)
            blocks.append("\n".join(f"- {inline(f'`{name}`: {text}')}" for name, text in pairs))
        else:
            blocks += [inline(prose), prompt + example]
    return "\n\n".join(filter(None, blocks))


def show_docstring(app: Sphinx, kind: str, name: str, value: Any, _: Any, lines: list[str]) -> None:
    text = "\n".join(lines)
    if not (getattr(value, "__module__", None) or "lucid").startswith("lucid"):
        text = text.partition("\n\n")[0]  # another package documents it
    example = text.partition(">>> ")[2]
    needed = [
        f">>> {line}\n"
        for short, line in IMPORTS.items()
        if re.search(rf"(?<![\w.]){short}\.", example) and f"{line}\n" not in example
    ]
    lines[:] = [*restructured(text.replace(">>> ", "".join(needed) + ">>> ", 1)).splitlines(), ""]


class Shown:
    """A default value as a user would write it, with no address or private name."""

    def __init__(self, value: Any) -> None:
        self.text = str(value) if isinstance(value, enum.Enum) else repr(value)
        if self.text.startswith("<"):
            name = getattr(value, "__name__", "_")
            self.text = name if name[0].isalpha() else "..."

    def __repr__(self) -> str:
        return self.text


def parameters(function: Any) -> Iterator[inspect.Parameter]:
    """Yield the bare parameters, with the keywords that `**options` stands for spelt out."""
    for p in inspect.signature(function).parameters.values():
        if p.kind is p.VAR_KEYWORD and typing.get_origin(p.annotation) is typing.Unpack:
            for key in typing.get_args(p.annotation)[0].__annotations__:
                if key not in inspect.signature(function).parameters:
                    yield inspect.Parameter(key, p.KEYWORD_ONLY, default=Shown(...))
        elif p.name != "self" and not p.name.startswith("_"):
            default = p.empty if p.default is p.empty else Shown(p.default)
            yield p.replace(annotation=p.empty, default=default)


def show_signature(app: Sphinx, kind: str, name: str, value: Any, *_: Any) -> Any:
    if kind not in ("function", "method", "class") or isinstance(value, enum.EnumType):
        return None
    try:
        shown = str(inspect.Signature(list(parameters(getattr(value, "__func__", value)))))
    except ValueError:  # a class that takes its constructor from C
        return None
    return re.sub(r"^\(cls(, )?", "(", shown).replace("Ellipsis", "..."), None


def setup(app: Sphinx) -> dict[str, Any]:
    app.connect("builder-inited", write_pages)
    app.connect("autodoc-process-docstring", show_docstring)
    app.connect("autodoc-process-signature", show_signature)
    return {"parallel_read_safe": True}
