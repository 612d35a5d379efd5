"""The arithmetic of each optimizer, written once for NumPy and MLX.

A rule is a named tuple of one step's coefficients. Its `apply` takes a parameter `p`, its
gradient `g` and its state arrays, changes none of them, and returns the new `p` and state.
On the GPU the `float` fields become arrays, so that new values need no new compilation: a rule
may branch only on its other fields. The C++ kernels read the fields in the order given here.
"""

import math
from typing import NamedTuple

from lucid._backend.types import Array, Namespace

Arrays = tuple[Array, ...]


class Decay(NamedTuple):
    """What happens to the parameter and its gradient before any rule sees them."""

    maximize: bool
    coupled: bool  # `amount * p` joins the gradient
    decoupled: bool  # `p` is multiplied by `amount`
    amount: float

    def apply(self, p: Array, g: Array) -> tuple[Array, Array]:
        if self.maximize:
            g = -g
        if self.coupled:
            g = g + self.amount * p
        return (p * self.amount if self.decoupled else p), g


class Sgd(NamedTuple):
    lr: float
    momentum: float
    intake: float  # 1 - dampening
    nesterov: bool

    def apply(self, xp: Namespace, p: Array, g: Array, *state: Array) -> Arrays:
        if not state:
            return (p - self.lr * g,)
        velocity = self.momentum * state[0] + self.intake * g
        direction = g + self.momentum * velocity if self.nesterov else velocity
        return p - self.lr * direction, velocity


class Adam(NamedTuple):
    """Adam, AdamW, NAdam and RAdam, which differ only in these coefficients."""

    mean_intake: float  # 1 - beta1
    beta2: float
    square_intake: float  # 1 - beta2, rounded on its own because beta2 is so close to 1
    mean_lr: float
    root_scale: float
    eps: float
    nesterov: bool = False
    grad_lr: float = 0.0

    def apply(self, xp: Namespace, p: Array, g: Array, *state: Array) -> Arrays:
        mean = state[0] + self.mean_intake * (g - state[0])
        squares = [self.beta2 * state[1] + self.square_intake * g * g]
        if len(state) == 3:  # AMSGrad divides by the running maximum
            squares.append(xp.maximum(state[2], squares[0]))
        move = self.mean_lr * mean
        if self.nesterov:
            move = move + self.grad_lr * g
        return p - move / (xp.sqrt(squares[-1]) * self.root_scale + self.eps), mean, *squares


class Adamax(NamedTuple):
    lr: float
    mean_intake: float
    beta2: float
    eps: float

    def apply(self, xp: Namespace, p: Array, g: Array, mean: Array, peak: Array) -> Arrays:
        mean = mean + self.mean_intake * (g - mean)
        peak = xp.maximum(self.beta2 * peak, xp.abs(g) + self.eps)
        return p - self.lr * mean / peak, mean, peak


class RmsProp(NamedTuple):
    """RMSprop, and Adagrad as the case `alpha = intake = 1`."""

    lr: float
    alpha: float
    intake: float
    eps: float
    momentum: float = 0.0
    has_momentum: bool = False
    centered: bool = False

    def apply(self, xp: Namespace, p: Array, g: Array, *state: Array) -> Arrays:
        variance = square = self.alpha * state[0] + self.intake * g * g
        means = []
        if self.centered:
            means.append(mean := state[-1] + self.intake * (g - state[-1]))
            variance = xp.maximum(square - mean * mean, 0)  # rounding can make it negative
        direction = g / (xp.sqrt(variance) + self.eps)
        if not self.has_momentum:
            return p - self.lr * direction, square, *means
        velocity = self.momentum * state[1] + direction
        return p - self.lr * velocity, square, velocity, *means


class Adadelta(NamedTuple):
    lr: float
    rho: float
    intake: float
    eps: float

    def apply(self, xp: Namespace, p: Array, g: Array, square: Array, moved: Array) -> Arrays:
        square = self.rho * square + self.intake * g * g
        delta = xp.sqrt((moved + self.eps) / (square + self.eps)) * g
        return p - self.lr * delta, square, self.rho * moved + self.intake * delta * delta


class Asgd(NamedTuple):
    eta: float
    shrink: float
    mu: float
    averaging: bool

    def apply(self, xp: Namespace, p: Array, g: Array, average: Array) -> Arrays:
        p = p * self.shrink - self.eta * g
        return p, (average + self.mu * (p - average) if self.averaging else p)


class Rprop(NamedTuple):
    shrink: float
    grow: float
    smallest: float
    largest: float

    def apply(self, xp: Namespace, p: Array, g: Array, previous: Array, size: Array) -> Arrays:
        agreement = xp.sign(g) * xp.sign(previous)
        size = xp.where(agreement < 0, size * self.shrink, size)
        size = xp.where(agreement > 0, size * self.grow, size)
        size = xp.clip(size, self.smallest, self.largest)
        g = xp.where(agreement < 0, xp.zeros_like(g), g)
        return p - xp.sign(g) * size, g, size


class Muon(NamedTuple):
    lr: float
    momentum: float
    eps: float
    nesterov: bool
    polynomial: tuple[float, ...]
    iterations: int
    match_adamw: bool

    def apply(self, xp: Namespace, p: Array, g: Array, mean: Array) -> Arrays:
        mean = g + self.momentum * (mean - g)
        x = g + self.momentum * (mean - g) if self.nesterov else mean
        rows, columns = x.shape
        x = x.T if rows > columns else x
        # Newton-Schulz iteration, which brings every singular value near 1.
        x = x / xp.maximum(xp.sqrt(xp.sum(x * x)), self.eps)
        a, b, c = self.polynomial
        for _ in range(self.iterations):
            gram = xp.matmul(x, x.T)
            x = a * x + xp.matmul(b * gram + c * xp.matmul(gram, gram), x)
        x = x.T if rows > columns else x
        gain = 0.04 * max(rows, columns) if self.match_adamw else max(1, rows / columns)
        return p - self.lr * math.sqrt(gain) * x, mean


class Adafactor(NamedTuple):
    relative_lr: float
    intake: float
    floor: float
    least_scale: float
    clip: float
    shrink: float

    def apply(self, xp: Namespace, p: Array, g: Array, *state: Array) -> Arrays:
        square = g * g
        if p.ndim > 1:
            rows = state[0] + self.intake * (xp.mean(square, -1, True) - state[0])
            columns = state[1] + self.intake * (xp.mean(square, -2, True) - state[1])
            variance = rows * columns / xp.maximum(xp.mean(rows, -2, True), self.floor)
            state = (rows, columns)
        else:
            variance = state[0] + self.intake * (square - state[0])
            state = (variance,)
        direction = g / xp.sqrt(xp.maximum(variance, self.floor * self.floor))
        excess = xp.maximum(xp.sqrt(xp.mean(direction * direction)) / self.clip, 1)
        lr = self.relative_lr * xp.maximum(xp.sqrt(xp.mean(p * p)), self.least_scale)
        return p * self.shrink - lr / excess * direction, *state


#: The rules that need a whole parameter at once. The others treat each element by itself.
WHOLE_ARRAY_RULES = (Muon, Adafactor)
