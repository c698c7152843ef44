"""Compare a folder with a list of names and hashes."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from runsift.provenance.hashing import Hashed, hash_files
from runsift.provenance.result import Check, compared
from runsift.provenance.safetensors import SUFFIX
from runsift.provenance.tree import inside


def hash_present(root: Path, names: Iterable[str], threads: int | None, *, tensors: bool = False) -> dict[str, Hashed]:
    """Hash those of `names` that are regular files. No file is read if any name leads outside `root`."""
    paths = {name: path for name in names if (path := inside(root, name)).is_file()}
    shards = {path for name, path in paths.items() if tensors and name.endswith(SUFFIX)}
    hashed = hash_files(paths.values(), with_tensors=shards, threads=threads)
    return {name: hashed[path] for name, path in paths.items()}


def compare(expected: Mapping[str, str], hashed: Mapping[str, Hashed], present: Iterable[str]) -> list[Check]:
    """One check for each name that is expected, and one for each that is present without being expected."""
    listed = [
        compared(name, sha256, hashed[name].sha256) if name in hashed else Check(name, "missing")
        for name, sha256 in expected.items()
    ]
    return listed + [Check(name, "extra") for name in present if name not in expected]
