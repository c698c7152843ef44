"""The terminal's report: the verdict, then each finding with its evidence and what to do next, on one screen."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from runsift.findings import Finding, counted, culprits, duration

if TYPE_CHECKING:
    from runsift.diagnosis import Report

Style = Callable[[str, str], str]
"""Takes text and the name of a colour."""

_COLOURS = {"error": "red", "warning": "yellow", "info": "blue"}
_OUTCOMES = {"failed": "red", "hung": "red", "finished": "green"}
_MEANINGS = {
    "incomplete": "the logs stop without an error or an end marker",
    "unknown": "no sign of training either way",
}
_MOST_EVIDENCE = 2
# Control codes, and the marks that reorder text, let a log rewrite what the terminal shows.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def _plain(text: str, colour: str) -> str:
    return text


def verdict(report: Report) -> str:
    if report.cause:
        who = culprits(report.cause["ranks"], report.cause["hosts"])
        return f"{report.outcome.upper()}: {report.cause['kind']}" + (f", {who}" if who else "")
    errors = sorted({finding.rule for finding in report.findings if finding.severity == "error"})
    meaning = f": {_MEANINGS[report.outcome]}" if report.outcome in _MEANINGS else ""
    return report.outcome.upper() + meaning + (f", but with {', '.join(errors)}" if errors else "")


def step_line(steps: Mapping[str, Any]) -> str:
    parts = ", ".join(f"{name} {duration(ms / 1000)}" for name, ms in steps["parts_ms"].items() if ms is not None)
    return ": ".join(filter(None, [steps["period_ms"] and duration(steps["period_ms"] / 1000), parts]))


def setting(key: str, value: Any) -> tuple[str, str]:
    """A setting of the environment in the units that people use."""
    if key.endswith("_bytes") and isinstance(value, int):
        return key.removesuffix("_bytes"), f"{value / 2**30:,.0f} GiB"
    return key, str(value)[:12] if re.fullmatch("[0-9a-f]{40,}", str(value)) else str(value)


def finding_lines(finding: Finding, width: int = 120, style: Style = _plain) -> list[str]:
    head = f"{finding.severity} {finding.rule}"
    first, *rest = _wrapped(f"{head}: {finding.message}", width)
    lines = [style(head, _COLOURS[finding.severity]) + first[len(head) :], *rest]
    for evidence in finding.evidence[:_MOST_EVIDENCE]:
        place, text = printable(evidence.place), printable(evidence.text)
        room = max(2 * width - len(place) - 16, 60)
        # The core knows this label, and does not take a report that lands in a log for a record.
        lines.append(f"  Evidence: {style(place, 'cyan')}  {text if len(text) <= room else text[: room - 3] + '...'}")
    if (more := len(finding.evidence) - _MOST_EVIDENCE) > 0:
        lines.append(f"  and {counted(more, 'more place')}")
    return [*lines, *_wrapped(f"  Next: {finding.advice}", width)]


def report_text(report: Report, width: int = 120, style: Style = _plain) -> str:
    colour = "red" if report.has_errors else _OUTCOMES.get(report.outcome, "yellow")
    lines = [style(printable(verdict(report)), colour), *_wrapped(report.progress, width)]
    for finding in report.findings:
        lines += ["", *finding_lines(finding, width, style)]
    environment = ", ".join(" ".join(setting(*item)) for item in report.environment.items())
    unchecked = ", ".join(rule["rule"] for rule in report.not_checked)
    footer = {"Step": report.steps and step_line(report.steps), "Environment": environment, "Not checked": unchecked}
    return "\n".join(
        [*lines, "", *(line for name, text in footer.items() if text for line in _wrapped(f"{name}: {text}", width))]
    )


def table_lines(header: Sequence[str], rows: Iterable[Sequence[object]], most: int = 60) -> list[str]:
    def cell(value: object) -> str:
        text = printable("-" if value is None else str(value))
        return text if len(text) <= most else f"{text[: most // 2 - 2]}...{text[-most // 2 + 1 :]}"

    cells = [[cell(value) for value in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(text.ljust(width) for text, width in zip(row, widths, strict=True)).rstrip() for row in cells]


def _wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(
        printable(text), width, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
    )
