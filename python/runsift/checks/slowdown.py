"""The step from which the run is lastingly slower, and the part of the step that grew.

The time per step, taken as the median over ranks, is split at the point that best separates a faster stretch from a
slower one. The later stretch must be at least 10% slower, clear of the earlier one's scatter, and last to the end.
Warm-up and steps that follow an evaluation or a checkpoint are left out. A batch size or sequence length that grows on
schedule explains a slowdown, if it is logged.

If data grew, look at the storage and the loader. If communication grew, look for a straggler or a degraded link. If
compute grew, look for throttling or longer inputs.
"""

from collections.abc import Iterator

import numpy as np

from runsift.findings import Finding, NotChecked, duration
from runsift.views import Views
from runsift.views.columns import NULL
from runsift.views.robust import median, noise, quantile
from runsift.views.timers import PARTS

SLOWER = 1.1
SIGMAS = 6
FEWEST_STEPS = 3
_STEPS = 2000
_WORK_PER_STEP = ("global batch size", "actual seqlen", "curriculum seqlen")
_ADVICE = {
    "data": "Look at the storage and the data loader: a new shard, a cold cache, or a busy file system.",
    "communication": "Look for a straggler or a degraded link from that time on.",
    "untimed": "Look at what runs outside the timers: data loading, logging, or waiting for a slow rank.",
}
_OTHER_ADVICE = "Look for thermal throttling, another process on a GPU, memory pressure, or longer inputs."


def check(views: Views) -> Iterator[Finding]:
    ledger = views.ledger
    if len(ledger.typical_rows) < 2 * FEWEST_STEPS:
        raise NotChecked(f"fewer than {2 * FEWEST_STEPS} steps are timed; log step times, or timestamps with the steps")
    ranks, steps, rows = ledger.grid(_STEPS)
    rows = rows[:: len(ranks) // 32 + 1]
    ms = quantile(np.where(rows == NULL, np.nan, ledger.total[rows]), 0.5, axis=0)
    steps, rows, ms = steps[ms > 0], rows[:, ms > 0], ms[ms > 0]
    if len(ms) < 2 * FEWEST_STEPS:
        return
    # A median of three neighbours removes lone pauses, and keeps an edge where it is.
    level = np.log(np.median([np.r_[ms[1], ms[:-1]], ms, np.r_[ms[1:], ms[-2]]], axis=0))
    sizes = np.arange(FEWEST_STEPS, len(ms) - FEWEST_STEPS + 1)
    weight = np.sqrt(sizes * (len(ms) - sizes) / len(ms))
    split = int(sizes[np.argmax(-np.cumsum(level - level.mean())[sizes - 1] / weight)])
    before, after = median(ms[:split]), median(ms[split:])
    is_clear = median(ms[split:], 0.25) > median(ms[:split], 0.75)
    is_clear &= np.log(after / before) * weight[split - FEWEST_STEPS] > SIGMAS * noise(np.log(ms))
    lasts = median(ms[-max(FEWEST_STEPS, (len(ms) - split) // 5) :]) > (before + after) / 2
    if after < SLOWER * before or not is_clear or not lasts or len(ms) - split < len(ms) / 50:
        return
    for name in _WORK_PER_STEP:
        work = views.logs.metric(name)
        if median(work.value[work.step >= steps[split]]) > 1.02 * median(work.value[work.step < steps[split]]):
            return
    early, late = (part[part != NULL] for part in (rows[:, :split], rows[:, split:]))
    growth = {
        name: median(ledger.ms[name][late]) - median(ledger.ms[name][early]) for name in PARTS if name in ledger.ms
    }
    part = max((name for name in growth if growth[name] > 0), key=growth.__getitem__, default=None)
    message = (
        f"From step {steps[split]} a step takes {duration(after / 1000)}, up {after / before - 1:.0%} from "
        f"{duration(before / 1000)}"
    )
    message += f"; {part} grew by {duration(growth[part] / 1000)}." if part else "."
    evidence = [
        views.logs.evidence(ledger.position[row], ledger.describe(row))
        for row in rows[:, split - 1 : split + 1].max(axis=0)
    ]
    details = {"part": part, "before_ms": before, "after_ms": after}
    yield Finding(
        "slowdown",
        "warning",
        message,
        _ADVICE.get(part or "", _OTHER_ADVICE),
        evidence,
        int(steps[split]),
        details=details,
    )
