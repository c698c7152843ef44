"""DeepSpeed's timer lines carry no step, and one may cover a micro-step, a step or a whole print interval."""

from dataclasses import dataclass

import numpy as np

from runsift.views.attempts import Attempts
from runsift.views.columns import NULL, Array, Series, source_of
from runsift.views.logs import Logs
from runsift.views.progress import SKIPPED_SO_FAR
from runsift.views.robust import run_starts
from runsift.views.timers import ONCE_PER_STEP, PIPELINE_ENGINE


@dataclass(frozen=True)
class Numbering:
    """In attempt `a`, each rank's record number `index[a]` ends step `step[a]`."""

    index: Array
    step: Array
    records_per_step: int
    steps_per_record: int


def numbering(logs: Logs, attempts: Attempts, progress: Series, table: dict[str, Array], records: Series) -> Numbering:
    """Counts outwards from the lines that name their step. Without any, the first record is step 1."""
    index, step = np.full(attempts.count, NULL), np.ones(attempts.count, np.int64)
    # DeepSpeed names a step before its timers, and everything else after them.
    anchors, shift = logs.metric(SKIPPED_SO_FAR), 0
    if not len(anchors := anchors[anchors.step > 0]):
        anchors, shift = progress[progress.step > 0], 1
    ratio = None
    starts = run_starts(table["attempt"], table["rank"])
    for start, end in zip(starts.tolist(), [*starts[1:].tolist(), len(table["rank"])], strict=True):
        attempt, own = table["attempt"][start], table["position"][start:end]
        if index[attempt] != NULL or not len(anchors):
            continue
        near = anchors[slice(*np.searchsorted(anchors.source, [source_of(own[0]), source_of(own[0]) + 1]))]
        near = attempts.within(near, attempt)
        counts = np.searchsorted(own, near.position) - shift
        if len(usable := np.flatnonzero((counts >= 0) & (counts < len(own)))):
            first, last = usable[[0, -1]]
            index[attempt], step[attempt] = counts[first], near.step[first]
            if near.step[last] > near.step[first] and counts[last] > counts[first]:
                ratio = (counts[last] - counts[first]) / (near.step[last] - near.step[first])
    if ratio is not None:
        return Numbering(np.maximum(index, 0), step, max(round(ratio), 1), max(round(1 / ratio), 1))
    if len(logs.timer(PIPELINE_ENGINE)):
        return Numbering(np.maximum(index, 0), step, 1, logs.setting("steps_per_print") or 1)
    optimizer = next((rows for name in ONCE_PER_STEP if len(rows := logs.timer([name]))), records[:0])
    between = np.diff(ends := np.searchsorted(records.rows, optimizer.rows[:1000]))
    micro_steps = (
        max(round(float(np.median(between))), 1) if len(between) and len(set(records[:1000].rank.tolist())) == 1 else 1
    )
    return Numbering(np.where(index == NULL, ends[0] if micro_steps > 1 else 0, index), step, micro_steps, 1)
