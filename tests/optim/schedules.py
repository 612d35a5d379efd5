"""The schedules that the unit and parity tests share, each built from a `lr_scheduler` module."""


def warm_up_then(S, o, later):
    return S.SequentialLR(o, [S.LinearLR(o, 0.25, total_iters=3), later], [3])


def chained(S, o):
    return S.ChainedScheduler([S.ConstantLR(o, 0.5, 2), S.ExponentialLR(o, 0.5)])


# name: (builder, the first rates for a base rate of 1)
SCHEDULES = {
    "lambda": (lambda S, o: S.LambdaLR(o, lambda t: 1 / (1 + t)), [1, 1 / 2, 1 / 3]),
    "multiplicative": (lambda S, o: S.MultiplicativeLR(o, lambda t: 1 / t), [1, 1, 1 / 2, 1 / 6]),
    "step": (lambda S, o: S.StepLR(o, 2, 0.5), [1, 1, 0.5, 0.5, 0.25]),
    "multi-step": (lambda S, o: S.MultiStepLR(o, [1, 3, 3], 0.5), [1, 0.5, 0.5, 0.125, 0.125]),
    "constant": (lambda S, o: S.ConstantLR(o, 0.25, 2), [0.25, 0.25, 1, 1]),
    "linear": (lambda S, o: S.LinearLR(o, 1, 0, 4), [1, 0.75, 0.5, 0.25, 0, 0]),
    "exponential": (lambda S, o: S.ExponentialLR(o, 0.5), [1, 0.5, 0.25]),
    "polynomial": (lambda S, o: S.PolynomialLR(o, 2, 2), [1, 0.25, 0, 0]),
    "cosine": (lambda S, o: S.CosineAnnealingLR(o, 2, 0.2), [1, 0.6, 0.2, 0.6, 1]),
    "restarts": (lambda S, o: S.CosineAnnealingWarmRestarts(o, 1, 2), [1, 1, 0.5, 1]),
    "cyclic": (lambda S, o: S.CyclicLR(o, 1, 3, 2, 1, "triangular2"), [1, 2, 3, 1, 1.5, 2]),
    "cyclic-exp": (lambda S, o: S.CyclicLR(o, 0, [2, 3], 2, mode="exp_range", gamma=0.5), [0, 0.5]),
    "cyclic-custom": (lambda S, o: S.CyclicLR(o, 0, 1, 1, scale_fn=lambda c: c), [0, 1, 0, 2]),
    "one-cycle": (lambda S, o: S.OneCycleLR(o, 2, 30, pct_start=0.1, div_factor=2), [1, 1.5, 2]),
    "three-phase": (
        lambda S, o: S.OneCycleLR(o, 25, None, 3, 10, 0.1, "linear", three_phase=True),
        [1, 13, 25, 13, 1],
    ),
    "chained": (chained, [0.5, 0.25, 0.25, 0.125]),
    "sequential": (
        lambda S, o: warm_up_then(S, o, S.ConstantLR(o, 0.5, 1)),
        [0.25, 0.5, 0.75, 0.5, 1],
    ),
    "warm-cosine": (
        lambda S, o: warm_up_then(S, o, S.CosineAnnealingLR(o, 2)),
        [0.25, 0.5, 0.75, 1, 0.5, 0],
    ),
    "plateau": (
        lambda S, o: S.ReduceLROnPlateau(o, factor=0.5, patience=1, cooldown=1, min_lr=0.2),
        [1, 1, 1, 0.5, 0.5, 0.5, 0.25, 0.25, 0.25, 0.2],
    ),
}


def start(lib, name, optimizer="SGD"):
    """Return a scheduler over two groups, whose rates are 1 and 2."""
    groups = [{"params": [lib.zeros(1, requires_grad=True)], "lr": lr} for lr in (1.0, 2.0)]
    return SCHEDULES[name][0](lib.optim.lr_scheduler, getattr(lib.optim, optimizer)(groups))


def run(scheduler, steps):
    """Return, for each step, the two rates and the momentum."""
    rows, optimizer = [], scheduler.optimizer
    for _ in range(steps):
        groups = optimizer.param_groups
        assert scheduler.get_last_lr() == [group["lr"] for group in groups]
        momentum = groups[0]["betas"][0] if "betas" in groups[0] else groups[0]["momentum"]
        rows.append([*scheduler.get_last_lr(), momentum])
        optimizer.step()
        scheduler.step(*[1.0] if hasattr(scheduler, "patience") else [])
    return rows
