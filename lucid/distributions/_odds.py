"""What distributions that take either `probs` or `logits` share."""

import math
from typing import Any

import lucid
from lucid import Size, Tensor
from lucid.distributions import _maths, constraints
from lucid.distributions._arguments import only_one
from lucid.distributions._attributes import parameter
from lucid.distributions._distribution import Distribution


def floored(logs: Tensor, dtype: lucid.dtype) -> Tensor:
    """Give a probability of 0 the finite logarithm `log(eps)`, as PyTorch does."""
    return logs.where(logs != -math.inf, math.log(lucid.finfo(dtype).eps))


class Binary(Distribution):
    """A distribution built on trials that succeed with probability `probs`, or log-odds `logits`.

    The private methods are for formulas, and give pairs: for a failure, and for a success.
    """

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}

    def _keep_odds(self, probs: Any, logits: Any, **others: Any) -> Size:
        self._source = only_one(self, probs=probs, logits=logits)
        return self._keep(probs=probs, logits=logits, **others)

    @property
    def _is_logits(self) -> bool:
        if "_source" in vars(self):
            return self._source == "logits"
        return "logits" in self._stored()  # a subclass has filled the object by itself

    @parameter()
    def probs(self) -> Tensor:
        """The probability of a success."""
        return _maths.sigmoid(self.logits)

    @parameter()
    def logits(self) -> Tensor:
        """The log-odds of a success."""
        failure, success = self._floored_logs()
        return success - failure

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and of `logits`."""
        return self.batch_shape

    def _chances(self) -> tuple[Tensor, Tensor]:
        return _maths.sigmoid(-self.logits) if self._is_logits else 1 - self.probs, self.probs

    def _logs(self) -> tuple[Tensor, Tensor]:
        if self._is_logits:
            return _maths.log_sigmoid(-self.logits), _maths.log_sigmoid(self.logits)
        return _maths.log_complement(self.probs), _maths.log(self.probs)

    def _floored_logs(self) -> tuple[Tensor, Tensor]:
        failure, success = self._logs()
        if self._is_logits:
            return failure, success
        return floored(failure, self._rounded_to), floored(success, self._rounded_to)

    def _trial_entropy(self) -> Tensor:
        (q, p), (log_q, log_p) = self._chances(), self._floored_logs()
        return -(_maths.weighted(p, log_p) + _maths.weighted(q, log_q))


def outcomes(count: int, batch: Size, like: Tensor, dtype: lucid.dtype, expand: bool) -> Tensor:
    """Return the numbers from 0 along a first axis, for `enumerate_support`."""
    values = lucid.arange(count, device=like.device).to(dtype).reshape(count, *[1] * len(batch))
    return values.expand(count, *batch) if expand else values
