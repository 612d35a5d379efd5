"""Backward fusion patterns for the operations of `lucid.nn`. Importing it enters them."""

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.twins.activation import activate_backward
from lucid._backend.twins.softmax import cross_entropy_backward, log_of_softmax_backward
from lucid._backend.types import Array
from lucid._graph import Node, Operation, write_log
from lucid._ops.elementwise import Log, Relu
from lucid._ops.reductions import LogSoftmax, Softmax
from lucid.autograd._fusion import Pattern
from lucid.nn._kernel import activation
from lucid.nn._kernel.convolution import Convolution
from lucid.nn._kernel.cross_entropy import NllLoss
from lucid.nn._kernel.pooling import MaxPool

__all__: list[str] = []

Gradients = tuple[Array | None, ...]

_ACTIVATIONS = (Relu, *[getattr(activation, name) for name in activation.__all__])


class _Pair(Operation):
    """Stands in for two nodes. Its rule receives the outer one's saved arrays first."""

    def __init__(self, outer: Node, inner: Node) -> None:
        self.outer, self.inner, self.time = outer.op, inner.op, outer.tick


class _LogOfSoftmax(_Pair):
    def __grad_cpu__(self, grad: Array, _: Array, probabilities: Array) -> Gradients:
        return (log_of_softmax_backward(grad, probabilities, self.inner.axis),)


class LogOfSoftmax(Pattern):
    """The logarithm's division cancels, so a probability of 0 leaves the gradient finite."""

    name = "log of softmax"
    outer, inner = (Log,), (Softmax,)
    min_size = 0

    def fuse(self, outer: Node, inner: Node) -> Operation | None:
        return _LogOfSoftmax(outer, inner)


class _NllOfLogSoftmax(_Pair):
    def __grad_cpu__(self, grad: Array, target: Array, weight: Array, scores: Array) -> Gradients:
        ignored = self.outer.ignore_index
        if self.outer.reduction == "mean":
            kept = target[target != ignored]
            grad = np.asarray(grad / (kept.size if weight is None else weight[kept].sum()))
        # Log-probabilities are logits whose rows need no shift to be normalized.
        shifts = np.zeros((len(target), 2), scores.dtype)
        return (cross_entropy_backward(grad, scores, target, weight, shifts, ignored, 0.0),)


class LogSoftmaxIntoNll(Pattern):
    """Takes cross-entropy's rule, which never builds the loss's one-hot gradient.

    It skips ignored rows, so that those get zeros even if their scores are not finite.
    """

    name = "log-softmax into NLL"
    outer, inner = (NllLoss,), (LogSoftmax,)
    min_size = 0

    def fuse(self, outer: Node, inner: Node) -> Operation | None:
        return _NllOfLogSoftmax(outer, inner) if inner.op.axis == 1 else None


class _ActivatedConvolution(_Pair):
    #: About how many elements of the inner gradient exist at once.
    _PIECE = 1 << 19

    def __grad_cpu__(self, grad: Array, at: Array, x: Array, weight: Array) -> Gradients:
        def piece(images: slice) -> Gradients:
            formula, options = self.outer.formula, self.outer.options
            slope = activate_backward(formula, grad[images], at[images], options)
            return self.inner.__grad_cpu__(slope, x[images], weight)

        step = max(1, self._PIECE // at[0].size)
        totals = piece(slice(step))
        for start in range(step, len(x), step):
            for total, part in zip(totals, piece(slice(start, start + step)), strict=True):
                if part is not None:
                    numpy_xp.add_into(total, part)
        return totals


class ConvolutionIntoActivation(Pattern):
    """Works on a few images at a time, so that the inner gradient never leaves the cache.

    Only where the input needs no gradient, as in a first layer: elsewhere the arithmetic dwarfs
    the memory traffic, and joining the input gradient's pieces costs more than it saves.
    """

    name = "convolution into activation"
    outer, inner = _ACTIVATIONS, (Convolution,)
    min_size = 1 << 21

    def fuse(self, outer: Node, inner: Node) -> Operation | None:
        return None if inner.op.needs_input_grad[0] else _ActivatedConvolution(outer, inner)


class _PooledRelu(_Pair):
    def __grad_cpu__(self, grad: Array, activations: Array) -> Gradients:
        maxima = self.outer.maxima
        if write_log.write_since(maxima, self.time):
            return self.inner.__grad_cpu__(*self.outer.__grad_cpu__(grad), activations)
        return self.outer.__grad_cpu__(*self.inner.__grad_cpu__(grad, maxima))


class ReluIntoMaxPool(Pattern):
    """Only the maxima get a gradient, so the slope is applied to those alone."""

    name = "ReLU into max pooling"
    outer, inner = (MaxPool,), (Relu,)
    min_size = 1 << 18

    def fuse(self, outer: Node, inner: Node) -> Operation | None:
        is_intact = not write_log.write_since(outer.op.maxima, outer.tick)
        return _PooledRelu(outer, inner) if is_intact else None
