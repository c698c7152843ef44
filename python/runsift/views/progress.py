"""The lines and entries that show training moving, and the names under which frameworks log what we look for."""

import re
from dataclasses import dataclass

import numpy as np

from runsift.views.columns import NULL, Array, Series
from runsift.views.logs import Logs
from runsift.views.robust import median, run_starts

# In order of preference.
LOSS = ("lm loss", "lm_loss", "loss", "Loss", "train/loss", "train loss", "Train Loss", "Train loss", "training loss",
        "training_loss", "avg loss", "avg_loss", "total_loss", "train_loss")  # fmt: skip
GRADIENT_NORM = ("grad_norm", "grad norm", "train/grad_norm", "gnorm")
MS_PER_UNIT = {"elapsed time per iteration (ms)": 1.0, "elapsed time per iteration (s)": 1e3, "iter time (s)": 1e3}
SKIPPED_IN_INTERVAL = "number of skipped iterations"
SKIPPED_SO_FAR = "skipped"
_EVALUATION_LOSS = re.compile(r"(?i)(?:eval\w*|val|valid\w*)[ _/](?:.*[ _/])?loss|lm.loss value")


def evaluation_names(logs: Logs) -> list[str]:
    """The plain name comes before those of single data sets."""
    return sorted(filter(_EVALUATION_LOSS.fullmatch, logs.metrics.labels("name")), key=len)


def progress_lines(logs: Logs) -> Series:
    """One row for each line of text that reports a training step."""
    rows = logs.metric(*LOSS, *MS_PER_UNIT, SKIPPED_SO_FAR, "total_steps")
    # DeepSpeed reports step 0 while it starts.
    is_start_up = (rows.step == 0) & ~np.isnan(rows.beside(logs.metric(SKIPPED_SO_FAR)))
    rows = rows[~logs.is_document[rows.source] & ~is_start_up]
    return rows[run_starts(rows.position, rows.step)]


@dataclass(frozen=True)
class Setbacks:
    """Where a step counter goes down, as positions of the lines before and after."""

    restarts: list[tuple[int, int]]
    new_epochs: Array


def setbacks(logs: Logs, lines: Series) -> Setbacks:
    # The Trainer's console has no step, and its epoch serves instead.
    epoch, total = (lines.beside(logs.metric(*names)) for names in (("epoch", "Epoch"), ("total_steps",)))
    counter = np.where(lines.step == NULL, epoch, lines.step)
    # Each writer, and each kind of line, counts for itself.
    writer = (lines.step == NULL, lines.column("name"), lines.column("host"), lines.rank, lines.source)
    order = np.lexsort(writer)
    rise = np.diff(counter[order])
    rise[run_starts(*(key[order] for key in writer))[1:] - 1] = np.nan
    falls = np.flatnonzero(rise < 0)
    before, after = order[falls], order[falls + 1]
    peak, gap = lines.step[before], lines.time[after] - lines.time[before]
    _, which, repeats = np.unique(peak, return_inverse=True, return_counts=True)
    ran_to_the_end = np.where(
        np.isnan(total[before]), repeats[which] > len(set(lines.rank.tolist())) + 1, peak >= 0.9 * total[before]
    )
    is_epoch = np.where(np.isnan(epoch[after]), ran_to_the_end, epoch[after] > epoch[before])
    # Processes that share a pipe without labels overtake each other, and concatenated files go back in time.
    is_shared = len(rise) > 0 and ((rise == 0) & (lines.step[order[1:]] != NULL)).mean() > 0.1
    is_restart = ~is_epoch & (gap > 10 if is_shared else ~(gap < 0))
    restarts = zip(lines.position[before[is_restart]].tolist(), lines.position[after[is_restart]].tolist(), strict=True)
    return Setbacks(list(restarts), np.sort(lines.position[after[is_epoch]]))


def pace(logs: Logs, lines: Series) -> tuple[Series, Array]:
    """Lines that close an interval of training, with its milliseconds per step."""
    for name, scale in MS_PER_UNIT.items():
        if len(stated := logs.metric(name)):
            return stated, stated.value * scale
    lines = lines[(lines.step != NULL) & ~np.isnan(lines.time)]
    if len(lines):
        lines = lines[lines.rank == lines.rank.min()]
        lines = lines[run_starts(lines.step)]
    seconds, steps = np.diff(lines.time), np.diff(lines.step)
    is_interval = (steps > 0) & (seconds > 0) & (np.diff(lines.source) == 0) & are_durations(lines.time, seconds)
    return lines[np.flatnonzero(is_interval) + 1], 1e3 * seconds[is_interval] / steps[is_interval]


def are_durations(times: Array, gaps: Array) -> bool:
    """Whole seconds, which is all that a W&B page or a coarse logger gives, cannot time a short interval."""
    return bool((times[:1000] % 1 > 0).any()) or median(gaps) >= 5
