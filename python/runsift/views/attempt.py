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


def signal_of(death: Event) -> int | None:
    """Launchers show a signal as its negative, shells add 128, and a launcher that exits with the negative gives 256 less."""
    code = death.code or 0
    return -code if code < 0 else code - 128 if 128 < code < 160 else 256 - code if 240 < code < 255 else None
