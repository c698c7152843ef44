"""When every error is an echo: finds the rank that the others were waiting for, if the logs prove one."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from runsift.findings import Evidence, counted, duration, ranges
from runsift.views.attempt import Attempt, Cause, signal_of
from runsift.views.barriers import COMPLETED, TIMED_OUT, WAITING
from runsift.views.columns import NULL
from runsift.views.events import Event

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


def rendezvous_stall(attempt: Attempt, timeouts: Sequence[Event], echoes: Sequence[Event]) -> Cause:
    named = next((event for event in timeouts if event.members and not event.rank), None)
    if named is None:
        return silent_rank(attempt, "barrier-stall", "Ranks timed out waiting for each other to join", timeouts, echoes)
    return _blaming(
        attempt, "barrier-stall", "A monitored barrier was not reached", named.member_list(), [named.evidence]
    )


def collective_stall(attempt: Attempt, timeouts: Sequence[Event], echoes: Sequence[Event]) -> Cause:
    first = min(timeouts, key=lambda event: _onset(attempt, event))
    name = " ".join(str(part) for part in (first.op, first.seq) if part is not None) or "a collective"
    summary = f"Ranks timed out in {name}" + (f" after {duration(first.waited_ms / 1000)}" if first.waited_ms else "")
    statuses = [echo for echo in echoes if echo.kind == "collective-status"]
    return (
        _mismatch(attempt, [event for event in timeouts if event.seq == first.seq and event.seq is not None], statuses)
        or _behind(attempt, summary, timeouts, statuses)
        or silent_rank(attempt, "collective-timeout", summary, [first], echoes)
    )


def _onset(attempt: Attempt, timeout: Event) -> tuple[bool, float]:
    """A stall began when the waiting did, and spreads from there to other groups."""
    time = attempt.clock(timeout)
    return timeout.seq is None, np.inf if time is None else time - (timeout.waited_ms or 0) / 1000


def _mismatch(attempt: Attempt, timeouts: Sequence[Event], statuses: Sequence[Event]) -> Cause | None:
    calls: dict[object, dict[int | None, Event]] = defaultdict(dict)
    for event in timeouts:
        calls[event.op, event.numel if event.op in _SAME_SIZE_OPS else None].setdefault(event.group_rank, event)
    # Each group numbers its own collectives, so only the members of one can be compared.
    members = Counter(member for callers in calls.values() for member in callers)
    groups = {event.group for event in statuses if timeouts and event.seq == timeouts[0].seq}
    if len(calls) < 2 or len(groups) > 1 or max(members.values()) > 1:
        return None
    usual, *others = sorted(calls.values(), key=len, reverse=True)
    odd, example = [event for callers in others for event in callers.values()], next(iter(usual.values()))
    what = f"{odd[0].op} of {odd[0].numel} elements" if odd[0].op == example.op else odd[0].op
    summary = (
        f"At collective {example.seq}, {counted(len(odd), 'rank')} called {what} while {len(usual)} called {example.op}"
    )
    ranks = [event.rank for event in odd if event.rank is not None] if len(odd) < len(usual) else []
    return _blaming(attempt, "collective-mismatch", summary, ranks, [odd[0].evidence, example.evidence])


def _behind(attempt: Attempt, summary: str, timeouts: Sequence[Event], statuses: Sequence[Event]) -> Cause | None:
    """A rank that did not time out itself, and whose counter shows that it never issued the collective."""
    waiting = {event.rank for event in (*timeouts, *statuses) if event.seq is not None}
    stuck_at: dict[str | None, int] = {}
    for event in statuses:
        reached = event.seq if event.seq is not None else event.enqueued if event.rank in waiting else None
        if event.seq is not None or (reached is not None and any(timeout.seq == reached for timeout in timeouts[:1])):
            stuck_at[event.group] = min(stuck_at.get(event.group, reached or 0), reached or 0)
    behind = [
        event
        for event in statuses
        if event.rank not in waiting and event.enqueued is not None and event.enqueued < stuck_at.get(event.group, -1)
    ]
    ranks = {event.rank for event in behind if event.rank is not None}
    if not ranks or len(ranks) > len(waiting):
        return None
    evidence = [behind[0].evidence, timeouts[0].evidence]
    return _blaming(attempt, "collective-timeout", f"{summary}, which was never issued", ranks, evidence)


def silent_rank(attempt: Attempt, kind: str, summary: str, shown: Sequence[Event], echoes: Sequence[Event]) -> Cause:
    """Blames a rank for its silence only if its output is there and every other rank is accounted for."""
    identity, evidence = attempt.identity, [shown[0].evidence]
    seen = {rank for ranks in identity.ranks_in.values() for rank in ranks}
    launched = {event.pid for event in attempt.of_kind("stopped", "exit", "summary-exit") if event.pid is not None}
    world = max(identity.world_size or 0, max(seen, default=0) + 1, len(launched))
    silent = set(range(world)) - _gave_up(attempt, echoes)
    # A file that several ranks share would hold the lines of the ranks between them too.
    shared = [range(min(ranks), max(ranks)) for ranks in identity.ranks_in.values() if len(ranks) > 1]
    is_one_file = len(identity.ranks_in) == 1 and bool(shared)
    if len(silent) == 1 or (
        identity.fill_hosts(silent) and len(identity.hosts(silent)) == 1 and 2 * len(silent) <= world
    ):
        is_present = is_one_file or all(rank in seen or any(rank in span for span in shared) for rank in silent)
        if is_present and world > 1:
            return _blaming(attempt, kind, f"{summary}; all other ranks report it", silent, evidence)
    return Cause(kind, summary, evidence, needed=_logs_of(silent) if identity.world_size and silent else _ALL_LOGS)


def _gave_up(attempt: Attempt, echoes: Sequence[Event]) -> set[int]:
    """Ranks that showed they were waiting: by an echo, or by exiting where an echo bears no name."""
    unnamed = any(echo.rank is None for echo in echoes)
    exited = [death for death in attempt.deaths if signal_of(death) == 6 or (unnamed and signal_of(death) is None)]
    return {event.rank for event in (*echoes, *exited) if event.rank is not None}


def _blaming(attempt: Attempt, kind: str, summary: str, ranks: Collection[int], evidence: list[Evidence]) -> Cause:
    return Cause(kind, summary, evidence, sorted(set(ranks)), attempt.identity.hosts(ranks))


_ALL_LOGS = "the whole stdout and stderr of every rank"


def _logs_of(ranks: Collection[int]) -> str:
    return f"the whole stdout and stderr of ranks {ranges(ranks)}" if ranks else _ALL_LOGS
