"""Generates each input once, and prints every result beside its peers and its target."""

import gzip
import os
import shutil
from collections import defaultdict

import inputs
import pytest
from runsift import _core

MEGABYTES = int(os.environ.get("RUNSIFT_BENCH_MB", "500"))
_results = defaultdict(dict)
_targets = []


@pytest.fixture(scope="session")
def megabytes():
    return MEGABYTES


@pytest.fixture(scope="session")
def generated(tmp_path_factory):
    """Returns the path of a run, given its kind and its layout."""
    assert _core.OPTIMISED, "this is a debug build"
    root = tmp_path_factory.mktemp("inputs")

    def path_of(kind, layout="files"):
        path = root / f"{kind}-{layout}"
        if path.exists():
            return path
        if layout == "merged":
            inputs.write_merged(path, path_of(kind))
        elif layout == "gzip":
            path.mkdir()
            for file in path_of(kind).iterdir():
                (path / f"{file.name}.gz").write_bytes(gzip.compress(file.read_bytes(), 1))
        elif layout == "tenfold":
            for copy in range(10):
                shutil.copytree(path_of(kind), path / str(copy))
        else:
            size, ranks = {"files": (MEGABYTES, 256), "small-files": (MEGABYTES / 10, 4096), "tiny": (0.003, 1)}[layout]
            inputs.write_run(path, kind, size, ranks)
        # Writing back must not compete with the benchmark.
        os.sync()
        return path

    return path_of


@pytest.fixture
def measure(benchmark):
    """Times `call` as the row `name` of `group`, and returns its result."""

    def run(group, name, call, size=None, rounds=5, **options):
        benchmark.group = group
        benchmark.extra_info.update(name=name, bytes=size)
        return benchmark.pedantic(call, rounds=rounds, **options)

    return run


@pytest.fixture(autouse=True)
def _record(benchmark):
    yield
    if benchmark.stats:
        info = benchmark.extra_info
        _results[benchmark.group][info["name"]] = info | {"seconds": benchmark.stats["median"]}


@pytest.fixture
def target():
    """States that a figure, computed from the median seconds by group and name, should lie within bounds."""

    def state(text, figure, least=0, most=float("inf")):
        _targets.append((text, figure, least, most))

    return state


def pytest_terminal_summary(terminalreporter):
    say = terminalreporter.write_line
    for group, rows in _results.items():
        say(f"\n{group}")
        first = next(iter(rows.values()))["seconds"]
        for name, row in rows.items():
            rate = f"{row['bytes'] / row['seconds'] / 1e9:7.2f} GB/s" if row.get("bytes") else ""
            memory = f"{row['peak_mb']:6.0f} MB" if "peak_mb" in row else ""
            say(f"  {name:44}{row['seconds'] * 1e3:10.1f} ms {rate:12} {row['seconds'] / first:7.2f}x {memory}")
    say(f"\nTargets{'' if MEGABYTES >= 500 else ', which are meant for runs of 500 MB'}")
    seconds = {group: {name: row["seconds"] for name, row in rows.items()} for group, rows in _results.items()}
    for text, figure, least, most in _targets:
        try:
            value = figure(seconds)
        except KeyError:  # What it compares with was deselected.
            continue
        bound = f"at least {least:g}" if least else f"at most {most:g}"
        say(f"  {'met   ' if least <= value <= most else 'MISSED'} {text}: {value:.2f} ({bound})")
