"""What a rule reports. Text that quotes input is redacted here, so no renderer has to remember to."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from runsift.redact import redact

Severity = Literal["error", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "info")


@dataclass(frozen=True)
class Evidence:
    """A place in the input, with its message or the values read from it. A JSON document has no `line`."""

    source: str
    line: int | None
    text: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", redact(self.text))

    @property
    def place(self) -> str:
        return self.source if self.line is None else f"{self.source}:{self.line}"


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: Severity
    message: str
    advice: str
    evidence: Sequence[Evidence]
    step: int | None = None
    ranks: Sequence[int] = ()
    hosts: Sequence[str] = ()
    details: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "message", redact(self.message))
        object.__setattr__(self, "advice", redact(self.advice))


class NotChecked(Exception):
    """A rule lacks its evidence. The message says what would supply it."""


def ranges(numbers: Iterable[int], most: int = 8) -> str:
    """`0-3, 8, 12-15`"""
    runs: list[list[int]] = []
    for number in sorted(set(numbers)):
        if runs and number == runs[-1][1] + 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return listed([str(first) if first == last else f"{first}-{last}" for first, last in runs], most)


def listed(items: Sequence[str], most: int = 4) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def culprits(ranks: Sequence[int], hosts: Sequence[str]) -> str:
    """`rank 3 on gpu-01`, `ranks 8-15`, `gpu-01`, or nothing."""
    who = f"rank{'' if len(ranks) == 1 else 's'} {ranges(ranks)}" if ranks else ""
    return " on ".join(part for part in (who, listed(hosts)) if part)


def subject(ranks: Sequence[int], hosts: Sequence[str]) -> str:
    """`culprits` at the start of a sentence."""
    return f"R{culprits(ranks, hosts)[1:]}" if ranks else culprits(ranks, hosts)


def duration(seconds: float) -> str:
    for unit, size, below in (("ms", 1e-3, 1), ("s", 1, 120), ("min", 60, 7200)):
        if seconds < below:
            return f"{seconds / size:.3g} {unit}" if seconds / size < 999.5 else "1 s"
    return f"{seconds / 3600:.1f} h"
