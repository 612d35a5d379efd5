"""The `__torch_function__` protocol, by which an operand takes over a public function.

Ordinary calls do not look for such operands. One that is no tensor makes the call fail, and
`rescued` then hands the call to it. A subclass of `Tensor` would not fail, so its first instance
makes `intercept` put a check at the start of every public function and method.
"""

import functools
import importlib
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FunctionType
from typing import Any, TypeVar, cast

from lucid._graph.modes import state as _thread
from lucid._native import extension
from lucid._publishing import is_function
from lucid._tensor.base import TensorBase

_Function = TypeVar("_Function", bound=Callable[..., Any])
_MODULES = ("", ".linalg", ".fft", ".special", ".nn.functional", ".nn.init")
_VIEWS = ("H", "T", "data", "imag", "mH", "mT", "real")
#: These are about the object or the process, not about values.
_NOT_OVERRIDDEN = frozenset([
    "__array_function__", "__array_ufunc__", "__copy__", "__deepcopy__", "__init__",
    "__reduce_ex__", "__repr__", "as_subclass", "is_tensor", "load", "save",
])  # fmt: skip


class _State(threading.local):
    #: Whether subclasses of `Tensor` have their say, and whether anything has.
    subclasses = anything = True
    modes: tuple[Any, ...] = ()


state = _State()


def disabled(func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    """The `__torch_function__` of a class that leaves every call alone."""
    with Without("subclasses"):
        return func(*args, **kwargs or {})


class Without:
    """A block in which one of the switches of `state` is off."""

    def __init__(self, switch: str) -> None:
        self._switch, self._before = switch, list[bool]()

    def __enter__(self) -> None:
        self._before.append(getattr(state, self._switch))
        setattr(state, self._switch, False)

    def __exit__(self, *exception: object) -> None:
        setattr(state, self._switch, self._before.pop())


#: The subclasses of `Tensor` that take part.
_subclasses: set[type] = set()


def overriders(values: Iterable[Any]) -> list[Any]:
    """List one operand of each type that overrides, from left to right but subclasses first."""
    found: list[Any] = []
    for value in values if state.anything else ():
        for item in value if type(value) in (list, tuple) else (value,):
            if isinstance(item, TensorBase):
                if not (type(item) in _subclasses and state.subclasses):
                    continue
            elif getattr(type(item), "__torch_function__", disabled) is disabled:
                continue
            if all(type(item) is not type(other) for other in found):
                bases = (i for i, other in enumerate(found) if isinstance(item, type(other)))
                found.insert(next(bases, len(found)), item)
    return found


def handled(func: Any, operands: list[Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Offer a call to the innermost mode and then to each operand, until one takes it."""
    func, types = _public_forms().get(func, func), tuple(map(type, operands))
    if state.anything and (modes := state.modes):
        state.modes = modes[:-1]
        try:
            result = modes[-1].__torch_function__(func, types, args, kwargs)
        finally:
            state.modes = modes
        if result is not NotImplemented:
            return result
    for operand in operands:
        if (result := operand.__torch_function__(func, types, args, kwargs)) is not NotImplemented:
            return result
    raise TypeError(
        f"no implementation found for '{func.__name__}' on types that implement "
        f"__torch_function__: {list(types)}"
    )


def _public_functions() -> Iterator[Any]:
    tensor = TensorBase._public
    members = [(n, getattr(tensor, n)) for n in dir(tensor) if n[0] != "_" or n.endswith("__")]
    members += [(n, getattr(tensor, n).fget) for n in _VIEWS]
    for module in (importlib.import_module(f"lucid{name}") for name in _MODULES):
        members += [(name, vars(module).get(name)) for name in module.__all__]
    wanted = {f: None for n, f in members if is_function(f) and n not in _NOT_OVERRIDDEN}
    return (function for function in wanted if function is not disabled)


@functools.cache
def _public_forms() -> dict[Any, Any]:
    """For each public function, and each that one wraps, the one that users call."""
    forms = {function: function for function in _public_functions()}
    for function in list(forms):
        inner = function
        while (inner := getattr(inner, "__wrapped__", None)) is not None:
            forms.setdefault(inner, function)
    return forms


def _is_nested() -> bool:
    """Tell whether Lucid itself made the failing call, for a function that will be rescued."""
    frame = sys._getframe(2).f_back
    while frame and frame.f_globals.get("__name__", "").startswith("lucid."):
        if "rescued" in frame.f_code.co_names:
            return True
        frame = frame.f_back
    return False


def rescued(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any], out: Any = None) -> Any:
    """In the handler of a failed call, return what an operand makes of it, or else raise again."""
    kwargs = kwargs if out is None else {**kwargs, "out": out}
    operands = overriders((*args, *kwargs.values()))
    if all(isinstance(operand, TensorBase) for operand in operands) or _is_nested():
        raise
    return handled(func, operands, args, kwargs)


def declined(method: Any, tensor: Any, other: Any) -> Any:
    """Return what an operator gives for an operand that it does not know."""
    if not (operands := overriders((other,))):
        return NotImplemented
    if _is_nested():
        raise TypeError(f"{method.__name__}: expected a tensor, got {type(other).__name__}")
    try:
        return handled(method, operands, (tensor, other), {})
    except TypeError:  # Python tries the reflected operator next
        return NotImplemented


def overridable(function: _Function) -> _Function:
    """Let operands that are not tensors take over a function that has no other wrapper."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except Exception:
            return rescued(call, args, kwargs)

    return cast(_Function, call)


def is_defined_by(cls: type) -> bool:
    """Tell whether a subclass of `Tensor` has more of the protocol than it inherits."""
    inherited = set(map(id, TensorBase._public.__mro__))
    added = [base for base in cls.__mro__ if id(base) not in inherited]
    return any(vars(base).keys() & {"__torch_function__", "__torch_dispatch__"} for base in added)


def notice(cls: type) -> None:
    """Let a subclass of `Tensor`, of which an instance is being made, take part from now on."""
    if hasattr(cls, "__torch_dispatch__"):
        raise NotImplementedError(f"Lucid lacks __torch_dispatch__, which {cls.__name__} defines")
    is_own = cls is TensorBase._public or cls.__torch_function__ is disabled  # type: ignore[attr-defined]
    if not (is_own or cls in _subclasses):
        intercept()
        _subclasses.add(cls)


@functools.cache
def _forwarding_code(free_variables: int) -> CodeType:
    """Return code that passes its arguments on, and fits a closure of so many variables."""
    names = "".join(f"v{number}, " for number in range(free_variables))
    scope: dict[str, Any] = {}
    source = (
        f"def outer({names}):\n"
        " def intercepted(*args, _to, **kwargs):\n"
        f"  return _to(args, kwargs); ({names})\n"
        " return intercepted"
    )
    # Under a name inside the package, it is not taken for the user's line.
    exec(compile(source, f"{__file__} (intercepted)", "exec"), scope)
    return scope["outer"](*[None] * free_variables).__code__


def _checked(function: Any, plain: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    operands, _thread.looked = overriders((*args, *kwargs.values())), True
    if operands or (state.modes and state.anything):
        return handled(function, operands, args, kwargs)
    return plain(*args, **kwargs)


_intercepting = threading.Lock()
#: Each function that has been intercepted, and a copy of it as it was.
originals: dict[Any, FunctionType] = {}


def intercept() -> None:
    """Make every public function and method look for operands and modes that override it.

    The functions get new code but stay the same objects: programs hold them, and look them up in
    tables of what they override.
    """
    functions = [] if originals else list(_public_functions())
    with _intercepting:
        for public in functions if not originals else ():
            function = public if type(public) is FunctionType else public.__wrapped__
            code, cells = function.__code__, function.__closure__
            plain = FunctionType(code, function.__globals__, None, function.__defaults__, cells)
            plain.__kwdefaults__ = function.__kwdefaults__
            plain.__annotations__ = function.__annotations__
            originals[public] = plain
            to = functools.partial(_checked, public, plain)
            vars(function).setdefault("__wrapped__", plain)  # which has the signature
            function.__kwdefaults__ = {**(plain.__kwdefaults__ or {}), "_to": to}
            function.__code__ = _forwarding_code(len(cells or ()))
        if functions and extension is not None:
            extension.forget_shortcuts()
