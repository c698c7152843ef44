"""An evaluation loss that rises while the training loss keeps falling.

The last two evaluations must both be above the best one, the last by 5% and by more than the evaluations' own noise,
while the training loss fell by 5% or more since then.

A metric such as accuracy or word error rate can still improve while the evaluation loss rises. Otherwise use the
checkpoint with the best evaluation, and train for less time, on more data or with more regularisation.
"""

from collections.abc import Iterator

import numpy as np

from runsift.checks._curve import point, shaped_curve
from runsift.findings import Finding, NotChecked
from runsift.views import Views
from runsift.views.robust import median, spread

RISE = 0.05
SIGMAS = 4


def check(views: Views) -> Iterator[Finding]:
    evaluations = views.evaluation_loss[np.isfinite(views.evaluation_loss.value) & (views.evaluation_loss.value > 0)]
    if len(evaluations) < 3:
        raise NotChecked("fewer than 3 evaluation losses are logged")
    curve, level = shaped_curve(views, 3), np.log(evaluations.value)
    best = int(np.argmin(level))
    scatter = spread(np.diff(level[best:], 2)) / 6**0.5 if len(level) - best >= 5 else 0.0
    if (
        best > len(level) - 3
        or level[-1] - level[best] < max(RISE, SIGMAS * scatter)
        or level[-2] - level[best] < max(RISE / 2, SIGMAS / 2 * scatter)
    ):
        return
    step, width = int(evaluations.step[best]), max(len(curve) // 20, 1)
    at = int(np.searchsorted(curve.step, step, "right"))
    then, now = median(curve.value[max(at - width, 0) : max(at, 1)]), median(curve.value[-width:])
    if now < (1 - RISE) * then:
        message = (
            f"The evaluation loss rises from {evaluations.value[best]:.4g} at step {step} to "
            f"{evaluations.value[-1]:.4g}, "
            f"while the training loss falls from {then:.4g} to {now:.4g}."
        )
        advice = f"Use the model from step {step}, and train less or on more data. {views.last_checkpoint(step + 1)}"
        evidence = [point(views, evaluations, index, "evaluation loss") for index in (best, len(evaluations) - 1)]
        yield Finding("overfitting", "warning", message, advice, evidence, step)
