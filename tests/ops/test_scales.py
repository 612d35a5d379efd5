"""float32 against float64 on the same inputs, across float32's range and far from the origin.

Where a result and its gradients fit, no intermediate may overflow, underflow or cancel. An error is
excused only as far as rounding the inputs could explain it.
"""

import numpy as np
import pytest
from ops import arrangement, elementwise, reductions
from ops.rows import as_tuple, real

import lucid
from lucid import linalg
from lucid.nn import functional as F

SINGLE = np.finfo(np.float32)
#: Scales and shifts.
CHANGES = [(10.0**power, 0) for power in (-36, -25, -21, -12, 12, 25, 36)] + [(1, 1e3), (1e-3, 1)]
X, WIDE, TALL, SQUARE = real(4, 6), real(2, 3, 5), real(2, 5, 3), real(3, 3)
POSITIVE = real(3, 3, change=lambda a: (a @ a.T + np.eye(3)) / 8)
IMAGES, MANY = real(2, 4, 3, 3), real(30, 3)


def symmetric(a):
    return a / 2 + a.mT / 2


def columns(vectors):
    """Hide the signs of unit vectors."""
    return vectors * vectors[..., :1, :]


OTHERS = {
    "var": (lambda x: x.var(1), X),
    "std": (lambda x: (x.std(), x.std(0, correction=0)), X),
    "std_mean": (lambda x: lucid.std_mean(x, 1), X),
    "complex std": (lambda x, y: lucid.complex(x, y).std(1), X, X),
    "cov": (lambda x: x.cov(), X),
    "corrcoef": (lambda x: x.corrcoef(), X),
    "quantile": (lambda x: x.quantile(0.3, 1), X),
    **{f"norm {p}": (lambda x, p=p: x.norm(p, 1), X) for p in (2, 1, 3, 0.5, -1, -2)},
    "complex norm": (lambda x, y: lucid.complex(x, y).norm(dim=1), X, X),
    "complex abs": (lambda x, y: lucid.complex(x, y).abs(), X, X),
    "complex angle": (lambda x, y: lucid.complex(x, y).angle(), X, X),
    "complex sgn": (lambda x, y: lucid.complex(x, y).sgn().real, X, X),
    "complex quotient": (lambda x, y: (lucid.complex(x, y) / lucid.complex(y, -y)).real, X, X),
    "dist": (lucid.dist, X, X),
    "renorm": (lambda x: x.renorm(2, 0, 1.5), X),
    "cdist": (lucid.cdist, X, X),
    "cdist 3": (lambda x, y: lucid.cdist(x, y, 3), X, X),
    "cdist of many": (lucid.cdist, MANY, MANY),
    "cdist of wide rows": (lucid.cdist, real(26, 33), real(3, 33)),
    "pdist": (F.pdist, X),
    "pairwise_distance": (lambda x, y: F.pairwise_distance(x, y, eps=0), X, X),
    "cosine_similarity": (lambda x, y: F.cosine_similarity(x, y, eps=0), X, X),
    "cosine_embedding_loss": (lambda x, y: F.cosine_embedding_loss(x, y, x.new_ones(4)), X, X),
    "triplet_margin_loss": (lambda *x: F.triplet_margin_loss(*x, eps=0), X, X, X),
    "normalize": (lambda x: F.normalize(x, eps=0), X),
    "layer_norm": (lambda x: F.layer_norm(x, (6,)), X),
    "rms_norm": (lambda x: F.rms_norm(x, (6,), eps=1e-6), X),
    "group_norm": (lambda x: F.group_norm(x, 2), IMAGES),
    "instance_norm": (F.instance_norm, IMAGES),
    "batch_norm": (lambda x: F.batch_norm(x, None, None, training=True), IMAGES),
    "local_response_norm": (lambda x: F.local_response_norm(x, 2), IMAGES),
    "lp_pool": (lambda x: F.lp_pool2d(x, 2, 2), IMAGES),
    "avg_pool": (lambda x: (F.avg_pool2d(x, 2), F.adaptive_avg_pool2d(x, 1)), IMAGES),
    "mse_loss": (F.mse_loss, X, X),
    "l1_loss": (F.l1_loss, X, X),
    "huber_loss": (lambda x, y: (F.huber_loss(x, y), F.smooth_l1_loss(x, y)), X, X),
    "gaussian_nll_loss": (lambda x, y, v: F.gaussian_nll_loss(x, y, v.abs(), eps=0), X, X, X),
    "matrix_norm": (lambda a: [linalg.matrix_norm(a, p) for p in ("fro", "nuc", 2, 1)], TALL),
    "cond": (lambda a: (linalg.cond(a), linalg.cond(a, "fro")), SQUARE),
    "det": (linalg.det, SQUARE),
    "slogdet": (lambda a: linalg.slogdet(a)[1], SQUARE),
    "inv": (linalg.inv, SQUARE),
    "solve": (linalg.solve, SQUARE, SQUARE),
    "solve_triangular": (lambda a, b: linalg.solve_triangular(a, b, upper=True), POSITIVE, SQUARE),
    "cholesky": (lambda a: linalg.cholesky(symmetric(a)), POSITIVE),
    "cholesky_solve": (lambda b, a: lucid.cholesky_solve(b, a), SQUARE, POSITIVE),
    "cholesky_inverse": (lucid.cholesky_inverse, POSITIVE),
    "lu": (lambda a: linalg.lu(a)[1:], TALL),
    "wide lu": (lambda a: linalg.lu(a)[1:], WIDE),
    "qr": (linalg.qr, TALL),
    "wide qr": (linalg.qr, WIDE),
    "pinv": (linalg.pinv, TALL),
    "wide pinv": (linalg.pinv, WIDE),
    "lstsq": (lambda a, b: linalg.lstsq(a, b).solution, TALL, TALL),
    "svdvals": (linalg.svdvals, TALL),
    "svd U": (lambda a: columns(linalg.svd(a, full_matrices=False).U), TALL),
    "svd Vh": (lambda a: columns(linalg.svd(a, full_matrices=False).Vh.mT), WIDE),
    "eigh": (lambda a: columns(linalg.eigh(symmetric(a))[1]), SQUARE),
    "eigvalsh": (lambda a: linalg.eigvalsh(symmetric(a)), SQUARE),
    "eigvals": (lambda a: linalg.eigvals(a).abs().sum(), SQUARE),
}
#: Tiny inputs put these at the edge of a bin, and outside the domain.
AT_AN_EDGE = {"histc", "mvlgamma"}
#: On the GPU these are MLX's fused kernels, whose documented range ends at 1e12.
FUSED = {"layer_norm", "rms_norm", "group_norm", "instance_norm", "batch_norm"}
CASES = {name: [(function, inputs)] for name, (function, *inputs) in OTHERS.items()}
for row in elementwise.ROWS + reductions.ROWS + arrangement.ROWS:
    if any(given.kind == "real" for given in row.inputs) and row.name not in AT_AN_EDGE:
        CASES.setdefault(row.name, []).append((row.call, row.inputs))


def outcome(function, arrays, dtype, device="cpu"):
    """Return the real results, then the gradients of each."""
    tensors = [
        lucid.tensor(a, dtype=dtype, device=device, requires_grad=True)
        if a.dtype.kind == "f"
        else lucid.tensor(a, device=device)
        for a in arrays
    ]
    found = []
    for y in as_tuple(function(*tensors)):
        if y.is_floating_point():
            found.append([y])
        if y.is_floating_point() and y.requires_grad:
            seed = lucid.arange(1, y.numel() + 1).cos().reshape(y.shape).to(y)
            leaves = [x for x in tensors if x.requires_grad]
            grads = lucid.autograd.grad(y, leaves, seed, retain_graph=True, materialize_grads=True)
            found[-1] += grads
    return [[x.detach().cpu().double().numpy() for x in group] for group in found]


def faults(function, arrays, rng, device):
    def exact(jitter):
        moved = [
            a * (1 + jitter * rng.uniform(-1, 1, a.shape)) if a.dtype.kind == "f" else a
            for a in arrays
        ]
        return outcome(function, [*map(np.asarray, moved)], lucid.float64)

    try:
        wanted, *nearby = (exact(jitter) for jitter in (0, *[4 * float(SINGLE.eps)] * 3))
    except (RuntimeError, ValueError):  # the change has left the function's domain
        return
    for place, group in enumerate(outcome(function, arrays, lucid.float32, device)):
        for order, got in enumerate(group):
            right = wanted[place][order]
            if got.shape != right.shape or not (abs(right) < SINGLE.max / 4).all():
                break
            others = [n[place][order] for n in nearby if n[place][order].shape == right.shape]
            spread = max([abs(other - right).max(initial=0) for other in others], default=np.inf)
            allowed = 1e-4 * abs(right).max(initial=0) + 8 * spread + 16 * SINGLE.tiny
            if np.isfinite(allowed) and not (abs(got - right) <= allowed).all():
                error = abs(got - right).max() / abs(right).max()
                yield f"{'gradient' if order else 'value'} is off by {error:.1e}"
                break
            if not order and abs(right).max(initial=0) < SINGLE.tiny and right.any():
                break


@pytest.mark.parametrize("name", CASES)
def test_float32_follows_float64(name, device, rng):
    found = []
    for function, inputs in CASES[name][:2]:
        for scale, shift in CHANGES:
            scale = min(scale, 1e12) if device == "gpu" and name in FUSED else scale
            drawn = [given.draw(rng) for given in inputs]
            with np.errstate(all="ignore"):
                arrays = [
                    np.asarray(a * scale + shift, np.float32).astype(np.float64)
                    if a.dtype.kind == "f"
                    else a
                    for a in drawn
                ]
                found += [
                    f"x{scale:g}+{shift:g} {f}" for f in faults(function, arrays, rng, device)
                ]
    assert not found, "; ".join(found)
