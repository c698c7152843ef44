"""Writes the diagnosis with its charts as one HTML file."""

from collections.abc import Collection, Sequence
from pathlib import Path

from runsift.diagnosis import Report, diagnose, views_of
from runsift.errors import RunsiftError
from runsift.files import StrPath, replacing
from runsift.run import Paths, Run


def report(
    run: Run | Paths,
    output: StrPath,
    *,
    ignore: Collection[str] = (),
    threads: int | None = None,
    patterns: Sequence[str] = (),
) -> Report:
    """Diagnose as `check` does, and write a page that opens offline to `output`."""
    views, target = views_of(run, threads, patterns), Path(output)
    inputs = [path for path, name in zip(views.logs.paths, views.logs.formats, strict=True) if name != "html"]
    if target.exists() and any(Path(path).exists() and target.samefile(path) for path in inputs):
        raise RunsiftError(f"will not overwrite {target}, which is an input")
    found = diagnose(views, ignore)
    from runsift.render.html import report_page

    with replacing(target) as path:
        path.write_text(report_page(found, views), encoding="utf-8")
    return found
