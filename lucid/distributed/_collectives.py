"""The collectives on tensors.

Every rank of the group makes the same call. Inputs are read during the call, and outputs are
overwritten in place: before it returns, or with `async_op=True` by the time `wait()` does.
`src` and `dst` count among all ranks, also in a smaller group.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lucid._tensor import Tensor
from lucid.distributed._channel import Channel, Work
from lucid.distributed._groups import ProcessGroup, channel_of, position_of
from lucid.distributed._reductions import ReduceOp, Reduction
from lucid.distributed._tensors import describe, describe_each, writer
from lucid.distributed._transfers import Steps, as_bytes


def _submit(
    channel: Channel, call: str, steps: Steps[Any], finish: Callable[[Any], object], async_op: bool
) -> Work | None:
    def transfer_and_finish() -> Steps[None]:
        finish((yield from steps))

    work = channel.start(call, transfer_and_finish())
    if async_op:
        return work
    work.wait()
    return None


def _list_writer(name: str, tensors: Sequence[Tensor]) -> Callable[[list[np.ndarray]], None]:
    writers = [writer(name, tensor) for tensor in tensors]

    def write(parts: list[np.ndarray]) -> None:
        for write_one, part in zip(writers, parts, strict=True):
            write_one(part)

    return write


def _require_same(name: str, role: str, kind: str, listed: Sequence[str]) -> None:
    for other in listed:
        if other != kind:
            raise ValueError(f"{name}: {role} is {kind}, but its place in the list is {other}")


def _require_stacked(name: str, whole: Tensor, part: Tensor, size: int) -> None:
    """Check that `whole` has the shape of `size` parts, stacked or joined on the first axis."""
    kinds = [describe(name, "each of the two tensors", tensor) for tensor in (whole, part)]
    shapes = [(size, *part.shape), (size * (part.shape or (1,))[0], *part.shape[1:])]
    if whole.dtype is not part.dtype or whole.shape not in shapes:
        raise ValueError(
            f"{name}: for {size} ranks with a {kinds[1]} each, the joint tensor must have that "
            f"dtype and the shape {shapes[0]} or {shapes[1]}, but it is {kinds[0]}"
        )


def _root_list(
    name: str, role: str, tensors: Sequence[Tensor] | None, kind: str, root: int, channel: Channel
) -> Sequence[Tensor]:
    """Check the list that only the root of a gather or scatter gives."""
    if channel.transfers.rank == root:
        _require_same(name, "tensor", kind, describe_each(name, role, tensors, len(channel.ranks)))
    elif tensors:
        raise ValueError(f"{name}: only rank {channel.ranks[root]} may give a {role}")
    return tensors or ()


def barrier(
    group: ProcessGroup | None = None, async_op: bool = False, device_ids: Any = None
) -> Work | None:
    """Wait until every rank has called this."""
    channel = channel_of("barrier", group)
    return _submit(channel, "barrier()", channel.transfers.nothing(), lambda _: None, async_op)


def broadcast(
    tensor: Tensor, src: int, group: ProcessGroup | None = None, async_op: bool = False
) -> Work | None:
    """Copy `tensor` from the rank `src` to the others."""
    name = "broadcast"
    channel, kind = channel_of(name, group), describe(name, "tensor", tensor)
    root = position_of(name, "src", src, channel)
    sends = channel.transfers.rank == root
    data = as_bytes(tensor._host()) if sends else np.empty(tensor.nbytes, np.uint8)
    write = (lambda _: None) if sends else writer(name, tensor)
    call = f"{name}({kind}, src={channel.ranks[root]})"
    return _submit(channel, call, channel.transfers.broadcast(data, root), write, async_op)


def all_reduce(
    tensor: Tensor,
    op: ReduceOp = ReduceOp.SUM,
    group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None:
    """Replace `tensor` on every rank with its sum, or another `ReduceOp`, over the ranks."""
    name = "all_reduce"
    channel, kind = channel_of(name, group), describe(name, "tensor", tensor)
    reduction = Reduction(name, op, tensor.dtype, len(channel.ranks))
    steps = channel.transfers.all_reduce(reduction.encode(tensor._host()), reduction.mpi_name)
    write = writer(name, tensor, keeps_gradient=op is ReduceOp.SUM)
    call = f"{name}({kind}, op={op.name})"
    return _submit(channel, call, steps, lambda values: write(reduction.decode(values)), async_op)


def reduce(
    tensor: Tensor,
    dst: int,
    op: ReduceOp = ReduceOp.SUM,
    group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None:
    """Do `all_reduce` for the rank `dst` only. The others keep their `tensor` as it is."""
    name = "reduce"
    channel, kind = channel_of(name, group), describe(name, "tensor", tensor)
    root = position_of(name, "dst", dst, channel)
    reduction = Reduction(name, op, tensor.dtype, len(channel.ranks))
    steps = channel.transfers.reduce(reduction.encode(tensor._host()), reduction.mpi_name, root)
    write = writer(name, tensor, keeps_gradient=op is ReduceOp.SUM)

    def finish(values: np.ndarray) -> None:
        if channel.transfers.rank == root:
            write(reduction.decode(values))

    call = f"{name}({kind}, dst={channel.ranks[root]}, op={op.name})"
    return _submit(channel, call, steps, finish, async_op)


def all_gather(
    tensor_list: Sequence[Tensor],
    tensor: Tensor,
    group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None:
    """Fill `tensor_list[i]` on every rank with the `tensor` of rank `i`. Shapes may differ."""
    name = "all_gather"
    channel, kind = channel_of(name, group), describe(name, "tensor", tensor)
    kinds = describe_each(name, "tensor_list", tensor_list, len(channel.ranks))
    _require_same(name, "tensor", kind, [kinds[channel.transfers.rank]])
    steps = channel.transfers.all_gather(as_bytes(tensor._host()), [t.nbytes for t in tensor_list])
    call = f"{name}({', '.join(kinds)})"
    return _submit(channel, call, steps, _list_writer(name, tensor_list), async_op)


def all_gather_into_tensor(
    output_tensor: Tensor,
    input_tensor: Tensor,
    group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None:
    """Fill `output_tensor` with the inputs of all ranks, stacked or joined on the first axis."""
    name = "all_gather_into_tensor"
    channel = channel_of(name, group)
    _require_stacked(name, output_tensor, input_tensor, len(channel.ranks))
    data, write = as_bytes(input_tensor._host()), writer(name, output_tensor)
    steps = channel.transfers.all_gather(data, [data.size] * len(channel.ranks))
    call = f"{name}({describe(name, 'input_tensor', input_tensor)})"
    return _submit(channel, call, steps, lambda parts: write(np.concatenate(parts)), async_op)


def gather(
    tensor: Tensor,
    gather_list: Sequence[Tensor] | None = None,
    dst: int = 0,
    group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None:
    """Fill `gather_list[i]`, which only the rank `dst` gives, with the `tensor` of rank `i`."""
    name = "gather"
    channel, kind = channel_of(name, group), describe(name, "tensor", tensor)
    root = position_of(name, "dst", dst, channel)
    outputs = _root_list(name, "gather_list", gather_list, kind, root, channel)
    steps = channel.transfers.gather(as_bytes(tensor._host()), root)
    call = f"{name}({kind}, dst={channel.ranks[root]})"
    return _submit(channel, call, steps, _list_writer(name, outputs), async_op)


def scatter(
    tensor: Tensor,
    scatter_list: Sequence[Tensor] | None = None,
    src: int = 0,
    group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None:
    """Fill the `tensor` of rank `i` with `scatter_list[i]`, which only the rank `src` gives."""
    name = "scatter"
    channel, kind = channel_of(name, group), describe(name, "tensor", tensor)
    root = position_of(name, "src", src, channel)
    inputs = _root_list(name, "scatter_list", scatter_list, kind, root, channel)
    steps = channel.transfers.scatter([as_bytes(t._host()) for t in inputs], tensor.nbytes, root)
    call = f"{name}({kind}, src={channel.ranks[root]})"
    return _submit(channel, call, steps, writer(name, tensor), async_op)


def _reduce_scatter(
    name: str,
    output: Tensor,
    parts: Sequence[np.ndarray],
    op: ReduceOp,
    channel: Channel,
    async_op: bool,
) -> Work | None:
    reduction, write = Reduction(name, op, output.dtype, len(parts)), writer(name, output)
    steps = channel.transfers.reduce_scatter([*map(reduction.encode, parts)], reduction.mpi_name)
    kinds = ", ".join(f"{output.dtype.name}{list(part.shape)}" for part in parts)
    call = f"{name}({kinds}, op={op.name})"
    return _submit(channel, call, steps, lambda values: write(reduction.decode(values)), async_op)


def reduce_scatter(
    output: Tensor,
    input_list: Sequence[Tensor],
    op: ReduceOp = ReduceOp.SUM,
    group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None:
    """Fill the `output` of rank `i` with `input_list[i]`, combined over the ranks."""
    name = "reduce_scatter"
    channel, kind = channel_of(name, group), describe(name, "output", output)
    kinds = describe_each(name, "input_list", input_list, len(channel.ranks))
    _require_same(name, "output", kind, [kinds[channel.transfers.rank]])
    return _reduce_scatter(name, output, [t._host() for t in input_list], op, channel, async_op)


def reduce_scatter_tensor(
    output: Tensor,
    input: Tensor,
    op: ReduceOp = ReduceOp.SUM,
    group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None:
    """Do `reduce_scatter` on the parts of `input`, stacked or joined on the first axis."""
    name = "reduce_scatter_tensor"
    channel = channel_of(name, group)
    _require_stacked(name, input, output, len(channel.ranks))
    parts = list(input._host().reshape(len(channel.ranks), *output.shape))
    return _reduce_scatter(name, output, parts, op, channel, async_op)
