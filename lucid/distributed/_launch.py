"""Joining the processes that a launcher started, and sharing a machine with them."""

from __future__ import annotations

import faulthandler
import math
import os
import sys
from typing import Any

import lucid
from lucid._extras import require
from lucid._native import cores

#: The variables for the size, the rank and the rank on this machine, of Open MPI, MVAPICH, MPICH's
#: family and Slurm. One launcher often runs inside a later one, whose variables it passes on.
_LAUNCHERS = (
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK"),
    ("MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_LOCAL_RANK"),
    ("PMI_SIZE", "PMI_RANK", "MPI_LOCALRANKID"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_LOCALID"),
)
_SIZES, _RANKS, _ = zip(*_LAUNCHERS, strict=True)
#: The ranks of launchers that do not say the size. Those that do say it may set the shared ones.
_OWN_SIGNS, _SHARED_SIGNS = ("PMI_ID", "PALS_RANKID"), ("PMI_RANK", "PMIX_RANK")


def connect(timeout: float) -> Any:
    """Return mpi4py's `MPI` once every rank has started, or None if this process is alone."""
    sizes = [name for name in _SIZES if _first_number(name) > 1]
    ranks = [name for name in (*_RANKS, *_OWN_SIGNS, *_SHARED_SIGNS) if _first_number(name)]
    signs = _OWN_SIGNS if _first_number(*_SIZES) else _OWN_SIGNS + _SHARED_SIGNS
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is None and (sizes or ranks or any(sign in os.environ for sign in signs)):
        mpi = _wait_for_every_rank_to_start(timeout)
    size = 1 if mpi is None else mpi.COMM_WORLD.size
    # Going on would train unconnected copies, each of which believes that it is rank 0.
    is_whole = size in map(_first_number, sizes) if sizes else size > 1 or not ranks
    if not is_whole:
        name = (sizes or ranks)[0]
        raise RuntimeError(
            f"init_process_group: the launcher started {os.environ[name] if sizes else 'several'} "
            f"processes, but MPI connected {size}. Use the mpiexec of the MPI library that mpi4py "
            f"loads. If {name}={os.environ[name]} is left from another launch, unset it."
        )
    if size == 1 and _first_number("WORLD_SIZE") > 1:
        raise RuntimeError(
            f"init_process_group: WORLD_SIZE is {os.environ['WORLD_SIZE']}, but this process is "
            "alone. Start the script with `mpiexec -n N python ...`, not with torchrun."
        )
    return mpi if size > 1 else None


def export_torchrun_variables() -> None:
    """Under a launcher, set the variables that PyTorch scripts read before they connect."""
    size = next((size for size in map(_first_number, _SIZES) if size > 1), None)
    # Slurm may speak for MPICH's family, so all that give this size describe one launch.
    if launchers := [names for names in _LAUNCHERS if _first_number(names[0]) == size]:
        _, ranks, local_ranks = zip(*launchers, strict=True)
        os.environ.update(WORLD_SIZE=str(size), RANK=str(_first_number(*ranks)))
        os.environ.update(LOCAL_RANK=str(_first_number(*local_ranks, *ranks)))


def _first_number(*variables: str) -> int:
    values = (os.environ.get(variable, "") for variable in variables)
    return next((int(value) for value in values if value.isdecimal()), 0)


def _wait_for_every_rank_to_start(timeout: float) -> Any:
    # mpi4py would also finalize MPI when a forked child exits, which hangs the rank.
    require("mpi4py", "mpi").rc.finalize = False
    # The import waits for the others and holds the GIL, so only a C thread can cut it short.
    faulthandler.dump_traceback_later(timeout, exit=True, file=2)
    try:
        return require("mpi4py.MPI", "mpi")
    except RuntimeError as error:
        raise ImportError(
            "init_process_group: mpi4py found no MPI library. Use your cluster's, or install one, "
            "as in: pip install mpich"
        ) from error
    finally:
        faulthandler.cancel_dump_traceback_later()


def disconnect(mpi: Any) -> None:
    """Finalize MPI, unless the user's own import of mpi4py is going to."""
    if sys.modules["mpi4py"].rc.finalize is False:
        mpi.Finalize()


def share_machine(mpi: Any) -> tuple[int, int]:
    """Take this rank's part of the cores. Return its rank on this machine, and their number."""
    machine = mpi.COMM_WORLD.Split_type(mpi.COMM_TYPE_SHARED)
    rank = machine.rank
    allowed = machine.allgather(os.sched_getaffinity(0) if sys.platform == "linux" else {0})
    machine.Free()
    chosen = any(os.environ.get(name) for name in ("LUCID_NUM_THREADS", "OMP_NUM_THREADS"))
    if not chosen and lucid.get_num_threads() == cores.default_thread_count():
        quota = min(cores.cpu_quotas(), default=math.inf)
        lucid.set_num_threads(thread_share(rank, allowed, cores.physical_cores(), quota))
    return rank, len(allowed)


def thread_share(rank: int, allowed: list[set[int]], own_cores: int, quota: float) -> int:
    """Divide a rank's cores among the ranks that may run on them, and the quota among all."""
    rivals = sum(bool(cpus & allowed[rank]) for cpus in allowed)
    return max(1, int(min(own_cores / rivals, quota / len(allowed), 256)))
