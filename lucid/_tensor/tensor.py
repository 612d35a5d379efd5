"""The `Tensor` class, put together from its families of methods."""

from typing import Any

from lucid._backend.devices import DeviceLike
from lucid._backend.dtypes import DType
from lucid._publishing import publish_class
from lucid._tensor import base, construction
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
from lucid._tensor._methods.special import SpecialMethods
from lucid._tensor._methods.statistics import StatisticsMethods
from lucid._tensor._methods.strided import StridedMethods
from lucid._tensor._methods.views import ViewsMethods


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
    SpecialMethods,
    StatisticsMethods,
    StridedMethods,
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
        self._data = construction.copied(data, dtype, device, requires_grad)._data
        self._node = self._alias = None
        if requires_grad:
            self.requires_grad = True

    __hash__ = object.__hash__


base.TensorBase._public = Tensor
publish_class(Tensor, "lucid")
