"""How an attempt ended. Role comes before time: a cause outranks an echo that was printed earlier."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from runsift.findings import duration
from runsift.views.attempt import Attempt, Cause, signal_of
from runsift.views.barriers import TIMED_OUT
from runsift.views.events import Event
from runsift.views.robust import median
from runsift.views.stalls import barrier_stall, collective_stall, rendezvous_stall, silent_rank
from runsift.views.suspects import TIMEOUTS, UNSPECIFIC, imposed_kill, live_errors

_SUMMARIES = {
    "cuda-oom": "GPU memory ran out",
    "host-oom": "Host memory ran out",
    "gpu-fault": "A GPU reported a fault",
    "network-fault": "The network between ranks failed",
    "python-exception": "An exception was raised",
    "crash-signal": "A process crashed",
    "killed": "A process was killed with SIGKILL",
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
# Every rank suffers these alike, so the one that says so is not to blame.
_NOBODYS_FAULT = frozenset({"network-fault", "loss-scale-floor", "collective-mismatch"})
_HOST_MEMORY_FULL = 90


@dataclass(frozen=True)
class Ending:
    outcome: str
    cause: Cause | None = None
    echoes: Sequence[Event] = field(default_factory=list)


def judge(attempt: Attempt, reached_the_end: bool, trained: bool) -> Ending:
    if reached_the_end and not attempt.deaths and not attempt.kills:
        # A job can still die while it saves, but without a launcher's word only an error that names its cause counts.
        markers = attempt.of_kind("finished", "clean-exit")
        if markers or not any(error.exception or error.kind in TIMEOUTS for error in live_errors(attempt)):
            return Ending("finished")
    errors = live_errors(attempt)
    echoes = [error for error in errors if error.role in ("echo", "symptom")]
    stall = barrier_stall(attempt, echoes)
    was_ended = bool(attempt.deaths or attempt.kills or (attempt.barriers.phase == TIMED_OUT).any())
    if not was_ended and not any(
        error.exception or error.role != "echo" or error.kind == "collective-timeout"
        for error in errors
        if error.role != "symptom" or error.exception
    ):
        return Ending("hung", stall) if stall else Ending("incomplete" if trained else "unknown")
    return Ending("failed", _cause(attempt, errors, echoes, stall), echoes)


def _cause(attempt: Attempt, errors: list[Event], echoes: list[Event], stall: Cause | None) -> Cause:
    kill = imposed_kill(attempt)
    idle = _idle_seconds(attempt, kill) if kill else None
    origins = [error for error in errors if error.role in ("cause", "spreading")]
    timeouts = [echo for echo in echoes if echo.kind in TIMEOUTS]
    if kill:
        # A kill explains what it interrupted. Only an error that had already stopped training comes before it.
        origins = [error for error in origins if _stopped_training(attempt, error, kill, idle)]
        timeouts = [timeout for timeout in timeouts if not attempt.precedes(kill, timeout) and idle != 0]
    if origins:
        return _origin(attempt, origins, echoes)
    if stall:
        return stall
    if kill and not timeouts:
        return _killed_from_outside(kill, idle)
    # A kill can reach the ranks before the scheduler has reported it.
    if (
        attempt.kills
        and not timeouts
        and (kill := min(attempt.kills, key=lambda kill: kill.kind == "interrupted")).kind != "interrupted"
    ):
        return _killed_from_outside(kill, _idle_seconds(attempt, kill))
    if symptoms := [echo for echo in echoes if echo.role == "symptom"]:
        # Exhausted retries may only mean that the peer died, but a host that reports its own port is at fault.
        hosts = {event.host for event in symptoms if event.host and event.writer_pid and not event.target}
        return Cause(symptoms[0].kind, _SUMMARIES[symptoms[0].kind], [symptoms[0].evidence], hosts=sorted(hosts))
    if collective := [event for event in timeouts if event.kind != "barrier-stall"]:
        return collective_stall(
            attempt, [event for event in collective if event.kind == "collective-timeout"] or collective, echoes
        )
    if timeouts:
        return rendezvous_stall(attempt, timeouts, echoes)
    return _unexplained(attempt, echoes)


def _idle_seconds(attempt: Attempt, kill: Event) -> float | None:
    """How long training had stood still before the kill: 0 if it had not, and None if the logs do not say."""
    if kill.time is None or attempt.last_progress is None:
        return None
    gaps = np.diff(attempt.progress.time)
    gaps = gaps[gaps > 0]
    idle = kill.time - attempt.last_progress
    patience = max(1200, 3 * gaps.max()) if len(gaps) else 3600
    # A whole number of hours is more likely a time zone.
    is_zone = idle < 15 * 3600 and min(idle % 3600, -idle % 3600) < min(60, 3 * median(gaps))
    return idle if idle > patience and not is_zone else 0


def _stopped_training(attempt: Attempt, error: Event, kill: Event, idle: float | None) -> bool:
    if error.kind in ("node-failure", "host-oom") and not error.exception:
        return True
    if kill.kind == "interrupted" or idle is None:
        return error.kind != "python-exception" or error.rank is not None or error.source in attempt.progress.source
    return idle > 0


def _killed_from_outside(kill: Event, idle: float | None) -> Cause:
    if idle and kill.kind != "node-failure":
        summary = f"Training stood still for {duration(idle)} without an error, until the job was ended ({kill.kind})"
        return Cause("unknown", summary, [kill.evidence], needed="a stack dump of each rank during the hang")
    return Cause(kill.kind, _SUMMARIES[kill.kind], [kill.evidence])


def _origin(attempt: Attempt, origins: list[Event], echoes: list[Event]) -> Cause:
    def weight(error: Event) -> tuple[int, bool]:
        """The more a message tells, the more it weighs. An uncaught exception bears its rank's name."""
        is_scheduler = error.kind in ("node-failure", "host-oom") and not error.exception
        is_vague = error.kind in UNSPECIFIC - {"dataloader-died"}
        level = 0 if is_scheduler else 2 if error.role == "spreading" else 3 if is_vague else 1
        return level + (
            error.kind == "killed" or (is_vague and error.code is not None)
        ), is_vague and error.rank is None

    best = min(map(weight, origins))
    first, *rivals = [error for error in origins if weight(error) == best]
    for rival in rivals:
        first = rival if attempt.precedes(rival, first) else first
    same = [error for error in origins if (error.kind, error.role) == (first.kind, first.role)]
    if first.kind == "python-exception":
        same = [error for error in same if error.exception == first.exception]
    kind, summary = first.kind, _SUMMARIES[first.kind]
    evidence = [first.evidence]
    if kind == "python-exception" and first.exception:
        summary = f"{first.exception} was raised"
    if (
        kind == "killed"
        and len(memory := attempt.logs.metric("host memory percent"))
        and memory.value[-1] >= _HOST_MEMORY_FULL
    ):
        kind, summary = "host-oom", f"{summary} with host memory {memory.value[-1]:.0f}% full"
        evidence.append(attempt.logs.evidence(memory.position[-1], f"host memory {memory.value[-1]:g}% full"))
    ranks = _ranks(attempt, same, echoes)
    hosts = {error.host for error in same if error.host and error.host != "localhost"} | set(
        attempt.identity.hosts(ranks)
    )
    if kind == "node-failure":
        ranks = {rank for rank, host in attempt.identity.host_of.items() if host in hosts}
    if len(ranks) > 1 and len(ranks) == attempt.identity.world_size:
        return Cause(
            kind,
            f"{summary} on all {len(ranks)} ranks, so no one rank is to blame",
            evidence,
            hosts=sorted(hosts)[: len(hosts) == 1],
        )
    if kind in _NOBODYS_FAULT or (
        first.role == "spreading" and len({error.writer for error in same if error.rank is not None}) > 1
    ):
        return Cause(kind, summary, evidence)
    needed = (
        "" if ranks else "lines that carry a rank (torchrun --tee 3, or srun --label) and the launcher's own output"
    )
    return Cause(kind, summary, evidence, sorted(ranks), sorted(hosts), needed)


def _ranks(attempt: Attempt, errors: list[Event], echoes: list[Event]) -> set[int]:
    named = {error.rank for error in errors if error.rank is not None}
    if named:
        return named
    # A launcher knows who exited, but not why. That names an error's rank only where no bystander may be among them.
    ranks = set()
    for node in {error.node for error in errors}:
        exited = {
            death.rank
            for death in attempt.deaths
            if death.node == node and death.kind in ("exit", "summary-exit") and signal_of(death) not in (9, 15)
        }
        exited -= {echo.rank for echo in echoes} | {None}
        if len(exited) <= sum(error.node == node for error in errors) and not any(
            echo.node == node and echo.rank is None for echo in echoes
        ):
            ranks |= {rank for rank in exited if rank is not None}
    return ranks


def _unexplained(attempt: Attempt, echoes: list[Event]) -> Cause:
    if lost := [echo for echo in echoes if echo.kind == "peer-lost"]:
        return silent_rank(attempt, "unknown", "Ranks lost a peer, whose own error is not in these logs", lost, echoes)
    last_words = [*attempt.deaths, *attempt.kills, *echoes]
    if not last_words:
        return Cause("barrier-stall", "A barrier timed out", [])
    signal = signal_of(last_words[0]) if attempt.deaths else 15
    if signal in (1, 2, 15):
        return Cause("interrupted", _SUMMARIES["interrupted"], [last_words[0].evidence])
    if signal == 6:
        aborted = {death.rank for death in attempt.deaths if signal_of(death) == 6}
        ranks = [rank for rank in aborted if rank is not None and len(aborted) == 1]
        return Cause(
            "crash-signal", "A process aborted", [last_words[0].evidence], ranks, attempt.identity.hosts(ranks)
        )
    return Cause(
        "unknown",
        "A process exited with an error, and printed no cause here",
        [last_words[0].evidence],
        needed="the stderr of every rank",
    )
