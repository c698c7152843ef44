"""When every error is an echo: finds the rank that the others were waiting for, if the logs prove one."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from runsift.findings import Evidence, counted, culprits, ranges
from runsift.views.attempt import Attempt, Cause, signal_of
from runsift.views.barriers import COMPLETED, TIMED_OUT, WAITING
from runsift.views.columns import NULL
from runsift.views.events import Event

LOST = ("peer-lost", "store-lost")
# In other collectives, ranks may bring tensors of different sizes.
_SAME_SIZE_OPS = ("ALLREDUCE", "BROADCAST", "_ALLGATHER_BASE", "_REDUCE_SCATTER_BASE")


def barrier_stall(attempt: Attempt, echoes: Sequence[Event]) -> Cause | None:
    """The store barrier at which ranks were still waiting when the logs end."""
    barriers = attempt.barriers
    rows, key, phase = barriers.rows, barriers.key, barriers.phase
    if not (stuck := np.flatnonzero(phase >= WAITING)).size:
        return None
    at = int(key[stuck].max())
    here = key == at
    stuck = stuck[here[stuck]]
    timed_out = bool((phase[stuck] == TIMED_OUT).any())
    trained_on = attempt.progress.position > rows.position[stuck[-1]]
    if not timed_out and ((key > at).any() or (here & (phase == COMPLETED)).any() or trained_on.any()):
        return None
    arrived, world = (int(rows[stuck].column(name).max()) for name in ("arrived", "world_size"))
    verb = "timed out" if phase[stuck[-1]] == TIMED_OUT else "waiting"
    reporter = f"rank {rows.rank[stuck[-1]]} {verb} at key {at}: {arrived} of {world} ranks have arrived"
    evidence = [attempt.logs.evidence(rows.position[stuck[-1]], reporter)]
    where = "a barrier" if at == NULL else f"barrier key {at}"
    if arrived > world:
        summary = f"Start-up stopped at {where}, which counted {arrived} ranks in a world of {world}"
        return Cause("barrier-stall", f"{summary}: the store is stale, or the world size is wrong", evidence)
    summary = f"Start-up stopped at {where}, which {world - arrived} of {world} ranks never reached"
    absent = set(range(world)) - set(rows.rank[here].tolist())
    if len(absent) != world - arrived or at == NULL:
        return Cause("barrier-stall", summary, evidence, needed=_logs_of(absent))
    # With gloo a late rank blocks the members of its group, who show by their own errors that they are alive.
    suspects = sorted(absent - _gave_up(attempt, echoes))
    fills_hosts = attempt.identity.fill_hosts(suspects)
    if len(suspects) > 1 and not fills_hosts and (not timed_out or any(echo.rank is None for echo in echoes)):
        return Cause(
            "barrier-stall", f"{summary} ({ranges(suspects)}, some of which may be waiting for the rest)", evidence
        )
    last = barriers.last_rows
    for index in np.flatnonzero(np.isin(last.rank, suspects))[:1]:
        text = f"the last barrier message of rank {last.rank[index]}, at key {last.column('key')[index]}"
        evidence.insert(0, attempt.logs.evidence(last.position[index], text))
    summary += ", and they fill a host" if fills_hosts and len(suspects) > 1 else ""
    return Cause("barrier-stall", summary, evidence, suspects, attempt.identity.hosts(suspects))


def timeout_stall(attempt: Attempt, timeouts: Sequence[Event], echoes: Sequence[Event]) -> Cause:
    # A monitored barrier names those who missed it, by ranks that are global if rank 0 monitors.
    if named := next((event for event in timeouts if event.members and not event.rank), None):
        return _blaming(
            attempt, "barrier-stall", "Did not reach a monitored barrier", named.member_list(), [named.evidence]
        )
    statuses = [event for event in timeouts if event.kind == "collective-status"]
    collective = [event for event in timeouts if event.kind == "collective-timeout"] or statuses
    if not collective:
        return _silent_rank(attempt, "barrier-stall", "The rendezvous never completed", timeouts[0], echoes)
    first = min(collective, key=lambda event: _onset(attempt, event))
    # Each group numbers its own collectives, so only the members of one can be compared.
    callers = [event for event in collective if event.seq == first.seq and event.seq is not None and event.op]
    groups = {event.group for event in statuses if event.seq == first.seq}
    return (
        (odd_ones_out(attempt, callers) if len(groups) <= 1 else None)
        or _behind(attempt, first, collective, statuses)
        or _silent_rank(attempt, "collective-timeout", "A collective never completed", first, echoes)
    )


def lost_peer(attempt: Attempt, echoes: Sequence[Event]) -> Cause:
    """Ranks saw a peer go away. One that its launcher had to stop was still there."""
    first = next(echo for echo in echoes if echo.kind in LOST)
    if first.kind == "store-lost" and not len(attempt.progress):
        return _silent_rank(attempt, "barrier-stall", "The rendezvous store could not be reached", first, echoes)
    summary = "A process went away without an error in these logs"
    cause = _silent_rank(attempt, "unknown", summary, first, [*echoes, *attempt.of_kind("stopped")])
    signals = {signal_of(death) for death in attempt.deaths if death.rank in cause.ranks}
    return replace(cause, kind="crash-signal" if 6 in signals else "killed" if signals - {None} else "unknown")


def _onset(attempt: Attempt, timeout: Event) -> tuple[bool, float]:
    """A stall began when the waiting did, and spreads from there to other groups."""
    time = attempt.clock(timeout)
    return timeout.seq is None, np.inf if time is None else time - (timeout.waited_ms or 0) / 1000


def odd_ones_out(attempt: Attempt, callers: Sequence[Event]) -> Cause | None:
    """The minority, if the members of one group called different collectives."""
    calls: dict[object, dict[int | None, Event]] = defaultdict(dict)
    for event in callers:
        calls[event.op, event.numel if event.op in _SAME_SIZE_OPS else None].setdefault(event.group_rank, event)
    members = Counter(member for same in calls.values() for member in same)
    if len(calls) < 2 or max(members.values()) > 1:
        return None
    usual, *others = sorted(calls.values(), key=len, reverse=True)
    odd, example = [event for same in others for event in same.values()], next(iter(usual.values()))
    what = f"{odd[0].op} of {odd[0].numel} elements" if odd[0].op == example.op else odd[0].op
    summary = f"{counted(len(odd), 'rank')} called {what} where {len(usual)} called {example.op}"
    ranks = [event.rank for event in odd if event.rank is not None] if len(odd) < len(usual) else []
    return _blaming(attempt, "collective-mismatch", summary, ranks, [odd[0].evidence, example.evidence])


def _behind(attempt: Attempt, first: Event, timeouts: Sequence[Event], statuses: Sequence[Event]) -> Cause | None:
    """A rank that did not time out itself, and whose counter shows that it never issued the collective."""
    waiting = {event.rank for event in (*timeouts, *statuses) if event.seq is not None}
    # A status line shows the group in which a timeout happened, by naming or by having reached its number.
    groups = {event.group for event in statuses if first.seq in (event.seq, event.enqueued) and event.rank in waiting}
    behind = [
        event
        for event in statuses
        if event.rank not in waiting
        and event.group in groups
        and event.enqueued is not None
        and event.enqueued < (first.seq or 0)
    ]
    ranks = {event.rank for event in behind if event.rank is not None}
    if not ranks or len(ranks) > len(waiting):
        return None
    summary = f"Never issued collective {first.seq}"
    return _blaming(attempt, "collective-timeout", summary, ranks, [behind[0].evidence, first.evidence])


def _silent_rank(attempt: Attempt, kind: str, summary: str, shown: Event, echoes: Sequence[Event]) -> Cause:
    if silent := silent_ranks(attempt, echoes):
        return _blaming(attempt, kind, f"{summary}, and every other rank reports it", silent, [shown.evidence])
    unheard = set(range(attempt.identity.world_size or 0)) - _gave_up(attempt, echoes)
    return Cause(kind, summary, [shown.evidence], needed=_logs_of(unheard))


def silent_ranks(attempt: Attempt, echoes: Sequence[Event]) -> set[int]:
    """One rank, or one host's, if its output is there and every other rank is accounted for."""
    identity = attempt.identity
    seen = {rank for ranks in identity.ranks_in.values() for rank in ranks}
    world = max(identity.world_size or 0, max(seen, default=0) + 1, identity.launched)
    silent = set(range(world)) - _gave_up(attempt, echoes)
    fills_a_host = len(identity.hosts(silent)) == 1 and identity.fill_hosts(silent) and 2 * len(silent) <= world
    if world == 1 or not (len(silent) == 1 or fills_a_host):
        return set()
    # A file that several ranks share would hold the lines of the others on their node too.
    shared = [range(min(ranks), max(ranks)) for ranks in identity.ranks_in.values() if len(ranks) > 1]
    is_one_file = len(identity.ranks_in) == len(shared) == 1
    is_in_a_shared_file = is_one_file or all(any(rank in span for span in shared) for rank in silent)
    is_world_known = identity.world_size or identity.launched == world
    return silent if silent <= seen or (is_in_a_shared_file and is_world_known) else set()


def _gave_up(attempt: Attempt, echoes: Sequence[Event]) -> set[int]:
    """Ranks that showed they were waiting: by an echo, or by exiting or aborting where an echo bears no name."""
    unnamed = any(echo.rank is None and echo.role != "report" for echo in echoes)
    exited = [death for death in attempt.deaths if unnamed and signal_of(death) in (None, 6)]
    return {event.rank for event in (*echoes, *exited) if event.rank is not None}


def _blaming(attempt: Attempt, kind: str, summary: str, ranks: Collection[int], evidence: list[Evidence]) -> Cause:
    return Cause(kind, summary, evidence, sorted(set(ranks)), attempt.identity.hosts(ranks))


def _logs_of(ranks: Collection[int]) -> str:
    return f"the whole stdout and stderr of {culprits(sorted(ranks), []) or 'every rank'}"
