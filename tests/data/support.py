"""Data sets that a spawned worker can import."""

import os
import random

import numpy as np

import lucid
from lucid.data import Dataset, IterableDataset, get_worker_info


class Calling(Dataset):
    def __init__(self, function, length=12):
        self.function, self.length = function, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.function(index)


def draws(index):
    return np.array([index, lucid.rand(()).item(), random.random(), np.random.rand()])


def process_id(index):
    return os.getpid()


class Stream(IterableDataset):
    """Worker 0 gives 0 to 2, and worker 1 gives 100 to 108, each with a random fraction."""

    def __iter__(self):
        worker = get_worker_info()
        numbers = range(100, 109) if worker and worker.id else range(3 if worker else 12)
        return (number + random.random() / 2 for number in numbers)


def listed(batches):
    return [batch.tolist() for batch in batches]
