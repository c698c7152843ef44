import csv
import resource
import signal

import pyarrow as pa
import pytest
import runsift
from lines import ECC, added, iteration, step_timers
from pyarrow import parquet
from runsift.run import TABLES

LINES = [step_timers(1), added(0, 1), iteration(5), ECC, "  seed ......... -1"]


@pytest.mark.parametrize(
    ("format", "load"), [("parquet", parquet.read_table), ("arrow", lambda path: pa.ipc.open_file(path).read_all())]
)
def test_exported_tables_hold_what_read_gives(folder, tmp_path, format, load):
    logs = folder(LINES)
    paths, run = runsift.export(logs, tmp_path / "out", format=format), runsift.read(logs)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == sorted(f"{name}.{format}" for name in TABLES)
    assert all(load(paths[name]).to_pylist() == getattr(run, name).to_pylist() != [] for name in TABLES)


@pytest.mark.parametrize("format", ["parquet", "arrow"])
def test_a_run_of_many_pieces_can_be_grouped(folder, tmp_path, format):
    logs = folder({str(rank): [step_timers(0, rank).replace("step", f"step{rank}")] * 60_000 for rank in range(4)})
    path = runsift.export(logs, tmp_path / "out", format=format)["timers"]
    timers = parquet.read_table(path) if format == "parquet" else pa.ipc.open_file(path).read_all()
    assert (timers.num_rows, timers.group_by("name").aggregate([]).num_rows) == (1_200_000, 8)


def test_csv_cells_are_never_formulas(folder, tmp_path):
    paths = runsift.export(
        folder([*LINES, "  name ......... =1+1", "@SUM(1) CUDA out of memory"]), tmp_path / "out", format="csv"
    )
    assert [row["value"] for row in csv.DictReader(paths["facts"].read_text().splitlines())] == ["-1", "'=1+1"]
    assert [row["text"][:2] for row in csv.DictReader(paths["events"].read_text().splitlines())] == ["Ru", "'@"]


def test_a_full_disk_leaves_the_old_files(command, folder, tmp_path):
    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    runsift.export(folder(LINES), tmp_path / "out", format="csv")
    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    done = command("export", folder(LINES * 2000), "-o", tmp_path / "out", "--format", "csv", preexec_fn=small_disk)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before


def test_no_input_is_overwritten(folder):
    logs = folder({"timers.csv": LINES})
    for write in (lambda: runsift.export(logs, logs, format="csv"), lambda: runsift.report(logs, logs / "timers.csv")):
        with pytest.raises(runsift.RunsiftError, match="is an input"):
            write()
    assert [path.read_text().splitlines() for path in logs.iterdir()] == [LINES]
