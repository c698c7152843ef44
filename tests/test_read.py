"""Finding files, threads and chunks, and input that is broken or too large."""

import gzip
import multiprocessing
import os
import random
import sys

import duckdb
import lines
import polars
import pyarrow as pa
import pytest
import runsift
from lines import added, any_lines, cells, found, rows, step_timers, write
from runsift import _core
from runsift.run import TABLES, finish_reading


@pytest.mark.parametrize("seed", range(12))
def test_any_chunk_size_and_thread_count_gives_identical_tables(folder, seed):
    chance = random.Random(seed)

    def text():
        prefix, endings = (
            chance.choice(["", "", "gpu-1: ", " 3: [default1]:"]),
            chance.choice([["\n"], ["\r\n"], ["\n"] * 20 + [""]]),
        )
        return "".join(prefix + line + chance.choice(endings) for _ in range(60) for line in any_lines(chance)).encode()

    logs = folder({"a": text(), "b": gzip.compress(text()), "c": lines.state([1.0] * 50), "d": text()})
    expected = runsift.read(logs, threads=1)
    for chunk_bytes in (1, chance.randrange(50, 500), chance.randrange(500, 20_000)):
        run = finish_reading(_core.Reader([str(logs)], chance.randint(1, 5), [], chance.random() < 0.5, chunk_bytes))
        for name in TABLES:
            assert getattr(run, name).num_rows and getattr(run, name).equals(getattr(expected, name)), (
                name,
                chunk_bytes,
            )


def count_timers(path):
    return runsift.read(path).timers.num_rows


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_parse(folder):
    logs = folder({f"{rank}.log": [step_timers(0, rank)] for rank in range(8)})
    assert count_timers(logs) == 40
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(count_timers, [logs] * 2).get(60) == [40, 40]


def test_tables_work_as_they_are_in_other_tools(read):
    run = read({"a": [cells(x=1, y=2)] * 20_000, "b": [cells(y=2, z=3)] * 20_000})
    timers, expected = run.timers, {"x": 20_000, "y": 80_000, "z": 60_000}
    assert timers["name"].num_chunks == 2
    assert dict(rows(timers.group_by("name").aggregate([("ms", "sum")]), "name", "ms_sum")) == expected
    assert dict(polars.from_arrow(timers).group_by("name").agg(polars.sum("ms")).rows()) == expected
    assert dict(duckdb.sql("SELECT name, sum(ms) FROM timers GROUP BY name").fetchall()) == expected
    assert timers.to_pandas().groupby("name", observed=True)["ms"].sum().to_dict() == expected
    assert timers.join(run.sources, "source").num_rows == 80_000
    for name in TABLES:
        getattr(run, name).validate(full=True)
        assert len(getattr(run, name).to_pandas()) == len(polars.from_arrow(getattr(run, name)))


def test_scan_streams_what_read_gives(folder):
    logs = folder({f"{rank}.log": [step_timers(0, rank)] * 40_000 for rank in range(4)})
    run = runsift.read(logs)
    for name in ("timers", "sources", "events"):
        streamed = runsift.scan(logs, name)
        assert isinstance(streamed, pa.RecordBatchReader) and streamed.schema == getattr(run, name).schema
        assert polars.from_arrow(streamed.read_all()).equals(polars.from_arrow(getattr(run, name)))


def test_files_folders_and_globs_give_each_file_once(folder):
    logs = folder({"a/1.log": [cells(x=1)], "a/2.txt": [cells(x=2)], "b[0]/3.log": [cells(x=3)]})
    (logs / "latest").symlink_to(logs / "a")
    assert rows(runsift.read([logs, logs / "a/1.log"]).timers, "ms") == [1, 2, 3]
    assert rows(runsift.read(f"{logs}/**/*.log").timers, "ms") == [1, 3]
    assert rows(runsift.read(logs / "b[0]").timers, "ms") == [3]


def test_a_missing_path_raises(tmp_path):
    with pytest.raises(FileNotFoundError, match="nothing-here"):
        runsift.read(tmp_path / "nothing-here*")


def test_odd_files_are_listed_and_stop_nothing(folder):
    packed = gzip.compress(b"".join(f"{cells(x=n)}\n".encode() for n in range(9000)))
    logs = folder(
        {
            "binary": bytes(range(256)) * 9,
            "corrupt.gz": packed[:20] + b"\xff" * 99,
            "cut.gz": packed[:-999],
            "empty": "",
            "good": [cells(y=1)],
        }
    )
    os.mkfifo(logs / "fifo")
    (logs / "loop").symlink_to(logs)
    (logs / "self").symlink_to(logs / "self")
    run = runsift.read(logs)
    statuses = {os.path.basename(source): status for source, status in rows(run.sources, "source", "status")}  # noqa: PTH119
    assert statuses == {
        "binary": "skipped",
        "corrupt.gz": "failed",
        "cut.gz": "partial",
        "empty": "read",
        "fifo": "skipped",
        "good": "read",
        "self": "skipped",
    }
    values = rows(run.timers, "ms")
    assert len(values) > 5000 and values == [*range(len(values) - 1), 1]
    assert [finding.severity for finding in found(runsift.check(run), "unreadable-input")] == ["error", "warning"]


def read_as_nobody(path):
    if os.geteuid() == 0:
        os.setuid(65534)
    return rows(runsift.read(path).sources, "status", "problem")


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_an_unreadable_file_is_a_row_that_says_so(folder, monkeypatch):
    monkeypatch.chdir(folder({"good": [cells(x=1)], "secret": [cells(x=1)]}))
    os.chmod("secret", 0)  # noqa: PTH101
    with multiprocessing.get_context("fork").Pool(1) as pool:
        good, (status, problem) = pool.apply(read_as_nobody, ["."])
    assert good == ("read", None) and status == "failed" and "Permission denied" in problem


@pytest.mark.parametrize(
    ("change", "status", "count"), [("append", "read", 5), ("truncate", "failed", 0), ("remove", "failed", 0)]
)
def test_a_file_that_changes_during_the_read(tmp_path, change, status, count):
    # The one thread waits at the pipe, so the log changes after it was found and before it is opened.
    os.mkfifo(pipe := tmp_path / "pipe")
    log = write(tmp_path / "log", [step_timers(0)])
    reader = _core.Reader([str(pipe), str(log)], 1, [], False)
    {"append": lambda: write(log, [step_timers(0)] * 2), "truncate": lambda: write(log, "x"), "remove": log.unlink}[
        change
    ]()
    pipe.write_text("")
    run = finish_reading(reader)
    assert (rows(run.sources, "status")[1], run.timers.num_rows) == (status, count)


def test_a_line_past_the_limit_is_skipped_and_counted(read):
    run = read([cells(x=1), "a" * 200_000 + cells(x=2), "b" * (17 << 20) + cells(x=3), cells(x=4)])
    assert rows(run.timers, "line", "ms") == [(1, 1), (2, 2), (4, 4)]
    assert rows(run.sources, "status", "problem") == [("partial", "skipped 1 line(s) longer than 16 MiB")]


@pytest.mark.parametrize("opening", ["[", '{"a":'])
def test_deep_json_is_refused(read, opening):
    [(status, problem)] = rows(read({"deep": '{"a":' + opening * 100_000}).sources, "status", "problem")
    assert status == "failed" and "nested" in problem


@pytest.mark.parametrize("huge", [2**31, 2**64 + 3])
def test_a_huge_rank_or_world_is_left_out_and_reported(read, huge):
    run = read(
        [
            added(huge, 1),
            lines.completed(0, 1, huge),
            lines.waiting(0, 2, huge, 1),
            lines.watchdog(huge),
            step_timers(0, huge),
        ]
    )
    assert rows(run.barriers, "rank", "world_size") == [(None, None), (0, None), (0, None)]
    report = runsift.check(run)
    assert "above 1048576" in found(report, "unreadable-input")[0].message and report.cause["ranks"] == []


def test_many_distinct_timer_names(read):
    run = read([cells(**{f"timer{number}": 1}) for number in range(70_000)])
    assert run.timers["name"][-1].as_py() == "timer69999" and runsift.check(run).outcome == "incomplete"


def test_the_core_is_a_release_build():
    assert _core.OPTIMISED and "runsift._core" in sys.modules
