"""Overflows that go beyond the loss scaler finding its level.

In fp16 the scaler starts high and skips up to some 35 steps on its way down, and later probes upwards and skips one or
two each time. Skipped steps are taken from the progress line, DeepSpeed's running count or the overflow messages,
whichever shows most, because Megatron's counter stays at 0 under DeepSpeed.

It is an error if no step was ever applied, or if the log ends in 20 or more skipped steps in a row. It is a warning if,
once settled, more than 5% of steps or 10 in a row are skipped.

Use bf16, or lower the learning rate. For a short run, start with a lower loss scale.
"""

from collections.abc import Iterator

import numpy as np

from runsift.findings import Finding, NotChecked, Severity
from runsift.views import Views
from runsift.views.columns import NULL, Array, Series
from runsift.views.progress import SKIPPED_IN_INTERVAL, SKIPPED_SO_FAR
from runsift.views.robust import run_starts

SETTLING = 35
SHARE = 0.05
BURST = 10
# Keeps the sum of garbled counts finite.
MOST_STEPS = 1e12


def check(views: Views) -> Iterator[Finding]:
    counts = [(lines, skipped.clip(0, MOST_STEPS)) for lines, skipped in _counts(views) if len(lines)]
    if not counts:
        raise NotChecked("no count of skipped steps and no overflow message is logged")
    lines, skipped = max(counts, key=lambda count: count[1].sum())
    steps = np.diff(lines.step, prepend=max(2 * lines.step[0] - lines.step[1], 0) if len(lines) > 1 else 0)
    steps, total = np.maximum(steps, skipped), int(skipped.sum())
    if not total:
        return
    applied = np.flatnonzero(skipped < steps)
    settled = int(applied[0]) + 1 if len(applied) else len(lines)
    in_a_row = (
        np.diff(np.cumsum(skipped)[np.r_[applied, len(lines) - 1]]) - np.r_[skipped[applied[1:]], 0][: len(applied)]
    )
    late = skipped[settled:].sum() - max(SETTLING / 2 - skipped[:settled].sum(), 0) * (lines.step[0] <= steps[0])
    severity: Severity = "warning"
    if not len(applied) and (total > SETTLING or views.ending.outcome == "finished"):
        severity, first, message = (
            "error",
            0,
            f"All {total} steps were skipped on overflow, so the model never changed.",
        )
    elif len(applied) and in_a_row[-1] >= 2 * BURST:
        severity, first, message = (
            "error",
            int(applied[-1]) + 1,
            f"The last {in_a_row[-1]:.0f} steps were all skipped on overflow.",
        )
    elif (
        late > SHARE * steps[settled:].sum() + 4
        or skipped[:settled].sum() > SETTLING
        or (late >= BURST and in_a_row.max(initial=0) >= BURST)
    ):
        first = int(np.argmax(skipped * (np.arange(len(lines)) >= settled)))
        message = f"{total} of {steps.sum():.0f} steps were skipped on overflow."
    else:
        return
    evidence = [
        views.logs.evidence(
            lines.position[first],
            f"step {lines.step[first]}: {skipped[first]:.0f} of the last {steps[first]:.0f} skipped",
        )
    ]
    advice = "Use bf16, or lower the learning rate. For a short run, start with a lower loss scale."
    yield Finding("skipped-steps", severity, message, advice, evidence, int(lines.step[first]))


def _counts(views: Views) -> Iterator[tuple[Series, Array]]:
    """Progress lines, with the steps skipped since the line before, by each way of counting them."""

    def one_writer(rows: Series) -> Series:
        rows = views.attempts.within(rows, views.attempts.count - 1)
        rows = rows[(rows.step != NULL) & (rows.source == np.argmax(np.bincount(rows.source, minlength=1)))]
        return rows[run_starts(rows.step)]

    lines = one_writer(views.logs.metric(SKIPPED_IN_INTERVAL))
    yield lines, np.nan_to_num(lines.value, posinf=0)
    lines = one_writer(views.logs.metric(SKIPPED_SO_FAR))
    lines = lines[(lines.step > 0) & np.isfinite(lines.value)]
    is_resumed = len(lines) > 1 and lines.step[0] > lines.step[1] - lines.step[0]
    yield lines, np.diff(lines.value, prepend=lines.value[0] if is_resumed else 0)
    overflows, lines = (
        views.attempts.within(views.logs.event("overflow"), views.attempts.count - 1),
        one_writer(views.progress),
    )
    if len(overflows) and len(lines):
        # Every rank may report the same overflow.
        reporter = overflows.column("group_rank")
        overflows = overflows[(overflows.source == lines.source[0]) & (reporter == reporter[0])]
        skipped = np.diff(np.searchsorted(overflows.position, lines.position), prepend=0)
        yield lines, np.minimum(skipped, np.diff(lines.step, prepend=0)).astype(float)
