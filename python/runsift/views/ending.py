"""How an attempt ended. Role comes before time: a cause outranks an echo that was printed earlier."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from runsift.findings import duration
from runsift.views.attempt import SUMMARIES, Attempt, Cause, signal_of
from runsift.views.barriers import TIMED_OUT
from runsift.views.events import Event
from runsift.views.origins import origin
from runsift.views.robust import median
from runsift.views.stalls import LOST, barrier_stall, lost_peer, timeout_stall
from runsift.views.suspects import TIMEOUTS, imposed_kill, is_from_scheduler, live_errors

# Seconds without progress. The first shows that an error stopped training, and the second that a silent job hung.
_STOPPED, _HUNG = 120, 1200


@dataclass(frozen=True)
class Ending:
    outcome: str
    cause: Cause | None = None
    echoes: Sequence[Event] = ()


def judge(attempt: Attempt, reached_the_end: bool, trained: bool) -> Ending:
    errors = live_errors(attempt)
    fatal = [error for error in errors if _ends_its_process(error)]
    if reached_the_end and not attempt.deaths and not _failed_after_all(attempt, fatal):
        return Ending("finished")
    echoes = [error for error in errors if error.role in ("echo", "symptom")]
    stall = barrier_stall(attempt, echoes)
    if fatal or attempt.deaths or attempt.kills or (attempt.barriers.phase == TIMED_OUT).any():
        return Ending("failed", _cause(attempt, errors, echoes, stall), echoes)
    return Ending("hung", stall) if stall else Ending("incomplete" if trained else "unknown")


def _ends_its_process(error: Event) -> bool:
    """Other echoes and symptoms are warnings, which a job may survive."""
    return bool(error.exception) or error.role in ("cause", "spreading") or error.kind == "collective-timeout"


def _failed_after_all(attempt: Attempt, fatal: Sequence[Event]) -> bool:
    """A job can still die after its last step. Once it has said that it is done, only a later error counts."""
    if any(error.kind == "collective-timeout" for error in fatal):
        return True
    if attempt.of_kind("clean-exit"):
        return False
    markers = attempt.of_kind("finished")
    if any(kill.kind != "interrupted" or not markers for kill in attempt.kills):
        return True
    return any(
        error.exception
        and error.role != "echo"
        and (
            attempt.precedes(markers[-1], error)
            if markers
            else error.rank is not None or error.source in attempt.progress.source
        )
        for error in fatal
    )


def _cause(attempt: Attempt, errors: Sequence[Event], echoes: Sequence[Event], stall: Cause | None) -> Cause:
    origins = [error for error in errors if error.role in ("cause", "spreading")]
    timeouts = [echo for echo in echoes if echo.kind in TIMEOUTS]
    if kill := imposed_kill(attempt):
        # A kill explains what it interrupted. Only what had already stopped training comes before it.
        idle = _idle_seconds(attempt, kill)
        origins = [error for error in origins if _stopped_training(attempt, error, kill, idle)]
        timeouts = [timeout for timeout in timeouts if not attempt.precedes(kill, timeout)]
    if origins:
        return origin(attempt, origins, echoes, stall)
    if stall:
        return stall
    # The scheduler's signal can end the ranks before its reason is printed.
    kill = kill or next((kill for kill in attempt.kills if kill.kind != "interrupted"), None)
    if kill and not timeouts:
        return _from_outside(attempt, kill)
    if symptoms := [echo for echo in echoes if echo.role == "symptom"]:
        # Exhausted retries may only mean that the peer died, but a host that reports its own port is at fault.
        hosts = {event.host for event in symptoms if event.host and event.writer_pid and not event.target}
        return Cause(symptoms[0].kind, SUMMARIES[symptoms[0].kind], [symptoms[0].evidence], hosts=sorted(hosts))
    return timeout_stall(attempt, timeouts, echoes) if timeouts else _unexplained(attempt, echoes)


def _idle_seconds(attempt: Attempt, kill: Event) -> float | None:
    """How long training had stood still before the kill: 0 within its usual pauses, and None if the logs do not say."""
    if kill.time is None or attempt.last_progress is None:
        return None
    gaps = np.diff(attempt.progress.time)
    gaps, idle = gaps[gaps > 0], kill.time - attempt.last_progress
    # A whole number of hours is more likely a time zone.
    is_zone = idle < 15 * 3600 and min(idle % 3600, -idle % 3600) < min(60, 3 * median(gaps))
    return idle if idle > (max(_STOPPED, 3 * gaps.max()) if len(gaps) else _HUNG) and not is_zone else 0


def _stopped_training(attempt: Attempt, error: Event, kill: Event, idle: float | None) -> bool:
    if is_from_scheduler(error):
        return True
    if kill.kind != "interrupted" and idle is not None:
        return idle > 0
    # Without a clock, a plain exception may be an old and harmless one, or the process's answer to the signal.
    is_placed = error.rank is not None or error.source in attempt.progress.source
    return error.kind != "python-exception" or (is_placed and kill.kind != "preempted")


def _from_outside(attempt: Attempt, kill: Event) -> Cause:
    idle = _idle_seconds(attempt, kill) or 0
    if idle > _HUNG and kill.kind != "node-failure":
        summary = f"Training stood still for {duration(idle)} without an error, until the job was ended ({kill.kind})"
        return Cause("unknown", summary, [kill.evidence], needed="a stack dump of each rank during the hang")
    return Cause(kill.kind, SUMMARIES[kill.kind], [kill.evidence])


def _unexplained(attempt: Attempt, echoes: Sequence[Event]) -> Cause:
    if workers := [echo for echo in echoes if echo.kind == "signalled"]:
        # No signal reached the job, so this one was meant for the worker alone.
        others = [echo for echo in echoes if echo.kind != "signalled"]
        return origin(attempt, [replace(echo, kind="dataloader-died", role="cause") for echo in workers], others)
    if any(echo.kind in LOST for echo in echoes):
        return lost_peer(attempt, echoes)
    last_words = [*attempt.deaths, *attempt.kills, *echoes]
    signal = signal_of(last_words[0]) if attempt.deaths else 15 if attempt.kills else None
    evidence = [event.evidence for event in last_words[:1]]
    if signal in (1, 2, 15):
        return Cause("interrupted", SUMMARIES["interrupted"], evidence)
    if signal == 6:
        aborted = {death.rank for death in attempt.deaths if signal_of(death) == 6 and death.rank is not None}
        ranks = list(aborted) if len(aborted) == 1 else []
        return Cause("crash-signal", "A process aborted", evidence, ranks, attempt.identity.hosts(ranks))
    summary = "A process exited with an error, and printed no cause here"
    return Cause("unknown", summary, evidence, needed="the stderr of every rank")
