"""Gradient checks that say what is at fault."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from lucid._backend.dtypes import is_inexact
from lucid._graph.modes import enable_grad
from lucid._tensor import Tensor
from lucid._tensor.untracking import user_frame
from lucid.autograd._batch_check import check_batches
from lucid.autograd._comparison import ATOL, Settings
from lucid.autograd._diagnosis import GradcheckError, raise_for, raise_if_hidden
from lucid.autograd._differences import FIRST_STEP
from lucid.autograd._orders import Check
from lucid.autograd._subject import Survey, with_parameters
from lucid.autograd._widening import of_some, tensors_in

#: The defaults of `eps` and `atol`, which stand for "follow the scale". They are objects of their
#: own, so that the same numbers, passed on purpose, can be told from them.
SCALED_EPS, SCALED_ATOL = (float(repr(value)) for value in (FIRST_STEP, ATOL))


def settings_from(
    eps: float, atol: float, rtol: float, fast: bool, nondet_tol: float = 0
) -> Settings:
    if not (eps > 0 and atol >= 0 and rtol >= 0 and nondet_tol >= 0):
        raise ValueError(
            f"a gradient check needs eps > 0 and no negative tolerance, got eps={eps}, "
            f"atol={atol}, rtol={rtol}, nondet_tol={nondet_tol}"
        )
    step, floor = None if eps is SCALED_EPS else eps, None if atol is SCALED_ATOL else atol
    return Settings(rtol, fast, step, floor, nondet_tol)


def _run(name: str, labels: Sequence[str], check: Check, survey: Survey) -> None:
    if found := check.first_mismatch():
        raise_for(name, labels, check, found)
    elif survey.has_users_rules and check.settings.atol is None:
        raise_if_hidden(name, check)


def _run_on_weights(name: str, labels: list[str], check: Check, survey: Survey) -> None:
    """Check what the function closes over, which may be a whole model, along random directions."""
    weights = [weight.detach() for weight in survey.weights.values()]
    labels = ["a tensor that the function closes over"] * len(weights) + labels
    with survey.with_weights() as function:
        inputs, settings = [*weights, *check.inputs], replace(check.settings, fast=True)
        _run(
            name,
            labels,
            replace(check, function=function, inputs=inputs, settings=settings),
            survey,
        )


@enable_grad()
def check(
    name: str,
    func: Any,
    inputs: Any,
    orders: range,
    settings: Settings,
    *,
    everything: bool = False,
    seeds: Any = None,
    backward: bool = True,
    forward: bool = False,
    batched: Sequence[str] = (),
) -> None:
    """Raise `GradcheckError` unless the derivatives of these orders match finite differences.

    With `everything`, inputs need not require grad, and a user's wrong rule is an error even if
    only a closed-over weight meets it. `backward` and `forward` choose the modes, and `batched`
    what `check_batches` puts under `vmap`.
    """
    if not (backward or forward):
        raise ValueError(f"{name}: with backward's check off, forward mode's must be on")
    given = list(inputs) if isinstance(inputs, tuple | list) else [inputs]
    function, labels, args = with_parameters(func)
    labels += [f"input {place}" for place in range(len(given))]
    args += given
    places = [
        place
        for place, arg in enumerate(args)
        if isinstance(arg, Tensor) and is_inexact(arg.dtype) and (everything or arg.requires_grad)
    ]
    if not places:
        wanted = "floating-point tensor" if everything else "tensor that requires grad"
        raise ValueError(f"{name}: there is no {wanted} among the inputs")
    labels, point = [labels[p] for p in places], [args[p].detach() for p in places]
    survey = Survey(of_some(function, args, places), point)
    if not survey.outputs:
        raise ValueError(f"{name}: the function returned no floating-point tensor")
    whole = Check(survey.function, point, orders, settings, tensors_in(seeds) or None)
    modes = [whole] * backward + [
        replace(whole, settings=replace(settings, forward=True))
    ] * forward
    for mode in modes:
        _run(name, labels, mode, survey)
    check_batches(name, labels, whole, batched)
    try:
        for mode in modes if survey.weights else ():
            _run_on_weights(name, labels, mode, survey)
    except (RuntimeError, ValueError, TypeError) as error:
        if everything and getattr(error, "_blames_user", False):
            raise
        warnings.warn(
            f"{name}: the inputs pass, but the gradients of the weights that the function closes "
            f"over are not confirmed.\n{error}",
            stacklevel=user_frame()[1],
        )


def _passes(raise_exception: bool, *args: Any, **kwargs: Any) -> bool:
    try:
        check(*args, **kwargs)
    except GradcheckError:
        if raise_exception:
            raise
        return False
    return True


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = SCALED_EPS,
    atol: float = SCALED_ATOL,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_batched_forward_grad: bool = False,
    check_forward_ad: bool = False,
    check_backward_ad: bool = True,
    fast_mode: bool = False,
    masked: bool | None = None,
) -> bool:
    """Check the gradient of a function or module against finite differences, in float64.

    It covers the inputs that require grad and a module's parameters, and warns of a mismatch in
    weights that the function closes over. `fast_mode` checks one random direction for each instead
    of the whole Jacobian. Unless they are passed, `eps` and `atol` follow the scale. Two calls may
    differ by `nondet_tol`.

    `check_forward_ad` checks forward mode too. `check_batched_grad` and
    `check_batched_forward_grad` compare `vmap` over seeds, and over tangents, with a loop.
    `check_undefined_grad`, `check_grad_dtypes` and `masked` change nothing: backward fills in and
    casts gradients itself, and inputs must be dense.

    >>> lucid.autograd.gradcheck(lucid.sin, lucid.rand(3, requires_grad=True))
    True
    """
    settings = settings_from(eps, atol, rtol, fast_mode, nondet_tol)
    batched = ["seeds"] * bool(check_batched_grad) + ["tangents"] * bool(check_batched_forward_grad)
    modes = {"backward": check_backward_ad, "forward": check_forward_ad, "batched": batched}
    return _passes(raise_exception, "gradcheck", func, inputs, range(1, 2), settings, **modes)


def gradgradcheck(
    func: Callable[..., Any],
    inputs: Any,
    grad_outputs: Any = None,
    *,
    eps: float = SCALED_EPS,
    atol: float = SCALED_ATOL,
    rtol: float = 1e-3,
    gen_non_contig_grad_outputs: bool = False,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_fwd_over_rev: bool = False,
    check_rev_over_rev: bool = True,
    fast_mode: bool = False,
    masked: bool = False,
) -> bool:
    """Check second derivatives as `gradcheck` does first ones. The seeds are random by default.

    `gen_non_contig_grad_outputs` changes nothing, since a tensor's layout is Lucid's own choice.
    """
    settings = settings_from(eps, atol, rtol, fast_mode, nondet_tol)
    batched = ["seeds"] * bool(check_batched_grad)
    options = {"backward": check_rev_over_rev, "forward": check_fwd_over_rev, "batched": batched}
    options["seeds"] = grad_outputs
    return _passes(raise_exception, "gradgradcheck", func, inputs, range(2, 3), settings, **options)
