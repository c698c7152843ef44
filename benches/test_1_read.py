"""`runsift.read` beside what a user could pick instead. Every tool must extract the same values."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import peers
import polars as pl
import pytest
import runsift
from inputs import files_of, size_of, write_states

PEERS = {"polars": peers.with_polars, "DuckDB": peers.with_duckdb, "re": peers.with_re}
COMPARED = {
    "timers": ["time", "rank", "name", "ms"],
    "barriers": ["time", "rank", "key", "added"],
    "metrics": ["step", "name", "value"],
}
RUNS = [(kind, layout) for kind in ("timers", "barriers", "mixed") for layout in ("files", "merged")]
RUNS += [("prefixed", "files"), ("iterations", "files")]


def digest(name, table):
    """The row count and a hash that does not depend on the order of the rows."""
    frame = pl.DataFrame(table)
    if "phase" in frame.columns:
        frame = frame.with_columns(added=pl.col("phase") == "added")
    if "name" in frame.columns:
        frame = frame.with_columns(pl.col("name").cast(pl.String)).filter(pl.col("name") != "total_steps")
    frame = frame.select(COMPARED[name]).with_columns(pl.selectors.integer().cast(pl.Int64))
    return len(frame), frame.hash_rows().sum()


@cache
def expected(path, name):
    return digest(name, getattr(runsift.read(path), name))


@pytest.mark.parametrize("tool", ["runsift", *PEERS, "plain read"])
@pytest.mark.parametrize(("kind", "layout"), RUNS)
def test_logs(measure, target, generated, kind, layout, tool):
    path, group = generated(kind, layout), f"read {kind}, {layout}"
    if tool == "runsift":
        run = measure(group, tool, lambda: runsift.read(path), size_of(path), rounds=9)
        assert all(getattr(run, name).num_rows for name in peers.WANTED[kind])
        least = 10 if (kind, layout) in RUNS[:6] else 8
        target(
            f"{group}, times the faster peer",
            lambda s: min(s[group]["polars"], s[group]["DuckDB"]) / s[group]["runsift"],
            least,
        )
    elif tool == "plain read":
        assert measure(group, tool, lambda: peers.plain_read(files_of(path)), size_of(path)) == size_of(path)
    else:
        tables = measure(
            group, tool, lambda: PEERS[tool](files_of(path), kind), size_of(path), rounds=1 if tool == "re" else 3
        )
        assert {name: digest(name, table) for name, table in tables.items()} == {
            name: expected(path, name) for name in tables
        }


@pytest.fixture(scope="module", params=[400, 1], ids=["400 files", "one file"])
def states(request, tmp_path_factory, megabytes):
    folder = tmp_path_factory.mktemp("states") / "run"
    write_states(folder, request.param, 800 * megabytes // request.param)
    return folder


@pytest.mark.parametrize("tool", ["runsift", "jiter", "DuckDB"])
def test_trainer_states(measure, target, states, tool):
    files = files_of(states)
    group = f"read trainer states, {len(files)} file(s)"
    calls = {"runsift": runsift.read, "jiter": peers.states_with_jiter, "DuckDB": peers.states_with_duckdb}
    result = measure(group, tool, lambda: calls[tool](files), size_of(states))
    if tool == "runsift":
        result = pl.DataFrame(result.metrics).pivot("name", index=["source", "step"], values="value")
        target(
            f"{group}, times the faster peer",
            lambda s: min(s[group]["jiter"], s[group]["DuckDB"]) / s[group]["runsift"],
            8 if len(files) > 1 else 5,
        )
    reference = pl.DataFrame(peers.states_with_jiter(files))
    assert pl.DataFrame(result).select(reference.columns).equals(reference)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("layout", ["files", "merged"])
def test_threads(measure, target, generated, layout, threads):
    path, group = generated("timers", layout), f"threads, {layout}"
    assert measure(
        group, str(threads), lambda: runsift.read(path, threads=threads), size_of(path), rounds=9
    ).timers.num_rows
    if threads == 2:
        target(f"{group}, two against one", lambda s: s[group]["1"] / s[group]["2"], 1.8)


@pytest.mark.parametrize("layout", ["files", "tenfold"])
def test_ten_times_the_input(measure, target, generated, layout):
    path = generated("mixed", layout)
    assert measure("scale", layout, lambda: runsift.read(path).timers.num_rows, size_of(path), rounds=7)
    if layout == "tenfold":
        target("ten times the input, times the time", lambda s: s["scale"]["tenfold"] / s["scale"]["files"], most=11)


@pytest.fixture(scope="module")
def real_logs(tmp_path_factory, megabytes):
    if "RUNSIFT_BENCH_LOGS" not in os.environ:
        pytest.skip("RUNSIFT_BENCH_LOGS names no folder of real logs")
    source, folder = Path(os.environ["RUNSIFT_BENCH_LOGS"]), tmp_path_factory.mktemp("real")
    for copy in range(max(round(megabytes * 1e6 / size_of(source)), 1)):
        shutil.copytree(source, folder / str(copy))
    os.sync()
    return folder


@pytest.mark.parametrize("tool", ["runsift", "rg"])
def test_real_logs(measure, target, real_logs, tool):
    def ripgrep():
        return subprocess.check_output(
            ["rg", "-c", "-F", "-e", "time (ms)", "-e", "store_based_barrier_key", real_logs]
        )

    assert measure(
        "real logs", tool, ripgrep if tool == "rg" else lambda: runsift.read(real_logs), size_of(real_logs), rounds=9
    )
    if tool == "rg":
        target("real logs, times rg -c", lambda s: s["real logs"]["runsift"] / s["real logs"]["rg"], most=3)
