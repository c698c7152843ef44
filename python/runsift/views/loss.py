"""One loss curve per run, whatever it was called, however often it was restarted, copied or printed."""

from dataclasses import dataclass, fields, replace

import numpy as np

from runsift.views.attempts import Attempts
from runsift.views.columns import NULL, Array, Series
from runsift.views.logs import Logs
from runsift.views.progress import GRADIENT_NORM, LOSS, MS_PER_UNIT, SKIPPED_IN_INTERVAL, evaluation_names
from runsift.views.robust import run_starts

# torchtitan prints this on pipeline stages that compute no loss.
_PLACEHOLDER = -1.0


@dataclass(frozen=True)
class Curve:
    """Values at rising steps. A loss that Megatron left out of its line is NaN."""

    step: Array
    value: Array
    gradient_norm: Array
    has_gradient_norm: Array
    skipped: Array
    position: Array

    def __len__(self) -> int:
        return len(self.step)

    def __getitem__(self, kept: Array | slice) -> "Curve":
        return Curve(*(getattr(self, field.name)[kept] for field in fields(self)))


def fullest_state(logs: Logs) -> int | None:
    """Each checkpoint holds the whole history so far, so the trainer state that got furthest speaks for all."""
    states = [source for source, name in enumerate(logs.formats) if name == "trainer-state"]
    if len(states) < 2:
        return next(iter(states), None)
    rows, entries = logs.metric(*LOSS), logs.run.sources["recognised"].to_pylist()
    furthest = np.zeros(len(logs.paths), np.int64)
    np.maximum.at(furthest, rows.source, rows.step)
    return max(states, key=lambda source: (furthest[source], entries[source]))


def _one_record(logs: Logs, rows: Series, state: int | None) -> Series:
    """The trainer state is exact where the console rounds, but a live or dead job's text goes further."""
    saved, text = rows[rows.source == state], rows[~logs.is_document[rows.source]]
    if not len(saved):
        return text
    per_file = np.bincount(text.source, minlength=1).max()
    goes_further = text.step.max(initial=NULL) > saved.step.max() or (
        text.step.max(initial=NULL) == NULL and per_file > len(saved)
    )
    return text if goes_further else saved


def training_curve(logs: Logs, attempts: Attempts, state: int | None, new_epochs: Array) -> Curve:
    rows = logs.metric()
    for name in LOSS:
        rows = _one_record(logs, logs.metric(name), state)
        # The Trainer's `train_loss` is its summary.
        if len(rows := rows[np.isnan(rows.beside(logs.metric("train_runtime"))) | (name != "train_loss")]):
            break
    value = rows.value
    iterations = logs.metric(*list(MS_PER_UNIT)[:2])
    if len(iterations) > len(rows) and not logs.is_document[rows.source].any():
        skipped, norm = (iterations.beside(logs.metric(*names)) for names in ([SKIPPED_IN_INTERVAL], GRADIENT_NORM))
        stated = iterations.beside(rows)
        # An interval in which every step was skipped has no loss either, and nor has a model that calls it otherwise.
        is_vanished = ~(skipped > 0) & (
            len(rows) > 0 or np.isnan(norm) & np.isin(iterations.position, logs.metric(*GRADIENT_NORM).position)
        )
        kept = np.isin(iterations.position, rows.position) | is_vanished
        rows, value = iterations[kept], stated[kept]
    norms = logs.metric(*GRADIENT_NORM)
    has_norm = np.isin(rows.position, norms.position)
    curve = Curve(
        _steps(logs, rows, attempts, new_epochs),
        value,
        rows.beside(norms),
        has_norm,
        rows.beside(logs.metric(SKIPPED_IN_INTERVAL)) > 0,
        rows.position,
    )
    return _in_order(curve[value != _PLACEHOLDER], attempts)


def evaluation_curve(logs: Logs, attempts: Attempts, state: int | None, training: Curve) -> Curve:
    rows = _one_record(logs, logs.metric(*evaluation_names(logs)[:1]), state)
    step = rows.step
    if (step == NULL).any() and len(training):
        # An evaluation without a step belongs to the training row before it.
        order = np.argsort(training.position)
        before = order[np.maximum(np.searchsorted(training.position[order], rows.position, "right") - 1, 0)]
        step = np.where(step == NULL, training.step[before], step)
    never = np.zeros(len(rows), bool)
    return _in_order(Curve(step, rows.value, rows.value * np.nan, never, never, rows.position), attempts)


def _counted_steps(logs: Logs, bar: Array) -> Array:
    """The Trainer's console has no step, but logs at even intervals, just after its progress bar was drawn."""
    count, known = np.arange(1, len(bar) + 1), np.flatnonzero(bar < 1e12)
    if len(known) < 2:
        return count * (logs.setting("logging_steps") or 1)
    interval = max(round((bar[known[-1]] - bar[known[0]]) / (known[-1] - known[0])), 1)
    return np.asarray((count + max(int(np.ceil((bar[known] / interval - count[known]).max())), 0)) * interval)


def _steps(logs: Logs, rows: Series, attempts: Attempts, new_epochs: Array) -> Array:
    step = rows.step
    if (step == NULL).any():
        bars = np.split(
            rows.beside(logs.metric("progress_bar")), run_starts(rows.source, attempts.of(rows.position))[1:]
        )
        return np.where(step == NULL, np.concatenate([_counted_steps(logs, bar) for bar in bars]), step)
    if len(new_epochs):
        # A counter that starts again with each epoch is made to run on.
        carried = np.cumsum(
            np.where(np.diff(step, prepend=0) < 0, np.roll(step, 1), 0) * np.isin(rows.position, new_epochs)
        )
        starts = run_starts(rows.source)
        return np.asarray(step + carried - np.repeat(carried[starts], np.diff(starts, append=len(rows))))
    return step


def _in_order(curve: Curve, attempts: Attempts) -> Curve:
    """A later attempt replaces the steps that it redid. The values that several ranks give for a step are averaged."""
    attempt = attempts.of(curve.position)
    kept, resumed_at = np.ones(len(curve), bool), np.inf
    for number in np.unique(attempt)[::-1]:
        own = attempt == number
        kept[own] = curve.step[own] < resumed_at
        resumed_at = min(resumed_at, curve.step[own].min())
    curve = curve[kept]
    curve = curve[np.argsort(curve.step, kind="stable")]
    starts = run_starts(curve.step)
    if len(starts) == len(curve):
        return curve
    with np.errstate(invalid="ignore", over="ignore"):
        mean = np.add.reduceat(curve.value, starts) / np.diff(starts, append=len(curve))
    return replace(curve[starts], value=mean)
