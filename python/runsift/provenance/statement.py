"""The format of a seal: an in-toto Statement v1 with runsift's predicate."""

from dataclasses import dataclass
from typing import Any

STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
PREDICATE_TYPE = "urn:runsift:seal"
VERSION = 1


@dataclass(frozen=True)
class Contents:
    """What a seal says about its folder. Keys are relative names."""

    files: dict[str, str]  # The SHA-256 of each file.
    weights: dict[str, str]  # The weights digest of each folder.
    links: dict[str, str]  # The target of each link to a folder.
    run: dict[str, Any] | None


def descriptor(name: str, sha256: str) -> dict[str, Any]:
    return {"name": name, "digest": {"sha256": sha256}}


def to_statement(contents: Contents) -> dict[str, Any]:
    return {
        "_type": STATEMENT_TYPE,
        "subject": [descriptor(name, sha256) for name, sha256 in contents.files.items()],
        "predicateType": PREDICATE_TYPE,
        "predicate": {"version": VERSION, "weights": contents.weights, "links": contents.links, "run": contents.run},
    }


def is_seal(document: dict[str, Any]) -> bool:
    return document.get("predicateType") == PREDICATE_TYPE


def from_statement(statement: dict[str, Any]) -> Contents:
    """Read a seal, or raise ValueError."""
    match statement:
        case {"predicate": {"version": int(version)}} if version != VERSION:
            raise ValueError(f"it is a seal of version {version}, and this runsift reads version {VERSION}")
        case {
            "subject": list(subjects),
            "predicate": {
                "version": int(),
                "weights": dict(weights),
                "links": dict(links),
                "run": dict() | None as run,
            },
        }:
            files = dict(map(_entry, subjects))
            if len(files) < len(subjects):
                raise ValueError("the seal lists a file twice")
            return Contents(files, weights, links, run)
    raise ValueError("the seal lacks its subject, version, weights, links or run")


def _entry(subject: Any) -> tuple[str, str]:
    match subject:
        case {"name": str(name), "digest": {"sha256": str(sha256)}}:
            return name, sha256
    raise ValueError("a subject of the seal lacks its name or its SHA-256")
