"""`Operation`: a forward computation on arrays, and the rule for its gradient."""

import enum
from typing import Any, ClassVar, Self

from lucid._backend import numpy_xp
from lucid._backend.gpu import on_host
from lucid._backend.kinds import Kind, mlx_xp
from lucid._backend.types import Array, Namespace
from lucid._hook_table import Hook, HookHandle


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


class Operation:
    """A differentiable function of arrays.

    Options go to `__init__`, and every call argument is an input. `xp` holds the array
    functions of the device, or tensor functions under `create_graph`, so that one rule serves
    every device and order. A call takes a snapshot of the options, so an instance can be reused.

    >>> class Cube(lucid.Operation):
    ...     def forward(self, xp, x):
    ...         return x * x * x
    ...     def __grad__(self, xp, grad, x):
    ...         return (3 * x * x * grad,)
    >>> x = lucid.tensor(2.0, requires_grad=True)
    >>> lucid.autograd.grad(Cube()(x), x).item()
    12.0
    """

    #: What `__grad__` gets after `grad`: a tuple of inputs' positions, and "out" for the result, as
    #: in `(0, "out")`. None means all the inputs.
    saves: tuple[int | str, ...] | None = None
    #: For each input, whether its gradient is wanted.
    needs_input_grad: tuple[bool, ...] = ()

    # The core reads these of Lucid's own operations only. A user's runs inside a `Custom`.
    _dtypes = Dtypes.AS_GIVEN
    _complex = Complex.REFUSE
    #: For each saved value, the one input whose gradient reads it, or None. Unread ones go.
    _serves: tuple[int | None, ...] = ()
    #: Whether its slope is constant between kinks, so that its second derivative is zero.
    _piecewise = False
    #: Whether it builds up totals, so that 16-bit floats are computed in float32 on the GPU too.
    _totals: ClassVar[bool] = False
    #: Whether its rule gets zeros, rather than None, for results that nothing used.
    _zero_fills = True
    #: Whether the result shares the memory of the one input.
    _is_view: ClassVar[bool] = False
    #: How many of its first inputs it overwrites, if it is a `Write`.
    _targets = 0
    #: The kind of array that it makes, if it is a `Creation`.
    _kind: Kind | None = None
    #: The inputs whose first axis, like that of each result, runs over independent examples.
    _per_example: tuple[int, ...] = ()
    #: Whether those may instead have any further axes in front.
    _takes_stacks = False
    #: A method `(xp, *tensors)` that computes the same by other operations, for `vmap`.
    _composed: Any = None
    #: Whether its rule only applies operations and views, and so can take wrapped arrays.
    _rule_only_applies = False
    #: The inputs in which it is jointly linear, or `...` for all.
    _linear: Any = ()
    #: Whether its results have no tangents.
    _stops = False
    #: Whether a copy may run in its place, on other inputs, for a result of the same shape.
    _repeats = True
    #: Whether its rule calls code that may do anything.
    _runs_users_code = False
    #: Whether its rule shows gradients to hooks, which must each run once for a pass.
    _calls_hooks = False
    #: Whether it does all its work through other operations, which `compile` then records.
    _is_transparent = False
    #: Whether it has state in common with other operations, so that a copy cannot stand for it.
    _is_shared = False
    #: The names of the attributes that `save` has set.
    _intermediates: tuple[str, ...] = ()
    #: Whether Lucid itself defines the class.
    _builtin: ClassVar[bool] = False
    #: Whether it defines `cpu` and `__grad_cpu__`, which otherwise only pass the call on.
    _has_cpu: ClassVar[bool] = False
    _has_grad_cpu: ClassVar[bool] = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls._builtin = cls.__module__.startswith("lucid.")
        cls._has_cpu = cls.cpu is not Operation.cpu
        cls._has_grad_cpu = cls.__grad_cpu__ is not Operation.__grad_cpu__

    def __call__(self, *args: Any) -> Any:
        for arg in args:
            if hasattr(arg, "_record"):
                return arg._record(self, *args)
        raise TypeError(f"{name_of(self)}: expected at least one tensor among the arguments")

    def name(self) -> str:
        """Return the name that errors, profiles and pictures give it."""
        return type(self).__name__

    @property
    def next_functions(self) -> tuple[tuple[Any, int], ...]:
        """For a tensor's `grad_fn`, those of the inputs, in PyTorch's form."""
        parents = vars(self).get("_lucid_parents", ())
        return tuple((parent and parent.shown(), 0) for parent in parents)

    def register_hook(self, hook: Hook) -> HookHandle:
        """For a tensor's `grad_fn`, call `hook(grad_inputs, grad_outputs)` after its rule.

        A tuple that the hook returns replaces `grad_inputs`.
        """
        parents = vars(self).get("_lucid_parents")
        if parents is None or (node := parents.node()) is None:
            raise RuntimeError("register_hook: this is not the grad_fn of a living tensor")
        return HookHandle(node.watched().after, hook)

    def __repr__(self) -> str:
        return f"<{name_of(self)}>"

    def forward(self, xp: Namespace, *args: Any, **kwargs: Any) -> Any:
        """Compute the result, or a tuple of results, from the input arrays."""
        device = "cpu" if xp is numpy_xp else "gpu"
        raise NotImplementedError(f"{name_of(self)} defines neither forward nor {device}")

    def cpu(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the result from NumPy arrays."""
        return self.forward(numpy_xp, *args)

    def gpu(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the result from MLX arrays."""
        return self.forward(mlx_xp(), *args)

    def __grad__(self, xp: Namespace, grad: Any, *args: Any, **kwargs: Any) -> Any:
        """Return a tuple with one gradient, or None, for each input.

        Write it as `__grad__(self, xp, grad, *saved)`. It gets the gradient of the result, and then
        the values that `saves` lists. The manual's Gradients page lists the functions in `xp`.
        """
        raise NotImplementedError(
            f"{name_of(self)} defines no __grad__, which is needed on a device without its own "
            "rule and for create_graph=True"
        )

    def __grad_cpu__(self, grad: Any, *args: Any, **kwargs: Any) -> Any:
        """A first-order rule for NumPy arrays, which may use saved intermediates."""
        return self.__grad__(numpy_xp, grad, *args)

    def __grad_gpu__(self, grad: Any, *args: Any, **kwargs: Any) -> Any:
        """A first-order rule for MLX arrays, which may use saved intermediates."""
        return self.__grad__(mlx_xp(), grad, *args)

    def __batch__(self, xp: Namespace, batched: tuple[bool, ...], *args: Any, **kwargs: Any) -> Any:
        """Compute a batch of results for `vmap`, which by default runs one example at a time.

        The inputs that `batched` marks have their examples along a first axis, as each result must.
        """
        return NotImplemented

    def __jvp__(self, xp: Namespace, tangents: Any, *args: Any, **kwargs: Any) -> Any:
        """Return the result's tangent, given `(xp, tangents, out, *inputs)`.

        An input's tangent is None if it has none. By default, `__grad__` is transposed.
        """
        return NotImplemented

    def __flops__(self, *args: Any, **kwargs: Any) -> int:
        """Count the forward arithmetic for these input arrays. A multiply-add counts as 2."""
        return 0

    def save(self, **arrays: Array) -> None:
        """Keep intermediates as attributes, until backward has passed this node."""
        vars(self).update(arrays)
        name = "_intermediates" if type(self)._builtin else "_lucid_saved"
        vars(self)[name] = tuple({*vars(self).get(name, ()), *arrays})

    def _drop_intermediates(self) -> None:
        vars(self).update(dict.fromkeys(self._intermediates))

    def _take_intermediates(self, twin: Any) -> None:
        """Get back what was dropped, from a second run of the same call."""
        vars(self).update({name: getattr(twin, name) for name in twin._intermediates})

    def _face(self) -> "Operation":
        """Return the operation as its user wrote it."""
        return self

    def _copy(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        twin.__dict__.pop("_lucid_parents", None)
        return twin

    def _outline(self, *zeros: Any) -> Any:
        """Return arrays with the shapes and dtypes of the results, for the `"meta"` device."""
        return self.cpu(*zeros)

    def _can_fold(self, *arrays: Any) -> bool:
        """Tell whether `_per_example` holds for these inputs."""
        return True

    def _saved(self, inputs: tuple[Any, ...], out: Any) -> tuple[Any, ...]:
        if self.saves is None:
            return inputs
        return tuple([out if key == "out" else inputs[key] for key in self.saves])  # type: ignore[index]

    def _with(self, **options: Any) -> Any:
        """Return an operation that differs in some options."""
        twin = self._fresh()
        vars(twin).update(options)
        return twin

    def _fresh(self) -> "Operation":
        """Return an operation with the same options that has not been called."""
        twin = self._copy()
        for name in (*self._intermediates, "_intermediates", "_fold", "needs_input_grad"):
            twin.__dict__.pop(name, None)
        return twin


def name_of(op: Any) -> str:
    """Name an operation, also if it has an option called `name`."""
    return op.name() if callable(op.name) else type(op).__name__


class HostOperation(Operation):
    """An operation that MLX cannot run on a GPU, so that `"gpu"` arrays visit the CPU."""

    def gpu(self, *args: Any, **kwargs: Any) -> Any:
        return on_host(self.cpu, *args)
