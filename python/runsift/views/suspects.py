"""Sorts an attempt's errors into those that may have ended it and those that cannot have."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace

import numpy as np

from runsift.views.attempt import Attempt, signal_of
from runsift.views.columns import position
from runsift.views.events import ERROR_ROLES, Event

TIMEOUTS = frozenset({"collective-timeout", "collective-status", "barrier-stall"})
# What any dying process may print or suffer, whatever killed it.
UNSPECIFIC = frozenset({"python-exception", "dataloader-died", "crash-signal", "killed"})
_CRASHES = frozenset({4, 7, 8, 11})
_SIGABRT, _SIGKILL = 6, 9
# Longer than clocks on one cluster drift, and than a job takes to notice that a rank is gone.
_LONG_AFTER = 60


def live_errors(attempt: Attempt) -> list[Event]:
    """Errors that training did not outlive. One that merely follows from another has become an echo."""
    errors = list(_raised(attempt.events))
    last_of = {error.writer: error for error in errors}
    exited = {death.writer for death in attempt.deaths if signal_of(death) in (None, _SIGABRT)}
    last_stamp = {event.source: event.time for event in attempt.events if event.time is not None}

    def was_fatal(error: Event) -> bool:
        # Buffered output can follow a fatal error, which is then the last word of a process that exited by itself.
        died = error.writer in exited if error.rank is not None else bool(exited)
        return died and error.exception is not None and last_of[error.writer] is error

    live = [
        error for error in errors if was_fatal(error) or not _is_outlived(attempt, error, last_stamp.get(error.source))
    ]
    return list(_with_fallout(attempt, [*live, *_deaths_by_signal(attempt)]))


def _raised(events: list[Event]) -> Iterator[Event]:
    """Leaves out exceptions that Python ignored, and gives a chained exception the meaning of its first."""
    ignored: Counter[Hashable] = Counter()
    latest: dict[Hashable, Event] = {}
    chained: dict[Hashable, Event | None] = {}
    for event in events:
        if event.kind == "ignored":
            ignored[event.writer] += 1
        elif event.kind == "chained":
            chained[event.writer] = latest.get(event.writer)
        elif event.role in ERROR_ROLES and not event.exception:
            yield event
        elif event.role in ERROR_ROLES and ignored[event.writer]:
            ignored[event.writer] -= 1
        elif event.role in ERROR_ROLES:
            first = chained.pop(event.writer, None)
            is_wrapper = first is not None and first.kind != "python-exception" and event.kind in UNSPECIFIC
            latest[event.writer] = replace(event, role=first.role, kind=first.kind) if first and is_wrapper else event
            yield latest[event.writer]


def _is_outlived(attempt: Attempt, error: Event, last_stamp_in_file: float | None) -> bool:
    places = [position(error.source, 0), error.position, position(error.source + 1, 0)]
    first, following, end = np.searchsorted(attempt.progress.position, places).tolist()
    if first < end:
        # One more step may have been under way. Concatenated files start their count again.
        steps = attempt.progress.step
        if end - following < 2 or (following > first and 0 <= steps[end - 1] <= steps[following - 1]):
            return False
        return bool(steps[end - 1] != steps[following] or steps[following] < 0) and not attempt.progress.time[
            end - 1
        ] < (error.time or 0)
    time = attempt.clock(error)
    if time is None or attempt.last_progress is None or time + _LONG_AFTER > attempt.last_progress:
        return False
    # If the run failed, a time zone could fake this, so the error's own file must go on too.
    return not attempt.deaths or (last_stamp_in_file or 0) > (error.time or 0) + _LONG_AFTER


def _deaths_by_signal(attempt: Attempt) -> Iterator[Event]:
    """A crash or a SIGKILL often leaves nothing but an exit code. A launcher's own clean-up does not count."""
    stopped = {(event.node, event.pid) for event in attempt.of_kind("stopped")}
    teardown: dict[int, int] = {}
    for event in attempt.events:
        if event.kind == "teardown" or event.role == "external":
            teardown.setdefault(event.source, event.line)
    for death in attempt.deaths:
        signal = signal_of(death)
        is_clean_up = (death.node, death.pid) in stopped or (
            death.kind in ("task-exit", "host-exit") and teardown.get(death.source, death.line) < death.line
        )
        if (signal in _CRASHES or signal == _SIGKILL) and not is_clean_up:
            yield replace(death, role="cause", kind="killed" if signal == _SIGKILL else "crash-signal")


def _with_fallout(attempt: Attempt, errors: list[Event]) -> Iterator[Event]:
    timed_out: dict[Hashable, Event] = {}
    disturbed: dict[Hashable, Event] = {}
    for error in errors:
        if error.kind in TIMEOUTS:
            # An error without a name may come from any process that shares its file.
            for key in (error.writer, (*error.node, error.local_rank)):
                timed_out.setdefault(key, error)
        if error.role != "cause" and error.rank is not None:
            disturbed.setdefault(error.writer, error)
    kill = imposed_kill(attempt)
    for error in errors:
        earlier = [timed_out.get(error.writer), kill if kill and kill.kind != "interrupted" else None]
        if error.kind in UNSPECIFIC:
            earlier += [disturbed.get(error.writer), kill]
        # A launcher reports a death after everything that the process printed, in whichever file.
        is_exit = error.code is not None and error.kind in UNSPECIFIC
        follows = any(
            other and (attempt.precedes(other, error) or (is_exit and other is not kill)) for other in earlier
        )
        yield (
            replace(error, role="echo", kind="fallout")
            if follows and error.role != "echo" and not is_from_scheduler(error)
            else error
        )


def is_from_scheduler(error: Event) -> bool:
    """Such a report is certain, but comes when the job ends, long after what it reports."""
    return error.kind in ("host-oom", "node-failure") and not error.exception


def imposed_kill(attempt: Attempt) -> Event | None:
    """The kill from outside, unless it only cleared up after a process that had died."""
    kill = min(attempt.kills, key=lambda kill: kill.kind == "interrupted", default=None)
    if kill is None or any(
        attempt.precedes(death, kill) and signal_of(death) not in (1, 2, 15) for death in attempt.deaths
    ):
        return None
    return kill
