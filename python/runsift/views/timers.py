"""What each timer measures. Timers nest and were renamed; this is the one place that knows how."""

from dataclasses import dataclass

import numpy as np

from runsift.views.columns import NULL, Array, Series
from runsift.views.logs import Logs

PARTS = ("data", "forward", "backward", "communication", "optimizer", "untimed")


@dataclass(frozen=True)
class Timer:
    names: tuple[str, ...]
    """Spellings of one timer."""
    part: str
    inside: str | None = None
    """The part whose timer includes this one."""
    leads: bool = False
    """Whether it is printed before its step's forward timer."""


_FORWARD = ("forward", "fwd")
_SENDS = (
    "forward-recv",
    "forward-send",
    "backward-recv",
    "backward-send",
    "forward-send-forward-recv",
    "forward-send-backward-recv",
    "backward-send-forward-recv",
    "backward-send-backward-recv",
    "forward-backward-send-forward-backward-recv",
)
_SYNCS = (
    "all-grads-sync",
    "grads-all-reduce",
    "grads-reduce-scatter",
    "layernorm-grads-all-reduce",
    "embedding-grads-all-reduce",
    "backward-params-all-reduce",
    "backward-embedding-all-reduce",
)
_PIPES = (
    "pipe_send_output",
    "pipe_send_grad",
    "pipe_recv_input",
    "pipe_recv_grad",
    "reduce_grads",
    "reduce_tied_grads",
)

# Left out are second measurements (`*_microstep`, `backward_inner`, `backward-backward`), the overlay `comms`, and the
# timers inside the optimizer's. `period`, `passes` and `engine` are not parts: they inform the ledger.
TIMERS = (
    Timer(("batch_input",), "data", leads=True),
    Timer(("batch generator", "batch-generator"), "data", inside="forward"),
    Timer((*_FORWARD, "forward-compute"), "forward"),
    Timer(("backward", "bwd", "backward-compute"), "backward"),
    Timer(("backward_allreduce", "bwd_allreduce", "backward-allreduce"), "communication", inside="backward"),
    *(Timer((name,), "communication") for name in (*_PIPES, *_SENDS, *_SYNCS)),
    Timer(("step",), "engine"),
    Timer(("optimizer",), "optimizer"),
    Timer(("forward-backward",), "passes"),
    Timer(("train_batch",), "period", leads=True),
)
PIPELINE_ENGINE = ("batch_input", "train_batch", *_PIPES)
"""Its timers are sums since the last print."""
ONCE_PER_STEP = ("overflow_check", "optimizer_step")
"""Old DeepSpeed prints its other timers for each micro-step, and these only at the optimizer's step."""


@dataclass(frozen=True)
class Records:
    """Timers that were printed together, one record for each rank, as milliseconds by part."""

    rows: Series
    """The first row of each."""
    parts: dict[str, Array]

    def __getitem__(self, kept: Array) -> "Records":
        if kept.all():
            return self
        return Records(self.rows[kept], {part: values[kept] for part, values in self.parts.items()})


def timer_records(logs: Logs) -> tuple[Records, Records]:
    """DeepSpeed's records, which are totals, and those of NeoX and Megatron, which are means per step."""
    has_passes = len(passes := logs.timer(["forward-backward"]))
    blocks = passes if has_passes else logs.timer(["forward-compute"])
    lines = logs.timer(_FORWARD)
    # A block has a row for each rank, or for the least and the greatest value, of its first timer.
    first_of_block = np.diff(blocks.rows, prepend=-2) > 1
    openers = np.union1d(lines.rows, blocks.rows[first_of_block]) if len(blocks) else lines.rows
    extra = blocks[~first_of_block & (blocks.column("stat") == NULL)].rows
    rows = Series(logs.timers, np.union1d(openers, extra) if len(extra) else openers)
    parts: dict[str, Array] = {}
    for timer in TIMERS:
        values = lines if timer.part == "forward" and not len(blocks) else logs.timer(timer.names)
        if len(values) and len(rows):
            ms = _by_record(rows, openers, values, timer.leads)
            parts[timer.part] = add(parts[timer.part], ms) if timer.part in parts else ms
            if timer.inside:
                parts[f"in {timer.inside}"] = ms
    for part in ("forward", "backward"):
        if (inner := parts.pop(f"in {part}", None)) is not None and part in parts:
            parts[part] = np.maximum(parts[part] - np.where(np.isnan(inner), 0, inner), 0)
    nothing = np.full(len(rows), np.nan)
    # A mixture of experts prints `fwd` once more, on a line of its own.
    is_whole = ~np.isnan(parts.get("backward", nothing)) | ~np.isnan(parts.get("passes", nothing))
    is_mean = ~np.isnan(parts.get("optimizer", nothing)) | np.isin(rows.rows, blocks.rows)
    if "engine" in parts:
        parts["optimizer"] = np.where(is_mean, parts.get("optimizer", nothing), parts.pop("engine"))
    records = Records(rows, parts)
    totals, means = records[is_whole & ~is_mean], records[is_whole & is_mean]
    # NeoX prints `backward-allreduce` as a placeholder.
    if not np.nansum(means.parts.get("communication", 0)):
        means = Records(means.rows, {part: values for part, values in means.parts.items() if part != "communication"})
    return totals, means


def add(first: Array, second: Array) -> Array:
    """A sum in which a missing value counts as nothing, unless both are missing."""
    return np.where(np.isnan(first), second, np.where(np.isnan(second), first, first + second))


def _by_record(records: Series, openers: Array, values: Series, leads: bool) -> Array:
    """The mean of `values` in each record. That makes the least and the greatest across ranks one typical value."""
    ms = values.column("ms")
    if (
        len(values) == len(records) == len(openers)
        and (values.rows >= openers).all()
        and (values.rows[:-1] < openers[1:]).all()
        and not leads
    ):
        return ms
    block = np.searchsorted(openers, values.rows, "left" if leads else "right") - (not leads)
    is_placed = (block >= 0) & (block < len(openers))
    if len(records) > len(openers):
        # Blocks with a row for each rank list the ranks in order.
        keys = (np.searchsorted(openers, records.rows, "right") - 1 << 32) + records.rank
        wanted = (block << 32) + values.rank
        block = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
        is_placed &= keys[block] == wanted
    total, count = (np.bincount(block[is_placed], weights, len(records)) for weights in (ms[is_placed], None))
    return np.asarray(total / np.where(count, count, np.nan))
