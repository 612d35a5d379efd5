"""A training run that saves after every step, and resumes if its checkpoint exists."""

import os
import random
import sys

import numpy as np

import lucid
from lucid import nn


class Noisy(lucid.data.Dataset):
    def __len__(self):
        return 40

    def __getitem__(self, index):
        x = lucid.full((4,), index / 40) + lucid.randn(4) + random.random() + np.random.rand()
        return x, index % 3


def main(path):
    lucid.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 16), nn.BatchNorm1d(16), nn.Dropout(), nn.Linear(16, 3))
    optimizer = lucid.optim.AdamW(model.parameters(), lr=0.01)
    parts = {
        "model": model,
        "optimizer": optimizer,
        "schedule": lucid.optim.lr_scheduler.MultiStepLR(optimizer, [7, 19]),
        "loader": lucid.data.DataLoader(Noisy(), batch_size=4, shuffle=True, num_workers=2),
    }
    first_epoch = 0
    if os.path.exists(path):
        state = lucid.load(path)
        for name, part in parts.items():
            part.load_state_dict(state[name])
        lucid.set_rng_state(state["rng"])
        first_epoch = state["epoch"]
    ballast = lucid.zeros(250_000)  # so that most of the time is spent in mid-save
    for epoch in range(first_epoch, 3):
        for x, y in parts["loader"]:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
            parts["schedule"].step()
            state = {name: part.state_dict() for name, part in parts.items()}
            state |= {"epoch": epoch, "rng": lucid.get_rng_state(), "ballast": ballast}
            print("saving", flush=True)
            lucid.save(state, path)


if __name__ == "__main__":
    main(sys.argv[1])
