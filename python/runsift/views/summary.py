"""The figures that a report gives whatever the rules find."""

from typing import Any

import numpy as np
import pyarrow as pa

from runsift.findings import counted
from runsift.views import Views
from runsift.views.barriers import COMPLETED
from runsift.views.columns import NULL, Array, line_of, source_of
from runsift.views.robust import median
from runsift.views.timers import PARTS

_BATCH_SIZES = ("global_batch_size", "train_batch_size")


def how_far(views: Views) -> str:
    """One sentence on where the last attempt got to."""
    logs, attempt = views.logs, views.last_attempt
    step = max(
        attempt.progress.step.max(initial=NULL), views.loss.step.max(initial=NULL) if views.state is not None else NULL
    )
    if step != NULL:
        planned = logs.metric("total_steps").value[-1:].tolist() or [logs.setting("max_steps", "train_iters") or 0]
        return f"The last step logged is {step:,}" + (f" of {planned[0]:,.0f}." if planned[0] >= step > 0 else ".")
    if len(views.ledger):
        return f"The logs time {counted(int(np.ptp(views.ledger.step)) + 1, 'step')}, and do not number them."
    barriers = attempt.barriers
    if len(barriers.ranks) and not views.ending.cause and not len(views.loss):
        who = f"Rank {barriers.ranks[0]}" if len(barriers.ranks) == 1 else f"{len(barriers.ranks)} ranks"
        passed = barriers.key[barriers.phase == COMPLETED].max(initial=NULL)
        what = f"passed start-up barriers up to key {passed}" if passed != NULL else "entered a start-up barrier"
        return f"{who}{f' of {barriers.world_size}' if barriers.world_size else ''} {what}. Nothing shows a hang."
    return ""


def _batch_size(views: Views) -> float | None:
    """Samples per optimizer step, over all ranks. A trainer state's `train_batch_size` is that of one process."""
    logs = views.logs
    if len(stated := logs.metric("global batch size")):
        return median(stated.value)
    sizes = [value for key in _BATCH_SIZES for source, value in logs.fact(key).items() if not logs.is_document[source]]
    return next((float(size) for size in reversed(sizes) if size.isdecimal()), None)


def typical_step(views: Views) -> dict[str, Any] | None:
    ledger = views.ledger
    if not ledger.typical:
        return None
    ms = {name: round(value, 3) for name, value in ledger.typical.items()}
    period, batch, world = ms.get("period"), _batch_size(views), views.last_attempt.identity.world_size
    percentiles = period and {
        f"p{p}": round(median(ledger.ms["period"], p / 100, ledger.typical_rows), 3) for p in (50, 90, 99)
    }
    rates = views.logs.metric("samples/sec", "samples per second")
    return {
        "period_ms": period,
        "parts_ms": {part: ms.get(part) for part in PARTS},
        "period_percentiles_ms": percentiles or None,
        "samples_per_second": median(rates.value)
        if len(rates)
        else 1000 * batch / period
        if period and batch
        else None,
        "world_size": world,
        "gpu_hours": _hours(views) * world if period and world else None,
    }


def _hours(views: Views) -> float:
    """The time that the logged steps took, over all attempts."""
    ledger, ms = views.ledger, 0.0
    for attempt in np.flatnonzero(np.bincount(ledger.attempt)):
        first = int(np.searchsorted(ledger.attempt, attempt))
        rows = first + np.flatnonzero((ledger.attempt[first:] == attempt) & (ledger.rank[first:] == ledger.rank[first]))
        steps = np.diff(ledger.step[rows]).clip(0)
        ms += float(np.nansum(ledger.ms["period"][rows] * np.r_[steps[:1] if len(steps) else 1, steps]))
    return ms / 3.6e6


def ledger_table(views: Views) -> pa.Table:
    ledger, batch = views.ledger, _batch_size(views)
    missing = np.full(len(ledger), np.nan)

    def labels(codes: Array, names: list[str]) -> pa.Array:
        return pa.DictionaryArray.from_arrays(
            pa.array(codes, pa.int32(), mask=codes == NULL), pa.array(names, pa.string())
        )

    measures = {f"{name}_ms": ledger.ms.get(name, missing) for name in ("period", *PARTS)}
    measures["samples_per_second"] = (
        1000 * (batch or np.nan) / np.where(measures["period_ms"] > 0, measures["period_ms"], np.nan)
    )
    return pa.table(
        {
            "source": labels(source_of(ledger.position), views.logs.paths),
            "line": pa.array(line_of(ledger.position), pa.int32()),
            "attempt": pa.array(ledger.attempt + 1, pa.int32()),
            "rank": pa.array(ledger.rank, mask=ledger.rank == NULL),
            "host": labels(ledger.host, ledger.hosts),
            "step": pa.array(ledger.step, pa.int64()),
            "steady": ledger.steady,
            **{name: pa.array(values, mask=np.isnan(values)) for name, values in measures.items()},
        }
    )
