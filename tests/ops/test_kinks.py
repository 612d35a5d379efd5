"""Gradients at ties, zeros and repeats, and through shared memory."""

import numpy as np
from checking import check, wide_leaf

import lucid


def test_tied_maxima_share_the_gradient():
    """Ties: equal maxima must not each receive the whole gradient."""
    x = wide_leaf([[4.0, 1.0, 4.0], [2.0, 4.0, 4.0]])
    check(lucid.autograd.grad(x.max(), [x])[0], [[0.25, 0, 0.25], [0, 0.25, 0.25]])
    check(lucid.autograd.grad(x.amax(dim=1).sum(), [x])[0], [[0.5, 0, 0.5], [0, 0.5, 0.5]])
    check(lucid.autograd.grad(lucid.maximum(x, x).sum(), [x])[0], np.ones((2, 3)))
    picked = x.max(dim=1).values
    check(lucid.autograd.grad(picked.sum(), [x])[0], [[1, 0, 0], [0, 1, 0]])


def test_broadcast_gradients_have_the_operand_shapes():
    """Broadcasting: a stretched axis is summed for one operand, kept for the other."""
    grid = wide_leaf([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])
    column = wide_leaf([[10.0], [20.0]])
    for total in ((grid * column).sum(), lucid.einsum("ij,ij->", grid, column)):
        grid_grad, column_grad = lucid.autograd.grad(total, [grid, column])
        check(grid_grad, [[10, 10, 10], [20, 20, 20]])
        check(column_grad, [[6], [15]])


def test_repeated_indices_add_their_gradients():
    """Duplicate indices: every read of an element contributes, not only the last."""
    x = wide_leaf([5.0, 6.0, 7.0])
    weights = lucid.tensor([1.0, 10.0, 100.0, 1000.0], dtype=lucid.float64)
    index = lucid.tensor([2, 0, 2, 2])
    for picked in (x[index], x[[2, 0, -1, 2]], x.gather(0, index)):
        check(lucid.autograd.grad((picked * weights).sum(), [x])[0], [10, 0, 1101])


def test_grad_buffers_are_not_shared():
    """Aliasing: a .grad must not be a view of another .grad or of the seed."""
    a, b = wide_leaf(np.zeros((2, 2))), wide_leaf(np.zeros((2, 2)))
    seed = lucid.tensor([1.0, 2.0, 3.0, 4.0], dtype=lucid.float64)
    for _ in range(2):
        (a.reshape(4) + b.reshape(4)).backward(seed)
    check(a.grad, [[2, 4], [6, 8]])
    check(b.grad, [[2, 4], [6, 8]])
    check(seed, [1, 2, 3, 4])


def test_write_through_a_view_reaches_base_and_siblings():
    """Views: an in-place write changes the values and history of every alias."""
    x, scale = wide_leaf([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]), wide_leaf(3.0)
    base = x.clone()
    column = base[:, 1]
    base[0].mul_(scale)
    check(base, [[3, 6, 9], [4, 5, 6]])
    check(column, [6, 5])
    (base.sum() + 10 * column.sum()).backward()
    check(x.grad, [[3, 33, 3], [1, 11, 1]])
    check(scale.grad, 26)


def test_power_with_a_zero_base():
    """Singular points: log(0) and 0**-1 must not leak NaN into the gradient of pow."""
    base, exponent = wide_leaf([0.0, 0.0, 0.0, 3.0]), wide_leaf([0.0, 1.0, 2.5, 2.0])
    result = base**exponent
    result.sum().backward()
    check(result, [1, 0, 0, 9])
    check(base.grad, [0, 1, 0, 6])
    check(exponent.grad, [0, 0, 0, 9 * np.log(3)])
    check(lucid.autograd.grad((base**0).sum(), [base])[0], [0, 0, 0, 0])


def test_norm_of_a_zero_vector():
    """Singular points: the norm of a zero vector has gradient zero, not NaN."""
    x = wide_leaf([[0.0, 0.0], [-3.0, 4.0]])
    x.norm(dim=1).sum().backward()
    check(x.grad, [[0, 0], [-0.6, 0.8]])


def test_gradient_penalty_through_batch_norm():
    """Double backward: batch statistics depend on the input and are not constants."""
    data, weights = np.random.default_rng(0).normal(size=(2, 5, 2))

    def penalty(values):
        std = np.sqrt(values.var(axis=0) + 1e-5)
        unit = (values - values.mean(axis=0)) / std
        slope = weights - weights.mean(axis=0) - unit * (weights * unit).mean(axis=0)
        return ((slope / std) ** 2).sum()

    steps = 1e-6 * np.eye(data.size).reshape(-1, *data.shape)
    expected = [(penalty(data + h) - penalty(data - h)) / 2e-6 for h in steps]

    x = wide_leaf(data)
    y = lucid.nn.functional.batch_norm(x, None, None, training=True)
    (slope,) = lucid.autograd.grad((y * lucid.tensor(weights)).sum(), [x], create_graph=True)
    (slope**2).sum().backward()
    check(x.grad, np.reshape(expected, data.shape), rtol=1e-5, atol=1e-6)
