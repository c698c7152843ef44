"""Data, communication, optimizer or untimed time that takes an outsized share of a step.

The parts of a step do not overlap: `backward` excludes the exposed all-reduce, `forward` excludes data loading, and
`untimed` is what no timer covers. A part is outsized from 20% of a typical step for data, and from 30% for the others.

Untimed time is not the same as data loading. It also holds a loss computed outside the model, logging, and, with
DeepSpeed's pipeline engine, the gradient reduction. Communication includes the wait for slower ranks and the pipeline
bubble, so read `straggler` first.
"""

from collections.abc import Iterator

import numpy as np

from runsift.findings import Finding, NotChecked, duration
from runsift.views import Views

OUTSIZED = {"data": 0.2, "communication": 0.3, "optimizer": 0.3, "untimed": 0.3}
_ADVICE = {
    "data": "Add loader workers and prefetching, tokenise ahead of time, or move the data to faster storage.",
    "communication": "Rule out a straggler and check that NCCL uses the fast network. Then overlap communication, or "
    "accumulate more micro-batches.",
    "optimizer": "Use a fused optimizer, offload less, or accumulate more micro-batches.",
    "untimed": "Time what runs between the timers: fetching the batch, the loss, its all-reduce and per-step logging. "
    "A few steps under torch.profiler will show it.",
}


def check(views: Views) -> Iterator[Finding]:
    ledger = views.ledger
    if not ledger.typical.keys() - {"period"}:
        raise NotChecked(
            "no step is split by timers; set wall_clock_breakdown (DeepSpeed) or --timing-log-level 2 (Megatron)"
        )
    rows = ledger.typical_rows
    step_ms = ledger.typical.get("period", sum(ledger.typical.values()))
    for part, limit in OUTSIZED.items():
        if (ms := ledger.typical.get(part, 0)) > 0 and ms >= limit * step_ms > 0:
            what = "is outside every timer" if part == "untimed" else f"goes to {part}"
            message = (
                f"A step takes {duration(step_ms / 1000)}, and {ms / step_ms:.0%} of it ({duration(ms / 1000)}) {what}."
            )
            row = rows[np.nanargmin(np.abs(ledger.ms[part][rows] - ms))]
            evidence = [views.logs.evidence(ledger.position[row], ledger.describe(row))]
            yield Finding(
                "bottleneck", "warning", message, _ADVICE[part], evidence, details={"part": part, "share": ms / step_ms}
            )
