"""Hashing a sharded checkpoint from the page cache, beside sha256sum and one hashlib stream."""

import hashlib
import json
import os
import shutil
import subprocess

import pytest
from runsift.provenance.hashing import hash_files
from runsift.provenance.seal import seal
from runsift.provenance.verify import verify

SHARDS = 8
SHARD_MB = int(os.environ.get("RUNSIFT_BENCH_MB", "500"))
MB = 10**6
TENSOR_MB = 16


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    """Each shard's path, with the SHA-256 of what was written to it."""
    folder = tmp_path_factory.mktemp("checkpoint")
    digests = {}
    for shard in range(SHARDS):
        header = {}
        for first in range(0, SHARD_MB, TENSOR_MB):
            begin, end = first * MB, min(first + TENSOR_MB, SHARD_MB) * MB
            header[f"{shard}.{first}"] = {"dtype": "BF16", "shape": [(end - begin) // 2], "data_offsets": [begin, end]}
        text = json.dumps(header).encode()
        path, stream = folder / f"model-{shard}.safetensors", hashlib.sha256()
        with path.open("wb") as file:
            for block in (len(text).to_bytes(8, "little"), text, *[os.urandom(MB)] * SHARD_MB):
                file.write(block)
                stream.update(block)
            # Writing back must not compete with the first benchmark.
            file.flush()
            os.fsync(file.fileno())
        digests[path] = stream.hexdigest()
    yield digests
    shutil.rmtree(folder)


def sha256sum(paths, scratch):
    output = subprocess.run(["sha256sum", *paths], capture_output=True, text=True, check=True).stdout
    return [line.split()[0] for line in output.splitlines()]


def hashlib_stream(paths, scratch):
    digests, buffer = [], memoryview(bytearray(2**20))
    for path in paths:
        stream = hashlib.sha256()
        with path.open("rb", buffering=0) as file:
            while count := file.readinto(buffer):
                stream.update(buffer[:count])
        digests.append(stream.hexdigest())
    return digests


def runsift_files(paths, scratch):
    hashed = hash_files(paths)
    return [hashed[path].sha256 for path in paths]


def runsift_seal(paths, scratch):
    return [subject["digest"]["sha256"] for subject in seal(paths[0].parent, scratch / "seal.json")["subject"]]


def runsift_verify(paths, scratch):
    assert verify(scratch / "seal.json", paths[0].parent).exit_status == 0
    return [subject["digest"]["sha256"] for subject in json.loads((scratch / "seal.json").read_text())["subject"]]


@pytest.mark.parametrize("tool", [runsift_files, runsift_seal, runsift_verify, hashlib_stream, sha256sum])
def test_hashing(measure, target, shards, tmp_path, tool):
    if tool is runsift_verify:
        runsift_seal(list(shards), tmp_path)
    size = sum(path.stat().st_size for path in shards)
    assert measure("hashing", tool.__name__, lambda: tool(list(shards), tmp_path), size, rounds=3) == list(
        shards.values()
    )
    if tool is hashlib_stream:
        cores = min(len(os.sched_getaffinity(0)), SHARDS)
        target(
            "hashing files, share of one stream per core",
            lambda s: s["hashing"]["hashlib_stream"] / s["hashing"]["runsift_files"] / cores,
            0.9,
        )
