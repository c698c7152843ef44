"""A loss that is no lower at the end than at the start.

The first twentieth of the curve is compared with its last fifth. The run is flagged if it gained less than 2%, or less
than 5% where that is within its noise, and the evaluation loss gained no more. The log must begin at the start of
training and cover 50 steps and a twentieth of the plan, because a late excerpt of a healthy run is flat too.

Check that the learning rate is above zero and reaches the optimizer, that the parameters are not frozen, and that the
labels are not masked or shuffled.
"""

from collections.abc import Iterator

import numpy as np

from runsift.checks._curve import point, shaped_curve
from runsift.findings import Finding, NotChecked
from runsift.views import Views
from runsift.views.robust import noise

GAIN = 0.02
GAIN_WITHIN_NOISE = 0.05
FEWEST_STEPS = 50


def check(views: Views) -> Iterator[Finding]:
    curve = shaped_curve(views, 10)
    planned = max(views.logs.metric("total_steps").value.max(initial=0), views.logs.setting("max_steps") or 0)
    if curve.step[0] > max(2 * (curve.step[2] - curve.step[1]), curve.step[-1] / 50):
        raise NotChecked("the losses do not begin at the start of training")
    if curve.step[-1] < max(FEWEST_STEPS, planned / 20):
        raise NotChecked("the run is too young")
    head, tail = curve.value[: max(len(curve) // 20, 2)], curve.value[-len(curve) // 5 :]
    start, end = head.mean(), np.median(tail)
    scatter = noise(curve.value) / start
    evaluations = views.evaluation_loss.value
    evaluation_gained = len(evaluations) > 1 and evaluations[-1] < (1 - GAIN) * evaluations[0]
    # Fine-tuning can make all its gain within the first rows, and a curve that fell and rose again has diverged.
    fell = (
        max(curve.value[0], start) / np.median(curve.value[len(curve) // 4 : len(curve) // 2]) - 1 > GAIN + 3 * scatter
    )
    gain = 1 - end / start
    if (
        -0.25 < gain < np.clip(2 * scatter / len(head) ** 0.5, GAIN, GAIN_WITHIN_NOISE)
        and not evaluation_gained
        and not fell
    ):
        message = f"The loss does not fall: {start:.4g} at the start and {end:.4g} after {curve.step[-1]} steps."
        advice = (
            "Check the learning rate, that the parameters are not frozen, and that the labels are not masked "
            "or shuffled."
        )
        yield Finding(
            "not-learning",
            "warning",
            message,
            advice,
            [point(views, curve, 0), point(views, curve, len(curve) - 1)],
            int(curve.step[-1]),
        )
