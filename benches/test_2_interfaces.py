"""Each feature through the function and the command that users call, on small, large and awkward inputs."""

import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import runsift
from inputs import files_of, size_of, timer_lines, write_failure, write_run
from runsift.actions.watch import Watcher

INPUTS = [
    ("paste", "tiny"),
    ("timers", "files"),
    ("timers", "merged"),
    ("barriers", "files"),
    ("mixed", "files"),
    ("iterations", "files"),
]
INPUTS += [("timers", "small-files"), ("timers", "gzip"), ("paste", "files"), ("storm", "files")]
FUNCTIONS = {
    "read": lambda path, out: runsift.read(path).sources.num_rows,
    "scan": lambda path, out: 1 + sum(batch.num_rows for batch in runsift.scan(path, "timers")),
    "check": lambda path, out: runsift.check(path).outcome,
    "export": lambda path, out: runsift.export(path, out),
    "report": lambda path, out: runsift.report(path, out / "report.html"),
    "diff": lambda path, out: runsift.diff(path, path),
}
# Peak memory is the process's own, because the figure in `getrusage` includes its parent's at the fork.
PEAK = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]))"
COMMAND = f"{PEAK}\nfrom runsift.cli import main; main()"
SCAN = f"{PEAK}\nimport runsift, sys\nfor batch in runsift.scan(sys.argv[1], 'timers'): pass"


@pytest.fixture
def measure_process(measure, benchmark):
    def run(group, name, script, arguments, size=None, rounds=3):
        command = [sys.executable, "-c", script, *map(str, arguments)]
        done = measure(group, name, lambda: subprocess.run(command, capture_output=True, text=True), size, rounds)
        assert done.returncode in (0, 1) and not done.stderr, done.stderr
        benchmark.extra_info["peak_mb"] = int(done.stdout.split()[-1]) / 1000
        return benchmark.extra_info["peak_mb"]

    return run


@pytest.mark.parametrize("feature", [*FUNCTIONS, "runsift check", "runsift export", "runsift report", "runsift diff"])
@pytest.mark.parametrize(("kind", "layout"), INPUTS)
def test_feature(measure, measure_process, target, generated, tmp_path, kind, layout, feature):
    path, group = generated(kind, layout), f"{kind}, {layout}"
    if feature in FUNCTIONS:
        assert measure(group, feature, lambda: FUNCTIONS[feature](path, tmp_path), size_of(path), rounds=3)
        return
    command = feature.split()[1]
    rest = {"export": ["-o", tmp_path], "report": ["-o", tmp_path / "report.html"], "diff": [path]}.get(command, [])
    peak = measure_process(
        group, feature, COMMAND, [command, path, *rest], size_of(path), 5 if command == "check" else 1
    )
    if command == "check" and layout == "tiny":
        target("runsift check on a paste, seconds", lambda s: s[group][feature], most=0.5)
    elif command == "check" and layout == "files" and kind in ("timers", "barriers", "mixed"):
        target(
            f"runsift check on {kind}, share of polars' read",
            lambda s: s[group][feature] / s[f"read {group}"]["polars"],
            most=0.5,
        )
        target(f"runsift check on {kind}, MB", lambda s: peak, most=round(1.5 * size_of(path) / 1e6 + 300))


@pytest.mark.parametrize("feature", ["scan", "export"])
@pytest.mark.parametrize("layout", ["files", "tenfold"])
def test_constant_memory(measure_process, target, generated, tmp_path, layout, feature):
    path = generated("timers", layout)
    script, arguments = (SCAN, [path]) if feature == "scan" else (COMMAND, ["export", path, "-o", tmp_path])
    peak = measure_process("memory", f"{feature}, {layout}", script, arguments, size_of(path), rounds=1)
    target(f"{feature} on {size_of(path) / 1e9:.2g} GB, MB", lambda s: peak, most=400)


def test_help(measure, target):
    command = [Path(sys.executable).with_name("runsift"), "--help"]
    assert b"Usage" in measure("start-up", "runsift --help", lambda: subprocess.check_output(command), rounds=9)
    target("runsift --help, seconds", lambda s: s["start-up"]["runsift --help"], most=0.15)


@pytest.mark.parametrize("ranks", [256, 1024, 4096])
def test_a_failed_run(measure, target, tmp_path, ranks):
    write_failure(tmp_path / "run", ranks)
    assert measure("failed run", str(ranks), lambda: runsift.check(tmp_path / "run")).cause["ranks"] == [ranks // 2]
    if ranks == 4096:
        target("4,096 failed ranks, times 1,024", lambda s: s["failed run"]["4096"] / s["failed run"]["1024"], most=4.4)


@pytest.mark.parametrize("share", [0.1, 1])
def test_one_watch_update(measure, tmp_path, megabytes, share):
    write_run(tmp_path / "run", "mixed", megabytes * share)
    watcher, chance = Watcher(tmp_path / "run"), random.Random(0)
    watcher.update()

    def log_a_step():
        for rank, file in enumerate(files_of(tmp_path / "run")):
            with file.open("a") as log:
                print(*timer_lines(rank, 10**6, chance), sep="\n", file=log)

    assert measure("one watch update, 256 ranks", f"after {megabytes * share:g} MB", watcher.update, setup=log_a_step)


@pytest.mark.parametrize("interface", ["fleet", "runsift fleet"])
def test_fleet(measure, measure_process, tmp_path, megabytes, interface):
    write_failure(tmp_path / "0", 64)
    write_run(tmp_path / "1", "timers", 0.5, ranks=8)
    for run in range(2, runs := 2 * megabytes):
        shutil.copytree(tmp_path / str(run % 2), tmp_path / str(run))
    if interface == "fleet":
        fleet = measure(f"{runs} runs", interface, lambda: runsift.fleet(tmp_path), size_of(tmp_path), rounds=1)
        assert fleet.causes == [("collective-timeout", runs // 2)]
    else:
        measure_process(f"{runs} runs", interface, COMMAND, ["fleet", tmp_path], size_of(tmp_path), rounds=1)
