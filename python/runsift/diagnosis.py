"""Runs the rules and gathers what they find."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, is_dataclass
from typing import TYPE_CHECKING, Any

from runsift.checks import RULES, module_of
from runsift.findings import SEVERITIES, Finding, NotChecked, Severity
from runsift.run import Paths, Run, finish_reading, require_recognised, start_reading

if TYPE_CHECKING:
    import pyarrow as pa

    from runsift.views import Views

SCHEMA = 1


@dataclass(frozen=True, repr=False)
class Report:
    """The diagnosis of a run. docs/commands.md describes each field."""

    outcome: str
    cause: Mapping[str, Any] | None
    progress: str
    steps: Mapping[str, Any] | None
    environment: Mapping[str, Any]
    fingerprint: str
    findings: Sequence[Finding]
    not_checked: Sequence[Mapping[str, str]]

    def fails(self, on: Severity = "error") -> bool:
        """Whether a finding is at least this severe."""
        return any(SEVERITIES.index(finding.severity) <= SEVERITIES.index(on) for finding in self.findings)

    @property
    def has_errors(self) -> bool:
        return self.fails("error")

    def to_dict(self) -> dict[str, Any]:
        return {"schema": SCHEMA, **strict_json(self)}

    def __repr__(self) -> str:
        from runsift.render.text import verdict

        return f"<Report: {verdict(self)}>"

    def __str__(self) -> str:
        from runsift.render.text import report_text

        return report_text(self)

    def _repr_html_(self) -> str:
        from runsift.render.notebook import report_html

        return report_html(self)


def strict_json(value: Any) -> Any:
    """Plain lists, dicts and numbers, with null for a number that is not finite."""
    if is_dataclass(value) and not isinstance(value, type):
        return strict_json(asdict(value))
    if isinstance(value, Mapping):
        return {key: strict_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict_json(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value


def views_of(run: Run | Paths, threads: int | None = None, patterns: Sequence[str] = ()) -> Views:
    reader = None if isinstance(run, Run) else start_reading(run, threads, patterns, bounded=False)
    # The core parses while numpy and pyarrow load.
    from runsift.views import Views

    run = finish_reading(reader) if reader else run
    assert isinstance(run, Run)
    require_recognised([run.sources])
    return Views(run)


def check(
    run: Run | Paths, *, ignore: Collection[str] = (), threads: int | None = None, patterns: Sequence[str] = ()
) -> Report:
    """Diagnose a `Run`, or the paths that `read` takes. Raises `RunsiftError` if nothing in them is recognised."""
    return diagnose(views_of(run, threads, patterns), ignore)


def diagnose(views: Views, ignore: Collection[str] = ()) -> Report:
    import numpy as np

    from runsift.views import environment, summary

    ignore = [ignore] if isinstance(ignore, str) else ignore
    findings: list[Finding] = []
    not_checked = [{"rule": rule, "why": "ignored on request"} for rule in ignore if module_of(rule)]
    # Logs hold NaN and infinity by right, and every comparison with them is meant to fail.
    with np.errstate(all="ignore"):
        for rule in (rule for rule in RULES if rule not in ignore):
            try:
                findings += module_of(rule).check(views)
            except NotChecked as lack:
                not_checked.append({"rule": rule, "why": str(lack)})
        cause, settings = views.ending.cause, environment.merged(views.members)
        return Report(
            outcome=views.ending.outcome,
            cause=cause.to_dict() if cause else None,
            progress=summary.how_far(views),
            steps=summary.typical_step(views),
            environment=settings,
            fingerprint=environment.fingerprint(settings),
            findings=sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity)),
            not_checked=not_checked,
        )


def steps(run: Run | Paths) -> pa.Table:
    """The step ledger: one row per rank and step. docs/tables.md describes its columns."""
    import numpy as np

    from runsift.views.summary import ledger_table

    with np.errstate(all="ignore"):
        return ledger_table(views_of(run))
