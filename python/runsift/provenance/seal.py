"""Record the bytes of a folder, and the run that produced them."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import runsift
from runsift.errors import RunsiftError
from runsift.files import StrPath, replacing
from runsift.provenance.hashing import hash_files
from runsift.provenance.safetensors import SUFFIX
from runsift.provenance.statement import Contents, descriptor, is_seal, to_statement
from runsift.provenance.tree import folder, inside, read_object, real, walk
from runsift.provenance.weights import weights_digests
from runsift.redact import redact_value

_ADDRESS_OR_PATH = re.compile(r"\w@\w|(?<![\w.)])[/~]\w|[A-Za-z]:\\")


class UnsoundRunError(RunsiftError):
    """The run has an error-level finding, so its result was not sealed."""


def seal(
    directory: StrPath,
    output: StrPath,
    *,
    run: StrPath | Sequence[StrPath] | None = None,
    force: bool = False,
    threads: int | None = None,
) -> dict[str, Any]:
    """Write a seal of every file under `directory` to `output`, and return it.

    `run` names the logs of the run behind the files. If they show an error, this raises `UnsoundRunError` and writes
    nothing, unless `force` is set.
    """
    root, target = folder(Path(directory)), real(Path(output))
    paths = {name: inside(root, name) for name in walk(root)}
    record, logs = _diagnose(run, force) if run else (None, {})
    _check_target(target, {*paths.values(), *logs})
    logs.pop(target, None)
    links = {name: path.relative_to(root).as_posix() for name, path in paths.items() if path.is_dir()}
    paths = {name: path for name, path in paths.items() if name not in links and path != target}
    if not paths:
        raise RunsiftError(f"{directory} holds no file to seal")

    shards = {path for name, path in paths.items() if name.endswith(SUFFIX)}
    hashed = hash_files([*paths.values(), *logs], with_tensors=shards, threads=threads)
    files = {name: hashed[path] for name, path in paths.items()}
    for name, file in files.items():
        if file.problem:
            raise RunsiftError(f"{Path(directory, name)} is {file.problem}")
    if record:
        entries = sorted((name, hashed[path].sha256) for path, name in logs.items())
        record["logs"] = [descriptor(*entry) for entry in entries]

    hashes = {name: file.sha256 for name, file in files.items()}
    statement = to_statement(Contents(hashes, weights_digests(files), links, record))
    with replacing(target) as partial:
        partial.write_bytes(json.dumps(statement, indent=2, sort_keys=True, allow_nan=False).encode() + b"\n")
    return statement


def _check_target(target: Path, inputs: set[Path]) -> None:
    if target.exists() and not target.is_file():
        raise RunsiftError(f"cannot write the seal to {target}, which is not a regular file")
    if target in inputs and not is_seal(read_object(target)):
        raise RunsiftError(f"will not overwrite {target}, which is an input and not an earlier seal")


def _diagnose(run: StrPath | Sequence[StrPath], force: bool) -> tuple[dict[str, Any], dict[Path, str]]:
    """What the seal says of the run, and the name of each log. Messages stay out: they quote hosts and paths."""
    loaded = runsift.read(run)
    report = runsift.check(loaded)
    diagnosis = report.to_dict()
    findings, cause = diagnosis["findings"], diagnosis["cause"]
    if report.has_errors and not force:
        errors = "; ".join(f"{f['rule']}: {f['message']}" for f in findings if f["severity"] == "error")
        raise UnsoundRunError(f"not sealed, because the run has errors (--force seals it anyway). {errors}")
    record = {
        "sound": not report.has_errors,
        "outcome": diagnosis["outcome"],
        "cause": cause and {"kind": cause["kind"], "ranks": cause["ranks"]},
        "findings": [{key: finding.get(key) for key in ("rule", "severity", "step")} for finding in findings],
        "environment": {
            key: redact_value(key, value) if isinstance(value, str) else value
            for key, value in diagnosis["environment"].items()
            if not _ADDRESS_OR_PATH.search(str(value))
        },
        "fingerprint": report.fingerprint,
    }
    given = [Path(path).absolute() for path in ([run] if isinstance(run, str | os.PathLike) else run)]
    sources = [Path(row["source"]).absolute() for row in loaded.sources.to_pylist() if row["format"] != "binary"]
    return record, {real(source): _log_name(source, given) for source in sources}


def _log_name(source: Path, given: list[Path]) -> str:
    """The name under the folder that was given, since a common parent could reach up to a home folder."""
    return source.relative_to(next((path for path in given if path in source.parents), source.parent)).as_posix()
