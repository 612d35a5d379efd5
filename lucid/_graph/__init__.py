"""The recorded graph: its nodes, what they save, and when recording is on."""

from lucid._graph.node import BackwardError, Leaf, Node, Output
from lucid._graph.operation import Complex, Dtypes, HostOperation, Operation

__all__ = [
    "BackwardError", "Complex", "Dtypes", "HostOperation", "Leaf", "Node", "Operation", "Output",
]  # fmt: skip
