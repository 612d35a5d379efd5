#!/usr/bin/env python
"""Time `vmap`, `jacfwd` and `hessian` beside `torch.func`."""

import numpy as np
from workers import Worker, in_turns, parser_for, print_ratio


def data(lib, *shape):
    return lib.tensor(np.random.default_rng(0).standard_normal(shape, np.float32))


def per_sample(lib, model, xs, loss):
    weights = {name: w.detach() for name, w in model.named_parameters()}
    targets = lib.arange(len(xs)) % 10

    def of_one(weights, x, target):
        return loss(lib.func.functional_call(model, weights, (x[None],)), target[None])

    return lambda: lib.func.vmap(lib.func.grad(of_one), (None, 0, 0))(weights, xs, targets)


def mlp(nn, width):
    return nn.Sequential(
        nn.Linear(64, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 10)
    )


def per_sample_mlp(lib):
    return per_sample(lib, mlp(lib.nn, 128), data(lib, 128, 64), lib.nn.functional.cross_entropy)


def per_sample_cnn(lib):
    nn = lib.nn
    model = nn.Sequential(
        nn.Conv2d(1, 16, 3),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3),
        nn.ReLU(),
        nn.MaxPool2d(4),
        nn.Flatten(),
        nn.Linear(1152, 10),
    )
    return per_sample(lib, model, data(lib, 64, 1, 28, 28), nn.functional.cross_entropy)


def per_sample_transformer(lib):
    block = lib.nn.TransformerEncoderLayer(64, 4, 256, 0.0, batch_first=True)
    return per_sample(lib, block, data(lib, 32, 32, 64), lambda y, _: y.square().mean())


def hessian_of_400(lib):
    x, y, theta = data(lib, 64, 19), data(lib, 64), data(lib, 400) * 0.2

    def loss(theta):
        return ((x @ theta[:380].reshape(19, 20)).tanh() @ theta[380:] - y).square().mean()

    return lambda: lib.func.hessian(loss)(theta)


def jacfwd_2000_by_5(lib):
    t, y, p = lib.linspace(0, 5, 2000), data(lib, 2000), data(lib, 5)

    def residuals(p):
        return p[0] * (-p[1] * t).exp() * (p[2] * t + p[3]).sin() + p[4] - y

    return lambda: lib.func.jacfwd(residuals)(p)


def ensemble_of_16(lib):
    models = [mlp(lib.nn, 64) for _ in range(16)]
    (weights, _), x = lib.func.stack_module_state(models), data(lib, 128, 64)
    targets = lib.arange(128) % 10

    def loss(weights):
        return lib.nn.functional.cross_entropy(
            lib.func.functional_call(models[0], weights, (x,)), targets
        )

    return lambda: lib.autograd.grad(lib.func.vmap(loss)(weights).sum(), list(weights.values()))


CASES = [
    per_sample_mlp,
    per_sample_cnn,
    per_sample_transformer,
    hessian_of_400,
    jacfwd_2000_by_5,
    ensemble_of_16,
]


def prepare(session, place):
    session.work = CASES[place](session.library)


def main():
    parser = parser_for(__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="time the cases that hold this")
    pattern = parser.parse_args().pattern
    with Worker("lucid") as ours, Worker("torch") as theirs:
        for place, case in enumerate(CASES):
            if pattern in case.__name__:
                for worker in (ours, theirs):
                    worker.run(prepare, place)
                print_ratio(case.__name__, *in_turns([ours, theirs], 5, 0.3))


if __name__ == "__main__":
    main()
