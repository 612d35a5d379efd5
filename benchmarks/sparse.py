#!/usr/bin/env python
"""Time a graph's sparse product with its backward beside PyTorch's.

A "fixed" matrix is made once. A "learned" one is made at each step from values that get gradients.
"""

import itertools
import warnings

import numpy as np
from workers import Worker, in_turns, parser_for, print_ratio

NODES = 20_000
#: "edges" is COO in no order, as an edge list gives it.
CASES = list(itertools.product(["fixed", "learned"], ["coo", "csr", "edges"], [10, 50], [16, 128]))


def prepare(session, kind, layout, neighbours, features):
    """Set up one step, and return the gradients that it gives."""
    warnings.filterwarnings("ignore", "Sparse")
    lib, rng, size = session.library, np.random.default_rng(0), (NODES, NODES)
    places = np.unique(rng.integers(NODES**2, size=NODES * neighbours))
    rows, columns = np.divmod(rng.permutation(places) if layout == "edges" else places, NODES)
    values, x, seed = (
        lib.tensor(rng.standard_normal(shape, np.float32))
        for shape in (len(rows), (NODES, features), (NODES, features))
    )
    inputs = [t.requires_grad_() for t in ([x, values] if kind == "learned" else [x])]
    pairs = lib.tensor(np.stack([rows, columns]))
    starts = lib.tensor(np.append(0, np.bincount(rows, minlength=NODES).cumsum()))

    def matrix():
        if layout == "csr":
            return lib.sparse_csr_tensor(starts, pairs[1], values, size)
        return lib.sparse_coo_tensor(pairs, values, size, is_coalesced=layout == "coo")

    fixed = matrix() if kind == "fixed" else None

    def step():
        product = lib.sparse.mm(matrix() if fixed is None else fixed, x)
        return lib.autograd.grad(product, inputs, seed)

    session.work = step
    return [grad.numpy() for grad in step()]


def main():
    parser = parser_for(__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="time the cases that hold this")
    pattern = parser.parse_args().pattern
    with Worker("lucid") as ours, Worker("torch") as theirs:
        for case in CASES:
            name = "{} {}, {} neighbours, {} features".format(*case)
            if pattern in name:
                for a, b in zip(ours.run(prepare, *case), theirs.run(prepare, *case), strict=True):
                    np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-4, err_msg=name)
                print_ratio(name, *in_turns([ours, theirs], 3, 0.3))


if __name__ == "__main__":
    main()
