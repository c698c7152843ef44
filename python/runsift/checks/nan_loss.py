"""The first step with a loss that is not finite, also where it is logged as 0.0 or left out.

The Trainer replaces a NaN loss by default, so a dead run logs `loss: 0.0` beside a NaN gradient norm or evaluation
loss. Megatron drops the loss from its line. Zero alone is no proof: saturated DPO and GRPO log it with a finite
gradient norm, and GPT-NeoX logs it when every step was skipped.

A loss that stays NaN is an error, since the weights are then NaN too. One that recovers is a warning, except during the
first steps, where fp16 overflows are normal.

Go back to the last checkpoint before it. Lower the learning rate, clip gradients or use bf16, and look at that batch.
"""

from collections.abc import Iterator

import numpy as np

from runsift.checks._curve import optimises_reward, point
from runsift.findings import Finding, NotChecked, Severity, counted
from runsift.views import Views
from runsift.views.columns import Array
from runsift.views.robust import median

SETTLING_STEPS = 30


def check(views: Views) -> Iterator[Finding]:
    curve, evaluations = views.loss, views.evaluation_loss
    if not len(curve):
        raise NotChecked("no training loss is logged; --pattern reads a format of your own")
    is_zero, nan_norm = (curve.value == 0) & ~curve.skipped, curve.has_gradient_norm & np.isnan(curve.gradient_norm)
    later = np.minimum(np.searchsorted(evaluations.step, curve.step), len(evaluations) - 1)
    nan_evaluation = np.isnan(evaluations.value[later]) if len(evaluations) else False
    hidden = is_zero & (nan_norm | (nan_evaluation & ~curve.has_gradient_norm))
    broken = ~np.isfinite(curve.value) | hidden
    # The interval in which it began still has a mean, but no longer a gradient norm.
    broken[:-1] |= nan_norm[:-1] & broken[1:]
    severity: Severity = "warning"
    if broken[-1] and not (curve.skipped[-1] and curve.step[-1] <= SETTLING_STEPS):
        first, severity = _start_of_last_run(broken), "error"
        span = (
            f"from step {curve.step[first]} to step {curve.step[-1]}"
            if first < len(curve) - 1
            else f"at step {curve.step[first]}, the last"
        )
        message = (
            f"The loss is {'infinite' if np.isinf(curve.value[-1]) else 'NaN'} "
            f"{span}{', though it is logged as 0.0' if hidden.any() else ''}."
        )
    elif len(lapses := np.flatnonzero(broken & (curve.step > SETTLING_STEPS))):
        first = int(lapses[0])
        message = (
            f"The loss is not finite at {counted(len(lapses), 'logged step')}, first at step "
            f"{curve.step[first]}, and recovers."
        )
    else:
        first = _start_of_last_run(is_zero & ~(curve.gradient_norm > 0))
        was_healthy = first > 0 and median(curve.value[max(first - 5, 0) : first]) > 0.05
        if (
            len(curve) - first < 3
            or not was_healthy
            or optimises_reward(views)
            or (evaluations.step >= curve.step[first]).any()
        ):
            return
        message = (
            f"The loss drops to exactly 0.0 at step {curve.step[first]} and stays there, which is how the "
            "Trainer logs NaN."
        )
    step = int(curve.step[first])
    advice = (
        "Lower the learning rate, clip gradients or use bf16, and look at the data there. "
        f"{views.last_checkpoint(step)}"
    )
    yield Finding("nan-loss", severity, message, advice, [point(views, curve, first)], step)


def _start_of_last_run(flags: Array) -> int:
    return int(np.flatnonzero(~flags).max(initial=-1)) + 1
