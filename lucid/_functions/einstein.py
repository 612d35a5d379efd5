"""Einstein summation, as a sequence of matrix products."""

import functools
import itertools
import math
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from lucid._backend.types import Shape
from lucid._tensor import Tensor
from lucid._tensor.arguments import integer
from lucid._tensor.overriding import handled, overriders
from lucid._tensor.promotion import common

__all__ = [
    "einsum",
]  # fmt: skip


#: A name for each axis: a letter, or under an ellipsis its negative position in there.
Labels = tuple[str | int, ...]

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


class _Plan(NamedTuple):
    inputs: list[Labels]
    output: Labels
    sizes: dict[str | int, int]
    #: The terms to contract, by position, and the labels that their product keeps.
    steps: list[tuple[int, int, frozenset[str | int]]]


def einsum(*args: Any) -> Tensor:
    """Multiply tensors and sum over axes, as an equation such as `"ij,jk->ik"` says.

    Axes of size 1 and those under `...` broadcast, and a letter repeated in one term takes a
    diagonal. With no `->`, the result has the letters that occur once, in alphabetical order.
    The form `einsum(a, [0, 1], b, [1, 2], [0, 2])` names the axes with integers below 52.
    Of three or more operands, the pair whose product saves the most memory goes first.

    >>> lucid.einsum("bij,bj->bi", lucid.ones(4, 2, 3), lucid.ones(4, 3)).shape
    lucid.Size([4, 2])
    """
    equation, operands = _arguments(args)
    if any(
        not isinstance(x, Tensor) or x._data.dtype is not operands[0]._data.dtype for x in operands
    ):
        if found := overriders(operands):
            return handled(einsum, found, args, {})
        operands = common("einsum", *operands)
    plan = _plan(equation, tuple([x._data.shape for x in operands]))
    terms = [
        _distinct_axes(x, labels, plan.sizes)
        for x, labels in zip(operands, plan.inputs, strict=True)
    ]
    for first, second, kept in plan.steps:
        right, left = terms.pop(second), terms.pop(first)
        terms.append(_contract(*left, *right, kept, plan.sizes))
    result, labels = terms[0]
    if summed := [axis for axis, label in enumerate(labels) if label not in plan.output]:
        result = result.sum(summed)
    labels = tuple([label for label in labels if label in plan.output])
    return result.permute([labels.index(label) for label in plan.output])


def _arguments(args: tuple[Any, ...]) -> tuple[str, Sequence[Any]]:
    if len(args) < 2:
        raise ValueError("einsum: expected an equation and at least one operand")
    if isinstance(args[0], str):
        listed = len(args) == 2 and isinstance(args[1], list | tuple)
        return args[0], args[1] if listed else args[1:]
    equation = ",".join(map(_spelled, args[1::2]))
    if len(args) % 2:
        return f"{equation}->{_spelled(args[-1])}", args[:-1:2]
    return equation, args[::2]


def _spelled(subscripts: Sequence[Any]) -> str:
    if not all(item is ... or 0 <= integer(item, "einsum") < 52 for item in subscripts):
        raise ValueError(f"einsum: subscripts must be from 0 to 51, got {list(subscripts)}")
    return "".join("..." if item is ... else _LETTERS[item] for item in subscripts)


def _split(term: str, equation: str) -> tuple[str, bool, str]:
    """Return the letters before and after a term's ellipsis, and whether it has one."""
    before, dots, after = term.partition("...")
    if stray := [sign for sign in before + after if sign not in _LETTERS]:
        raise RuntimeError(
            f"einsum: {equation!r} has a stray {stray[0]!r}; a term is made of letters and at "
            "most one '...'"
        )
    return before, bool(dots), after


@functools.lru_cache(maxsize=512)
def _plan(equation: str, shapes: tuple[Shape, ...]) -> _Plan:
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(shapes):
        raise RuntimeError(f"einsum: {equation!r} is for {len(terms)} operands, got {len(shapes)}")
    inputs: list[Labels] = []
    for term, shape in zip(terms, shapes, strict=True):
        before, dots, after = _split(term, equation)
        hidden = len(shape) - len(before) - len(after)
        if hidden < 0 or (hidden and not dots):
            raise RuntimeError(f"einsum: the term {term!r} does not fit a tensor of shape {shape}")
        inputs.append((*before, *range(-hidden, 0), *after))
    sizes = _sizes(equation, inputs, shapes)
    ellipsis = sorted(label for label in sizes if isinstance(label, int))
    if arrow:
        before, dots, after = _split(right, equation)
        output: Labels = (*before, *(ellipsis if dots else ()), *after)
        if len(set(output)) != len(output) or not set(output) <= set(sizes):
            raise RuntimeError(
                f"einsum: each letter of the result {right!r} must occur once there, and also "
                f"in {left!r}"
            )
    else:
        counts = Counter(left)
        output = (*ellipsis, *[letter for letter in _LETTERS if counts[letter] == 1])
    present = [
        frozenset(label for label, size in zip(labels, shape, strict=True) if size == sizes[label])
        for labels, shape in zip(inputs, shapes, strict=True)
    ]
    return _Plan(inputs, output, sizes, _greedy_order(present, output, sizes))


def _sizes(equation: str, inputs: list[Labels], shapes: tuple[Shape, ...]) -> dict[str | int, int]:
    sizes: dict[str | int, int] = {}
    for labels, shape in zip(inputs, shapes, strict=True):
        own: dict[str | int, int] = {}
        for label, size in zip(labels, shape, strict=True):
            known = sizes.get(label, 1)
            if own.setdefault(label, size) != size or (size != 1 and known not in (1, size)):
                raise RuntimeError(
                    f"einsum: the sizes of {label if isinstance(label, str) else '...'!r} "
                    f"disagree in {equation!r}, for shapes {', '.join(map(str, shapes))}"
                )
            sizes[label] = known if size == 1 else size
    return sizes


def _greedy_order(
    terms: list[frozenset[str | int]], output: Labels, sizes: dict[str | int, int]
) -> list[tuple[int, int, frozenset[str | int]]]:
    def count(labels: frozenset[str | int]) -> int:
        return math.prod([sizes[label] for label in labels])

    steps = []
    while len(terms) > 1:
        uses = Counter(itertools.chain(output, *terms))
        options = []
        for (i, a), (j, b) in itertools.combinations(enumerate(terms), 2):
            kept = frozenset(label for label in a | b if uses[label] > (label in a) + (label in b))
            growth = count(kept) - count(a) - count(b)
            options.append((growth, count(a | b), i, j, kept))
        *_, i, j, kept = min(options)
        terms = [*terms[:i], *terms[i + 1 : j], *terms[j + 1 :], kept]
        steps.append((i, j, kept))
    return steps


def _distinct_axes(x: Tensor, labels: Labels, sizes: dict[str | int, int]) -> tuple[Tensor, Labels]:
    """Take the diagonals of repeated labels, and drop the axes that merely broadcast."""
    while len(set(labels)) < len(labels):
        first, second = next(
            (labels.index(label), axis)
            for axis, label in enumerate(labels)
            if label in labels[:axis]
        )
        x = x.diagonal(0, first, second)
        labels = (
            *labels[:first],
            *labels[first + 1 : second],
            *labels[second + 1 :],
            labels[first],
        )
    if spare := [axis for axis, size in enumerate(x._data.shape) if size != sizes[labels[axis]]]:
        x = x.squeeze(spare)
        labels = tuple([label for axis, label in enumerate(labels) if axis not in spare])
    return x, labels


def _contract(
    a: Tensor,
    left: Labels,
    b: Tensor,
    right: Labels,
    kept: frozenset[str | int],
    sizes: dict[str | int, int],
) -> tuple[Tensor, Labels]:
    """Multiply two terms, and sum over the labels that are not `kept`."""
    batch = [label for label in left if label in right and label in kept]
    inner = [label for label in left if label in right and label not in kept]
    rows = [label for label in left if label not in right and label in kept]
    columns = [label for label in right if label not in left and label in kept]
    stack = [[label] for label in batch]
    a = _grouped(a, left, [*stack, rows, inner], sizes)
    b = _grouped(b, right, [*stack, inner, columns], sizes)
    labels = (*batch, *rows, *columns)
    return _shaped(a @ b if inner else a * b, [sizes[label] for label in labels]), labels


def _grouped(
    x: Tensor, labels: Labels, groups: list[list[str | int]], sizes: dict[str | int, int]
) -> Tensor:
    """Merge each group of labels into one axis, and sum over the labels in no group."""
    wanted = [label for group in groups for label in group]
    if len(wanted) < len(labels):
        x = x.sum([axis for axis, label in enumerate(labels) if label not in wanted], dtype=x.dtype)
        labels = tuple([label for label in labels if label in wanted])
    if tuple(wanted) != labels:
        x = x.permute([labels.index(label) for label in wanted])
    return _shaped(x, [math.prod([sizes[label] for label in group]) for group in groups])


def _shaped(x: Tensor, shape: list[int]) -> Tensor:
    return x if x._data.shape == tuple(shape) else x.reshape(shape)
