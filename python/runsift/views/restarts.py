"""Where, within one file, a new attempt begins: at the first thing that happens for a second time."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

import numpy as np

from runsift.views.columns import NULL, Series, position, source_of
from runsift.views.events import EXITS, Event
from runsift.views.logs import Logs

STARTS = frozenset({"launch", "arguments", "training-starts"})

Repeat = tuple[int, int]
"""The positions of something, and of the sign that a new attempt came after it."""


def is_ending(event: Event) -> bool:
    return event.kind in EXITS or event.role == "external" or event.kind in ("finished", "clean-exit")


def attempt_starts(logs: Logs, events: Sequence[Event], progress: Series, step_falls: list[Repeat]) -> list[int]:
    """The positions at which an attempt other than a file's first begins."""
    endings = [event.position for event in events if is_ending(event)]
    repeats = [*step_falls, *_first_barriers(logs), *_markers(events, endings, progress), *_survived(events, progress)]
    starts: list[int] = []
    for earlier, later in sorted(repeats, key=lambda repeat: repeat[1]):
        # Many things repeat at one restart, and only the first of them counts.
        if not starts or earlier >= starts[-1]:
            # What follows the old attempt's last words belongs to the new one.
            last = bisect_left(endings, later) - 1
            starts.append(endings[last] + 1 if last >= 0 and endings[last] >= earlier else later)
    return starts


def _first_barriers(logs: Logs) -> Iterator[Repeat]:
    """A process joins the world group once, at key 0 or 1."""
    rows = Series(logs.barriers, logs.barriers.select("key", lambda key: key <= 1))
    rows = rows[(rows.column("phase") == 0) & (rows.column("key") != NULL) & (rows.rank != NULL)]
    process = (rows.column("key"), rows.rank, rows.source)
    order = np.lexsort(process)
    is_again = np.logical_and.reduce([np.diff(key[order]) == 0 for key in process])
    # Two log handlers print one record twice.
    gap, places = np.diff(rows.time[order]), rows.position[order]
    is_again &= np.where(np.isnan(gap), np.diff(places) > 2, gap > 1)
    yield from zip(places[:-1][is_again].tolist(), places[1:][is_again].tolist(), strict=True)


def _markers(events: Sequence[Event], endings: list[int], progress: Series) -> Iterator[Repeat]:
    def steps_between(start: int, end: int) -> bool:
        return bool(np.diff(np.searchsorted(progress.position, [start, end]))[0])

    seen: dict[tuple[object, ...], int] = {}
    for event in events:
        if event.kind not in STARTS and event.kind not in ("exit", "relaunch"):
            continue
        key = (event.kind, *event.node, event.host, event.writer_pid)
        earlier, seen[key] = seen.get(key), event.position
        ended = endings[at] if (at := bisect_left(endings, event.position) - 1) >= 0 else -1
        file_start = int(position(event.source, 0))
        if event.kind == "exit":
            # A launcher reports one failure per attempt, but without a label two launchers look like one.
            if earlier is not None and any(label is not None for label in (event.task, event.host, event.writer_pid)):
                yield earlier, event.position
        elif event.kind == "relaunch":
            yield max(ended, file_start), event.position
        elif earlier is not None and (ended > earlier or steps_between(earlier, event.position)):
            yield earlier, event.position
        elif ended > file_start and steps_between(file_start, ended):
            yield ended, event.position


def _survived(events: Sequence[Event], progress: Series) -> Iterator[Repeat]:
    """torchrun restarts its workers without a word, so training that goes on after a failure is a new attempt."""
    last_summary = {event.source: event.position for event in events if event.kind == "summary-exit"}
    for event in events:
        if event.kind == "exit" or event.kind in ("time-limit", "preempted"):
            first = int(np.searchsorted(progress.position, event.position))
            third = first + 2
            if third < len(progress) and source_of(progress.position[third]) == event.source:
                delay = progress.time[first] - (event.time or np.nan)
                # Output that was buffered comes after the failure too, but it has no time and the launcher gives up.
                is_buffered = np.isnan(delay) and (
                    event.kind != "exit" or last_summary.get(event.source, 0) > event.position
                )
                if not is_buffered and not delay <= 0:
                    yield event.position, int(progress.position[first])
