"""Starting real ranks on this machine, and running lists of checks in them."""

import contextlib
import os
import shutil
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import lucid
from lucid import distributed as dist

HERE = Path(__file__).parent


def launch(ranks, arguments, folder, launcher="mpiexec.gforker", **variables):
    """Run Python in `folder`. Unlike MPICH's usual launcher, gforker opens no network port."""
    program = shutil.which(launcher, path=Path(sys.executable).parent) or shutil.which(launcher)
    assert program, f"these tests need MPICH's {launcher}: pip install mpi4py mpich"
    path = [HERE.parent, Path(lucid.__file__).parent.parent]
    variables |= {"PYTHONPATH": os.pathsep.join(map(str, path)), "MPIEXEC_TIMEOUT": "120"}
    try:
        run = subprocess.run(
            [program, "-n", str(ranks), sys.executable, *map(str, arguments)],
            cwd=folder,
            env={**os.environ, "UCX_TLS": "self,sm", **variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
    finally:
        for note in folder.glob("*.shared"):
            for name in note.read_text().split():
                Path(name).unlink(missing_ok=True)
    assert "timeout of" not in run.stdout.lower() and "TIMED OUT" not in run.stdout, run.stdout
    return run


def join(timeout=100):
    """Connect, and note the shared memory that MPICH leaves behind if the job is aborted."""
    dist.init_process_group(timeout=timedelta(seconds=timeout))
    with contextlib.suppress(FileNotFoundError):
        names = Path("/proc/self/maps").read_text().split()
        own = {name for name in names if name.startswith("/dev/shm/mpich_shm_")}
        Path(f"{dist.get_rank()}.shared").write_text(" ".join(own))
    return dist.get_rank(), dist.get_world_size()


def checks_in(module):
    return {name[6:]: check for name, check in vars(module).items() if name.startswith("check_")}


def run_checks(*modules):
    """In a rank, run each `check_*(rank, size)` of the modules, and list those that pass."""
    rank, size = join()
    with open(f"{rank}.passed", "w") as passed:
        for module in modules:
            for name, check in checks_in(module).items():
                check(rank, size)
                print(name, file=passed, flush=True)
