"""Events as objects. A storm of one message is thinned first, so their number follows the number of processes."""

from dataclasses import dataclass, fields

import numpy as np

from runsift.findings import Evidence
from runsift.views.columns import Array, Series
from runsift.views.logs import Logs
from runsift.views.robust import place_in_run, run_starts

EXITS = frozenset({"exit", "summary-exit", "task-exit", "launcher-exit", "host-exit"})
ERROR_ROLES = frozenset({"cause", "spreading", "symptom", "echo"})

# These come with every few steps, and their rules read them as columns.
_ROUTINE = frozenset({"overflow", "checkpoint"})
_SAME_MESSAGE = (
    "source",
    "kind",
    "exception",
    "rank",
    "host",
    "task",
    "local_rank",
    "writer_pid",
    "pid",
    "code",
    "group",
    "group_rank",
    "world_size",
    "op",
    "members",
)
_KEPT_AT_EACH_END = 8


@dataclass(slots=True, eq=False)
class Event:
    """A row of `events`. Views fill in `rank` and `host` where other lines prove them."""

    position: int
    path: str
    time: float | None
    source: int
    line: int
    rank: int | None
    host: str | None
    kind: str
    role: str
    text: str
    exception: str | None
    indent: int
    task: int | None
    local_rank: int | None
    writer_pid: int | None
    pid: int | None
    code: int | None
    world_size: int | None
    group: str | None
    group_rank: int | None
    op: str | None
    seq: int | None
    numel: int | None
    enqueued: int | None
    waited_ms: int | None
    target: str | None
    members: str | None

    @property
    def evidence(self) -> Evidence:
        return Evidence(self.path, self.line, self.text)

    @property
    def node(self) -> tuple[int, int | None]:
        """The output of one launcher, as far as labels tell."""
        return self.source, self.task

    @property
    def writer(self) -> tuple[object, ...]:
        """The process if it is known, or else all those whose lines cannot be told from its lines."""
        return (self.rank,) if self.rank is not None else (*self.node, self.local_rank)

    def member_list(self, most: int = 4096) -> list[int]:
        """The numbers in a list such as `8-10,12`."""
        bounds = [part.strip().partition("-") for part in (self.members or "").split(",")]
        spans = [
            range(int(low), int(high or low) + 1)
            for low, _, high in bounds
            if (low + high).isdecimal() and low and len(low + high) < 15
        ]
        return [number for span in spans for number in span] if sum(map(len, spans)) <= most else []


def thinned_events(logs: Logs) -> list[Event]:
    rows = logs.event(*set(logs.events.labels("kind")) - _ROUTINE)
    rows = rows[_ends_of_repeats(rows)]
    own = {
        "position": rows.position.tolist(),
        "path": [logs.paths[source] for source in rows.source.tolist()],
        "time": [None if time != time else time for time in rows.time.tolist()],
        "source": rows.source.tolist(),
    }
    columns = [
        own[field.name] if field.name in own else logs.events.objects(field.name, rows.rows) for field in fields(Event)
    ]
    return [Event(*values) for values in zip(*columns, strict=True)]


def _ends_of_repeats(rows: Series) -> Array:
    message = np.zeros(len(rows), np.int64)
    for name in _SAME_MESSAGE:
        message = message * 0x1E3779B97F4A7C15 + rows.column(name)
    order = np.argsort(message, kind="stable")
    starts = run_starts(message[order])
    counts = np.diff(starts, append=len(rows))
    from_start = place_in_run(starts, len(rows))
    from_end = np.repeat(counts, counts) - 1 - from_start
    return np.sort(order[np.minimum(from_start, from_end) < _KEPT_AT_EACH_END])
