"""Check files against a selection manifest, a seal or a SHA256SUMS file."""

import json
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from runsift.errors import RunsiftError
from runsift.files import StrPath
from runsift.provenance.canonical import parse
from runsift.provenance.experiment import check_experiment
from runsift.provenance.hashing import Hashed
from runsift.provenance.listing import compare, hash_present
from runsift.provenance.manifest import check_document
from runsift.provenance.result import Check, Verification, compared, judged
from runsift.provenance.safetensors import SUFFIX
from runsift.provenance.statement import Contents, from_statement, is_seal
from runsift.provenance.sums import parse_sums
from runsift.provenance.tree import folder, inside, read_document, real, walk
from runsift.provenance.weights import folder_of, weights_digests


def verify(file: StrPath, root: StrPath | None = None, *, threads: int | None = None) -> Verification:
    """Check `file`, whose kind is told from its content, against the folder `root`.

    Without `root`, a manifest is checked by itself, and the files of a seal or SHA256SUMS file are looked for beside
    it. A mismatch is a result; only input that cannot be judged raises `RunsiftError` or `OSError`.
    """
    path = Path(file)
    top = None if root is None else folder(Path(root))
    match _load(path):
        case Contents() as contents:
            return _verify_seal(contents, path, top or _default_root(path, contents.files), threads)
        case list() as entries:
            names = [name.rstrip() for name, _ in entries]
            return _verify_sums(entries, path, top or _default_root(path, names), threads)
        case manifest:
            checks = check_experiment(manifest, top, threads) if top else check_document(manifest)
            return Verification("manifest", tuple(checks))


def _load(path: Path) -> Contents | list[tuple[str, str]] | dict[str, Any]:
    data = read_document(path)
    try:
        # Names that are not UTF-8 come through as the file system spells them.
        text = data.decode(json.detect_encoding(data), "surrogateescape")
        if not text.lstrip().startswith("{"):
            if entries := parse_sums(text):
                return entries
            raise ValueError("it lists no file")
        document: dict[str, Any] = parse(data)
        if is_seal(document):
            return from_statement(document)
        if "candidates" in document:
            return document
        raise ValueError("it is JSON of another kind")
    except ValueError as error:
        raise RunsiftError(f"cannot read {path} as a seal, selection manifest or SHA256SUMS file: {error}") from None


def _default_root(path: Path, names: Collection[str]) -> Path:
    """The folder that holds the list, or for `model.seal.json` the folder `model` if more of the files are there."""
    choices = [path.parent, path.parent / path.stem.removesuffix(".seal")]
    found = {choice: sum(os.path.lexists(choice / name) for name in names) for choice in choices}
    best = max(found, key=found.__getitem__)
    if names and not found[best]:
        raise RunsiftError(f"none of the files that {path} lists is beside it; name their folder with --root")
    return real(best)


def _others(root: Path, listing: Path) -> list[str]:
    """Everything under `root` but the list itself."""
    itself = real(listing)
    return [name for name in walk(root) if real(root / name) != itself]


def _verify_sums(entries: list[tuple[str, str]], path: Path, root: Path, threads: int | None) -> Verification:
    expected: dict[str, str] = {}
    for written, sha256 in entries:
        # Spaces that end a line are mostly left by pasting, but may belong to the name.
        written = written if os.path.lexists(root / written) else written.rstrip()
        # `find . -type f | xargs sha256sum > SHA256SUMS` lists the file itself, with a hash that cannot be right.
        if inside(root, written) == real(path):
            continue
        name = Path(os.path.relpath(root / written, root)).as_posix()
        if expected.setdefault(name, sha256) != sha256:
            raise RunsiftError(f"{path} gives two different hashes for {name!r}")
    return Verification("sums", tuple(compare(expected, hash_present(root, expected, threads), _others(root, path))))


def _verify_seal(contents: Contents, path: Path, root: Path, threads: int | None) -> Verification:
    present = _others(root, path)
    # Shards under new names count too: the weights digest is there to tell that only the sharding changed.
    shards = [name for name in present if name.endswith(SUFFIX) and folder_of(name) in contents.weights]
    hashed = hash_present(root, [*contents.files, *shards], threads, tensors=True)
    checks = [
        *_check_weights(contents.weights, hashed),
        *compare(contents.files, hashed, [name for name in present if name not in contents.links]),
        *(_check_link(root, name, target) for name, target in contents.links.items()),
    ]
    return Verification("seal", tuple(checks), _run_notes(contents.run))


def _check_weights(sealed: dict[str, str], hashed: dict[str, Hashed]) -> list[Check]:
    digests = weights_digests(hashed)
    problems = {folder_of(name): f"{name} is {file.problem}" for name, file in hashed.items() if file.problem}
    checks = []
    for name, expected in sealed.items():
        subject = "the weights" if name == "." else f"the weights in {name}"
        if name in problems:
            checks.append(Check(subject, "mismatched", problems[name]))
        else:
            checks.append(compared(subject, expected, digests[name]) if name in digests else Check(subject, "missing"))
    return checks


def _check_link(root: Path, name: str, target: str) -> Check:
    path = inside(root, name)
    if not path.exists():
        return Check(name, "missing")
    return judged(name, path.relative_to(root).as_posix() == target, f"is no longer a link to {target}")


def _run_notes(run: dict[str, Any] | None) -> tuple[str, ...]:
    if not run:
        return ()
    state = "had no error-level finding" if run.get("sound") else "had errors, and was sealed with --force"
    return (f"The seal records, unchecked, that its run {state} (outcome: {run.get('outcome')}).",)
