import os
import subprocess
import sys
import threading
import time

import pytest
import runsift
from distributed import Client, LocalCluster
from lines import ECC, OOM, progress, rows, traceback
from pyarrow import parquet


def runs(copies=1):
    kinds = {
        "done": [*progress([1, 2, 3], began=0.5), "Training complete"],
        "ecc": [f"gpu-07: {line}" for line in traceback(ECC, 3)],
        "ecc-then-done": [
            *progress([1, 2, 3]),
            *(f"gpu-07: {line}" for line in traceback(ECC, 3)),
            *progress([2, 3], began=61, total=3),
        ],
        "oom": [f"gpu-01: {line}" for line in traceback(OOM, 1)],
        "prose": ["nothing of note"],
    }
    return {f"{kind}-{copy}/log": lines for kind, lines in kinds.items() for copy in range(copies)}


def test_one_row_per_run_then_causes_and_hosts(command, folder, tmp_path):
    root = folder(runs())
    (root / "latest").symlink_to(root / "oom-0")
    done = command("fleet", root, "-o", tmp_path / "fleet.parquet")
    assert rows(
        parquet.read_table(tmp_path / "fleet.parquet"), "run", "outcome", "cause", "hosts", "step_ms", "seconds_lost"
    ) == [
        ("done-0", "finished", None, [], 1000, None),
        ("ecc-0", "failed", "gpu-fault", ["gpu-07"], None, None),
        ("ecc-then-done-0", "finished", None, [], None, 60),
        ("oom-0", "failed", "cuda-oom", ["gpu-01"], None, None),
        ("prose-0", "unreadable", None, None, None, None),
    ]
    assert done.returncode == 1 and "nothing recog" in done.stdout
    fleet = runsift.fleet(root)
    assert (fleet.causes, fleet.hosts) == ([("gpu-fault", 1), ("cuda-oom", 1)], [("gpu-07", 2)])


def test_any_number_of_processes_gives_the_same_table(command, folder, tmp_path):
    root = folder(runs(5))
    command("fleet", root, "--workers", 3, "-o", tmp_path / "fleet.parquet")
    assert (
        parquet.read_table(tmp_path / "fleet.parquet").to_pylist() == runsift.fleet(root, workers=1).table.to_pylist()
    )


@pytest.fixture
def cluster():
    """A scheduler and two worker processes, on the loopback address only."""
    with LocalCluster(
        n_workers=0,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address=None,
        protocol="tcp://",
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as scheduler:
        options = [
            "--host",
            "127.0.0.1",
            "--nthreads",
            "1",
            "--no-nanny",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        ]
        command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.scheduler_address, *options]
        workers = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            with Client(scheduler) as client:
                client.wait_for_workers(2, timeout=120)
            yield scheduler, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_dask_survives_losing_a_worker(folder, cluster):
    root, (local, workers), busy = folder(runs(80)), cluster, []

    def kill_a_worker_midway():
        deadline = time.monotonic() + 120
        while not busy and time.monotonic() < deadline:
            states = [task.state for task in list(local.scheduler.tasks.values())]
            if states.count("memory") >= 3 and "processing" in states:
                os.kill(workers[0].pid, 9)
                busy.append(True)
            time.sleep(0.002)

    killer = threading.Thread(target=kill_a_worker_midway)
    killer.start()
    table = runsift.fleet(root, scheduler=local.scheduler_address).table
    killer.join()
    assert busy and table.equals(runsift.fleet(root, workers=1).table)
