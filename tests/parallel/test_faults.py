"""A fault in one rank ends the job, names the rank, and leaves the last checkpoint whole."""

import re

import pytest
from parallel.launching import launch

import lucid

NAMED = r"rank 1 of 3 \(process \d+ on \S+\)"
FAULTS = [
    ("raise", rf"division by zero.*{NAMED} raised ZeroDivisionError"),
    ("exit", r"gradient average of 'bias' [^\n]* cannot finish, because rank 1 exited early"),
    ("stall", r"timed out after 0.5 s, waiting for (rank 1,|ranks (0, 1|1, 2),)"),
    ("uneven", r"ranks 0, 2: DistributedDataParallel's gradient average[^\n]*\n  rank 1: barrier"),
    ("kill", rf"{NAMED} was killed"),
]


@pytest.mark.parametrize("fault, message", FAULTS, ids=[row[0] for row in FAULTS])
def test_a_fault_ends_the_job(fault, message, tmp_path):
    # Naming a killed rank depends on the launcher, so that case takes the one that users run.
    launcher = "mpiexec.hydra" if fault == "kill" else "mpiexec.gforker"
    run = launch(3, ["-m", "parallel.faults", fault], tmp_path, launcher)
    said = run.stdout + "".join(path.read_text() for path in tmp_path.glob("*.errors"))
    assert re.search(message, said, re.DOTALL), said
    assert run.returncode != 0 and "finished" not in run.stdout
    assert said.count("was killed") == (fault == "kill")
    saved = lucid.load(tmp_path / "checkpoint")
    assert saved["step"] == 2 and saved["model"]["module.weight"].shape == (2, 2)


def test_a_rank_that_never_connects_is_not_waited_for_beyond_the_timeout(tmp_path):
    script = """if True:
        import os
        from datetime import timedelta
        if os.environ["PMI_RANK"] == "0":
            from lucid.distributed import init_process_group
            init_process_group(timeout=timedelta(seconds=0.5))
    """
    run = launch(2, ["-c", script], tmp_path)
    assert run.returncode != 0 and "in _wait_for_every_rank_to_start" in run.stdout, run.stdout


def test_one_rank_may_work_on_after_the_others_have_left(tmp_path):
    script = """if True:
        import os, time, warnings
        from datetime import timedelta
        from parallel.launching import dist, join
        rank, _ = join()
        warnings.filterwarnings("ignore", ".*use of fork")  # Python 3.12 warns of MPI's threads
        if not os.fork():
            raise SystemExit  # which must not count as the rank's own exit
        dist.barrier(async_op=True)
        dist.destroy_process_group()
        dist.init_process_group(timeout=timedelta(seconds=0.01))
        if rank == 0:
            time.sleep(0.3)
            print("finished")
    """
    run = launch(2, ["-c", script], tmp_path)
    assert (run.returncode, run.stdout) == (0, "finished\n")
