"""A candidate selection manifest, and what can be recomputed from that one file."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from runsift.files import StrPath
from runsift.provenance.canonical import hashes_to
from runsift.provenance.result import Check, judged
from runsift.provenance.tree import read_object

# The manifest leaves the world size out, but its writer allows only these.
WORLDS = range(1, 9)
NEEDS_ROOT = "needs --root with"


@dataclass(frozen=True)
class Candidate:
    prepared: str
    arm: str
    binding: str
    profile: dict[str, Any]
    directory: str
    receipt: str
    group_manifest: str
    parameter_digest: str

    @cached_property
    def world(self) -> int | None:
        """The world size with which the binding recomputes."""
        return next((world for world in WORLDS if self.binds(self.binding, 0, world)), None)

    @property
    def step(self) -> int | None:
        found = re.fullmatch(r"checkpoint-([0-9]{1,18})", self.directory)
        return int(found[1]) if found else None

    @property
    def pointer(self) -> dict[str, str]:
        return {"directory": self.directory, "receipt": self.receipt}

    @property
    def group_file(self) -> str:
        return f"{self.arm}/{self.directory.replace('checkpoint-', 'group-')}.json"

    @property
    def group_fields(self) -> dict[str, Any]:
        """What the group file must have in common with the manifest."""
        return {
            "prepared": self.prepared,
            "arm": self.arm,
            "world": self.world,
            "step": self.step,
            "parameter_digest": self.parameter_digest,
        }

    def binds(self, binding: object, rank: int, world: int) -> bool:
        fields = {"prepared": self.prepared, "profile": self.profile, "arm": self.arm, "rank": rank, "world": world}
        return hashes_to(fields, binding)

    def subject(self, field: str) -> str:
        return f"{self.arm}: {field}"


def check_manifest(path: StrPath) -> list[Check]:
    """The checks that need nothing but the file. One of an unknown shape is not checkable, never a mismatch."""
    return check_document(read_object(Path(path)))


def check_document(document: dict[str, Any]) -> list[Check]:
    known, checks = candidates(document)
    for candidate in known:
        checks += _check_candidate(candidate)
    if known:
        checks.append(Check("prepared", "not-checkable", f"{NEEDS_ROOT} prepared.json"))
    if any("torch_build" in candidate.profile for candidate in known):
        checks.append(Check("profile.torch_build", "not-checkable", "needs the text of torch.__config__.show()"))
    return checks


def candidates(document: dict[str, Any]) -> tuple[list[Candidate], list[Check]]:
    """The candidates whose formulas are known, and a check that says so for each of the others."""
    match document:
        case {"prepared": str(prepared), "candidates": dict(arms), **unknown} if arms:
            found = {arm: _candidate(prepared, arm, entry, bool(unknown)) for arm, entry in arms.items()}
            others = [Check(arm, "not-checkable", "a candidate of unknown shape") for arm in found if not found[arm]]
            return [candidate for candidate in found.values() if candidate], others
    return [], [Check("manifest", "not-checkable", "not a selection manifest of a known shape")]


def _candidate(prepared: str, arm: str, entry: Any, extended: bool) -> Candidate | None:
    match entry:
        case {
            "binding": str(binding),
            "profile": dict(profile),
            "candidate": {"directory": str(directory), "receipt": str(receipt)},
            "group_manifest": str(group),
            "parameter_digest": str(parameters),
            **unknown,
        }:
            candidate = Candidate(prepared, arm, binding, profile, directory, receipt, group, parameters)
            # More keys may mean other formulas, unless the binding shows that these still hold.
            if not (extended or unknown) or candidate.world:
                return candidate
    return None


def _check_candidate(candidate: Candidate) -> list[Check]:
    world = candidate.world
    failure = f"does not follow from prepared, the profile and the arm's name for any world size up to {WORLDS[-1]}"
    return [
        judged(candidate.subject("binding"), world is not None, failure, f"world size {world}"),
        _check_group(candidate),
        Check(candidate.subject("receipt"), "not-checkable", f"{NEEDS_ROOT} checkpoint.json"),
        Check(candidate.subject("parameter_digest"), "not-checkable", f"{NEEDS_ROOT} the weights"),
    ]


def _check_group(candidate: Candidate) -> Check:
    subject = candidate.subject("group_manifest")
    # Other ranks' receipts, and the digest of DiLoCo's outer optimizer, are only in the group file.
    if candidate.world != 1 or "diloco" in candidate.arm.lower():
        return Check(subject, "not-checkable", f"{NEEDS_ROOT} {candidate.group_file}")
    group = {**candidate.group_fields, "outer_digest": None, "rank_checkpoints": [candidate.pointer]}
    failure = "does not follow from the candidate's directory, receipt and parameter_digest"
    return judged(subject, hashes_to(group, candidate.group_manifest), failure)
