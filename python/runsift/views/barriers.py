"""Store-based barriers of one attempt: where each rank got to, how long it waited, and what the clocks were doing."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from runsift.views.attempts import Attempts
from runsift.views.columns import NULL, Array, Series
from runsift.views.logs import Logs
from runsift.views.robust import median, quantile

ADDED, COMPLETED, WAITING, TIMED_OUT = range(4)

# Start-up makes hundreds of groups. More keys than this say nothing new about who is late.
_KEYS = 512


def latest_barriers(logs: Logs, attempts: Attempts, attempt: int) -> "Barriers":
    if attempts.count == 1:
        newest = logs.barriers.maximum("key")
        return Barriers(
            Series(logs.barriers, logs.barriers.select("key", lambda key: (key > newest - _KEYS) | (key == 0)))
        )
    rows = attempts.within(Series(logs.barriers, np.arange(len(logs.barriers))), attempt)
    key = rows.column("key")
    return Barriers(rows[(key > key.max(initial=0) - _KEYS) | (key <= 0)])


@dataclass(frozen=True)
class Barriers:
    rows: Series

    @cached_property
    def phase(self) -> Array:
        return self.rows.column("phase")

    @cached_property
    def key(self) -> Array:
        """torch 1.9 names no key when it completes one, so that is the key which the rank added last."""
        key = self.rows.column("key")
        if ((key == NULL) & (self.phase == COMPLETED)).any():
            order = np.lexsort((self.rows.rank, self.rows.source))
            unnamed = (key[order] == NULL) & (self.phase[order] == COMPLETED)
            latest = order[np.maximum.accumulate(np.where(unnamed, 0, np.arange(len(order))))]
            key[order] = np.where(self.rows.rank[latest] == self.rows.rank[order], key[latest], NULL)
        return key

    @cached_property
    def world_size(self) -> int:
        return int(self.rows.column("world_size").max(initial=0))

    @cached_property
    def ranks(self) -> Array:
        return np.flatnonzero(np.bincount(self.rows.rank + 1)[1:])

    @cached_property
    def last_rows(self) -> Series:
        """The last row of each rank."""
        last = np.full(self.rows.rank.max(initial=0) + 2, NULL)
        last[self.rows.rank] = np.arange(len(self.rows))
        return self.rows[np.sort(last[self.ranks])]

    @cached_property
    def _times(self) -> tuple[Array, Array]:
        """When each rank added and completed each key."""
        width = min(_KEYS, 4 * len(self.rows) // max(len(self.ranks), 1) + 1)
        known = (
            (self.key != NULL)
            & (self.key > self.key.max(initial=0) - width)
            & (self.rows.rank != NULL)
            & (self.phase <= COMPLETED)
        )
        key = self.key[known] - self.key[known].min(initial=np.iinfo(np.int32).max)
        times = np.full((2, len(self.ranks), key.max(initial=-1) + 1), np.nan)
        times[self.phase[known], np.searchsorted(self.ranks, self.rows.rank[known]), key] = self.rows.time[known]
        return times[0], times[1]

    @cached_property
    def waits(self) -> Array:
        """Seconds by rank and key. Both ends come from the rank's own clock, so skew cancels."""
        added, completed = self._times
        return np.asarray(completed - added)

    @cached_property
    def resolution(self) -> float:
        """The smallest difference between waits that means something: torch polls every 10 ms."""
        return 0.02 if (self.rows.time[:1000] % 1 > 0).any() else 1.0

    @cached_property
    def clock_offsets(self) -> dict[int, float]:
        """How far each rank's clock is ahead of most clocks. All ranks leave a barrier at nearly one instant."""
        _, completed = self._times
        offsets = quantile(completed - quantile(completed, 0.5, axis=0), 0.5)
        offsets -= median(offsets)
        significant = np.abs(offsets) > 5 * self.resolution
        return dict(zip(self.ranks[significant].tolist(), offsets[significant].tolist(), strict=True))
