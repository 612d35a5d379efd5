#!/usr/bin/env python
"""Time `DataLoader` with workers beside PyTorch's, for each batch that a loop takes and reads.

    python loader.py                    # batches of 128 float32 images of 3x224x224, or 77 MB
    python loader.py --batch 32 --side 32 --step-ms 0

`--step-ms` is a wait that stands for a step on another device.
"""

import time

import numpy as np
from workers import Session, Worker, parser_for, print_ratio


class Images:
    def __init__(self, session: Session, side: int, count: int) -> None:
        values = np.random.default_rng(0).random((16, 3, side, side), np.float32)
        self.images, self.count = list(session.library.tensor(values)), count

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> tuple[object, int]:
        return self.images[index % len(self.images)], index


def batch_ms(session: Session, batch: int, side: int, workers: int, step_ms: float) -> float:
    batches = 24
    loader = session.library.utils.data.DataLoader(
        Images(session, side, batch * batches),
        batch,
        num_workers=workers,
        multiprocessing_context="fork",
    )
    start = time.perf_counter()
    for images, _ in loader:
        images.sum().item()
        time.sleep(step_ms / 1e3)
    return 1e3 * (time.perf_counter() - start) / batches


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--side", type=int, default=224)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--step-ms", type=float, nargs="+", default=[0, 50])
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()
    with Worker("lucid") as ours, Worker("torch") as theirs:
        for step_ms in args.step_ms:
            options = args.batch, args.side, args.workers, step_ms
            rounds = [
                [worker.run(batch_ms, *options) for worker in (ours, theirs)]
                for _ in range(args.rounds)
            ]
            print_ratio(f"a batch, with a step of {step_ms:g} ms", *np.min(rounds, axis=0))


if __name__ == "__main__":
    main()
