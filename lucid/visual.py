"""Pictures of the recorded graph, drawn by Graphviz."""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lucid._backend.dtypes import BY_NATIVE
from lucid._graph import Leaf, Node, Output
from lucid._tensor import Tensor
from lucid.autograd._explain import fusions
from lucid.autograd._plan import ancestors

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


def _value(node: Node) -> str:
    if isinstance(node.dtype, tuple):
        return f"{len(node.dtype)} results"
    dtype = BY_NATIVE[node.dtype].name
    return f"{tuple(node.shape)}" + ("" if dtype == "float32" else f" {dtype}")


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
    roots = [node for tensor in outputs if (node := tensor._history) is not None]
    if len(roots) < len(outputs):
        raise ValueError("draw_graph: a tensor that does not require grad has no graph")
    nodes = ancestors(roots)
    if len(nodes) > max_nodes:
        raise ValueError(
            f"draw_graph: the graph has {len(nodes)} nodes; raise max_nodes={max_nodes}"
        )
    named = (
        params if isinstance(params, Mapping) else dict(params.named_parameters()) if params else {}
    )
    names = {tensor._history: str(name) for name, tensor in named.items()}
    ids = {node: f"n{number}" for number, node in enumerate(reversed(nodes))}
    lines = [
        "digraph {",
        "graph [ranksep=0.25, nodesep=0.3, fontname=Helvetica, fontsize=10]",
        'node [shape=box, style="filled,rounded", fontname=Helvetica, fontsize=11, color=gray47]',
        'edge [color="#555555", arrowsize=0.7]',
    ]
    for node, id in ids.items():
        title = [names[node]] if node in names else []
        if not (title and isinstance(node, Leaf)):
            title.append(f"[{node.op.index}]" if isinstance(node.op, Output) else node.name())
        color = _RESULT if node in roots else _LEAF if isinstance(node, Leaf) else _OPERATION
        lines.append(f'{id} [label={_label(*title, _value(node))}, fillcolor="{color}"]')
        lines += [f"{ids[parent]} -> {id}" for parent in node.parents if parent is not None]
    for number, group in enumerate(fusions(roots)):
        label = _label(*(f"fused: {name}" for name in group.patterns))
        style = f"label={label}; {_FUSED}"
        lines.append(
            f"subgraph cluster{number} {{ {style}; {' '.join(map(ids.__getitem__, group.nodes))} }}"
        )
    graph = Graph("\n".join([*lines, "}\n"]))
    if path is not None:
        graph.save(path)
    return graph
