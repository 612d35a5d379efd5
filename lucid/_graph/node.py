"""The vertices of the graph. A node never holds the tensor of its own value strongly."""

import weakref
from dataclasses import dataclass, field
from typing import Any

from lucid._backend.dtypes import BY_NATIVE
from lucid._backend.types import Array, Namespace
from lucid._graph.operation import Complex, Operation
from lucid._graph.write_log import tick
from lucid._hook_table import HookTable

Parents = tuple["Node | None", ...]


class BackwardError(RuntimeError):
    """Backward could not pass an operation. The message names it, and its output's shape."""


@dataclass(slots=True)
class Watch:
    """What a user has asked of one node. Most nodes have none."""

    #: Functions that see, and may replace, its gradient.
    hooks: HookTable = field(default_factory=dict)
    #: Functions that are called once a leaf's `.grad` is complete, or once a node's rule has run.
    after: HookTable = field(default_factory=dict)
    #: Whether to keep the gradient of a computed value, and the tensor that holds it.
    keep: bool = False
    grad: Any = None
    #: The user's source line, under `detect_anomaly`.
    origin: str | None = None


class _Shown(tuple[Any, ...]):
    """The parents that a `grad_fn` knows, with the node of its call."""

    node: "weakref.ref[Node]"


class Node:
    """One call of an operation, and so the place of its value in the graph."""

    __slots__ = (
        "__weakref__",
        "complex",
        "dtype",
        "op",
        "parents",
        "saved",
        "shape",
        "tick",
        "watch",
    )

    def __init__(
        self, op: Any, parents: Parents, saved: Any, shape: Any, dtype: Any, complex: bool = False
    ) -> None:
        #: The call's own operation, or None where backward goes no further.
        self.op = op
        #: The nodes of the inputs, with None for each input that needs no gradient.
        self.parents = parents
        #: The values for the rule. They are None once freed, and a function under a checkpoint.
        self.saved = saved
        #: The shape and the back end's dtype of the value.
        self.shape, self.dtype = shape, dtype
        #: Whether the value, or an input that needs a gradient, is complex.
        self.complex = complex
        #: When it was recorded. Parents are always older.
        self.tick = tick()
        self.watch: Watch | None = None

    def name(self) -> str:
        return self.op.name()

    def watched(self) -> Watch:
        self.watch = self.watch or Watch()
        return self.watch

    def free(self) -> None:
        """Drop what it saved. With nothing saved, backward may pass it again."""
        if self.op._intermediates:
            self.op._drop_intermediates()
            self.saved = None
        elif self.saved:
            self.saved = None

    def shown(self) -> Any:
        """Return what users see as `grad_fn`: the call's operation, which knows its inputs."""
        if self.op._is_view and "_lucid_parents" not in vars(self.op):
            self.op = self.op._copy()  # other nodes share this one
        face = self.op._face()
        parents = vars(face)["_lucid_parents"] = _Shown(self.parents)
        parents.node = weakref.ref(self.op.call if type(self.op) is Output else self)
        return face

    def error(self, problem: str) -> BackwardError:
        origin = self.watch and self.watch.origin
        where = f"\nThe forward call was at {origin}" if origin else ""
        return BackwardError(
            f"backward of {self.name()} (output shape {self.shape}): {problem}{where}"
        )

    def __repr__(self) -> str:
        return f"<{self.name()}>"


class Leaf(Node):
    """The node of a tensor that was made with `requires_grad=True`."""

    __slots__ = ("tensor",)
    next_functions = ()

    def __init__(self, tensor: Any, array: Array) -> None:
        super().__init__(None, (), (), array.shape, array.dtype)
        self.tensor = weakref.ref(tensor)

    @property
    def variable(self) -> Any:
        """The tensor, or None if it is gone."""
        return self.tensor()

    def name(self) -> str:
        return "Leaf"

    def shown(self) -> Any:
        return self


class Several(Node):
    """A call with several values. Its shape and dtype are tuples, and its gradient a list."""

    __slots__ = ("outputs",)
    outputs: "dict[int, weakref.ref[Node]]"

    def output(self, index: int) -> Node:
        """Return the node of one value."""
        known = self.outputs.get(index)
        if (node := known() if known else None) is None:
            node = Node(Output(self, index), (self,), (), self.shape[index], self.dtype[index])
            self.outputs[index] = weakref.ref(node)
        return node


class Output(Operation):
    """Picks one of several values."""

    _complex = Complex.OWN

    def __init__(self, call: Several, index: int) -> None:
        self.call, self.index = call, index

    def __getattr__(self, name: str) -> Any:
        """As in PyTorch, the `grad_fn` of a `Function`'s result shows the attributes of `ctx`."""
        if name.startswith("_") or "call" not in vars(self):
            raise AttributeError(name)
        return getattr(self.call.op, name)

    def name(self) -> str:
        return f"{self.call.name()}[{self.index}]"

    def __grad__(self, xp: Namespace, grad: Array) -> tuple[list[Array | None]]:
        return ([grad if index == self.index else None for index in range(len(self.call.shape))],)


def link(op: Operation, parents: Parents, inputs: tuple[Any, ...], out: Any) -> Node:
    """Return the node of `out`, which `op` made of `inputs`."""
    saved = op._saved(inputs, out)
    if op._serves:
        uses = zip(saved, op._serves, strict=True)
        saved = tuple([None if i is not None and parents[i] is None else v for v, i in uses])
    outs = out if type(out) is tuple else (out,)
    values = (*outs, *filter(None, parents))
    complex = any(BY_NATIVE[value.dtype].is_complex for value in values)
    if type(out) is not tuple:
        return Node(op, parents, saved, out.shape, out.dtype, complex)
    shapes, dtypes = tuple([a.shape for a in outs]), tuple([a.dtype for a in outs])
    node = Several(op, parents, saved, shapes, dtypes, complex)
    node.outputs = {}
    return node
