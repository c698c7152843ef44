"""Follow a selection manifest's hashes down through the folder of its experiment."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from runsift.errors import RunsiftError
from runsift.provenance.canonical import hashes_to
from runsift.provenance.listing import compare, hash_present
from runsift.provenance.manifest import Candidate, candidates, check_document
from runsift.provenance.result import Check, compared, judged
from runsift.provenance.safetensors import HeaderError
from runsift.provenance.tree import inside, read_object, walk
from runsift.provenance.weights import UnknownOrderError, parameter_digest

# A released model usually comes without these.
TRAINING_STATE = ("optimizer.pt", "outer.pt")


def check_experiment(document: dict[str, Any], root: Path, threads: int | None) -> list[Check]:
    """The manifest's own checks, each replaced by what the files under `root` show, and the checks of those files."""
    checks = {check.subject: check for check in check_document(document)}
    known, _ = candidates(document)
    if not known:
        return list(checks.values())
    if not any(inside(root, name).exists() for name in ("prepared.json", *(candidate.arm for candidate in known))):
        raise RunsiftError(f"{root} holds neither prepared.json nor a candidate's folder")
    experiment = _Experiment(root, threads)
    for check in experiment.check(known):
        earlier = checks.get(check.subject)
        if not earlier or earlier.status == "not-checkable" or check.status == "mismatched":
            checks[check.subject] = check
    return list(checks.values())


class _Experiment:
    """Nothing is taken from a document until its own hash has matched."""

    def __init__(self, root: Path, threads: int | None) -> None:
        self.root = root
        self.threads = threads
        # Gathered on the way and hashed together, so that all cores have work.
        self.expected: dict[str, str] = {}
        self.present: list[str] = []
        self.optional: set[str] = set()

    def check(self, known: list[Candidate]) -> Iterator[Check]:
        yield from self._prepared(known[0].prepared)
        for candidate in known:
            yield from self._candidate(candidate)
        for check in compare(self.expected, hash_present(self.root, self.expected, self.threads), self.present):
            left_out = check.status == "missing" and check.subject in self.optional
            yield Check(check.subject, "not-checkable", "the file is absent") if left_out else check

    def _document(self, subject: str, name: str, expected: str) -> tuple[Check, dict[str, Any]]:
        path = inside(self.root, name)
        if not path.exists():
            return Check(subject, "not-checkable", f"needs {name}"), {}
        document = read_object(path)
        matches = hashes_to(document, expected)
        return judged(subject, matches, f"{name} has another digest"), document if matches else {}

    def _prepared(self, expected: str) -> Iterator[Check]:
        check, prepared = self._document("prepared", "prepared.json", expected)
        yield check
        for field, source in (("implementation", "code"), ("model_snapshot", "base model"), ("tokenizer", "tokenizer")):
            if field in prepared:
                yield Check(f"prepared: {field}", "not-checkable", f"needs the experiment's {source}")
        for role, entry in _members(prepared, "roles").items():
            match entry:
                case {"sha256": str(sha256)}:
                    name = f"inputs/{_bare(role)}.jsonl"
                    self.expected[name] = sha256
                    self.optional.add(name)

    def _candidate(self, candidate: Candidate) -> Iterator[Check]:
        _bare(candidate.arm)
        check, group = self._document(
            candidate.subject("group_manifest"), candidate.group_file, candidate.group_manifest
        )
        pointers = [candidate.pointer]
        if disagreement := group and _disagreement(candidate, group):
            check = Check(check.subject, "mismatched", f"{candidate.group_file} has another {disagreement}")
        elif group:
            pointers = group["rank_checkpoints"]
        yield check
        if group.get("outer_digest"):
            yield Check(candidate.subject("outer_digest"), "not-checkable", "needs torch to read outer.pt")
        for rank, pointer in enumerate(pointers):
            yield self._receipt(candidate, rank, pointer["receipt"])
        yield self._parameters(candidate)

    def _receipt(self, candidate: Candidate, rank: int, expected: str) -> Check:
        home = _checkpoint(candidate, rank)
        subject = candidate.subject(f"receipt of rank {rank}" if rank else "receipt")
        check, receipt = self._document(subject, f"{home}/checkpoint.json", expected)
        if check.status != "verified":
            return check
        match receipt:
            case {"step": step, "binding": binding, "files": dict(files), "records": list(records)}:
                self.expected |= {f"{home}/{_bare(name)}": str(sha256) for name, sha256 in files.items()}
                self.optional |= {f"{home}/{name}" for name in TRAINING_STATE}
                self.present += [f"{home}/{n}" for n in walk(inside(self.root, home)) if n != "checkpoint.json"]
                if (world := candidate.world) and not candidate.binds(binding, rank, world):
                    return Check(subject, "mismatched", "it is bound to another run or rank")
                return judged(subject, step == len(records) == candidate.step, "it does not record each step once")
        return Check(subject, "not-checkable", "its digest matches, but its shape is unknown")

    def _parameters(self, candidate: Candidate) -> Check:
        subject, home = candidate.subject("parameter_digest"), _checkpoint(candidate, 0)
        index = inside(self.root, f"{home}/model.safetensors.index.json")
        weight_map = _members(read_object(index), "weight_map") if index.exists() else {}
        names = sorted({f"{home}/{_bare(str(name))}" for name in weight_map.values()}) or [f"{home}/model.safetensors"]
        shards = {name: inside(self.root, name) for name in names}
        if absent := [name for name, path in shards.items() if not path.is_file()]:
            return Check(subject, "not-checkable", f"needs {absent[0] if weight_map else f'the weights in {home}'}")
        try:
            return compared(subject, candidate.parameter_digest, parameter_digest(shards.values()))
        except UnknownOrderError as error:
            return Check(subject, "not-checkable", str(error))
        except HeaderError as error:
            return Check(subject, "mismatched", str(error))


def _disagreement(candidate: Candidate, group: dict[str, Any]) -> str | None:
    """The first field in which a group file contradicts the manifest."""
    for field, value in candidate.group_fields.items():
        if value is not None and group.get(field) != value:
            return field
    match group:
        case {"world": world, "rank_checkpoints": [candidate.pointer, *others]} if len(others) + 1 == world and all(
            isinstance(other, dict) and other.get("directory") == candidate.directory and "receipt" in other
            for other in others
        ):
            return None
    return "list of rank checkpoints"


def _checkpoint(candidate: Candidate, rank: int) -> str:
    return f"{candidate.arm}/rank-{rank}/{_bare(candidate.directory)}"


def _members(document: dict[str, Any], key: str) -> dict[str, Any]:
    members = document.get(key)
    return members if isinstance(members, dict) else {}


def _bare(name: str) -> str:
    if name in ("", "..") or PurePosixPath(name).name != name:
        raise RunsiftError(f"refused {name!r}: a manifest, receipt or index may hold only bare file names")
    return name
