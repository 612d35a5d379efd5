#!/usr/bin/env python
"""Time training steps beside PyTorch at sizes that the kernels were not tuned on.

python sizes.py                     # all of them; fails if Lucid is slower on any
python sizes.py cnn mlp:width=77    # those of one workload, and one more
"""

import sys

from workers import Worker, in_turns, load, parser_for, print_ratio, require_agreement

#: Odd widths, batch 1, wider convolution kernels, and ten times the batch.
SIZES = {
    "tiny_ops": ["size=1", "size=83", "size=8000"],
    "pinn": ["width=37", "points=1", "points=2560"],
    "mlp": ["width=333,batch=77", "batch=1", "batch=1280"],
    "cnn": ["width=19,batch=50", "batch=1", "kernel=5", "batch=640"],
    "resnet": ["width=21,batch=13,side=27", "batch=1", "batch=320"],
    "gpt": ["width=99,heads=3,length=77,batch=5", "batch=1", "batch=80"],
    "lstm": ["width=131,length=35,batch=19", "batch=1", "batch=320"],
    "recommender": ["width=37,batch=1001", "batch=1", "batch=40960"],
}


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("specs", nargs="*", default=list(SIZES), help="NAME or NAME:size=N,...")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.2, help="timed seconds in each round")
    args = parser.parse_args()
    specs = []
    for spec in args.specs:
        specs += [f"{spec}:{sizes}" for sizes in SIZES[spec]] if spec in SIZES else [spec]
    ratios = []
    with Worker("lucid") as ours, Worker("torch") as theirs:
        for spec in specs:
            require_agreement(spec, ours.run(load, spec), theirs.run(load, spec))
            ratios.append(print_ratio(spec, *in_turns([ours, theirs], args.rounds, args.seconds)))
    return int(min(ratios) < 1)


if __name__ == "__main__":
    sys.exit(main())
