"""What the run ran on, in common units, for each host or candidate."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from runsift.findings import Evidence
from runsift.provenance.canonical import digest
from runsift.redact import redact_value
from runsift.views.events import Event
from runsift.views.logs import Logs

Settings = dict[str, Any]

PACKAGES = ("torch", "transformers", "deepspeed", "accelerate", "megatron-core", "flash-attn", "triton", "numpy")
INCIDENTAL = frozenset({"memory_bytes", "cpu_count", "os"})
"""These vary between hosts that compute alike, so they are no part of the fingerprint and are not drift."""


def _bytes(text: str) -> int:
    """W&B's Python writer gives GiB as a float, and its Go writer bytes."""
    amount = float(text)
    return round(amount if amount > 2**20 else amount * 2**30)


def _count(text: str) -> int:
    return int(float(text))


_WANDB: dict[str, tuple[tuple[str, ...], Callable[[str], Any]]] = {
    "python": (("python",), lambda text: text.split()[-1]),
    "gpu": (("gpu", "gpu_nvidia.0.name", "gpu_devices.0.name"), str),
    "gpu_count": (("gpu_count",), _count),
    "gpu_memory_bytes": (("gpu_nvidia.0.memoryTotal", "gpu_devices.0.memory_total"), _bytes),
    "cuda": (("cudaVersion", "cuda"), str),
    "memory_bytes": (("memory.total",), _bytes),
    "cpu_count": (("cpu_count",), _count),
    "os": (("os",), str),
    "git_commit": (("git.commit",), str),
}
_PROFILE = re.compile(r"candidates\.(?P<arm>.+?)\.profile\.(?P<name>.+?)(?P<item>\.\d+)?")


@dataclass
class Member:
    """A host of a run, or a candidate of a manifest."""

    name: str
    settings: Settings = field(default_factory=dict)
    evidence: dict[str, Evidence] = field(default_factory=dict)

    def set(self, key: str, value: Any, path: str, line: int | None = None) -> None:
        self.settings[key] = redact_value(key, value) if isinstance(value, str) else value
        self.evidence[key] = Evidence(path, line, f"{key}: {self.settings[key]}")


def manifests(logs: Logs) -> list[int]:
    return [source for source in logs.fact("prepared") if logs.is_document[source]]


def members(logs: Logs, events: Sequence[Event]) -> list[Member]:
    found: dict[str, Member] = {}

    def member(name: str) -> Member:
        return found.setdefault(name, Member(name))

    host_in_folder = {}
    for source in logs.fact("python").keys() & logs.fact("os").keys():
        facts, path = logs.facts_of(source), logs.paths[source]
        host = host_in_folder[PurePath(path).parent] = member(facts.get("host", ""))
        for name, (keys, convert) in _WANDB.items():
            try:
                host.set(name, next(convert(facts[key]) for key in keys if facts.get(key, "null") != "null"), path)
            except (StopIteration, ValueError, IndexError, OverflowError):
                continue
    for source in (source for source, name in enumerate(logs.formats) if name == "requirements"):
        versions = {
            key.partition(".")[2].lower().replace("_", "-"): value for key, value in logs.facts_of(source).items()
        }
        for package in (package for package in PACKAGES if package in versions):
            (host_in_folder.get(PurePath(logs.paths[source]).parent) or member("")).set(
                package, versions[package], logs.paths[source]
            )
    for source in manifests(logs):
        for arm, profile in _profiles(logs.facts_of(source)).items():
            for name, value in profile.items():
                member(arm).set(name, value, logs.paths[source])
    for event in events:
        if event.kind.endswith("-version"):
            member(event.host or "").set(event.kind.removesuffix("-version"), event.target, event.path, event.line)
    return [found[name] for name in sorted(found) if found[name].settings]


def _profiles(facts: Mapping[str, str]) -> dict[str, Settings]:
    profiles: dict[str, Settings] = {}
    for key, value in facts.items():
        if found := _PROFILE.fullmatch(key):
            profile, name = profiles.setdefault(found["arm"], {}), found["name"].replace("nccl_version", "nccl")
            if found["item"]:
                profile[name] = f"{profile[name]}.{value}" if name in profile else value
            else:
                profile[name] = json.loads(value) if value in ("true", "false") else value
    return profiles


def merged(everyone: Sequence[Member]) -> Settings:
    """The commonest value of each setting."""
    values: dict[str, list[Any]] = {}
    for member in everyone:
        for key, value in member.settings.items():
            values.setdefault(key, []).append(value)
    return {key: max(dict.fromkeys(seen), key=seen.count) for key, seen in values.items()}


def fingerprint(settings: Settings) -> str:
    return digest({key: value for key, value in settings.items() if key not in INCIDENTAL})


def differences(columns: Sequence[Mapping[str, Any]], *, missing_counts: bool) -> dict[str, list[Any]]:
    """The settings that are not the same in all columns, with each column's value or None."""
    keys = sorted({key for column in columns for key in column} - INCIDENTAL)
    rows = {key: [column.get(key) for column in columns] for key in keys}
    return {
        key: row
        for key, row in rows.items()
        if len({value for value in row if missing_counts or value is not None}) > 1
    }
