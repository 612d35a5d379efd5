"""Each transform, for either library, with the shape of an input."""

# fmt: off
TRANSFORMS = {
    "abs": (lambda d, t: d.AbsTransform(), (3,)),
    "affine": (lambda d, t: d.AffineTransform(1.0, -2.0), (3,)),
    "affine vectors": (lambda d, t: d.AffineTransform(0.5, t.tensor(-2.0), 1), (3,)),
    "cat": (lambda d, t: d.CatTransform([d.ExpTransform(), d.TanhTransform()], -1, [1, 2]), (3,)),
    "cat vectors": (
        lambda d, t: d.CatTransform([d.AffineTransform(0, 3, 1), d.ExpTransform()], -1, [1, 2]),
        (3,)),
    "compose": (
        lambda d, t: d.ComposeTransform(
            [d.AffineTransform(-1, 2), d.StickBreakingTransform(), d.ExpTransform().inv]), (3,)),
    "corr": (lambda d, t: d.CorrCholeskyTransform(), (6,)),
    "cdf": (lambda d, t: d.CumulativeDistributionTransform(d.Normal(0.5, 2.0)), (3,)),
    "exp": (lambda d, t: d.ExpTransform(), (3,)),
    "identity": (lambda d, t: d.identity_transform, (3,)),
    "independent": (lambda d, t: d.IndependentTransform(d.SigmoidTransform(), 2), (3, 2)),
    "log": (lambda d, t: d.ExpTransform().inv, (3,)),
    "lower": (lambda d, t: d.LowerCholeskyTransform(), (3, 3)),
    "positive definite": (lambda d, t: d.PositiveDefiniteTransform(), (3, 3)),
    "power": (lambda d, t: d.PowerTransform(t.tensor(-2.0)), (3,)),
    "reshape": (lambda d, t: d.ReshapeTransform((2, 3), (6,)), (2, 3)),
    "sigmoid": (lambda d, t: d.SigmoidTransform(), (3,)),
    "softmax": (lambda d, t: d.SoftmaxTransform(), (3,)),
    "softplus": (lambda d, t: d.SoftplusTransform(), (3,)),
    "stack": (lambda d, t: d.StackTransform([d.ExpTransform(), d.TanhTransform()], 1), (2, 3)),
    "stack last": (lambda d, t: d.StackTransform([d.ExpTransform(), d.TanhTransform()], -1), (2,)),
    "stick": (lambda d, t: d.StickBreakingTransform(), (3,)),
    "tanh": (lambda d, t: d.TanhTransform(), (3,)),
}
# fmt: on
