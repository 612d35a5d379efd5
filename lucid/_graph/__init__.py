"""The recorded graph: operations, their nodes, and when recording is on."""

from lucid._graph.node import BackwardError, Leaf, Node, Output, Several, link
from lucid._graph.operation import Complex, Dtypes, HostOperation, Operation

__all__ = [
    "BackwardError", "Complex", "Dtypes", "HostOperation", "Leaf", "Node", "Operation", "Output",
    "Several", "link",
]  # fmt: skip
