"""Short tables for notebooks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING

from runsift.render.text import verdict

if TYPE_CHECKING:
    from runsift.diagnosis import Report


def html_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag} style=text-align:left>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    # The classes keep MathJax from reading a log's dollar signs as mathematics.
    return (
        '<table class="tex2jax_ignore '
        f'mathjax_ignore">{row("th", header)}{"".join(row("td", cells) for cells in rows)}</table>'
    )


def report_html(report: Report) -> str:
    rows = [(f.severity, f.rule, f.message, f.evidence[0].place if f.evidence else "") for f in report.findings]
    return f"<p><b>{escape(verdict(report))}</b></p>" + html_table(["severity", "rule", "finding", "where"], rows)
