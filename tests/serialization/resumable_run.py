"""A training run that saves after every step, and resumes if its checkpoint exists.

usage: resumable_run.py CHECKPOINT [DEATH ...]

It is started once for each death and once more to finish, and prints each exit code. The deaths
are counted in events and not in seconds, so they fall at the same places on every machine:

    call:N    killed at the Nth function call or return, counted from the end of the first step
    write:N   killed when N bytes of the second checkpoint have been written
    rename    killed when the second checkpoint is whole, but does not have its name yet
"""

import itertools
import multiprocessing
import os
import random
import signal
import sys

import numpy as np

import lucid
from lucid import nn, optim
from lucid.data import DataLoader, Dataset


class Noisy(Dataset):
    def __len__(self):
        return 40

    def __getitem__(self, index):
        x = lucid.full((4,), index / 40) + lucid.randn(4) + random.random() + np.random.rand()
        return x, index % 3


def train(path, after_first_step):
    lucid.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 16), nn.BatchNorm1d(16), nn.Dropout(), nn.Linear(16, 3))
    optimizer = optim.AdamW(model.parameters(), lr=0.01)
    parts = {
        "model": model,
        "optimizer": optimizer,
        "schedule": optim.lr_scheduler.MultiStepLR(optimizer, [7, 19]),
        "loader": DataLoader(Noisy(), batch_size=4, shuffle=True, num_workers=2),
    }
    first_epoch = 0
    if os.path.exists(path):
        state = lucid.load(path)
        for name, part in parts.items():
            part.load_state_dict(state[name])
        lucid.set_rng_state(state["rng"])
        first_epoch = state["epoch"]
    for epoch in range(first_epoch, 3):
        for x, y in parts["loader"]:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
            parts["schedule"].step()
            state = {name: part.state_dict() for name, part in parts.items()}
            lucid.save(state | {"epoch": epoch, "rng": lucid.get_rng_state()}, path)
            while after_first_step:
                arrange(after_first_step.pop())


def arrange(death):
    kind, _, number = death.partition(":")
    run = os.getpid()

    def die(*ignored):
        os.kill(run, signal.SIGKILL)

    if kind == "call":
        events = itertools.count()
        sys.setprofile(lambda *_: os.getpid() == run and next(events) == int(number) and die())
    elif kind == "write":
        import resource

        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(number), int(number)))
    else:
        os.replace = die


if __name__ == "__main__":
    for deaths in [*([death] for death in sys.argv[2:]), []]:
        run = multiprocessing.get_context("fork").Process(target=train, args=(sys.argv[1], deaths))
        run.start()
        run.join()
        print(run.exitcode, flush=True)
