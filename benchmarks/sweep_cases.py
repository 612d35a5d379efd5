"""The calls that `sweep.py` times, and their inputs. `T` is the library, and `F` its functional."""

from collections.abc import Callable

import numpy as np


def _each(pattern: str, names: str) -> list[str]:
    return [pattern.format(name) for name in names.split()]


def _listed(calls: str) -> list[str]:
    return [call.strip() for call in calls.replace("\n", ";").split(";") if call.strip()]


CASES = [
    *_each("T.{}(s)", """abs angle asinh atan ceil cos cosh deg2rad erf erfc exp exp2 expm1 floor
        frac frexp i0 isfinite isinf isnan isneginf isposinf isreal logical_not nan_to_num neg
        rad2deg reciprocal relu round sgn sigmoid sign signbit sin sinc sinh square tan tanh trunc
        bitwise_not clone count_nonzero nonzero argwhere all any sum mean prod max min argmax
        median nanmedian nansum nanmean std var norm trace tril triu fliplr flipud rot90 msort
        zeros_like ones_like rand_like randn_like diag diff gradient trapezoid cumulative_trapezoid
        cov corrcoef histc"""),
    *_each("T.{}(x)", """acos asin atanh digamma erfinv lgamma log log10 log1p log2 logit rsqrt
        sqrt"""),
    *_each("T.special.{}(s)", """airy_ai bessel_j0 bessel_j1 erfcx i0e i1 i1e log_ndtr ndtr
        modified_bessel_i0 modified_bessel_i1 spherical_bessel_j0"""),
    *_each("T.special.{}(x)", """bessel_y0 bessel_y1 entr modified_bessel_k0 modified_bessel_k1
        ndtri scaled_modified_bessel_k0 scaled_modified_bessel_k1"""),
    *_each("T.{}(s, y)", """add sub mul div floor_divide fmod remainder gcd lcm atan2 hypot copysign
        heaviside nextafter logaddexp logaddexp2 xlogy maximum minimum fmax fmin eq ne lt le gt ge
        isclose allclose equal logical_and logical_or logical_xor bitwise_and bitwise_or
        bitwise_xor bitwise_left_shift bitwise_right_shift complex polar dist ldexp"""),
    *_each("T.{}(x, y)", "pow float_power igamma igammac special.xlog1py"),
    *[
        case
        for pattern in ("T.{}(s, 0)", "T.{}(s, 1)", "T.{}(thin, 1)")
        for case in _each(pattern, """sum mean prod amax amin max min argmax argmin all any var std
            logsumexp cumsum cumprod cummax cummin logcumsumexp softmax log_softmax sort argsort
            median nanmedian mode nansum count_nonzero var_mean std_mean""")
    ],
    *_listed("""
        T.bernoulli(x.data); T.poisson(x.data); T.acosh(big); T.mvlgamma(big, 2); T.polygamma(1, x)
        T.polygamma(3, x); T.special.zeta(big, y); s + 2; s * 2; s / 3; s // 3; s % 3; s ** 2
        x ** 1.7; 2 ** x; s > 0; s + y[0]; s * y[:, :1]; T.add(s, y, alpha=2); T.addcmul(s, x, y)
        T.addcdiv(s, x, y); T.lerp(s, x, y); T.lerp(s, x, 0.3); T.div(s, y, rounding_mode='trunc')
        T.clamp(s, -1, 1); T.clamp(s, x, big); T.where(mask, s, y); T.masked_fill(s, mask, 0)
        T.round(s, decimals=2); s.half(); s.int(); s.bool(); s.double(); T.aminmax(s)
        T.aminmax(s, dim=1); T.norm(s, 1, 1); T.norm(s, 3, 1); T.renorm(s, 2, 0, 1); T.topk(s, 5)
        T.kthvalue(s, 3); T.quantile(s, 0.3, 1); T.nanquantile(s, 0.3, 1); T.sort(v); T.unique(v)
        T.unique(v, return_inverse=True); T.unique_consecutive(v); T.bincount(labels)
        T.bucketize(s, ramp); T.searchsorted(ramp, s); T.isin(s, ramp); T.histogram(v)
        T.cat([s, y], 1); T.stack([s, y], 2); T.flip(s, [1]); T.roll(s, 1, 1); T.tile(s, (1, 2))
        T.repeat_interleave(s, 2, 1); T.repeat_interleave(s, rows % 3, 0); s.T.contiguous()
        T.block_diag(s, y); T.diag_embed(s[:8, :128]); T.cartesian_prod(ramp, ramp)
        T.combinations(ramp); T.select_scatter(s, ramp, 0, 1); T.slice_scatter(s, y[::2], step=2)
        T.diagonal_scatter(s, ramp); s[rows]; s[:, rows]; s[mask]; s[places, places]
        T.gather(s, 1, places); T.take(s, places); T.index_select(s, 1, rows)
        T.take_along_dim(s, places, 0); T.masked_select(s, mask); T.index_add(s, 0, rows, y)
        T.index_copy(s, 0, rows, y); T.index_fill(s, 1, rows, 0); T.index_put(s, (rows,), y)
        T.index_reduce(s, 0, rows, y, 'amax'); T.masked_scatter(s, mask, y)
        T.scatter(s, 1, places, y); T.scatter_add(s, 1, places, y); T.put(s, places, y, True)
        T.scatter_reduce(s, 1, places, y, 'amax'); T.scatter_reduce(s, 1, places, y, 'mean')
        T.full(s.shape, 2, dtype=s.dtype); T.eye(len(s), dtype=s.dtype)
        T.arange(len(v), dtype=v.dtype); T.linspace(0, 9, len(v), dtype=v.dtype)
        T.logspace(0, 1, len(v), dtype=v.dtype); T.randint_like(s, 10)
        T.randperm(len(v), dtype=v.dtype); T.normal(s.data, x.data); T.multinomial(x, 1)
        T.multinomial(x, 4); T.multinomial(x, len(x), True); T.empty_like(s).exponential_()
        T.empty_like(s).uniform_(-1, 1); T.empty_like(s).normal_(1, 2)
        T.empty_like(s).bernoulli_(0.3); a @ b; a @ b[0]; batch @ batch; T.addmm(a, a, b)
        T.dot(v, v); T.outer(ramp, ramp); T.kron(a[:16, :16], b[:32, :32])
        T.linalg.cross(thin[:, :3], thin[:, 1:]); T.linalg.vecdot(s, y)
        T.einsum('bij,bkj->bik', batch, batch); T.tensordot(s, y); T.cdist(a, b); T.cdist(a, b, 1.0)
        T.complex(s, y) * T.complex(x, y); T.complex(a, b) @ T.complex(b, a); T.complex(s, y).abs()
        T.complex(s, y).exp(); T.complex(s, y) / T.complex(x, y); T.complex(s, y).sum(0)
        T.fft.fft(s, dim=0); T.fft.fft2(s); T.fft.rfft(s); T.fft.irfft(s); T.fft.rfft2(images)
        T.fft.rfft(v); T.fft.fft(v[1:]); T.fft.fft(s[:, 3:]); T.fft.fftshift(s)
        T.stft(v, len(ramp), window=ramp, return_complex=True); T.linalg.cholesky(definite)
        T.cholesky_solve(b, lower); T.cholesky_inverse(lower)
        T.linalg.solve_triangular(lower, b, upper=False); T.linalg.solve(definite, b)
        T.linalg.solve_triangular(lower, b[:, :1], upper=False); T.linalg.solve(definite, b[0])
        T.linalg.lstsq(tall, tall[:, :2] + 1).solution; T.linalg.matrix_power(definite, 5)
        T.linalg.qr(tall); T.linalg.svd(tall, False).S; T.linalg.pinv(tall); T.linalg.matrix_norm(s)
    """),
    *[
        case
        for pattern in ("T.linalg.{}(definite)", "T.linalg.{}(batch)")
        for case in _each(pattern, """inv det slogdet lu lu_factor qr eigh eigvalsh eigvals svdvals
            matrix_exp matrix_rank""")
    ],
    *_each("F.{}(s)", """celu elu gelu glu hardshrink hardsigmoid hardswish hardtanh leaky_relu
        logsigmoid mish relu6 selu silu softplus softshrink softsign tanhshrink dropout normalize
        gumbel_softmax"""),
    *_each("F.{}(x, y)", """binary_cross_entropy binary_cross_entropy_with_logits cosine_similarity
        cross_entropy hinge_embedding_loss huber_loss kl_div l1_loss mse_loss pairwise_distance
        multilabel_soft_margin_loss poisson_nll_loss smooth_l1_loss soft_margin_loss"""),
    *_each("F.{}(s, rows)", "cross_entropy nll_loss multi_margin_loss"),
    *_each("F.{}(images, 2)", """avg_pool2d max_pool2d adaptive_avg_pool2d adaptive_max_pool2d
        avg_pool3d max_pool3d pixel_shuffle pixel_unshuffle channel_shuffle group_norm unfold
        local_response_norm"""),
    *_each("F.pad(images, (1, 1, 1, 1), '{}')", "constant reflect replicate circular"),
    *_each("F.interpolate(images, scale_factor=1.5, mode='{}')", "nearest bilinear bicubic area"),
    *_listed("""
        F.linear(a, b, b[0]); F.conv2d(images, filters); F.conv_transpose2d(images, filters)
        F.conv1d(images.flatten(2), filters[..., 0]); F.lp_pool2d(images, 2, 2); F.dropout2d(images)
        F.batch_norm(images, None, None, training=True); F.instance_norm(images); F.pdist(a)
        F.layer_norm(s, s.shape[1:]); F.rms_norm(s, s.shape[1:]); F.prelu(s, ramp); F.one_hot(rows)
        F.threshold(s, 0.1, 0); F.rrelu(s, training=True); F.alpha_dropout(s, training=True)
        F.embedding(rows, s); F.embedding_bag(places[:, :8], s)
        F.grid_sample(images, grid, align_corners=False)
        F.scaled_dot_product_attention(images, images, images); F.gaussian_nll_loss(s, x, y)
        F.margin_ranking_loss(s, x, y); F.triplet_margin_loss(s, x, y)
        F.cosine_embedding_loss(s, y, ramp * 0 + 1); F.multilabel_margin_loss(s, sets)
        F.multilabel_margin_loss(s[:64], places[:64])
    """),
]  # fmt: skip


def inputs(side: int, dtype: str) -> dict[str, Callable[[], np.ndarray]]:
    """Return what makes each input. Most have `side * side` elements."""
    rng, n, width = np.random.default_rng(0), max(side // 2, 4), min(side // 2, 32)
    whole = dtype == "int64"

    def signed(*shape: int) -> np.ndarray:
        return (rng.standard_normal(shape) * (10 if whole else 1)).astype(dtype)

    def fractions() -> np.ndarray:
        return (rng.uniform(0.1, 0.9, (side, side)) * (10 if whole else 1)).astype(dtype)

    def definite() -> np.ndarray:
        root = rng.standard_normal((n, n))
        return (root @ root.T + n * np.eye(n)) / (2 * n)

    return {
        "s": lambda: signed(side, side),
        "x": fractions,
        "y": fractions,
        "big": lambda: fractions() + 1,
        "v": lambda: signed(side * side),
        "thin": lambda: signed(side * side // 4, 4),
        "ramp": lambda: np.sort(signed(side)),
        "a": lambda: signed(n, n),
        "b": lambda: signed(n, n),
        "tall": lambda: signed(2 * side, n // 2),
        "batch": lambda: signed(2 * side, 4, 4),
        "definite": lambda: definite().astype(dtype),
        "lower": lambda: np.linalg.cholesky(definite()).astype(dtype),
        "images": lambda: signed(side * side // width**3, width, width, width),
        "filters": lambda: signed(width, width, 3, 3),
        "grid": lambda: signed(side * side // width**3, width, width, 2),
        "mask": lambda: rng.random((side, side)) < 0.5,
        "rows": lambda: rng.permutation(side),
        "places": lambda: rng.integers(0, side, (side, side)),
        "labels": lambda: rng.integers(0, side, side * side),
        "sets": lambda: np.where(np.arange(side) < 3, rng.integers(0, side, (side, side)), -1),
    }
