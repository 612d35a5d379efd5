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

#: Where MPICH and its relatives, Open MPI and Slurm put the number of processes.
_SIZES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
#: Signs of the launchers that do not say it.
_OTHER_SIGNS = ("PMI_RANK", "PMI_ID", "PMIX_RANK", "PALS_RANKID")


def connect(timeout: float) -> Any:
    """Return mpi4py's `MPI` once every rank has started, or None if this process is alone."""
    promised = _first_number(*_SIZES)
    launched = promised > 1 or (not promised and any(sign in os.environ for sign in _OTHER_SIGNS))
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is None and launched:
        mpi = _wait_for_every_rank_to_start(timeout)
    size = 1 if mpi is None else mpi.COMM_WORLD.size
    # Going on would train unconnected copies, each of which believes that it is rank 0.
    if promised not in (0, size):
        raise RuntimeError(
            f"init_process_group: the launcher started {promised} processes, but MPI connected "
            f"{size}. Use the mpiexec of the MPI library that mpi4py loads."
        )
    if size == 1 and _first_number("WORLD_SIZE") > 1:
        raise RuntimeError(
            f"init_process_group: WORLD_SIZE is {os.environ['WORLD_SIZE']}, but this process is "
            "alone. Start the script with `mpiexec -n N python ...`, not with torchrun."
        )
    return mpi if size > 1 else None


def export_torchrun_variables() -> None:
    """Under a launcher, set the variables that PyTorch scripts read before they connect."""
    if (size := _first_number(*_SIZES)) > 1:
        rank = _first_number("PMI_RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID")
        local = ("MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID", "PMI_RANK")
        os.environ.update(WORLD_SIZE=str(size), RANK=str(rank))
        os.environ.update(LOCAL_RANK=str(_first_number(*local)))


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
