"""A Trainer summary that the run's own history contradicts.

The Trainer divides the loss summed in this process by all steps, and the whole planned work by this process's runtime.
After a resume, `train_loss` is therefore too low and the rates too high, and a resume from the final checkpoint gives a
loss of 0.0 in a few milliseconds. An early stop inflates the rates too. The rule compares `train_loss` with the mean of
the logged losses, and the steps that the rates imply with the steps that were run.

The model is not affected. Quote the history, not the summary, and correct any model card made from it.
"""

from collections.abc import Iterator

import numpy as np

from runsift.findings import Finding, NotChecked, duration
from runsift.views import Views

TOLERANCE = 0.15
# The Trainer rounds logged losses to four places, and rates to three.
_LOSS_ROUNDING, _RATE_ROUNDING = 1e-4, 5e-4


def check(views: Views) -> Iterator[Finding]:
    logs, curve = views.logs, views.loss
    summaries = logs.metric("train_loss")
    summaries = summaries[~np.isnan(summaries.beside(logs.metric("train_runtime")))]
    if views.state in summaries.source:
        summaries = summaries[summaries.source == views.state]
    if not len(summary := summaries[-1:]):
        raise NotChecked("there is no Trainer summary")
    loss, runtime, rate = (
        float(summary.beside(logs.metric(name))[0])
        for name in ("train_loss", "train_runtime", "train_steps_per_second")
    )
    steps = int(summary.step[0])
    gaps = np.diff(curve.step, prepend=0)
    covers_the_run = len(curve) >= 3 and gaps[0] <= 2 * gaps[1] and curve.step[-1] >= 0.8 * steps
    mean = float(curve.value @ gaps / gaps.sum()) if covers_the_run and np.isfinite(curve.value).all() else np.nan
    if loss == 0 and (rate > 1000 or runtime < 0.1 or abs(mean) > _LOSS_ROUNDING):
        message = (
            f"The summary's train_loss 0.0 in {duration(runtime)} describes no training: it comes from a resume "
            "that ran no step."
        )
    elif abs(loss - mean) > TOLERANCE * float(np.abs(curve.value).mean() if len(curve) else 0) + _LOSS_ROUNDING:
        message = (
            f"The summary's train_loss is {loss:.4g}, but the logged losses average {mean:.4g}: it covers only "
            "the steps after a resume."
        )
    elif steps > 0 and (rate - _RATE_ROUNDING) * runtime > (1 + TOLERANCE) * steps:
        message = f"The summary's rates assume {rate * runtime:,.0f} steps, but the run stopped after {steps:,}."
    else:
        return
    text = f"train_loss {loss:.4g}, train_runtime {runtime:.4g}, train_steps_per_second {rate:.4g}"
    advice = "Quote the logged history instead, and correct any model card made from this summary."
    yield Finding(
        "misleading-summary",
        "warning",
        message,
        advice,
        [logs.evidence(summary.position[0], text)],
        steps if steps >= 0 else None,
    )
