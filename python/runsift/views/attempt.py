"""Everything that is known of one attempt."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from runsift.findings import Evidence
from runsift.views.barriers import Barriers
from runsift.views.columns import Series
from runsift.views.events import ERROR_ROLES, EXITS, Event
from runsift.views.identity import Identity
from runsift.views.logs import Logs

SUMMARIES = {
    "cuda-oom": "GPU memory ran out",
    "host-oom": "Host memory ran out",
    "gpu-fault": "A GPU reported a fault",
    "network-fault": "The network between ranks failed",
    "python-exception": "An exception was raised",
    "crash-signal": "A process crashed",
    "killed": "A process was killed",
    "interrupted": "The job was interrupted",
    "disk-full": "A disk or quota is full",
    "dataloader-died": "A data loader worker died",
    "time-limit": "The job reached its time limit",
    "preempted": "The job was preempted",
    "node-failure": "A node failed",
    "collective-mismatch": "Ranks called different collectives",
    "loss-scale-floor": "Gradients kept overflowing at the lowest loss scale",
    "nan-loss": "A check for NaN stopped the run",
}


@dataclass(frozen=True)
class Attempt:
    logs: Logs
    identity: Identity
    progress: Series
    barriers: Barriers

    @property
    def events(self) -> list[Event]:
        return self.identity.events

    def of_kind(self, *kinds: str) -> list[Event]:
        return [event for event in self.events if event.kind in kinds]

    @cached_property
    def deaths(self) -> list[Event]:
        """Reports of processes that ended badly."""
        return [event for event in self.events if event.kind in EXITS and event.code != 0]

    @cached_property
    def kills(self) -> list[Event]:
        return [event for event in self.events if event.role == "external"]

    @cached_property
    def errors(self) -> list[Event]:
        return [event for event in self.events if event.role in ERROR_ROLES]

    @cached_property
    def last_progress(self) -> float | None:
        times = self.progress.time[~np.isnan(self.progress.time)]
        return float(times.max()) if len(times) else None

    def clock(self, event: Event) -> float | None:
        """The event's time with its host's clock offset taken out."""
        if event.time is None or event.rank is None:
            return event.time
        return event.time - self.barriers.clock_offsets.get(event.rank, 0.0)

    def precedes(self, first: Event, second: Event) -> bool:
        """Whether the logs show this order: by line within a file, and by a clear difference in time between files."""
        if first.source == second.source:
            return first.line < second.line
        earlier, later = self.clock(first), self.clock(second)
        return earlier is not None and later is not None and earlier < later - 2


@dataclass(frozen=True)
class Cause:
    kind: str
    summary: str
    """What happened, as a sentence without its subject's rank."""
    evidence: list[Evidence]
    ranks: list[int] = field(default_factory=list)
    hosts: list[str] = field(default_factory=list)
    needed: str = ""
    """Which logs would let us name a rank."""

    def to_dict(self) -> dict[str, object]:
        return {"kind": self.kind, "ranks": self.ranks, "hosts": self.hosts}


def signal_of(death: Event) -> int | None:
    """Launchers show a signal as its negative, shells add 128, and a launcher that exits with the negative gives 256
    less.
    """
    code = death.code or 0
    return -code if code < 0 else code - 128 if 128 < code < 160 else 256 - code if 240 < code < 255 else None
