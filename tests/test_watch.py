import random
import subprocess
import sys
from itertools import pairwise

import pytest
import runsift
from lines import ECC, added, any_lines, completed, progress, state, step_timers, traceback, waiting, watchdog, write
from runsift.actions.watch import Watcher
from runsift.run import TABLES

WRITER = """
import pathlib, random, sys, time
chance, left = random.Random(0), {path.name: path.read_bytes() for path in sorted(pathlib.Path(sys.argv[1]).iterdir())}
while left:
    name, size = chance.choice(list(left)), chance.randrange(1, 300)
    with pathlib.Path(sys.argv[2], name).open("ab") as log:
        log.write(left[name][:size])
    left[name] = left[name][size:]
    left = {name: rest for name, rest in left.items() if rest}
    time.sleep(0.002)
"""


def test_torn_writes_give_the_findings_of_check_once_each(folder, tmp_path):
    def rank_log(rank):
        steps = [step_timers(step / 2, rank, forward=160 if rank == 1 else 100) for step in range(40)]
        return [*steps, *(traceback(ECC, rank) if rank == 2 else [watchdog(rank)])]

    live, seen = tmp_path / "live", []
    live.mkdir()
    with subprocess.Popen(
        [sys.executable, "-c", WRITER, folder({f"{rank}.log": rank_log(rank) for rank in range(4)}), live]
    ):
        report = runsift.watch(live, on_finding=seen.append, interval=0.25, stall=60)
    assert report.to_dict() == runsift.check(live).to_dict()
    assert sorted((finding.rule, list(finding.ranks)) for finding in seen) == [
        ("bottleneck", []),
        ("first-failure", [2]),
        ("straggler", [1]),
    ]


def assert_same_tables(watcher, logs):
    fresh = runsift.read(logs)
    assert [getattr(watcher.views.logs.run, name).to_pylist() for name in TABLES] == [
        getattr(fresh, name).to_pylist() for name in TABLES
    ]


@pytest.mark.parametrize("seed", range(5))
def test_following_any_pieces_gives_the_tables_of_one_read(tmp_path, seed):
    chance, watcher = random.Random(seed), Watcher(tmp_path)
    text = "".join(f"{line}\n" for _ in range(200) for line in any_lines(chance)).encode()[:-1]
    cuts = [0, *sorted(chance.sample(range(len(text)), 30)), len(text)]
    for start, end in pairwise(cuts):
        with (tmp_path / "log").open("ab") as log:
            log.write(text[start:end])
        watcher.update()
    watcher.update(finished=True)
    assert_same_tables(watcher, tmp_path)


def test_new_rotated_truncated_and_rewritten_files(tmp_path):
    watcher, log = Watcher(tmp_path), tmp_path / "train.log"
    changes = [
        lambda: write(log, progress(range(1, 900))),
        lambda: (log.rename(tmp_path / "train.log.1"), write(log, progress(range(900, 1800)))),
        lambda: write(log, progress([7])),
        lambda: write(log, progress(range(20, 2000))),
        lambda: write(tmp_path / "a/state.json", state([3.0])),
        lambda: write(tmp_path / "a/state.json", state([3.0, 2.0])),
        log.unlink,
    ]
    for change in changes:
        change()
        assert watcher.update() and not watcher.update()
        assert_same_tables(watcher, tmp_path)


def test_only_new_bytes_are_read(tmp_path):
    log, watcher = write(tmp_path / "log", [step_timers(0)] * 2000), Watcher(tmp_path)
    watcher.update()
    # A change in the middle goes unseen, which shows that the middle is not read again.
    write(log, [*[step_timers(0)] * 1000, "x" * len(step_timers(0)), *[step_timers(0)] * 1000])
    watcher.update()
    assert watcher.views.logs.run.timers.num_rows == 5 * 2001


@pytest.mark.parametrize(
    ("lines", "status", "last_line"),
    [
        ([*progress([1, 2]), "Training complete"], 0, "FINISHED"),
        (progress([1, 2]), 1, "HUNG: unknown"),
        ([added(0, 1), completed(0, 1, 2), added(1, 1), waiting(0, 2, 2, 1)], 1, "HUNG: barrier-stall, rank 1"),
        ([*progress([1, 2]), "step 3 loss nan"], 1, "INCOMPLETE"),
        (["hello"], 2, ""),
    ],
)
def test_exit_status(command, folder, lines, status, last_line):
    done = command("watch", folder(lines), "--interval", 0.02, "--stall", 0.5)
    assert done.returncode == status and ["", *done.stdout.splitlines()][-1].startswith(last_line)


def test_the_default_stall_follows_the_runs_longest_pause(folder):
    watcher = Watcher(folder([*progress([1, 2]), *progress([3, 4], began=901)]))
    watcher.update()
    assert watcher.longest_pause() == 900
