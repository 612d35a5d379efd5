"""The gradients of products, which divide by nothing, written over any `xp`."""

from lucid._backend.types import Array, Namespace


def _product_of_others(xp: Namespace, x: Array) -> Array:
    """For each row, the product of the other rows: by halving, so that zeros need no care."""
    count = x.shape[0]
    if count <= 1:
        return xp.ones_like(x)
    if count % 2:
        return _product_of_others(xp, xp.concat([x, xp.ones_like(x[:1])]))[:count]
    first, second = x[: count // 2], x[count // 2 :]
    rest = _product_of_others(xp, xp.multiply(first, second))
    return xp.concat([xp.multiply(rest, second), xp.multiply(rest, first)])


def discounted_tails(xp: Namespace, terms: Array, factors: Array) -> Array:
    """Solve `s[i] = terms[i] + factors[i] * s[i + 1]` along axis 0, doubling the reach each step.

    `factors` has one row fewer than `terms`. Nothing is divided, so zeros need no care.
    """
    reach = 1
    while reach < terms.shape[0]:
        terms = xp.concat(
            [xp.add(terms[:-reach], xp.multiply(factors, terms[reach:])), terms[-reach:]]
        )
        factors = xp.multiply(factors[:-reach], factors[reach:])
        reach *= 2
    return terms


def product_slopes(xp: Namespace, x: Array, axis: int) -> Array:
    """Return the gradient of the product along an axis."""
    return xp.moveaxis(_product_of_others(xp, xp.moveaxis(x, axis, 0)), 0, axis)


def running_product_slopes(xp: Namespace, grad: Array, x: Array, out: Array, axis: int) -> Array:
    """Return the gradient of `x`, given that of its running products `out`."""
    grad, x, out = (xp.moveaxis(array, axis, 0) for array in (grad, x, out))
    before = xp.concat([xp.ones_like(out[:1]), out[:-1]])
    return xp.moveaxis(before * discounted_tails(xp, grad, x[1:]), 0, axis)
