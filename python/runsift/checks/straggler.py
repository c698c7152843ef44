"""Ranks or hosts that the others keep waiting for.

Three kinds of evidence are used. In per-rank timers, a straggler computes for longer than the median rank of its
pipeline stage, not counting the wait in the all-reduce. In Megatron's `--log-straggler` line, it is the slowest rank
again and again. At start-up barriers, it is the rank that waits least, because it arrives last; waits come from each
rank's own clock, so clock skew plays no part.

A rank must be at least 5% slower and far outside the spread of the other ranks, over the whole run or a quarter of it.
If more than a quarter of the ranks are slow, that is a layout and not a straggler. Pipeline stages differ by design,
and can be told apart only if the arguments were logged.

Check the host's GPU clocks, temperature and power cap, its CPU load and its data path, or exclude it.
"""

from collections.abc import Iterator

import numpy as np

from runsift.findings import Finding, NotChecked, duration, subject
from runsift.views import Views
from runsift.views.columns import NULL, Array
from runsift.views.robust import median, quantile, spread

SLOWER = 0.05
SIGMAS = 6
LATE_SECONDS = 0.25
MOST_RANKS = 0.25
FEWEST_SAMPLES = 3
_STEPS = 400
_ADVICE = "Check the GPU clocks, temperature and power cap, the CPU load and the data path there, or exclude the host."


def check(views: Views) -> Iterator[Finding]:
    tests = [test for test in (_from_timers(views), _from_detector(views), _from_barriers(views)) if test is not None]
    if not tests:
        who = (
            f"only rank {views.ledger.rank[0]} logs timers"
            if len(views.ledger) and views.ledger.rank[0] >= 0
            else "no rank's own timers are logged"
        )
        raise NotChecked(
            f"{who}; use Megatron's --timing-log-option all or --log-straggler, or log every rank's timers"
        )
    named: set[int] = set()
    for finding in (finding for findings in tests for finding in findings):
        if not named.issuperset(finding.ranks):
            named.update(finding.ranks)
            yield finding


def _outliers(excess: Array, least: float) -> Array:
    """Which ranks are typically ahead by `least`, clear of the other ranks and of their own scatter."""
    typical, samples = quantile(excess, 0.5), (~np.isnan(excess)).sum(axis=1)
    scatter = spread((excess - typical[:, None]).ravel()) / np.sqrt(np.maximum(samples, 1))
    between = spread(typical) if len(typical) >= 8 else 0.0
    # One or two samples say nothing of their scatter, so they must show more.
    floor = np.where(samples >= FEWEST_SAMPLES, least, 4 * least)
    found = typical > np.maximum(np.maximum(floor, SIGMAS * between), SIGMAS * scatter)
    return np.asarray(found & (found.sum() <= max(MOST_RANKS * len(found), len(found) // 2 if len(found) <= 16 else 0)))


def _from_timers(views: Views) -> list[Finding] | None:
    ledger = views.ledger
    if not len(ledger.typical_rows) or np.ptp(ledger.rank[ledger.typical_rows]) == 0:
        return None
    ranks, steps, rows = ledger.grid(_STEPS)
    ranks, rows = ranks[ranks != NULL], rows[ranks != NULL]
    if len(ranks) < 2 or (compute := ledger.compute(rows)) is None:
        return None
    compute = np.where(rows == NULL, np.nan, compute)
    stages = views.logs.setting("pipeline_model_parallel_size", "pipe_parallel_size") or 1
    stage = ranks * stages // max(views.last_attempt.identity.world_size or 0, ranks.max() + 1)
    usual = np.empty_like(compute)
    for number in np.unique(stage):
        # Among few ranks, the slow ones would pull a median towards themselves.
        size = (stage == number).sum()
        usual[stage == number] = quantile(
            compute[stage == number], 0.5 if size > 16 else 0.25 if size > 3 else 0, axis=0
        )
    excess = compute / np.where(usual > 0, usual, np.nan) - 1
    quarters = np.array_split(np.arange(len(steps)), 4) if len(steps) >= 40 else []
    slow, extra, since = np.zeros(len(ranks), bool), 0.0, None
    for window in (np.arange(len(steps)), *quarters):
        if (found := _outliers(excess[:, window], SLOWER) & ~slow).any():
            slow |= found
            if since is None:
                worst = np.flatnonzero(found)[np.argmax(quantile(excess[found][:, window], 0.5))]
                extra, share = median((compute - usual)[worst, window]), median(excess[worst, window])
                since, row = int(steps[window[0]]), rows[worst, window].max()
    if since is None:
        return []
    known = {ledger.hosts[host] for host in ledger.host[rows[slow].max(axis=1)].tolist() if host != NULL}
    hosts = sorted(known) or views.last_attempt.identity.hosts(ranks[slow].tolist())
    speedup = extra / max(median(ledger.total, rows=ledger.typical_rows) - extra, median(usual[0]))
    message = (
        f"{subject(ranks[slow].tolist(), hosts)}: {share:.0%} more compute time than the other ranks "
        f"({duration(extra / 1000)} a step). Without that the run would be about {speedup:.0%} faster."
    )
    evidence = [views.logs.evidence(ledger.position[row], f"rank {ledger.rank[row]}, {ledger.describe(row)}")]
    return [
        Finding(
            "straggler", "warning", message, _ADVICE, evidence, since, ranks[slow].tolist(), hosts, {"speedup": speedup}
        )
    ]


def _from_detector(views: Views) -> list[Finding] | None:
    slowest = views.attempts.within(views.logs.metric("MxRtt"), views.attempts.count - 1)
    if len(slowest) < 2:
        return None
    fastest = slowest.beside(views.logs.metric("MnRtt"))
    gap = slowest.value / np.where(fastest > 0, fastest, np.nan) - 1
    # Some rank is always the slowest, so it must be the same one, by a clear gap.
    clear = (gap > 2 * SLOWER) & (slowest.rank != NULL)
    counts = np.bincount(slowest.rank[clear], minlength=1)
    rank = int(np.argmax(counts))
    if counts[rank] < max(min(FEWEST_SAMPLES, len(slowest)), len(slowest) / 2):
        return []
    own, hosts = np.flatnonzero(clear & (slowest.rank == rank)), views.last_attempt.identity.hosts([rank])
    message = (
        f"{subject([rank], hosts)}: the slowest in {len(own)} of {len(slowest)} intervals. "
        f"Without it the run would be up to {median(gap[own]):.0%} faster."
    )
    text = f"MxRtt {slowest.value[own[-1]]:g} ms on rank {rank}, MnRtt {fastest[own[-1]]:g} ms"
    evidence = [views.logs.evidence(slowest.position[own[-1]], text)]
    return [
        Finding("straggler", "warning", message, _ADVICE, evidence, None, [rank], hosts, {"speedup": median(gap[own])})
    ]


def _from_barriers(views: Views) -> list[Finding] | None:
    barriers = views.last_attempt.barriers
    if len(barriers.ranks) < 2 or ((~np.isnan(waits := barriers.waits)).sum(axis=0) >= 2).sum() < FEWEST_SAMPLES:
        return None
    lead = quantile(waits, 0.75, axis=0) - waits
    # Whoever waits at all was not the last, even if the last rank's log is missing.
    lead[waits > 0.25 * lead + barriers.resolution] = 0
    # A late rank also delays those who share a group with it, but only at some keys.
    late = _outliers(lead, max(LATE_SECONDS, 1.5 * barriers.resolution)) & (quantile(lead, 0.25) > 0)
    if not late.any():
        return []
    ranks, delay = barriers.ranks[late].tolist(), np.nanmax(np.nan_to_num(lead[late]), axis=0)
    hosts, last = views.last_attempt.identity.hosts(ranks), barriers.last_rows
    message = (
        f"{subject(ranks, hosts)}: last to reach {(delay > 0).sum()} start-up barriers, typically by "
        f"{duration(median(delay))}. Without that, start-up would be {duration(delay.sum())} shorter."
    )
    text = (
        f"rank {ranks[0]} waits {duration(max(median(waits[late][0]), 0))} at a barrier, the others "
        f"{duration(median(waits[~late].ravel()))}"
    )
    evidence = [views.logs.evidence(last.position[last.rank == ranks[0]][0], text)]
    return [Finding("straggler", "warning", message, _ADVICE, evidence, None, ranks, hosts)]
