"""Embedding look-ups, bags of them, and one-hot encoding."""

import operator

import lucid
from lucid._tensor import Tensor
from lucid.nn._kernel.embedding import BagOfEach, Embedding
from lucid.nn._kernel.rows import CheckedIndices, MaxRows, OneHot, SumRows, TakeRows
from lucid.nn.functional._arguments import as_indices, require_floating, require_tensor

__all__ = ["embedding", "embedding_bag", "one_hot"]


def checked_padding(name: str, padding_idx: int | None, count: int) -> int | None:
    """Return `padding_idx` counted from the front of a table with `count` rows."""
    if padding_idx is None:
        return None
    if not -count <= operator.index(padding_idx) < count:
        raise IndexError(f"{name}: padding_idx {padding_idx} is out of range for {count} rows")
    return operator.index(padding_idx) % count


def _check_table(name: str, weight: Tensor) -> None:
    require_tensor(name, weight, "weight")
    if weight.ndim != 2:
        raise RuntimeError(f"{name}: weight must be (rows, width), but has shape {weight.shape}")


@lucid.no_grad()
def _limit_norms(name: str, weight: Tensor, indices: Tensor, limit: float, p: float) -> None:
    """Shrink, in place, each of the rows at `indices` whose `p`-norm is above `limit`."""
    require_floating(name, weight, "weight")
    indices = CheckedIndices(name, weight.shape[0])(indices.flatten())
    rows = TakeRows()(weight, indices)
    norms = rows.norm(p, 1, keepdim=True)
    weight[indices] = lucid.where(norms > limit, rows * (limit / (norms + 1e-7)), rows)


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """Look up the rows of `weight`, (rows, D), at the indices `input`, giving (*input.shape, D).

    The row `padding_idx` gets no gradient. With `max_norm`, the rows looked up are first shrunk
    to that norm, in `weight` itself. `scale_grad_by_freq` divides each row's gradient by the
    number of times that it was looked up. There are no sparse gradients: with `sparse`,
    backward raises.

    >>> F.embedding(lucid.tensor([1, 1, 0]), lucid.tensor([[1.0, 2.0], [3.0, 4.0]])).tolist()
    [[3.0, 4.0], [3.0, 4.0], [1.0, 2.0]]
    """
    indices = as_indices("embedding", input)
    _check_table("embedding", weight)
    padding_idx = checked_padding("embedding", padding_idx, weight.shape[0])
    if max_norm is not None:
        _limit_norms("embedding", weight, indices, max_norm, norm_type)
    return Embedding(padding_idx, scale_grad_by_freq, sparse)(weight, indices)


def _bags(input: Tensor, offsets: Tensor | None, include_last_offset: bool) -> tuple[Tensor, int]:
    """Return the bag of each element of `input`, and the number of bags."""
    if input.ndim == 2 and offsets is None:
        positions = lucid.arange(input.numel(), device=input.device)
        return positions // max(input.shape[1], 1), input.shape[0]
    if input.ndim != 1 or offsets is None or offsets.ndim != 1:
        raise ValueError(
            "embedding_bag: input must be (bags, length) with no offsets, or 1-d with 1-d offsets, "
            f"but is {input.shape} with offsets {None if offsets is None else offsets.shape}"
        )
    offsets = as_indices("embedding_bag", offsets, "offsets")
    if offsets.numel():
        bags = BagOfEach(input.numel(), include_last_offset)(offsets)
        return bags, offsets.numel() - bool(include_last_offset)
    if include_last_offset:
        raise ValueError("embedding_bag: with include_last_offset, offsets must not be empty")
    return lucid.full_like(input, -1), 0


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """Return the "sum", "mean" or "max" of each bag of rows of `weight`, as (bags, D).

    `input` is (bags, length), or is flat with `offsets` giving the start of each bag and, if
    `include_last_offset`, the end of the last. An empty bag gives zeros, and `padding_idx` is
    left out of its bag. `per_sample_weights`, in the shape of `input`, scale the rows of a sum.
    The other arguments are as in `embedding`.

    >>> table = lucid.tensor([[1.0], [2.0], [6.0]])
    >>> F.embedding_bag(lucid.tensor([1, 2, 0]), table, lucid.tensor([0, 2])).tolist()
    [[4.0], [1.0]]
    """
    name = "embedding_bag"
    input = as_indices(name, input)
    _check_table(name, weight)
    require_floating(name, weight, "weight")
    check_bag_mode(name, mode)
    padding_idx = checked_padding(name, padding_idx, weight.shape[0])
    scale = None
    if per_sample_weights is not None:
        require_floating(name, per_sample_weights, "per_sample_weights")
        if mode != "sum":
            raise NotImplementedError(f"{name}: per_sample_weights need mode='sum', not {mode!r}")
        if per_sample_weights.shape != input.shape:
            raise ValueError(
                f"{name}: per_sample_weights must have the input's shape {input.shape}, "
                f"not {per_sample_weights.shape}"
            )
        scale = per_sample_weights.flatten()

    bags, count = _bags(input, offsets, include_last_offset)
    indices = CheckedIndices(name, weight.shape[0])(input.flatten())
    if padding_idx is not None:
        bags = lucid.where(indices == padding_idx, -1, bags)
    if max_norm is not None:
        _limit_norms(name, weight, indices, max_norm, norm_type)
    # The sum of a bag can overflow float16 where its mean does not.
    table = weight.float() if mode == "mean" and weight.dtype is lucid.float16 else weight
    if mode == "max" or scale_grad_by_freq or sparse:
        rows = Embedding(None, scale_grad_by_freq, sparse)(table, indices)
        total = (
            MaxRows(count)(rows, bags) if mode == "max" else SumRows(count)(rows, None, bags, scale)
        )
    else:
        total = SumRows(count)(table, indices, bags, scale)
    if mode != "mean":
        return total
    ones = lucid.ones((bags.numel(), 1), dtype=lucid.float32, device=bags.device)
    return (total / SumRows(count)(ones, None, bags, None).clamp(min=1)).to(weight.dtype)


def check_bag_mode(name: str, mode: str) -> None:
    """Raise unless `mode` names a way to reduce a bag."""
    if mode not in ("sum", "mean", "max"):
        raise ValueError(f"{name}: mode must be 'sum', 'mean' or 'max', not {mode!r}")


def one_hot(input: Tensor, num_classes: int = -1) -> Tensor:
    """Add a last axis of `num_classes` int64 zeros with a 1 at each index.

    By default there is one class more than the greatest index.

    >>> F.one_hot(lucid.tensor([2, 0])).tolist()
    [[0, 0, 1], [1, 0, 0]]
    """
    indices = as_indices("one_hot", input)
    if num_classes == -1 and indices.numel():
        num_classes = max(int(indices.max()), 0) + 1
    if num_classes < 1:
        raise RuntimeError(
            f"one_hot: num_classes must be positive, or -1 for an input that is not empty, but is "
            f"{num_classes} for shape {input.shape}"
        )
    return OneHot(operator.index(num_classes))(indices)
