"""Splits a run into attempts: restarts, requeues and appended runs, within files and across them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

import numpy as np

from runsift.views.columns import NULL, Array, Series, position, source_of
from runsift.views.events import Event
from runsift.views.logs import Logs
from runsift.views.restarts import STARTS, attempt_starts, is_ending

TORCHRUN_FOLDER = re.compile(r"(?P<node>.*)\battempt_(?P<attempt>\d{1,6})/(?P<local_rank>\d{1,6})/[^/]*")
_SLURM_JOB = re.compile(r"slurm-(\d{1,12})\.\w+")


@dataclass
class _Stretch:
    """The part of one file that belongs to one attempt."""

    start: int
    times: tuple[float, float] | None = None
    steps: tuple[int, int] | None = None
    starts: set[tuple[str, str | None]] = field(default_factory=set)
    has_ending: bool = False
    attempt: int = 0


_File = list[_Stretch]


@dataclass(frozen=True)
class Attempts:
    count: int
    _starts: Array
    _numbers: Array

    def of(self, positions: Array) -> Array:
        """The attempt, counted from 0, of each place in the input."""
        if self.count == 1:
            return np.zeros(len(positions), np.int32)
        return np.asarray(self._numbers[np.searchsorted(self._starts, positions, "right") - 1])

    def within(self, rows: Series, attempt: int) -> Series:
        return rows if self.count == 1 else rows[self.of(rows.position) == attempt]


def split_attempts(
    logs: Logs, events: Sequence[Event], progress: Series, step_falls: list[tuple[int, int]]
) -> Attempts:
    file_starts = position(np.arange(len(logs.paths)), 0).tolist()
    starts = np.array(sorted({*file_starts, *attempt_starts(logs, events, progress, step_falls)}), np.int64)
    stretches = _describe(starts, events, progress)
    files: dict[str, _File] = defaultdict(list)
    for stretch in stretches:
        files[logs.paths[source_of(stretch.start)]].append(stretch)
    count = 0
    for job in _jobs(files):
        count += _number(job, count)
    return Attempts(max(count, 1), starts, np.array([stretch.attempt for stretch in stretches], np.int32))


def _describe(starts: Array, events: Sequence[Event], progress: Series) -> list[_Stretch]:
    stretches = [_Stretch(start) for start in starts.tolist()]
    times: dict[int, list[float]] = defaultdict(list)
    bounds = np.searchsorted(progress.position, [*starts, np.iinfo(np.int64).max])
    for index in np.flatnonzero(np.diff(bounds)).tolist():
        ends = [bounds[index], bounds[index + 1] - 1]
        times[index] += [time for time in progress.time[ends].tolist() if time == time]
        first, last = progress.step[ends].tolist()
        stretches[index].steps = None if last == NULL else (first, last)
    owners = np.searchsorted(starts, [event.position for event in events], "right") - 1
    for event, index in zip(events, owners.tolist(), strict=True):
        times[index] += [] if event.time is None else [event.time]
        stretches[index].has_ending |= is_ending(event)
        # Every node prints its own launch line, so only the host tells a second launch from a second node.
        if event.kind in STARTS and (event.kind != "launch" or event.host):
            stretches[index].starts.add((event.kind, event.host))
    for index, known in times.items():
        stretches[index].times = (min(known), max(known)) if known else None
    return stretches


def _merged(stretches: Sequence[_Stretch]) -> _Stretch:
    times = [time for stretch in stretches for time in stretch.times or ()]
    steps = [step for stretch in stretches for step in stretch.steps or ()]
    starts = {start for stretch in stretches for start in stretch.starts}
    has_ending = any(stretch.has_ending for stretch in stretches)
    return _Stretch(
        0, (min(times), max(times)) if times else None, (min(steps), max(steps)) if steps else None, starts, has_ending
    )


def _is_next_job(job: _Stretch, file: _Stretch) -> bool:
    """Clocks may differ by hours, so a later time is not enough: the file must also take up the work anew."""
    timed = job.times is not None and file.times is not None
    is_later = job.times is not None and file.times is not None and file.times[0] > job.times[1]
    if job.steps is None or file.steps is None:
        return is_later and bool(job.starts & file.starts)
    moves_on = file.steps[0] > job.steps[0] and file.steps[1] > job.steps[1]
    starts_anew = job.has_ending or bool(file.starts) or file.steps[0] <= job.steps[1]
    differs = abs(file.steps[1] - job.steps[1]) > 1 or file.steps[0] != job.steps[0] or bool(job.starts & file.starts)
    return starts_anew and (is_later and differs if timed else moves_on)


def _jobs(files: dict[str, _File]) -> list[dict[str, _File]]:
    """Groups the files that were written at the same time, in order."""
    bundles: dict[object, dict[str, _File]] = defaultdict(dict)
    for path, file in files.items():
        # A job's .out and .err go together, and torchrun numbers the attempts in its own folder.
        folder = TORCHRUN_FOLDER.fullmatch(path)
        bundles[folder["node"] if folder else path.removesuffix(".out").removesuffix(".err")][path] = file
    described = [(_merged([part for file in bundle.values() for part in file]), bundle) for bundle in bundles.values()]
    job_ids = [_slurm_job(next(iter(bundle))) for _, bundle in described]
    leaders = [
        (whole, bundle, job_id)
        for (whole, bundle), job_id in zip(described, job_ids, strict=True)
        if whole.steps or whole.starts or (job_id and whole.has_ending)
    ]
    by_time = all(whole.times for whole, _, _ in leaders)
    leaders.sort(key=lambda leader: (leader[2], (leader[0].times if by_time else leader[0].steps) or (0, 0)))
    jobs: list[tuple[_Stretch, dict[str, _File], int]] = []
    for whole, bundle, job_id in leaders:
        if not jobs or 0 < jobs[-1][2] < job_id or (not job_id and _is_next_job(jobs[-1][0], whole)):
            jobs.append((whole, dict(bundle), job_id))
        else:
            jobs[-1][1].update(bundle)
            jobs[-1] = (_merged([jobs[-1][0], whole]), jobs[-1][1], job_id)
    if len(jobs) <= 1:
        return [files]
    placed = {path for _, job, _ in jobs for path in job}
    for whole, bundle in described:
        if placed.isdisjoint(bundle):
            jobs[_nearest(whole, [job for job, _, _ in jobs])][1].update(bundle)
    return [job for _, job, _ in jobs]


def _slurm_job(path: str) -> int:
    found = _SLURM_JOB.fullmatch(PurePath(path).name)
    return int(found[1]) if found else 0


def _nearest(stretch: _Stretch, candidates: Sequence[_Stretch]) -> int:
    """The candidate nearest in time, or the last one."""

    def distance(index: int) -> float:
        own, other = stretch.times, candidates[index].times
        return max(own[0] - other[1], other[0] - own[1], 0) if own and other else np.inf

    return min(reversed(range(len(candidates))), key=distance)


def _number(files: dict[str, _File], first: int) -> int:
    """Gives each stretch of a job its attempt, and returns how many there are."""
    numbered = {path: int(found["attempt"]) for path in files if (found := TORCHRUN_FOLDER.fullmatch(path))}
    order = {number: index for index, number in enumerate(sorted(set(numbered.values())))}
    count = max([len(order), *map(len, files.values())])
    # Files that saw every attempt need no clock to be lined up. The others go by time.
    members: list[list[_Stretch]] = [[] for _ in range(count)]
    others = []
    for path, file in files.items():
        if path in numbered and len(order) == count:
            members[order[numbered[path]]] += file
        elif len(file) == count:
            for attempt, stretch in zip(members, file, strict=True):
                attempt.append(stretch)
        else:
            others.append(file)
    spans = [_merged(attempt) for attempt in members]
    for file in others:
        limit = count
        for index, stretch in reversed(list(enumerate(file))):
            limit = index + _nearest(stretch, spans[index:limit])
            members[limit].append(stretch)
    for number, attempt in enumerate(members):
        for stretch in attempt:
            stretch.attempt = first + number
    return count
