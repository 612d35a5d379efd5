"""The `Tensor` class, put together from its families of methods."""

from typing import Any

from lucid._backend.devices import DeviceLike
from lucid._backend.dtypes import DType
from lucid._tensor import base, construction
from lucid._tensor.methods.arithmetic import Arithmetic
from lucid._tensor.methods.comparison import Comparison
from lucid._tensor.methods.complex_numbers import ComplexNumbers
from lucid._tensor.methods.conversion import Conversion
from lucid._tensor.methods.counting import Counting
from lucid._tensor.methods.diagonals import Diagonals
from lucid._tensor.methods.division import Division
from lucid._tensor.methods.elementwise import Elementwise
from lucid._tensor.methods.filling import Filling
from lucid._tensor.methods.gradients import Gradients
from lucid._tensor.methods.indexing import Indexing
from lucid._tensor.methods.logic import Logic
from lucid._tensor.methods.matrices import Matrices
from lucid._tensor.methods.norms import Norms
from lucid._tensor.methods.products import Products
from lucid._tensor.methods.protocols import Protocols
from lucid._tensor.methods.rearranging import Rearranging
from lucid._tensor.methods.reductions import Reductions
from lucid._tensor.methods.rounding import Rounding
from lucid._tensor.methods.scans import Scans
from lucid._tensor.methods.scattering import Scattering
from lucid._tensor.methods.shapes import Shapes
from lucid._tensor.methods.sorting import Sorting
from lucid._tensor.methods.special import Special
from lucid._tensor.methods.spectra import Spectra
from lucid._tensor.methods.splitting import Splitting
from lucid._tensor.methods.statistics import Statistics
from lucid._tensor.methods.strides import Strides
from lucid._tensor.methods.trigonometry import Trigonometry
from lucid._tensor.methods.writing import Writing


class Tensor(
    Arithmetic,
    Comparison,
    ComplexNumbers,
    Conversion,
    Counting,
    Diagonals,
    Division,
    Elementwise,
    Filling,
    Gradients,
    Indexing,
    Logic,
    Matrices,
    Norms,
    Products,
    Protocols,
    Rearranging,
    Reductions,
    Rounding,
    Scans,
    Scattering,
    Shapes,
    Sorting,
    Special,
    Spectra,
    Splitting,
    Statistics,
    Strides,
    Trigonometry,
    Writing,
):
    """An array on the `"cpu"` or `"gpu"` device that can record how it was computed.

    It copies `data`, as `lucid.tensor` does.

    >>> x = lucid.Tensor([1, 2], requires_grad=True)
    >>> (x * x).sum().backward()
    >>> x.grad
    tensor([2., 4.])
    """

    __slots__ = ()
    __module__ = "lucid"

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
