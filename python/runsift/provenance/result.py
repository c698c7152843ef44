"""What a verification found."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any, Literal, get_args

Status = Literal["mismatched", "missing", "extra", "verified", "not-checkable"]
FAILURES: tuple[Status, ...] = ("mismatched", "missing", "extra")
# Rows shown of each status that is no failure, so that a good result fits one screen.
ROWS_SHOWN = 10


@dataclass(frozen=True)
class Check:
    subject: str
    status: Status
    detail: str = ""


def judged(subject: str, matches: bool, failure: str, success: str = "") -> Check:
    """The check of something that could be recomputed."""
    return Check(subject, "verified", success) if matches else Check(subject, "mismatched", failure)


def compared(subject: str, expected: str, actual: str) -> Check:
    """The check of a recorded digest against a fresh one."""
    return judged(subject, expected == actual, f"expected {expected}, found {actual}")


@dataclass(frozen=True)
class Verification:
    kind: Literal["manifest", "seal", "sums"]
    checks: tuple[Check, ...]
    notes: tuple[str, ...] = ()

    @property
    def counts(self) -> dict[str, int]:
        found = Counter(check.status for check in self.checks)
        return {status: found[status] for status in get_args(Status)}

    @property
    def verdict(self) -> str:
        counts = self.counts
        if any(counts[status] for status in FAILURES):
            return "mismatch"
        if not counts["verified"]:
            return "nothing-checked"
        return "partly-verified" if counts["not-checkable"] else "verified"

    @property
    def exit_status(self) -> int:
        return {"mismatch": 1, "nothing-checked": 2}.get(self.verdict, 0)

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": 1,
            "kind": self.kind,
            "verdict": self.verdict,
            "counts": self.counts,
            "checks": [asdict(check) for check in self.checks],
            "notes": list(self.notes),
        }

    def lines(self) -> list[str]:
        """The verdict, every failure, and the first few of the other checks."""
        tally = ", ".join(f"{count} {_words(status)}" for status, count in self.counts.items() if count)
        lines = [f"{_words(self.verdict).capitalize()}: {tally or 'nothing is listed'}", *self.notes]
        for status in self.counts:
            rows = [check for check in self.checks if check.status == status]
            shown = rows if status in FAILURES else rows[:ROWS_SHOWN]
            texts = [f"{check.subject} ({check.detail})" if check.detail else check.subject for check in shown]
            if len(rows) > len(shown):
                texts[-1] = f"and {len(rows) - len(shown) + 1} more, listed by --format json"
            lines += [f"  {_words(status):<13}  {text}" for text in texts]
        # A file name that is not UTF-8 must still be printable.
        return [line.encode(errors="backslashreplace").decode() for line in lines]


def _words(name: str) -> str:
    return name.replace("-", " ")
