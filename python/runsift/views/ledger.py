"""The step ledger: one row per rank and step, split into parts that do not overlap."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from runsift.views.attempts import Attempts
from runsift.views.columns import NULL, Array, Series, source_of
from runsift.views.logs import Logs
from runsift.views.progress import are_durations, evaluation_names, pace
from runsift.views.robust import median, place_in_run, run_starts
from runsift.views.step_numbers import Numbering, numbering
from runsift.views.timers import PARTS, Records, add, timer_records

Table = dict[str, Array]


@dataclass(frozen=True)
class Ledger:
    """Rows are ordered by attempt, rank and step. `ms` holds `period` and each part that was measured."""

    attempt: Array
    rank: Array
    host: Array
    step: Array
    position: Array
    steady: Array
    """False for warm-up, and for steps that follow an evaluation or a checkpoint."""
    ms: Table
    hosts: list[str]

    def __len__(self) -> int:
        return len(self.step)

    @cached_property
    def typical_rows(self) -> Array:
        """The steady steps of the last attempt that has any."""
        return np.flatnonzero(self.steady & (self.attempt == self.attempt.max(initial=0)))

    @cached_property
    def typical(self) -> dict[str, float]:
        rows = self.typical_rows
        medians = {name: median(values, rows=rows) for name, values in self.ms.items()}
        return {name: value for name, value in medians.items() if value == value}

    @cached_property
    def total(self) -> Array:
        """The period or, for logs without a clock, what the timers add up to."""
        return self.ms["period"] if "period" in self.typical else _timed(self.ms)

    def compute(self, rows: Array) -> Array | None:
        """The time that a rank spent on its own work in `rows`, which leaves out waiting, if any of it is timed."""
        work = [self.ms[part][rows] for part in ("data", "forward", "backward") if part in self.ms]
        return reduce(add, work) if work else None

    def grid(self, columns: int) -> tuple[Array, Array, Array]:
        """Ranks, up to `columns` evenly spaced typical steps, and a matrix with the row of each pair, or NULL."""
        rows = self.typical_rows
        starts = run_starts(self.rank[rows])
        streams = np.split(rows, starts[1:])
        steps = self.step[max(streams, key=len)]
        steps = np.unique(
            steps[np.linspace(0, len(steps) - 1, min(columns, len(steps), 4 * len(rows) // len(starts))).astype(int)]
        )
        matrix = np.empty((len(starts), len(steps)), np.int64)
        for index, own in enumerate(streams):
            at = own[np.minimum(np.searchsorted(self.step[own], steps), len(own) - 1)]
            matrix[index] = np.where(self.step[at] == steps, at, NULL)
        return self.rank[rows[starts]], steps, matrix

    def describe(self, row: Any) -> str:
        known = [f"{name} {values[row]:.1f}" for name, values in self.ms.items() if not np.isnan(values[row])]
        return f"step {self.step[row]} in ms: {', '.join(known)}"


def build_ledger(logs: Logs, attempts: Attempts, progress: Series) -> Ledger:
    totals, means = timer_records(logs)
    intervals, ms_per_step = pace(logs, progress)
    if len(totals.rows) >= max(len(means.rows), 1):
        rows, table = totals.rows, _streams(totals, attempts)
        table = _whole_steps(table, numbering(logs, attempts, progress, table, rows))
        # DeepSpeed does not see the data loader, but the framework around it may.
        if "data" in means.parts and np.isnan(table.get("data", np.nan)).all():
            table["data"] = _at_line(table["position"], means.rows, means.parts["data"], after=True)
        if np.isnan(table["period"]).all():
            table["period"] = _at_line(table["position"], intervals, ms_per_step, after=True)
    elif len(means.rows):
        rows, table = means.rows, _streams(means, attempts)
        table["period"] = _at_line(table["position"], intervals, ms_per_step, after=False)
        steps = _at_line(table["position"], intervals, intervals.step, after=False)
        table["step"] = np.where(np.isnan(steps), _index_in_stream(table) + 1, steps).astype(np.int64)
    else:
        rows, table = intervals, _streams(Records(intervals, {"period": ms_per_step, "step": intervals.step}), attempts)
    ms = {name: table[name] for name in ("period", *PARTS) if name in table and not np.isnan(table[name]).all()}
    if "period" in ms and len(ms) > 1:
        timed = (
            _timed(ms)
            if "forward" in ms or "passes" not in table
            else add(table["passes"], ms.get("optimizer", table["passes"] * 0))
        )
        ms["untimed"] = np.maximum(ms["period"] - timed, 0)
    steady = _steady(logs, table, ms.get("period", next(iter(ms.values()), table["step"])))
    return Ledger(
        table["attempt"],
        table["rank"],
        table["host"],
        table["step"],
        table["position"],
        steady,
        ms,
        rows.table.labels("host"),
    )


def _timed(ms: Table) -> Array:
    parts = [values for name, values in ms.items() if name not in ("period", "untimed")]
    total = np.asarray(sum(parts))
    gaps = np.flatnonzero(np.isnan(total))
    total[gaps] = np.nansum([values[gaps] for values in parts], axis=0)
    return total


def _streams(records: Records, attempts: Attempts) -> Table:
    """Orders the records by attempt and rank, and counts a record once where several files or handlers repeat it."""
    rows = records.rows
    table = {"attempt": attempts.of(rows.position), "rank": rows.rank, "host": rows.column("host")}
    table |= {"position": rows.position, "time": rows.time, **records.parts}
    writer = (table["attempt"].astype(np.int64) << 32) + rows.rank
    starts = run_starts(writer, rows.source)
    # One file per rank is in order already.
    if not (np.diff(writer[starts]) > 0).all():
        # Sorting 16-bit keys takes linear time.
        order = np.argsort(writer.astype(np.int16) if writer.max() < 2**15 else writer, kind="stable")
        files: dict[int, list[Array]] = {}
        for own in np.split(order, run_starts(writer[order], rows.source[order])[1:]):
            files.setdefault(int(writer[own[0]]), []).append(own)
        order = np.concatenate([own for copies in files.values() for own in _distinct(copies, rows.time)])
        table = {name: values[order] for name, values in table.items()}
    repeats = np.flatnonzero(table["time"][1:] == table["time"][:-1]) + 1
    for name in ("rank", *records.parts):
        repeats = repeats[~(np.abs(table[name][repeats] - table[name][repeats - 1]) > 0)]
    return {name: np.delete(values, repeats) for name, values in table.items()} if len(repeats) else table


def _distinct(copies: list[Array], time: Array) -> list[Array]:
    """Of one rank's files, the longest and those that do not overlap it in time, as rotated logs do not."""
    kept: list[Array] = []
    for own in sorted(copies, key=len, reverse=True):
        if all(time[own[0]] > time[other[-1]] or time[own[-1]] < time[other[0]] for other in kept):
            kept.append(own)
    return sorted(kept, key=lambda own: time[own[0]])


def _index_in_stream(table: Table) -> Array:
    starts = run_starts(table["attempt"], table["rank"])
    return place_in_run(starts, len(table["rank"]))


def _whole_steps(table: Table, numbers: Numbering) -> Table:
    """Turns DeepSpeed's totals into one optimizer step each, with its number and its period."""
    measured = [name for name in (*PARTS, "period") if name in table]
    index = _index_in_stream(table)
    offset = index - numbers.index[table["attempt"]]
    if (micro := numbers.records_per_step) > 1:
        ends = np.flatnonzero((offset % micro == 0) & (index >= micro - 1))
        sums = {name: table[name][ends[:, None] - np.arange(micro)].sum(axis=1) for name in measured}
        table, offset = {name: values[ends] for name, values in table.items()} | sums, offset[ends] // micro
    span = numbers.steps_per_record
    table = table | {name: table[name] / span for name in measured if span > 1}
    table["step"] = numbers.step[table["attempt"]] + offset * span
    gaps = np.diff(table["time"], prepend=np.nan)
    gaps[run_starts(table["attempt"], table["rank"])] = np.nan
    gaps[gaps <= 0] = np.nan
    if are_durations(table["time"], gaps):
        # Seconds since 1970 hold nothing finer than microseconds.
        table["period"] = np.round(gaps * (1000 / span), 3)
    table.setdefault("period", np.full(len(gaps), np.nan))
    return table


def _at_line(positions: Array, lines: Series, values: Array, after: bool) -> Array:
    """The value of the nearest of `lines` after or before each position, in the same file."""
    if not len(lines):
        return np.full(len(positions), np.nan)
    at = np.searchsorted(lines.position, positions) - (not after)
    nearest = np.clip(at, 0, len(lines) - 1)
    return np.where((at == nearest) & (lines.source[nearest] == source_of(positions)), values[nearest], np.nan)


def _steady(logs: Logs, table: Table, length: Array) -> Array:
    steady = np.ones(len(length), bool)
    starts = run_starts(table["attempt"], table["rank"])
    sizes, usual = np.diff(starts, append=len(length)), median(length.astype(float))
    # The first step compiles and allocates, and a few more may still be slow.
    warming = starts[sizes > 2]
    for _ in range(4):
        steady[warming] = False
        warming = warming[np.isin(warming + 1, starts, invert=True) & (warming + 2 < len(length))] + 1
        warming = warming[length[warming] > 1.5 * usual]
    pauses = np.union1d(logs.event("checkpoint").position, logs.metric(*evaluation_names(logs)).position)
    if len(pauses):
        after_pause = np.diff(np.searchsorted(pauses, table["position"]), prepend=0) > 0
        after_pause[starts] = False
        # Where every interval holds a pause, they are all there is.
        if (steady & ~after_pause).sum() >= steady.sum() / 4:
            steady &= ~after_pause
    return steady
