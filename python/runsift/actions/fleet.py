"""Many runs at once: one row each, then what keeps going wrong."""

import multiprocessing
import os
import signal
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from runsift.diagnosis import diagnose, views_of
from runsift.errors import RunsiftError
from runsift.files import StrPath, replacing
from runsift.findings import counted, duration, listed, ranges
from runsift.progress import progress_bar
from runsift.redact import redact
from runsift.render.text import table_lines

Row = dict[str, Any]

_SCHEMA = pa.schema(
    {
        "run": pa.string(),
        "outcome": pa.string(),
        "cause": pa.string(),
        "ranks": pa.list_(pa.int32()),
        "hosts": pa.list_(pa.string()),
        "step_ms": pa.float64(),
        "attempts": pa.int32(),
        "seconds_lost": pa.float64(),
        "errors": pa.list_(pa.string()),
        "warnings": pa.list_(pa.string()),
        "blamed_hosts": pa.list_(pa.string()),
        "problem": pa.string(),
    }
)
# A host can cause these. It is only where an exception or a full GPU happened to be.
_HOST_FAULTS = (
    "gpu-fault",
    "network-fault",
    "node-failure",
    "host-oom",
    "killed",
    "crash-signal",
    "barrier-stall",
    "collective-timeout",
)
_RUNS_PER_TASK = 8


@dataclass(frozen=True)
class Fleet:
    table: pa.Table
    """One row per run. docs/fleet.md describes its columns."""

    @property
    def causes(self) -> list[tuple[str, int]]:
        return Counter(filter(None, self.table["cause"].to_pylist())).most_common()

    @property
    def hosts(self) -> list[tuple[str, int]]:
        """Hosts that are blamed in more than one run, for any attempt's failure or as a straggler."""
        counts = Counter(host for hosts in self.table["blamed_hosts"].to_pylist() for host in hosts or ())
        return [(host, runs) for host, runs in counts.most_common() if runs > 1]

    def __str__(self) -> str:
        def cells(row: Row) -> list[object]:
            times = [
                row["step_ms"] and duration(row["step_ms"] / 1000),
                row["seconds_lost"] and duration(row["seconds_lost"]),
            ]
            note = row["problem"] or ", ".join(rule for rule in row["errors"] if rule != "first-failure")
            return [
                row["run"],
                row["outcome"],
                row["cause"],
                ranges(row["ranks"] or ()) or None,
                listed(row["hosts"] or (), 2) or None,
                *times,
                note,
            ]

        lines = table_lines(
            ["run", "outcome", "cause", "ranks", "hosts", "step", "lost", "note"], map(cells, self.table.to_pylist())
        )
        for header, counts in ((["cause", "runs"], self.causes), (["host blamed repeatedly", "runs"], self.hosts)):
            lines += ["", *table_lines(header, counts)] if counts else []
        return "\n".join([*lines, "", f"{counted(self.table.num_rows, 'run')}."])


def fleet(
    root: StrPath,
    *,
    output: StrPath | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    patterns: Sequence[str] = (),
) -> Fleet:
    """Diagnose each folder and file directly under `root` as a run, and write the table to `output` as Parquet.

    It uses `workers` processes, by default one per core, or Dask if `scheduler` is an address or a cluster.
    """
    runs = _runs(Path(root).absolute(), output and Path(output).absolute())
    batches = [runs[start : start + _RUNS_PER_TASK] for start in range(0, len(runs), _RUNS_PER_TASK)]
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    processes = min(workers or cores, len(batches))
    task = partial(_rows, threads=1 if scheduler else max((workers or cores) // processes, 1), patterns=patterns)
    rows: list[Row] = []
    with progress_bar("Checking runs", len(runs)) as advance:
        for done in _on_dask(task, batches, scheduler) if scheduler else _on_this_machine(task, batches, processes):
            rows += done
            advance(len(done))
    table = pa.Table.from_pylist(sorted(rows, key=lambda row: row["run"]), _SCHEMA)
    if output is not None:
        from pyarrow import parquet

        with replacing(Path(output)) as path:
            parquet.write_table(table, path)
    return Fleet(table)


def _runs(root: Path, output: StrPath | None) -> list[tuple[str, list[Path]]]:
    runs: dict[str, list[Path]] = {}
    entries = [entry for entry in sorted(root.iterdir()) if not entry.name.startswith(".") and entry != output]
    real = {entry for entry in entries if not entry.is_symlink()}
    for entry in entries:
        # A link such as `latest` is another name for a run, and a job's .out and .err are one run.
        if entry in real or root / os.path.relpath(os.path.realpath(entry), os.path.realpath(root)) not in real:
            runs.setdefault(entry.stem if entry.suffix in (".out", ".err") else entry.name, []).append(entry)
    if not runs:
        raise RunsiftError(f"{root} holds no runs")
    return [(os.fsencode(name).decode(errors="replace"), paths) for name, paths in runs.items()]


def _on_this_machine(task: "partial[list[Row]]", batches: list[Any], processes: int) -> Iterator[list[Row]]:
    if processes == 1:
        yield from map(task, batches)
        return
    # A forked worker has numpy loaded already, and does not run the caller's script again.
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(processes, context, signal.signal, (signal.SIGINT, signal.SIG_DFL))
    try:
        yield from pool.map(task, batches)
    finally:
        pool.shutdown(cancel_futures=True)


def _on_dask(task: "partial[list[Row]]", batches: list[Any], scheduler: Any) -> Iterator[list[Row]]:
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise RunsiftError("--scheduler needs Dask: install runsift with its `fleet` extra") from None
    with Client(scheduler, set_as_default=False) as client:
        futures = dict(zip(client.map(task, batches, pure=False), batches, strict=True))
        for future in as_completed(futures, loop=client.loop):
            try:
                yield future.result()
            except Exception as error:
                yield [_unreadable(name, error) for name, _ in futures[future]]


def _rows(runs: Sequence[tuple[str, list[Path]]], threads: int, patterns: Sequence[str]) -> list[Row]:
    rows = []
    for name, paths in runs:
        try:
            rows.append(_row(name, diagnose(views_of(paths, threads, patterns)).to_dict()))
        except Exception as error:  # One run must not cost the other thousand.
            rows.append(_unreadable(name, error))
    return rows


def _unreadable(name: str, error: Exception) -> Row:
    return {"run": name, "outcome": "unreadable", "problem": redact(str(error) or repr(error))}


def _row(name: str, report: Row) -> Row:
    findings, cause = report["findings"], report["cause"] or {}
    restart: Row = next((finding["details"] for finding in findings if finding["rule"] == "restart"), {})
    causes = [cause, *(attempt["cause"] or {} for attempt in restart.get("attempts", ()))]
    blamed = {host for cause in causes if cause.get("kind") in _HOST_FAULTS for host in cause["hosts"]}
    blamed |= {host for finding in findings if finding["rule"] == "straggler" for host in finding["hosts"]}
    unread = [
        finding["message"]
        for finding in findings
        if finding["rule"] == "unreadable-input" and finding["severity"] != "info"
    ]
    return {
        "run": name,
        "outcome": report["outcome"],
        "cause": cause.get("kind"),
        "ranks": cause.get("ranks", []),
        "hosts": cause.get("hosts", []),
        "step_ms": (report["steps"] or {}).get("period_ms"),
        "attempts": restart["attempts"][-1]["attempt"] if restart else 1,
        "seconds_lost": restart.get("seconds_lost"),
        **{
            f"{severity}s": sorted({f["rule"] for f in findings if f["severity"] == severity})
            for severity in ("error", "warning")
        },
        "blamed_hosts": sorted(blamed),
        "problem": next(iter(unread), None),
    }
