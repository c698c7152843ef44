"""Follows a live job until it finishes, fails or stalls."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from runsift import _core
from runsift.diagnosis import Report, diagnose, views_of
from runsift.errors import RunsiftError
from runsift.findings import Evidence, Finding, Severity, duration
from runsift.run import Paths, Run, path_list, pattern_list
from runsift.views import Views
from runsift.views.barriers import WAITING

LEAST_STALL = 1800
PAUSES_TO_A_STALL = 5
# When a job dies, the echo may be written before the cause. The verdict waits for quiet, but not for ever.
_QUIET_POLLS, _MOST_SETTLING_POLLS = 2, 15
# A file that is being written is cut off by nature.
_UNTIL_THE_END = ("unreadable-input",)


class Watcher:
    """The state of a run that is still being written."""

    def __init__(
        self, paths: Paths, *, ignore: Collection[str] = (), threads: int | None = None, patterns: Sequence[str] = ()
    ) -> None:
        self._follower = _core.Follower(path_list(paths), threads, pattern_list(patterns))
        self._ignore = ignore
        self.views: Views | None = None
        self.report: Report | None = None

    def update(self, *, finished: bool = False) -> bool:
        """Read the new bytes and diagnose again. Returns whether there were any."""
        if not self._follower.poll(finished):
            return False
        while self._follower.advance():
            pass
        run = Run.from_streams(self._follower.snapshot())
        if any(run.sources["recognised"].to_pylist()):
            self.views = views_of(run)
            self.report = diagnose(self.views, self._ignore)
        return True

    def progress(self) -> tuple[int, ...]:
        """Something that changes when the job moves, and not when it only complains."""
        if self.views is None:
            return ()
        logs = self.views.logs
        barriers = logs.barriers.select("phase", lambda phase: phase < WAITING)
        return len(logs.timers), len(logs.metrics), len(barriers), len(logs.event("checkpoint"))

    @np.errstate(all="ignore")
    def longest_pause(self) -> float:
        """The longest that the job has gone between two progress lines, by its own clock."""
        if self.views is None:
            return 0.0
        lines = self.views.last_attempt.progress
        ledger = self.views.ledger
        gaps = np.diff(lines.time)[np.diff(lines.source) == 0]
        intervals = ledger.ms.get("period", np.zeros(len(ledger)))[1:] * np.diff(ledger.step) / 1000
        return float(np.nan_to_num(np.r_[gaps, intervals], posinf=0).max(initial=0))


def watch(
    paths: Paths,
    *,
    on_finding: Callable[[Finding], object] = lambda finding: None,
    stall: float | None = None,
    interval: float = 2.0,
    fail_on: Severity = "error",
    ignore: Collection[str] = (),
    threads: int | None = None,
    patterns: Sequence[str] = (),
) -> Report:
    """Follow `paths`, which need not exist yet, pass each finding once to `on_finding`, and return the last report.

    It returns when the run has finished, has a finding as severe as `fail_on`, or has made no progress for `stall`
    seconds, which makes its outcome `hung`. By default that is five times its longest pause, and at least 30 minutes.
    """
    watcher = Watcher(paths, ignore=ignore, threads=threads, patterns=patterns)
    shown: set[tuple[object, ...]] = set()

    def show(findings: Sequence[Finding]) -> None:
        for finding in findings:
            # Figures in a message move as the run grows, but it stays the same finding.
            key = (
                finding.rule,
                finding.severity,
                tuple(finding.ranks),
                finding.details.get("part"),
                len(finding.details.get("attempts", ())),
            )
            if key not in shown:
                shown.add(key)
                on_finding(finding)

    progress, progressed_at, pause, quiet, settling = watcher.progress(), time.monotonic(), 0.0, 0, 0
    while True:
        has_changed = watcher.update()
        quiet, report, now = 0 if has_changed else quiet + 1, watcher.report, time.monotonic()
        if has_changed and (latest := watcher.progress()) != progress:
            pause = max(now - progressed_at if progress else 0, pause, watcher.longest_pause())
            progress, progressed_at = latest, now
        fails = report is not None and _lasting(report).fails(fail_on)
        settling = settling + 1 if fails else 0
        is_over = quiet >= _QUIET_POLLS and report is not None and (fails or report.outcome in ("finished", "failed"))
        is_stalled = now - progressed_at > (max(LEAST_STALL, PAUSES_TO_A_STALL * pause) if stall is None else stall)
        if is_over or is_stalled or settling > _MOST_SETTLING_POLLS:
            break
        if report is not None:
            show([finding for finding in _lasting(report).findings if finding.severity != "error"])
        time.sleep(interval)
    watcher.update(finished=quiet > 0)
    if (report := watcher.report) is None or watcher.views is None:
        raise RunsiftError(
            f"nothing was recognised in {duration(now - progressed_at)}; check the paths, or use --pattern"
        )
    if is_stalled and report.outcome in ("incomplete", "unknown"):
        report = _stalled(report, watcher.views, now - progressed_at)
    show(report.findings)
    return report


def _lasting(report: Report) -> Report:
    """Leaves out what is only so because the job is still running. Ranks that wait at a barrier may yet pass it."""
    passing = (*_UNTIL_THE_END, "first-failure") if report.outcome == "hung" else _UNTIL_THE_END
    return replace(report, findings=[finding for finding in report.findings if finding.rule not in passing])


def _stalled(report: Report, views: Views, seconds: float) -> Report:
    lines = views.progress[-1:]
    evidence = [views.logs.evidence(place, "the last progress line") for place in lines.position] or [
        Evidence(views.logs.paths[0], None, "no new progress")
    ]
    advice = f"Dump the stack of each rank (py-spy dump) before the job is ended. {views.last_checkpoint()}"
    finding = Finding("first-failure", "error", f"Nothing has progressed for {duration(seconds)}.", advice, evidence)
    cause = {"kind": "unknown", "ranks": [], "hosts": []}
    return replace(report, outcome="hung", cause=cause, findings=[finding, *report.findings])
