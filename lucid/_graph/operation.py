"""`Operation`: a forward computation on arrays, and the rule for its gradient."""

import enum
import weakref
from typing import Any, ClassVar, Self

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.gpu import mx, on_host
from lucid._backend.namespaces import is_array, mlx_xp
from lucid._backend.types import Array, Namespace
from lucid._graph.clock import tick
from lucid._graph.node import Node, Output


class Dtypes(enum.Enum):
    """What recording does to an operation's inputs before `forward` sees them.

    With the last three, 16-bit floats are computed in float32 on the CPU.
    """

    AS_GIVEN = "nothing"
    COMMON = "tensors and numbers become arrays of their common dtype"
    PROMOTE = "the same, for arithmetic"
    FLOAT = "the same, and integers become floats"
    MATCH = "floating-point tensors must share one dtype"


class Complex(enum.Enum):
    """What an operation's rule is worth for complex values."""

    REFUSE = "nothing: backward raises"
    HOLOMORPHIC = "it multiplies by the derivative, which backward then conjugates"
    OWN = "it follows PyTorch's convention by itself"


_RECORDED = (
    "_parents", "_saved", "_extras", "_tick", "_plain", "_hooks", "_keep", "_grad",
    "_outputs", "_refill", "_refilled", "_origin",
)  # fmt: skip


class Operation(Node):
    """A differentiable function of arrays. An instance is one node of the graph.

    Options go to `__init__`, and every call argument is an input. `xp` holds the array
    functions of the device, or tensor functions under `create_graph`, so that one rule serves
    every device and order.

    >>> class Cube(lucid.Operation):
    ...     def forward(self, xp, x):
    ...         return x * x * x
    ...     def __grad__(self, xp, grad, x):
    ...         return (3 * x * x * grad,)
    >>> x = lucid.tensor(2.0, requires_grad=True)
    >>> lucid.autograd.grad(Cube()(x), x).item()
    12.0
    """

    #: What `__grad__` receives after `grad`: input positions and "out". None means all inputs.
    saves: tuple[int | str, ...] | None = None
    #: For each input, whether its gradient is wanted.
    needs_input_grad: tuple[bool, ...] = ()

    _dtypes = Dtypes.AS_GIVEN
    _complex = Complex.REFUSE
    #: Whether it builds up totals, so that 16-bit floats are computed in float32 on the GPU too.
    _totals: ClassVar[bool] = False
    #: Whether the result shares the memory of the one input.
    _is_view: ClassVar[bool] = False
    #: Whether Lucid itself defines the class. Recording takes more care with the others.
    _builtin: ClassVar[bool] = False
    #: Whether `cpu` and `__grad_cpu__` only pass the call on, so that hot paths may skip them.
    _skips_cpu: ClassVar[bool] = False
    _skips_grad_cpu: ClassVar[bool] = False
    #: The `Output` nodes, if there are several results.
    _outputs: "list[weakref.ref[Output] | None] | None" = None
    #: Brings back saved values that checkpointing has dropped.
    _refill: Any = None
    #: Whether its rule gets zeros, rather than None, for results that nothing used.
    _zero_fills = True
    #: Whether reading a floating-point intermediate raises under `create_graph`.
    _hides_intermediates = True

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls._builtin = cls.__module__.startswith("lucid.")
        # A subclass that redefines the mathematics must not inherit fast paths for the old one.
        for general, special in (
            ("forward", ("cpu", "gpu")),
            ("__grad__", ("__grad_cpu__", "__grad_gpu__")),
        ):
            if general in vars(cls) and not cls._builtin:
                for name in special:
                    if _definer(cls, name)._builtin:
                        setattr(cls, name, getattr(Operation, name))
        cls._plain = cls._builtin  # the others get arguments that they cannot change
        cls._skips_cpu = cls._builtin and cls.cpu is Operation.cpu
        cls._skips_grad_cpu = cls._builtin and cls.__grad_cpu__ is Operation.__grad_cpu__

    def __call__(self, *args: Any) -> Any:
        for arg in args:
            if hasattr(arg, "_record"):
                return arg._record(self._fresh() if self._tick else self, args)
        raise TypeError(f"{self.name()}: expected at least one tensor among the arguments")

    def forward(self, xp: Namespace, *args: Any, **kwargs: Any) -> Any:
        """Compute the result, or a tuple of results, from the input arrays."""
        device = "cpu" if xp is numpy_xp else "gpu"
        raise NotImplementedError(f"{self.name()} defines neither forward nor {device}")

    def cpu(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the result from NumPy arrays."""
        return self.forward(numpy_xp, *args)

    def gpu(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the result from MLX arrays."""
        return self.forward(mlx_xp(), *args)

    def __grad__(self, xp: Namespace, grad: Any, *args: Any, **kwargs: Any) -> Any:
        """Return one gradient, or None, for each input."""
        raise NotImplementedError(
            f"{self.name()} defines no __grad__, which is needed on a device without its own "
            "rule and for create_graph=True"
        )

    def __grad_cpu__(self, grad: Any, *args: Any, **kwargs: Any) -> Any:
        """A first-order rule for NumPy arrays, which may use saved intermediates."""
        return self.__grad__(numpy_xp, grad, *args)

    def __grad_gpu__(self, grad: Any, *args: Any, **kwargs: Any) -> Any:
        """A first-order rule for MLX arrays, which may use saved intermediates."""
        return self.__grad__(mlx_xp(), grad, *args)

    def __flops__(self, *args: Any, **kwargs: Any) -> int:
        """Count the forward arithmetic for these input arrays. A multiply-add counts as 2."""
        return 0

    def save(self, **arrays: Array) -> None:
        """Keep intermediates as attributes, until backward has passed this node."""
        for name, array in arrays.items():
            setattr(self, name, array)
        self._extras = tuple({*self._extras, *arrays})

    def _link(self, parents: tuple[Node | None, ...], inputs: tuple[Any, ...], out: Any) -> None:
        """Become the node of `out`. Every recorded operation pays for these lines."""
        self._parents = parents
        saves = self.saves
        if saves is None:
            self._saved = inputs
        elif not saves:
            self._saved = ()
        elif saves == ("out",):
            self._saved = (out,)
        else:
            self._saved = tuple([out if key == "out" else inputs[key] for key in saves])  # type: ignore[index]
        self._tick = tick()
        if type(out) is tuple:
            self._shape = tuple([array.shape for array in out])
            self._dtype = tuple([array.dtype for array in out])
            self._outputs, self._plain = [None] * len(out), False
        else:
            self._shape, self._dtype = out.shape, out.dtype

    def _output(self, index: int) -> Output:
        """Return the node of one of several results."""
        assert self._outputs is not None
        known = self._outputs[index]
        node = known() if known else None
        if node is None:
            node = Output(self, index)
            self._outputs[index] = weakref.ref(node)
        return node

    def _fresh(self) -> Self:
        """Return a copy with the same options that is not part of any graph."""
        twin = self._copy()
        for name in (*self._extras, *_RECORDED):
            twin.__dict__.pop(name, None)
        for name, value in () if self._builtin else vars(twin).items():
            if isinstance(value, list | dict) and arrays_in(value):  # `forward` may fill it again
                vars(twin)[name] = value.copy()
        return twin

    def _adopt_attributes(self, before: dict[str, Any]) -> None:
        """Treat arrays that `forward` kept as plain attributes as saved intermediates."""
        kept = {
            name: value
            for name, value in vars(self).items()
            if value is not before.get(name) and arrays_in(value)
        }
        if kept:
            self.save(**kept)


def _definer(cls: type, name: str) -> Any:
    return next(base for base in cls.__mro__ if name in vars(base))


def arrays_in(value: Any) -> list[Array]:
    """List the arrays in a value, looking inside tuples, lists and dicts."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, tuple | list):
        return [array for item in value for array in arrays_in(item)]
    return [value] if is_array(value) else []


def protected(value: Any) -> Any:
    """Return arrays for a custom operation, whose `*=` must not reach those of the graph."""
    if isinstance(value, tuple):
        return tuple(map(protected, value))
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    elif hasattr(value, "_record"):  # a tensor, under `create_graph`
        return value._wrap(protected(value._array), value._history)
    elif is_array(value) and not isinstance(value, np.generic):
        return mx.array(value)
    return value


class HostOperation(Operation):
    """An operation that MLX cannot run on a GPU, so that `"gpu"` arrays visit the CPU."""

    def gpu(self, *args: Any, **kwargs: Any) -> Any:
        return on_host(self.cpu, *args)
