"""Putting the cause of a failed gradient check into words."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lucid.autograd._blame import Finding, Flaw, Inquiry, nudged
from lucid.autograd._comparison import ATOL, Mismatch
from lucid.autograd._differences import Cause
from lucid.autograd._orders import Check
from lucid.autograd._widening import flat

_LEAVES = (
    "Look for a value that leaves the graph, as by detach(), item(), numpy() or no_grad, or for a "
    "hook that changes a gradient."
)
_OTHER_CAUSES = {
    Cause.RANDOM: (
        "The function is random, or has state: two calls with the same inputs give different "
        "results. Lucid's random numbers are replayed, but not NumPy's or Python's, so seed those "
        "inside it."
    ),
    Cause.STEP: (
        "No rule is wrong: at this step, round-off or curvature exceeds the tolerance. Leave out "
        "eps and atol, and they follow the scale."
    ),
    Cause.DEVICE: (
        "No rule is wrong alone, so this is round-off in the GPU's narrower dtype, unless the "
        "function takes another path there."
    ),
}


class GradcheckError(RuntimeError, AssertionError):
    """A recorded gradient differs from finite differences."""

    #: Whether a rule that is not Lucid's own is to blame.
    _blames_user = False


def _blamed(finding: Finding) -> str:
    assert finding.mismatch is not None
    return (
        f"The first operation whose own rule is wrong is {finding.which}: "
        f"analytic {finding.mismatch.analytic:.6g}, numeric {finding.mismatch.numeric:.6g}."
    )


def _error(message: str, culprit: Finding | None) -> GradcheckError:
    error = GradcheckError(message)
    error._blames_user = culprit is not None and culprit.step.is_users
    return error


def _passes_nearby(check: Check) -> bool:
    try:
        return replace(check, inputs=nudged(check.inputs)).first_mismatch() is None
    except (RuntimeError, ValueError):
        return True


def _innocent_cause(check: Check, found: Mismatch, flaws: dict[Flaw, Finding]) -> str | None:
    """Explain a mismatch that is no fault of the gradient, given that no rule is wrong."""
    if found.cause in _OTHER_CAUSES:
        return _OTHER_CAUSES[found.cause]
    if found.cause in (Cause.JUMP, Cause.EDGE):
        what = "jumps" if found.cause is Cause.JUMP else f"raises {found.error!r}"
        values = flat(check.inputs[found.position : found.position + 1])
        if found.order == 1 and (values == np.round(values)).all():
            return (
                f"No rule is wrong: the function {what} as soon as this input moves, and it holds "
                "only whole numbers. If they are float labels or a mask, close over them, or pass "
                "them as integers. If not, move them off the kink."
            )
        if found.cause is Cause.EDGE:
            return f"No rule is wrong: the function {what} just beyond this value."
    kink = flaws.get(Flaw.KINK)
    if found.cause is not Cause.SLOPE or (kink and _passes_nearby(check)):
        return (
            f"No rule is wrong nearby, but {kink.which if kink else 'the function'} has a kink, a "
            "tie or a jump at exactly these values, and so no derivative. Try other inputs."
        )
    if symmetric := flaws.get(Flaw.SYMMETRIC):
        return (
            f"No rule is wrong, but {symmetric.which} takes its matrix for symmetric, and finite "
            f"differences move one element. Pass it (a + a.mH) / 2. If you do: {_LEAVES}"
        )
    if blurred := flaws.get(Flaw.BLURRED):
        return (
            f"No rule is wrong, but round-off in {blurred.which} hides small changes, even in "
            f"float64. Try inputs of a more even size. If that does not help: {_LEAVES}"
        )
    return None


def raise_for(name: str, labels: Sequence[str], check: Check, found: Mismatch) -> None:
    """Raise an error that gives the cause of a mismatch, unless it is a speck of round-off."""
    flaws: dict[Flaw, Finding] = {}
    for finding in Inquiry(check, found.order, found.cause is Cause.DEVICE).findings():
        flaws.setdefault(finding.flaw, finding)
        if finding.flaw is Flaw.WRONG:
            break
    if culprit := flaws.get(Flaw.WRONG):
        state, cause = "is wrong", _blamed(culprit)
    elif (
        [*flaws] == [Flaw.BLURRED]
        and found.cause is Cause.SLOPE
        and (abs(found.analytic - found.numeric) < ATOL and check.settings.atol is None)
    ):
        return
    elif innocent := _innocent_cause(check, found, flaws):
        state, cause = "cannot be checked", innocent
    else:
        state, cause = "is wrong", f"Every operation's own rule is right. {_LEAVES}"
    label, value, subject = "a seed gradient", "", found.subject
    if found.position < len(labels):
        x = check.inputs[found.position]
        label = f"{labels[found.position]} (shape {x.shape})"
        value = f"\n  input     {x[found.index].item():.9g}"
    if found.order > 1:
        subject = f"the order {found.order - 1} gradients' {subject}"
    raise _error(
        f"{name}: the derivative of order {found.order} {state} for {label}, "
        f"at index {list(found.index)}\n  of        {subject}{value}"
        f"\n  analytic  {found.analytic:.9g}\n  numeric   {found.numeric:.9g}\n{cause}",
        culprit,
    )


def raise_if_hidden(name: str, check: Check) -> None:
    """Look for a user's wrong rule whose share of the gradient is too small to show."""
    on_gpu = any(x.is_gpu for x in check.inputs)
    mode = " in forward mode" if check.settings.forward else ""
    for finding in Inquiry(check, check.orders[-1], on_gpu).findings(users_only=True):
        if finding.flaw is not Flaw.WRONG or (found := finding.mismatch) is None:
            continue
        # A rule may be wrong where the function makes no use of it.
        orders = range(order := max(found.order, check.orders[0]), order + 1)
        closer = replace(check, orders=orders, settings=replace(check.settings, fast=True))
        if found.cause is Cause.DEVICE or not all(c.is_exact() for _, c in closer.comparisons()):
            raise _error(
                f"{name}: the derivative of order {order} is wrong{mode}, by too little to show "
                f"beside the rest of the function.\n{_blamed(finding)}",
                finding,
            )
