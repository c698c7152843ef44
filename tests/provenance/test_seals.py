import hashlib
import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
import runsift
from runsift.errors import RunsiftError
from runsift.provenance.seal import UnsoundRunError, seal
from runsift.provenance.verify import verify
from safetensors.numpy import save_file

FIXTURES = Path(__file__).parent / "fixtures"
TENSORS = {"a": np.arange(6, dtype="f4").reshape(2, 3), "b": np.arange(4, dtype="f2"), "c": np.array(1, dtype="i8")}


def write_model(folder, shards=("ab", "c"), tensors=TENSORS):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text("{}")
    for names in shards:
        save_file({name: tensors[name] for name in names}, folder / f"{names}.safetensors")
    return folder


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "model")


@pytest.fixture
def output(tmp_path):
    return tmp_path / "model.seal.json"


def failures(verification):
    return {check.subject: check.status for check in verification.checks if check.status != "verified"}


def fake_run(monkeypatch, logs, severity):
    """Stand in for the diagnosis of a run whose report quotes paths and hosts."""
    (logs / "node").mkdir(parents=True)
    log = logs / "node/0.log"
    log.write_bytes(b"step 1")
    sources = pa.table({"source": [str(log), str(logs / "core")], "format": ["text", "binary"]})
    finding = {"rule": "nan-loss", "severity": severity, "step": 5, "message": f"NaN in {log}"}
    report = {
        "outcome": "failed",
        "cause": {"kind": "nan-loss", "ranks": [3], "hosts": ["gpu-17"]},
        "environment": {"torch": "2.4.0", "gpu_count": 8, "python": str(logs / "python"), "git": "a@example.org"},
        "findings": [{**finding, "evidence": [{"source": str(log), "line": 1, "text": "step 1"}]}],
    }
    checked = SimpleNamespace(to_dict=lambda: report, fingerprint="f" * 64, has_errors=severity == "error")
    monkeypatch.setattr(runsift, "read", lambda paths: SimpleNamespace(sources=sources), raising=False)
    monkeypatch.setattr(runsift, "check", lambda run: checked, raising=False)
    return logs


def test_a_seal_of_version_1_still_verifies():
    assert verify(FIXTURES / "v1.seal.json").lines()[0] == "Verified: 4 verified"


def test_a_seal_is_an_in_toto_statement_of_plain_hashes(model, output):
    statement = seal(model, output)
    assert statement == json.loads(output.read_bytes())
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    assert statement["subject"] == [
        {"name": path.name, "digest": {"sha256": hashlib.sha256(path.read_bytes()).hexdigest()}}
        for path in sorted(model.iterdir())
    ]
    assert verify(output).verdict == "verified"


def test_the_same_bytes_give_the_same_seal_anywhere(tmp_path, monkeypatch):
    for place, threads in (("here", 1), ("over/there", 4)):
        logs = fake_run(monkeypatch, tmp_path / place / "logs", "warning")
        seal(write_model(tmp_path / place / f"m{threads}"), tmp_path / f"{threads}.json", run=[logs], threads=threads)
    assert (tmp_path / "1.json").read_bytes() == (tmp_path / "4.json").read_bytes()


def test_resharding_keeps_the_weights_digest(model, output, tmp_path):
    seal(model, output)
    verification = verify(output, write_model(tmp_path / "resharded", shards=["cba"]))
    assert verification.checks[0].subject == "the weights"
    assert failures(verification) == {
        "ab.safetensors": "missing",
        "c.safetensors": "missing",
        "cba.safetensors": "extra",
    }


@pytest.mark.parametrize(
    "changed",
    [TENSORS["a"].reshape(3, 2), TENSORS["a"].view("i4"), (TENSORS["a"].view("i4") ^ np.eye(2, 3, 2, "i4")).view("f4")],
)
def test_shape_type_and_each_bit_count(model, output, changed):
    seal(model, output)
    write_model(model, tensors={**TENSORS, "a": changed})
    assert failures(verify(output)) == {"the weights": "mismatched", "ab.safetensors": "mismatched"}


def test_each_folder_has_its_own_weights(tmp_path, output):
    for name in ("checkpoint-1", "checkpoint-2"):
        write_model(tmp_path / "model" / name)
    weights = seal(tmp_path / "model", output)["predicate"]["weights"]
    assert weights["checkpoint-1"] == weights["checkpoint-2"]
    shutil.rmtree(tmp_path / "model/checkpoint-2")
    assert failures(verify(output))["the weights in checkpoint-2"] == "missing"


def test_a_cut_off_shard_is_a_mismatch_and_cannot_be_sealed(model, output):
    seal(model, output)
    os.truncate(model / "c.safetensors", 20)
    assert failures(verify(output)) == {"the weights": "mismatched", "c.safetensors": "mismatched"}
    with pytest.raises(RunsiftError, match=r"c\.safetensors is not valid safetensors"):
        seal(model, output)


def test_a_seal_inside_its_folder_leaves_itself_out(model):
    first = seal(model, model / "seal.json")
    assert seal(model, model / "seal.json") == first
    assert verify(model / "seal.json").verdict == "verified"


def test_an_input_is_never_overwritten(model, tmp_path, monkeypatch):
    logs = fake_run(monkeypatch, tmp_path / "logs", "info")
    for path in (model / "config.json", logs / "node/0.log"):
        before = path.read_bytes()
        with pytest.raises(RunsiftError, match="will not overwrite"):
            seal(model, path, run=logs)
        assert path.read_bytes() == before


def test_links_within_the_folder_are_sealed(model, output):
    write_model(model / "checkpoint-1")
    (model / "last").symlink_to("checkpoint-1")
    (model / "copy.json").symlink_to("config.json")
    statement = seal(model, output)
    assert statement["predicate"]["links"] == {"last": "checkpoint-1"}
    assert "copy.json" in [subject["name"] for subject in statement["subject"]]
    assert verify(output).verdict == "verified"
    (model / "last").unlink()
    (model / "last").symlink_to(".")
    assert failures(verify(output)) == {"last": "mismatched"}


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (os.mkfifo, RunsiftError, "not a regular file"),
        (lambda path: path.symlink_to("../blobs/1"), RunsiftError, "cp -rL"),
        (lambda path: path.symlink_to(path.name), OSError, "odd"),
        (lambda path: path.symlink_to("nothing"), OSError, "nothing"),
    ],
)
def test_what_cannot_be_hashed_is_never_left_out(model, output, make, error, message):
    make(model / "odd")
    with pytest.raises(error, match=message):
        seal(model, output)
    assert not output.exists()


def test_an_empty_folder_is_an_error(tmp_path, output):
    with pytest.raises(RunsiftError, match="no file"):
        seal(tmp_path, output)


def test_an_unsound_run_is_sealed_only_by_force(model, output, tmp_path, monkeypatch):
    logs = fake_run(monkeypatch, tmp_path / "logs", "error")
    with pytest.raises(UnsoundRunError, match="nan-loss: NaN in"):
        seal(model, output, run=logs)
    assert not output.exists()
    assert seal(model, output, run=logs, force=True)["predicate"]["run"] == {
        "sound": False,
        "outcome": "failed",
        "cause": {"kind": "nan-loss", "ranks": [3]},
        "findings": [{"rule": "nan-loss", "severity": "error", "step": 5}],
        "environment": {"torch": "2.4.0", "gpu_count": 8},
        "fingerprint": "f" * 64,
        "logs": [{"name": "node/0.log", "digest": {"sha256": hashlib.sha256(b"step 1").hexdigest()}}],
    }
    assert "sealed with --force" in verify(output).lines()[1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"predicate": {"version": 2}}, "version 2"),
        ({"predicate": None}, "lacks its"),
        ({"subject": [{"name": "a"}]}, "lacks its name"),
        ({"subject": [{"name": "a", "digest": {"sha256": "0"}}] * 2}, "twice"),
        ({"subject": [{"name": "../a", "digest": {"sha256": "0"}}]}, "leads outside"),
    ],
)
def test_a_seal_that_cannot_be_used_is_explained(model, output, change, message):
    output.write_text(json.dumps({**seal(model, output), **change}))
    with pytest.raises(RunsiftError, match=message):
        verify(output, model)
