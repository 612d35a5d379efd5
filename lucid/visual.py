"""Pictures of the recorded graph, drawn by Graphviz."""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lucid import Tensor, autograd, float32

__all__ = ["Graph", "draw_graph"]

_FORMATS = ("dot", "png", "svg")
_FUSED = 'labeljust=l; style="dashed,rounded"; color="#c2571a"; fontcolor="#c2571a"'
_LEAF, _OPERATION, _RESULT = "#cfe3f7", "#f2f2f2", "#d3efd0"


class Graph:
    """A drawing, which a notebook shows inline. `dot` is its source."""

    def __init__(self, dot: str) -> None:
        self.dot = dot

    def render(self, format: str = "svg") -> bytes:
        """Return the drawing as "svg", "png" or "dot". The first two need Graphviz's `dot`."""
        if format not in _FORMATS:
            raise ValueError(f"draw_graph: the format must be one of {_FORMATS}, got {format!r}")
        if format == "dot":
            return self.dot.encode()
        if (program := shutil.which("dot")) is None:
            raise RuntimeError(
                "draw_graph: Graphviz's dot program is not on the PATH. Install Graphviz "
                "(apt install graphviz, brew install graphviz), or save to a .dot file."
            )
        done = subprocess.run(
            [program, f"-T{format}"], input=self.dot.encode(), capture_output=True
        )
        if done.returncode:
            raise RuntimeError(
                f"draw_graph: Graphviz failed: {done.stderr.decode(errors='replace')}"
            )
        return done.stdout

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the drawing in the format that the file's extension names."""
        Path(path).write_bytes(self.render(Path(path).suffix.lower().removeprefix(".")))

    def _repr_svg_(self) -> str:
        return self.render("svg").decode()


def _label(*lines: str) -> str:
    """Quote text so that Graphviz shows it as it is, with no escapes or entities of its own."""
    escapes = {"\\": "\\\\", '"': '\\"', "&": "&amp;"}
    shown = (
        "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line[:200]) for line in lines
    )
    return '"' + "\\n".join("".join(escapes.get(c, c) for c in line) for line in shown) + '"'


def _value(node: autograd.GraphNode) -> str:
    if node.dtype is None or node.shape is None:
        return "several results"
    return f"{tuple(node.shape)}" + ("" if node.dtype is float32 else f" {node.dtype.name}")


def _key(grad_fn: Any) -> int:
    """Identify a node, and a leaf by its tensor if that is still there."""
    is_leaf = not grad_fn.next_functions and grad_fn.variable is not None
    return id(grad_fn.variable if is_leaf else grad_fn)


def _key_of(tensor: Tensor) -> int:
    return id(tensor if tensor.is_leaf else tensor.grad_fn)


def draw_graph(
    output: Tensor | Sequence[Tensor],
    path: str | os.PathLike[str] | None = None,
    *,
    params: Any = None,
    max_nodes: int = 1000,
) -> Graph:
    """Draw how one or more tensors were computed, and save it if `path` is given.

    `params` is a module, or a dict of tensors, whose names label the drawing. Dashed boxes hold
    the nodes that backward fuses. The extension of `path` is `.svg`, `.png` or `.dot`.
    """
    outputs = [output] if isinstance(output, Tensor) else list(output)
    if not all(tensor.requires_grad for tensor in outputs):
        raise ValueError("draw_graph: a tensor that does not require grad has no graph")
    roots, nodes = set(map(_key_of, outputs)), autograd.graph_nodes(*outputs)
    if len(nodes) > max_nodes:
        raise ValueError(
            f"draw_graph: the graph has {len(nodes)} nodes; raise max_nodes={max_nodes}"
        )
    named = (
        params if isinstance(params, Mapping) else dict(params.named_parameters()) if params else {}
    )
    names = {_key_of(tensor): str(name) for name, tensor in named.items()}
    ids = {_key(node.grad_fn): f"n{number}" for number, node in enumerate(nodes)}
    lines = [
        "digraph {",
        "graph [ranksep=0.25, nodesep=0.3, fontname=Helvetica, fontsize=10]",
        'node [shape=box, style="filled,rounded", fontname=Helvetica, fontsize=11, color=gray47]',
        'edge [color="#555555", arrowsize=0.7]',
    ]
    for node in nodes:
        fn, key = node.grad_fn, _key(node.grad_fn)
        inputs = [_key(parent) for parent, _ in fn.next_functions if parent is not None]
        title = [names[key]] if key in names else []
        if inputs or not title:
            title.append(fn.name() if callable(fn.name) else type(fn).__name__)
        color = _RESULT if key in roots else _OPERATION if inputs else _LEAF
        lines.append(f'{ids[key]} [label={_label(*title, _value(node))}, fillcolor="{color}"]')
        lines += [f"{ids[parent]} -> {ids[key]}" for parent in inputs]
    for number, group in enumerate(autograd.explain(*outputs)):
        label = _label(*(f"fused: {name}" for name in group.patterns))
        style = f"label={label}; {_FUSED}"
        members = " ".join(ids[_key(fn)] for fn in group.nodes)
        lines.append(f"subgraph cluster{number} {{ {style}; {members} }}")
    graph = Graph("\n".join([*lines, "}\n"]))
    if path is not None:
        graph.save(path)
    return graph
