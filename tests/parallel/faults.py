"""Three ranks train and save, until rank 1 meets the fault named on the command line."""

import os
import signal
import sys
import time
from datetime import timedelta

from parallel.launching import join

import lucid
from lucid import distributed as dist
from lucid import nn


def die_while_saving():
    """Be killed once the new checkpoint is written, and before it is known to be whole."""
    os.fsync = lambda descriptor: os.kill(os.getpid(), signal.SIGKILL)


FAULTS = {
    "raise": lambda: 1 / 0,
    "exit": sys.exit,
    "stall": lambda: time.sleep(600),
    "kill": die_while_saving,
    "uneven": dist.barrier,
}


def main(fault):
    if fault in ("exit", "stall", "uneven"):  # which several ranks may report at the same moment
        os.dup2(os.open(f"{os.getpid()}.errors", os.O_WRONLY | os.O_CREAT), 2)
    rank, _ = join()
    model = nn.parallel.DistributedDataParallel(nn.Linear(2, 2))
    for step in range(5):
        if step == 3:
            if fault == "stall":  # only now, so that a slow machine cannot time out before
                dist.barrier()
                dist.destroy_process_group()
                dist.init_process_group(timeout=timedelta(seconds=0.5))
            if rank == 1:
                FAULTS[fault]()
        model(lucid.ones(2)).sum().backward()
        if rank == 1:
            lucid.save({"step": step, "model": model.state_dict()}, "checkpoint")
    print("finished")


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    finally:
        dist.destroy_process_group()
