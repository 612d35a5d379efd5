"""The `Tensor` class, put together from its families of methods."""

from typing import Any

from lucid._backend.devices import DeviceLike
from lucid._backend.dtypes import DType
from lucid._publishing import publish_class
from lucid._tensor import base, construction, overriding
from lucid._tensor._methods.arithmetic import ArithmeticMethods
from lucid._tensor._methods.comparison import ComparisonMethods
from lucid._tensor._methods.complex_numbers import ComplexNumbersMethods
from lucid._tensor._methods.conversion import ConversionMethods
from lucid._tensor._methods.creation import CreationMethods
from lucid._tensor._methods.elementwise import ElementwiseMethods
from lucid._tensor._methods.fft import FftMethods
from lucid._tensor._methods.gradients import GradientsMethods
from lucid._tensor._methods.indexing import IndexingMethods
from lucid._tensor._methods.joining import JoiningMethods
from lucid._tensor._methods.linalg import LinalgMethods
from lucid._tensor._methods.ordering import OrderingMethods
from lucid._tensor._methods.products import ProductsMethods
from lucid._tensor._methods.reductions import ReductionsMethods
from lucid._tensor._methods.scattering import ScatteringMethods
from lucid._tensor._methods.sparse import SparseMethods
from lucid._tensor._methods.special import SpecialMethods
from lucid._tensor._methods.statistics import StatisticsMethods
from lucid._tensor._methods.strided import StridedMethods
from lucid._tensor._methods.subclassing import SubclassingMethods
from lucid._tensor._methods.views import ViewsMethods
from lucid._tensor.shortcuts import add_shortcuts, watch_patches
from lucid._tensor.untracking import warn


class Tensor(
    ArithmeticMethods,
    ComparisonMethods,
    ComplexNumbersMethods,
    ConversionMethods,
    CreationMethods,
    ElementwiseMethods,
    FftMethods,
    GradientsMethods,
    IndexingMethods,
    JoiningMethods,
    LinalgMethods,
    OrderingMethods,
    ProductsMethods,
    ReductionsMethods,
    ScatteringMethods,
    SparseMethods,
    SpecialMethods,
    StatisticsMethods,
    StridedMethods,
    SubclassingMethods,
    ViewsMethods,
):
    """An array on the `"cpu"` or `"gpu"` device that can record how it was computed.

    It copies `data`, as `lucid.tensor` does.

    >>> x = lucid.Tensor([1, 2], requires_grad=True)
    >>> (x * x).sum().backward()
    >>> x.grad
    tensor([2., 4.])
    """

    __slots__ = ()

    def __init__(
        self,
        data: Any = (),
        requires_grad: bool = False,
        dtype: DType | None = None,
        device: DeviceLike | None = None,
    ) -> None:
        if type(self) is not Tensor:
            if hasattr(self, "_data"):  # its class has built it in `__new__`
                return
            if overriding.is_defined_by(type(self)):
                overriding.notice(type(self))
        if type(requires_grad) is int and type(data) is int:
            warn(f"Tensor({data}, {requires_grad}) is the number {data}. For a shape, call zeros.")
        self._data = construction.copied(data, dtype, device, requires_grad)._data
        self._node = self._alias = None
        if requires_grad:
            self.requires_grad = True

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "__new__" in vars(cls) and cls.__init__ is Tensor.__init__:
            cls.__init__ = _init_unless_built  # type: ignore[method-assign]

    __hash__ = object.__hash__


def _init_unless_built(self: Tensor, *args: Any, **kwargs: Any) -> None:
    """Take any arguments, which are meant for `__new__` if that has made the tensor."""
    if not hasattr(self, "_data"):
        Tensor.__init__(self, *args, **kwargs)


base.TensorBase._public = Tensor
for _family in Tensor.__bases__:
    if _family not in (GradientsMethods, LinalgMethods):
        add_shortcuts(_family)
publish_class(Tensor, "lucid")
watch_patches(Tensor)
