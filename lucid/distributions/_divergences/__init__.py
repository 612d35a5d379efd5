"""The formulas of `kl_divergence`, which register themselves."""

from lucid.distributions._divergences import continuous, discrete, structured

__all__ = ["continuous", "discrete", "structured"]
