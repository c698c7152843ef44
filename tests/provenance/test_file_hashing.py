import hashlib
import os
import signal
from contextlib import nullcontext

import numpy as np
import pytest
from runsift.errors import RunsiftError
from runsift.provenance import hashing
from safetensors.numpy import save_file


def on_each_chunk(monkeypatch, action):
    monkeypatch.setattr(hashing, "progress_bar", lambda label, total: nullcontext(action))


@pytest.mark.parametrize("chunk", [1, 7, hashing.CHUNK])
def test_one_pass_gives_the_file_and_its_tensors(tmp_path, monkeypatch, chunk):
    monkeypatch.setattr(hashing, "CHUNK", chunk)
    reads = []
    on_each_chunk(monkeypatch, reads.append)
    arrays = {"a": np.arange(9, dtype="f4"), "b": np.zeros(0, dtype="u1"), "c": np.arange(5, dtype="u1")}
    path = tmp_path / "model"
    save_file(arrays, path)
    hashed = hashing.hash_files([path, path], with_tensors={path})[path]
    assert hashed.sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
    assert {tensor.name: sha256 for tensor, sha256 in hashed.tensors.items()} == {
        name: hashlib.sha256(array.tobytes()).hexdigest() for name, array in arrays.items()
    }
    assert sum(reads) == sum(array.nbytes for array in arrays.values())


@pytest.mark.parametrize("change", ["grow", "shrink", "rewrite", "replace"])
def test_a_file_that_changes_meanwhile_is_an_error(tmp_path, monkeypatch, change):
    path, other = tmp_path / "file", tmp_path / "other"
    path.write_bytes(b"12345678")
    os.utime(path, (0, 0))

    def meddle(count):
        if change == "replace":
            other.write_bytes(b"12345678")
            other.replace(path)
        else:
            path.write_bytes({"grow": b"123456789", "shrink": b"1", "rewrite": b"87654321"}[change])

    monkeypatch.setattr(hashing, "CHUNK", 4)
    on_each_chunk(monkeypatch, meddle)
    with pytest.raises(RunsiftError, match="changed while"):
        hashing.hash_files([path])


def test_ctrl_c_stops_within_a_file(tmp_path, monkeypatch):
    path, size = tmp_path / "sparse", 2**34
    path.touch()
    os.truncate(path, size)
    reads = []

    def interrupt(count):
        reads.append(count)
        if len(reads) == 20:
            os.kill(os.getpid(), signal.SIGINT)

    on_each_chunk(monkeypatch, interrupt)
    # A shell starts background jobs with SIGINT ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            hashing.hash_files([path])
    finally:
        signal.signal(signal.SIGINT, previous)
    assert sum(reads) < size


def test_threads_must_be_positive():
    with pytest.raises(RunsiftError, match="at least 1"):
        hashing.hash_files([], threads=0)
