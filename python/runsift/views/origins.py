"""Among errors that could each have ended an attempt, picks the one that did, and the ranks that it proves."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from runsift.views.attempt import SUMMARIES, Attempt, Cause, signal_of
from runsift.views.events import Event
from runsift.views.stalls import odd_ones_out, silent_ranks
from runsift.views.suspects import is_from_scheduler

# Every rank suffers these alike, so the one that says so is not to blame.
_NOBODYS_FAULT = frozenset({"loss-scale-floor", "collective-mismatch"})
_VAGUE = frozenset({"python-exception", "crash-signal", "killed"})
_HOST_MEMORY_FULL = 90
_NO_DIGITS = str.maketrans("", "", "0123456789")


def origin(attempt: Attempt, errors: Sequence[Event], echoes: Sequence[Event], stall: Cause | None = None) -> Cause:
    first, same = _most_telling(attempt, errors)
    kind, summary, evidence = first.kind, SUMMARIES[first.kind], [first.evidence]
    if kind == "collective-mismatch" and (mismatch := odd_ones_out(attempt, [error for error in same if error.op])):
        return mismatch
    if kind in _NOBODYS_FAULT or (first.role == "spreading" and len(_named(same)) > 1):
        return Cause(kind, summary, evidence)
    if kind == "python-exception" and first.exception:
        summary = f"{first.exception} was raised"
    memory = attempt.logs.metric("host memory percent")
    if kind == "killed" and len(memory) and memory.value[-1] >= _HOST_MEMORY_FULL:
        kind, summary = "host-oom", f"{summary} while host memory was {memory.value[-1]:.0f}% full"
        evidence.append(attempt.logs.evidence(memory.position[-1], f"host memory {memory.value[-1]:g}% full"))
    identity = attempt.identity
    ranks = _named(same) or _ranks_by_other_signs(attempt, same, errors, echoes, stall)
    hosts = {error.host for error in same if error.host and error.host != "localhost"} | set(identity.hosts(ranks))
    if kind == "node-failure":
        ranks = {rank for rank, host in identity.host_of.items() if host in hosts}
    elif len(ranks) == identity.world_size != 1 and kind != "cuda-oom":
        summary += f" on all {len(ranks)} ranks, so no one rank is to blame"
        return Cause(kind, summary, evidence, hosts=list(hosts) if len(hosts) == 1 else [])
    needed = "lines that carry a rank (torchrun --tee 3, or srun --label) and the launcher's own output"
    return Cause(
        kind, summary, evidence, sorted(ranks), sorted(hosts), "" if ranks or kind == "node-failure" else needed
    )


def _weight(error: Event) -> tuple[int, bool]:
    """The less a message tells, the later it sorts. An exception that nobody caught bears its rank's name."""
    if error.kind in _VAGUE:
        return 3 + (error.code is not None), error.rank is None
    return 0 if is_from_scheduler(error) else 1 if error.role == "cause" else 2, False


def _most_telling(attempt: Attempt, errors: Sequence[Event]) -> tuple[Event, list[Event]]:
    """The error that decides, and all that say the same."""

    def message(error: Event) -> Hashable:
        return error.kind, error.role, error.text.translate(_NO_DIGITS)[:40] if error.kind == "python-exception" else ""

    best = min(map(_weight, errors))
    rivals = [error for error in errors if _weight(error) == best]
    # Of plain exceptions, the one that few ranks raise is the origin, and the common one an echo that we do not know.
    writers = Counter(text for text, _ in {(message(error), error.writer) for error in rivals})
    fewest = min(writers.values())
    rivals = [error for error in rivals if error.kind != "python-exception" or writers[message(error)] == fewest]
    first = rivals[0]
    for rival in rivals:
        first = rival if attempt.precedes(rival, first) else first
    alike = {message(error) for error in rivals if (error.kind, error.exception) == (first.kind, first.exception)}
    return first, [error for error in errors if message(error) in alike]


def _named(errors: Sequence[Event]) -> set[int]:
    return {error.rank for error in errors if error.rank is not None}


def _ranks_by_other_signs(
    attempt: Attempt, same: Sequence[Event], errors: Sequence[Event], echoes: Sequence[Event], stall: Cause | None
) -> set[int]:
    """The ranks of errors that bear no name."""
    first = same[0]
    if first.kind == "node-failure":
        return set()
    # The kernel and the scheduler report what happened, and the process that it happened to shows who.
    if is_from_scheduler(first):
        return _named([error for error in errors if error.kind == "killed"])
    if hit := _named([error for error in errors if error.kind == first.kind]):
        return hit if len(hit) == 1 else set()
    is_lone = sum(error.exception is not None for error in same) <= 1
    if first.role == "spreading" and not is_lone:
        return set()
    # If one process failed and one rank is missing from what the others report, they are the same.
    missing = set(stall.ranks) if stall else silent_ranks(attempt, echoes)
    return _ranks_by_exit(attempt, same, echoes) or (missing if is_lone and len(missing) == 1 else set())


def _ranks_by_exit(attempt: Attempt, errors: Sequence[Event], echoes: Sequence[Event]) -> set[int]:
    """A launcher knows who exited, but not why. That names a rank only where no bystander may be among them."""
    counts, bystanders = Counter(error.node for error in errors), {echo.rank for echo in echoes}
    confused = {echo.node for echo in echoes if echo.rank is None}
    exited: dict[Hashable, set[int]] = defaultdict(set)
    for death in attempt.deaths:
        by_itself = death.kind in ("exit", "summary-exit") and signal_of(death) not in (9, 15)
        if by_itself and death.rank is not None and death.rank not in bystanders:
            exited[death.node].add(death.rank)
    return {
        rank
        for node, count in counts.items()
        if node not in confused and len(exited[node]) <= count
        for rank in exited[node]
    }
