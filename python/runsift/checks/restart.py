"""Each attempt of a run that was restarted, requeued or appended to, and what the restarts cost.

An attempt begins where something happens for a second time: the step counter or the first barrier key goes back, the
arguments are printed again, the launcher reports a second failure, or training goes on after a failure. Files are lined
up by their attempts, by torchrun's `attempt_N` folders, or by time. Only the last attempt decides the outcome.

Time lost runs from when an attempt passed the step from which the next one resumed, to when the next one got there. It
needs timestamps on the progress lines. Unrelated runs in one folder look like attempts too; use `runsift fleet` on
those.

Save more often if many steps are redone, and fix the cause of the earlier attempts, which will come back.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from runsift.findings import Evidence, Finding, counted, culprits, duration, listed
from runsift.views import Views
from runsift.views.columns import NULL, Series
from runsift.views.robust import median

# Each attempt is judged like a run, and a crash loop can make thousands.
MOST_ATTEMPTS = 50


def check(views: Views) -> Iterator[Finding]:
    count = views.attempts.count
    if count == 1:
        return
    numbers = range(max(count - MOST_ATTEMPTS, 0), count)
    lines = [(rows := views.attempt(number).progress)[rows.step != NULL] for number in numbers]
    attempts, evidence = [], []
    for number, own, following in zip(numbers, lines, [*lines[1:], None], strict=True):
        ending = views.ending if following is None else views.ending_of(number)
        cause = ending.cause
        attempts.append(
            {
                "attempt": number + 1,
                "outcome": ending.outcome,
                "cause": cause.to_dict() if cause else None,
                "first_step": int(own.step.min()) if len(own) else None,
                "last_step": int(own.step.max()) if len(own) else None,
                **_cost(own, following),
            }
        )
        if following is not None:
            evidence += cause.evidence[:1] if cause else _last_line(views, number, own)
    redone = sum(attempt["steps_redone"] or 0 for attempt in attempts)
    losses = [attempt["seconds_lost"] for attempt in attempts if attempt["seconds_lost"] is not None]
    times = np.concatenate([own.time[~np.isnan(own.time)] for own in lines])
    lost = sum(losses) if losses else None
    productive = max(1 - lost / np.ptp(times), 0.0) if lost is not None and np.ptp(times) else None
    message = f"{count} attempts: {listed([_describe(attempt) for attempt in attempts])}."
    message += f" {counted(redone, 'step')} redone." if redone else ""
    message += (
        f" {duration(lost)} lost; {productive:.0%} of the wall time made progress."
        if lost and productive is not None
        else ""
    )
    details = {"attempts": attempts, "steps_redone": redone, "seconds_lost": lost, "productive_share": productive}
    advice = "Fix what ended the earlier attempts" + (", and save more often." if redone else ".")
    yield Finding("restart", "warning", message, advice, evidence[-3:], attempts[-1]["first_step"], details=details)


def _cost(own: Series, following: Series | None) -> dict[str, Any]:
    if following is None or not len(own) or not len(following):
        return {"steps_redone": None, "seconds_lost": None}
    steps = np.unique(np.concatenate([own.step, following.step]))
    first = int(np.argmin(following.step))
    resumed_from = max(following.step[first] - (median(np.diff(steps).astype(float)) if len(steps) > 1 else 1), 0)
    # The moment at which the old attempt logged what the new one logs first, or else its last word.
    same = np.flatnonzero(own.step >= following.step[first])
    lost = following.time[first] - own.time[same[0] if len(same) else np.argmax(own.step)]
    return {
        "steps_redone": max(int(own.step.max() - resumed_from), 0),
        "seconds_lost": round(float(lost), 3) if lost >= 0 else None,
    }


def _last_line(views: Views, number: int, own: Series) -> list[Evidence]:
    if len(own):
        return [views.logs.evidence(own.position[-1], f"attempt {number + 1} ends at step {own.step[-1]}")]
    barriers = views.attempt(number).barriers.rows
    return [views.logs.evidence(place, f"the last barrier of attempt {number + 1}") for place in barriers[-1:].position]


def _describe(attempt: dict[str, Any]) -> str:
    cause = attempt["cause"]
    how = "stopped" if attempt["outcome"] in ("incomplete", "unknown") else attempt["outcome"]
    why = f" ({' on '.join(filter(None, [cause['kind'], culprits(cause['ranks'], [])]))})" if cause else ""
    return f"#{attempt['attempt']} {how}{why}" + (
        "" if attempt["last_step"] is None else f" at step {attempt['last_step']}"
    )
