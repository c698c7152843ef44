"""Files that were cut off, refused or not understood.

A file that could not be read, or was refused, is an error, because what it holds may change the verdict. A file that is
cut off or has lines past a limit is a warning: its complete records were used. Text in which nothing was recognised is
only noted, since most folders hold some. The `sources` table has a row for every file, binary ones included.

Fix the permissions or copy the file again. For a format of your own, use `--pattern`.
"""

from collections.abc import Iterator

from runsift.findings import Evidence, Finding, Severity, counted
from runsift.views import Views

_STATUSES: dict[str, tuple[Severity, str, str]] = {
    "failed": ("error", "could not be read in full", "Fix the permissions or copy it again; the verdict may change."),
    "partial": (
        "warning",
        "could be read only in part",
        "The complete records were used. Copy it again if it was still being written.",
    ),
    "read": (
        "info",
        "held nothing that runsift knows",
        "If that is a training log, describe its lines with --pattern.",
    ),
}


def check(views: Views) -> Iterator[Finding]:
    files = views.logs.run.sources.drop_columns("source").to_pylist()
    for status, (severity, what, advice) in _STATUSES.items():
        evidence = [
            Evidence(path, None, file["problem"] or counted(file["lines"], "line"))
            for path, file in zip(views.logs.paths, files, strict=True)
            if file["status"] == status and (file["problem"] or (file["lines"] and not file["recognised"]))
        ]
        if evidence:
            which = (
                f"{evidence[0].source} {what}: {evidence[0].text}"
                if len(evidence) == 1
                else f"{len(evidence)} files {what}"
            )
            yield Finding("unreadable-input", severity, f"{which}.", advice, evidence[:100])
