"""Communication between the processes that `mpiexec` starts. It needs the `mpi` extra.

With no launcher the world has one rank, and MPI is not loaded.

>>> lucid.distributed.init_process_group()
>>> total = lucid.tensor([1.0, 2.0])
>>> lucid.distributed.all_reduce(total)
>>> lucid.distributed.get_world_size(), total.tolist()
(1, [1.0, 2.0])
>>> lucid.distributed.destroy_process_group()
"""

from lucid._publishing import publish as _publish
from lucid.distributed._channel import DistError, Work
from lucid.distributed._collectives import (
    all_gather,
    all_gather_into_tensor,
    all_reduce,
    barrier,
    broadcast,
    gather,
    reduce,
    reduce_scatter,
    reduce_scatter_tensor,
    scatter,
)
from lucid.distributed._groups import (
    ProcessGroup,
    destroy_process_group,
    get_backend,
    get_rank,
    get_world_size,
    group,
    init_process_group,
    is_available,
    is_initialized,
    new_group,
)
from lucid.distributed._objects import all_gather_object, broadcast_object_list
from lucid.distributed._reductions import ReduceOp

__all__ = [
    "DistError", "ProcessGroup", "ReduceOp", "Work", "all_gather", "all_gather_into_tensor",
    "all_gather_object", "all_reduce", "barrier", "broadcast", "broadcast_object_list",
    "destroy_process_group", "gather", "get_backend", "get_rank", "get_world_size", "group",
    "init_process_group", "is_available", "is_initialized", "new_group", "reduce",
    "reduce_scatter", "reduce_scatter_tensor", "scatter",
]  # fmt: skip

_publish(__name__)
