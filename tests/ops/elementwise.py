"""The rows for functions of each element. Each runs on 0-d, empty and broadcast inputs too."""

import operator

import numpy as np
from ops.rows import mask, real, row, whole
from scipy import special

ANY, POSITIVE, UNIT, SHARE = (-3.0, 3.0), (0.2, 9.0), (-0.9, 0.9), (0.05, 0.95)

# name, reference, domain, flags
UNARY = [
    ("abs", np.abs, ANY, "complex"),
    ("acos", np.arccos, UNIT, "complex"),
    ("acosh", np.arccosh, (1.2, 9.0), "complex"),
    ("angle", np.angle, ANY, "complex"),
    ("asin", np.arcsin, UNIT, "complex"),
    ("asinh", np.arcsinh, ANY, "complex"),
    ("atan", np.arctan, UNIT, "complex"),
    ("atanh", np.arctanh, UNIT, "complex"),
    ("ceil", np.ceil, ANY, ""),
    ("clone", np.copy, ANY, "complex"),
    ("conj", np.conj, ANY, "complex"),
    ("cos", np.cos, ANY, "complex"),
    ("cosh", np.cosh, ANY, "complex"),
    ("deg2rad", np.deg2rad, ANY, ""),
    ("digamma", special.digamma, POSITIVE, ""),
    ("erf", special.erf, ANY, ""),
    ("erfc", special.erfc, ANY, ""),
    ("erfinv", special.erfinv, UNIT, ""),
    ("exp", np.exp, ANY, "complex"),
    ("exp2", np.exp2, ANY, "complex"),
    ("expm1", np.expm1, ANY, "complex"),
    ("floor", np.floor, ANY, ""),
    ("frac", lambda x: np.modf(x)[0], ANY, ""),
    ("frexp", np.frexp, ANY, ""),
    ("i0", special.i0, ANY, ""),
    ("isfinite", np.isfinite, ANY, "complex"),
    ("isinf", np.isinf, ANY, "complex"),
    ("isnan", np.isnan, ANY, "complex"),
    ("isneginf", np.isneginf, ANY, ""),
    ("isposinf", np.isposinf, ANY, ""),
    ("isreal", np.isreal, ANY, "complex"),
    ("lgamma", special.gammaln, POSITIVE, ""),
    ("log", np.log, POSITIVE, "complex"),
    ("log10", np.log10, POSITIVE, "complex"),
    ("log1p", np.log1p, POSITIVE, "complex"),
    ("log2", np.log2, POSITIVE, "complex"),
    ("logical_not", np.logical_not, ANY, "complex"),
    ("logit", special.logit, SHARE, ""),
    ("nan_to_num", np.nan_to_num, ANY, "complex"),
    ("neg", np.negative, ANY, "complex"),
    ("positive", np.positive, ANY, "complex"),
    ("rad2deg", np.rad2deg, ANY, ""),
    ("real", np.real, ANY, "complex"),
    ("reciprocal", np.reciprocal, POSITIVE, "complex"),
    ("relu", lambda x: np.maximum(x, 0), ANY, ""),
    ("round", np.round, ANY, ""),
    ("rsqrt", lambda x: x**-0.5, POSITIVE, "complex"),
    ("sgn", np.sign, ANY, "complex"),
    ("sigmoid", lambda x: 1 / (1 + np.exp(-x)), (-2.0, 2.0), "complex"),
    ("sign", np.sign, ANY, ""),
    ("signbit", np.signbit, ANY, ""),
    ("sin", np.sin, ANY, "complex"),
    ("sinc", np.sinc, UNIT, "complex"),
    ("sinh", np.sinh, ANY, "complex"),
    ("sqrt", np.sqrt, POSITIVE, "complex"),
    ("square", np.square, ANY, "complex"),
    ("tan", np.tan, UNIT, "complex"),
    ("tanh", np.tanh, UNIT, "complex"),
    ("trunc", np.trunc, ANY, ""),
    ("special.airy_ai", lambda x: special.airy(x)[0], ANY, ""),
    ("special.bessel_j0", special.j0, ANY, ""),
    ("special.bessel_j1", special.j1, ANY, ""),
    ("special.bessel_y0", special.y0, POSITIVE, ""),
    ("special.bessel_y1", special.y1, POSITIVE, ""),
    ("special.entr", special.entr, POSITIVE, ""),
    ("special.erfcx", special.erfcx, (-1.0, 9.0), ""),
    ("special.i0e", special.i0e, ANY, ""),
    ("special.i1", special.i1, ANY, ""),
    ("special.i1e", special.i1e, ANY, ""),
    ("special.log_ndtr", special.log_ndtr, ANY, ""),
    ("special.modified_bessel_k0", special.k0, POSITIVE, ""),
    ("special.modified_bessel_k1", special.k1, POSITIVE, ""),
    ("special.ndtr", special.ndtr, ANY, ""),
    ("special.ndtri", special.ndtri, SHARE, ""),
    ("special.scaled_modified_bessel_k0", special.k0e, POSITIVE, ""),
    ("special.scaled_modified_bessel_k1", special.k1e, POSITIVE, ""),
    ("special.spherical_bessel_j0", lambda x: np.sin(x) / x, ANY, ""),
]

# name, reference, domain of each operand, flags
BINARY = [
    ("add", np.add, ANY, ANY, "complex"),
    ("atan2", np.arctan2, ANY, ANY, ""),
    ("clamp_max", np.minimum, ANY, ANY, ""),
    ("clamp_min", np.maximum, ANY, ANY, ""),
    ("copysign", np.copysign, ANY, ANY, ""),
    ("div", np.divide, ANY, POSITIVE, "complex"),
    ("eq", np.equal, ANY, ANY, "complex"),
    ("floor_divide", np.floor_divide, ANY, POSITIVE, ""),
    ("fmax", np.fmax, ANY, ANY, ""),
    ("fmin", np.fmin, ANY, ANY, ""),
    ("fmod", np.fmod, ANY, POSITIVE, ""),
    ("ge", np.greater_equal, ANY, ANY, ""),
    ("gt", np.greater, ANY, ANY, ""),
    ("heaviside", np.heaviside, ANY, ANY, ""),
    ("hypot", np.hypot, ANY, ANY, ""),
    ("igamma", special.gammainc, POSITIVE, POSITIVE, "flat"),
    ("igammac", special.gammaincc, POSITIVE, POSITIVE, "flat"),
    ("isclose", np.isclose, ANY, ANY, "complex"),
    ("ldexp", lambda x, y: x * 2**y, ANY, ANY, ""),
    ("le", np.less_equal, ANY, ANY, ""),
    ("logaddexp", np.logaddexp, ANY, ANY, ""),
    ("logaddexp2", np.logaddexp2, ANY, ANY, ""),
    ("logical_and", np.logical_and, ANY, ANY, ""),
    ("logical_or", np.logical_or, ANY, ANY, ""),
    ("logical_xor", np.logical_xor, ANY, ANY, ""),
    ("lt", np.less, ANY, ANY, ""),
    ("maximum", np.maximum, ANY, ANY, ""),
    ("minimum", np.minimum, ANY, ANY, ""),
    ("mul", np.multiply, ANY, ANY, "complex"),
    ("ne", np.not_equal, ANY, ANY, "complex"),
    ("nextafter", np.nextafter, ANY, ANY, ""),
    ("pow", np.power, POSITIVE, UNIT, "complex"),
    ("remainder", np.remainder, ANY, POSITIVE, ""),
    ("rsub", lambda x, y: y - x, ANY, ANY, "complex"),
    ("sub", np.subtract, ANY, ANY, "complex"),
    ("true_divide", np.divide, ANY, POSITIVE, ""),
    ("xlogy", special.xlogy, ANY, POSITIVE, ""),
    ("special.xlog1py", special.xlog1py, ANY, POSITIVE, ""),
    ("special.zeta", special.zeta, (1.5, 4.0), POSITIVE, "flat"),
]

# name, reference, domain of the second operand
INTEGER = [
    ("add", np.add, (-9, 10)),
    ("bitwise_and", np.bitwise_and, (-9, 10)),
    ("bitwise_left_shift", np.left_shift, (0, 9)),
    ("bitwise_or", np.bitwise_or, (-9, 10)),
    ("bitwise_right_shift", np.right_shift, (0, 3)),
    ("bitwise_xor", np.bitwise_xor, (-9, 10)),
    ("floor_divide", np.floor_divide, (-4, 0)),
    ("fmod", np.fmod, (-4, 0)),
    ("gcd", np.gcd, (-9, 10)),
    ("lcm", np.lcm, (-9, 10)),
    ("pow", np.power, (0, 4)),
    ("remainder", np.remainder, (-4, 0)),
]

ROWS = []
for shape, other in [((3, 7), (7,)), ((), ()), ((0, 2), (1, 2))]:
    for name, reference, (low, high), flags in UNARY:
        ROWS.append(row(name, reference, real(*shape, low=low, high=high)).marked(*flags.split()))
    for name, reference, (a, b), (c, d), flags in BINARY:
        operands = real(*shape, low=a, high=b), real(*other, low=c, high=d)
        ROWS.append(row(name, reference, *operands).marked(*flags.split()))
    for name, reference, (low, high) in INTEGER:
        ROWS.append(row(name, reference, whole(*shape), whole(*other, low=low, high=high)))
    x, y, positive = real(*shape), real(*other), real(*shape, low=1.2, high=5)
    ROWS += [
        row("add", lambda x, y: x + 3 * y, x, y, alpha=3).marked("complex"),
        row("sub", lambda x, y: x - 0.5 * y, x, y, alpha=0.5),
        row("addcmul", lambda x, y, z: x + 0.5 * y * z, x, y, x, value=0.5).marked("complex"),
        row("addcdiv", lambda x, y, z: x + 2 * y / z, x, y, positive, value=2),
        row("lerp", lambda x, y: x + 0.3 * (y - x), x, y, 0.3).marked("complex"),
        row("lerp", lambda x, y: x + 0.8 * (y - x), x, y, 0.8),
        row("lerp", lambda x, y, w: x + w * (y - x), x, y, real(*shape, low=0, high=1)),
        row("clamp", lambda x: np.clip(x, -1, 0.5), x, -1, 0.5),
        row("clamp", np.clip, x, y, x),
        row("div", lambda x, y: np.trunc(x / y), x, positive, rounding_mode="trunc"),
        row("round", lambda x: np.round(x, 1), x, decimals=1).marked("wide"),
        row("polygamma", lambda x: special.polygamma(2, x), 2, positive),
        row("mvlgamma", lambda x: special.multigammaln(x, 3), positive, 3),
        row("where", np.where, mask(*other), x, y).marked("complex"),
        row("where", lambda m, x: np.where(m, 2, x), mask(*other), 2, x),
        row("masked_fill", lambda x, m: np.where(m, 2, x), x, mask(*other), 2).marked("complex"),
        row("bitwise_not", np.invert, whole(*shape)),
        row("bitwise_not", np.invert, mask(*shape)),
        row("complex", lambda x, y: x + 1j * y, x, y).marked("wide"),
        row("polar", lambda x, y: x * np.exp(1j * y), x, y).marked("wide"),
    ]

for name in ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]:
    apply, x = getattr(operator, name), real(3, 7, low=0.5, high=3)
    ROWS.append(row(f"__{name}__", lambda x, apply=apply: apply(x, 1.5), x, 1.5))
    ROWS.append(row(f"__r{name}__", lambda x, apply=apply: apply(1.5, x), x, 1.5))
ROWS += [row("pow", lambda x, p=p: x**p, real(3, 7, low=0.5), p) for p in (0, 1, 2, 3, -1, 0.5)]
