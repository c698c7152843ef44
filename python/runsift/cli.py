"""The command line. Each command is a thin call of a public function.

Exit status: 0 nothing wrong, 1 an error-level finding or a mismatch, 2 could not judge.
"""

from __future__ import annotations

import gc
import json
import os
import shutil
import signal
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import click

import runsift
from runsift.checks import RULES
from runsift.errors import RunsiftError

if TYPE_CHECKING:
    from runsift.diagnosis import Report

_Command = TypeVar("_Command", bound=Callable[..., Any])

_paths = click.argument("paths", nargs=-1, required=True, metavar="PATH...")
_format = click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", show_default=True)
_threads = click.option("--threads", type=click.IntRange(1), help="Threads to use.  [default: every core]")
_patterns = click.option(
    "--pattern", "patterns", multiple=True, metavar="REGEX", help="A line format whose named groups become metrics."
)
_ignore = click.option("--ignore", multiple=True, type=click.Choice(RULES), metavar="RULE", help="Skip a rule.")
_fail_on = click.option(
    "--fail-on",
    type=click.Choice(["error", "warning"]),
    default="error",
    show_default=True,
    help="The severity that gives exit status 1.",
)


def _output(metavar: str, text: str, required: bool = True) -> Callable[[_Command], _Command]:
    return click.option("-o", "--output", required=required, metavar=metavar, help=text)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="runsift", prog_name="runsift")
def commands() -> None:
    """Say how a training run ended, which rank broke first, where the time went, and whether its numbers hold.

    A PATH is a file, a folder, a glob, or - for standard input. Exit status: 0 nothing wrong, 1 an error-level finding
    or a mismatch, 2 could not judge.
    """


@commands.command()
@_paths
@_format
@_fail_on
@_ignore
@_patterns
@_threads
def check(paths: list[str], form: str, fail_on: Any, **options: Any) -> int:
    """Diagnose a run."""
    found = runsift.check(paths, **options)
    _print_report(found, form)
    return found.fails(fail_on)


@commands.command()
@_paths
@_output("DIR", "The folder for timers.parquet and the other tables.")
@click.option("--format", type=click.Choice(["parquet", "arrow", "csv"]), default="parquet", show_default=True)
@_patterns
@_threads
def export(paths: list[str], output: str, **options: Any) -> None:
    """Write the tables to files."""
    _print_lines(*map(str, runsift.export(paths, output, **options).values()))


@commands.command()
@_paths
@_output("FILE.html", "The page to write.")
@_fail_on
@_ignore
@_patterns
@_threads
def report(paths: list[str], output: str, fail_on: Any, **options: Any) -> int:
    """Write the diagnosis with charts as one offline page."""
    from runsift.render.text import verdict

    found = runsift.report(paths, output, **options)
    _print_lines(verdict(found), f"Wrote {output}")
    return found.fails(fail_on)


@commands.command()
@click.argument("runs", nargs=-1, required=True, metavar="A B...")
@_format
@_patterns
@_threads
def diff(runs: list[str], form: str, **options: Any) -> None:
    """Compare runs, or the candidates of one manifest."""
    found = runsift.diff(*runs, **options)
    click.echo(_json(found.to_dict()) if form == "json" else str(found))


@commands.command()
@click.argument("directory", metavar="DIR")
@_output("FILE", "The seal to write.")
@click.option("--run", multiple=True, metavar="PATH", help="The logs of the run that produced DIR.")
@click.option("--force", is_flag=True, help="Seal even if the run has an error-level finding.")
@_threads
def seal(directory: str, output: str, **options: Any) -> None:
    """Record the hashes of a folder, and the run behind it."""
    from runsift.provenance.seal import UnsoundRunError

    try:
        statement = runsift.seal(directory, output, **options)
    except UnsoundRunError as error:
        _stop(str(error), 1)
    _print_lines(f"Sealed {len(statement['subject'])} file(s) in {output}")


@commands.command()
@click.argument("file")
@click.option("--root", metavar="DIR", help="The folder that FILE describes.")
@_format
@_threads
def verify(file: str, form: str, **options: Any) -> int:
    """Check a seal, a selection manifest or a SHA256SUMS file."""
    found = runsift.verify(file, **options)
    if form == "json":
        click.echo(_json(found.to_dict()))
    else:
        _print_lines(*found.lines())
    return found.exit_status


@commands.command()
@_paths
@click.option(
    "--stall",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="Give up after this long without progress.  [default: 5 times the run's longest pause, at least 1800]",
)
@click.option(
    "--interval",
    type=click.FloatRange(0, min_open=True),
    default=2.0,
    show_default=True,
    metavar="SECONDS",
    help="How often to look.",
)
@_fail_on
@_ignore
@_patterns
@_threads
def watch(paths: list[str], **options: Any) -> int:
    """Follow a live run until it finishes, fails or stalls."""
    from runsift.render.text import finding_lines, verdict

    found = runsift.watch(
        paths,
        on_finding=lambda finding: click.echo("\n".join([*finding_lines(finding, _width(), _style), ""])),
        **options,
    )
    _print_lines(verdict(found))
    return found.fails(options["fail_on"]) or found.outcome == "hung"


@commands.command()
@click.argument("root")
@_output("FILE.parquet", "Also write the table here.", required=False)
@click.option("--workers", type=click.IntRange(1), help="Processes to use.  [default: every core]")
@click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address.")
@_patterns
def fleet(root: str, **options: Any) -> int:
    """Diagnose every run under ROOT, one row each."""
    found = runsift.fleet(root, **options)
    click.echo(str(found))
    errors = found.table["errors"].to_pylist()
    return 1 if any(errors) else 2 if None in errors else 0


@commands.command()
@click.argument("rule", required=False, type=click.Choice(RULES), metavar="[RULE]")
def explain(rule: str | None) -> None:
    """Describe a rule, or list them all."""
    click.echo(runsift.explain(rule))


@commands.command()
@_output("DIR", "Keep the logs and an HTML report here.", required=False)
def demo(output: str | None) -> None:
    """Generate a 256-rank run and diagnose it."""
    _print_report(runsift.demo(output), "text")
    if output:
        _print_lines("", f"Wrote {output}/logs and {output}/report.html")


def _json(value: object) -> str:
    return json.dumps(value, indent=2, allow_nan=False)


def _width() -> int:
    return max(min(shutil.get_terminal_size((120, 40)).columns, 120), 60)


def _style(text: str, colour: str) -> str:
    return text if os.environ.get("NO_COLOR") else click.style(text, fg=colour, bold=colour != "cyan")


def _print_report(found: Report, form: str) -> None:
    from runsift.render.text import report_text

    click.echo(_json(found.to_dict()) if form == "json" else report_text(found, _width(), _style).rstrip())


def _print_lines(*lines: str, err: bool = False) -> None:
    from runsift.render.text import printable

    click.echo("\n".join(map(printable, lines)), err=err)


def _stop(problem: str, status: int) -> NoReturn:
    from runsift.redact import redact

    _print_lines(f"runsift: {redact(problem)}", err=True)
    sys.exit(status)


def main() -> NoReturn:
    # runsift multiplies no matrices, and starting OpenBLAS's threads takes longer than a small check.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        status = commands.main(prog_name="runsift", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        sys.exit(2)
    except click.Abort:
        sys.exit(128 + signal.SIGINT)
    except OSError as error:
        _stop(f"{error.filename}: {error.strerror}" if error.filename and error.strerror else str(error), 2)
    except (RunsiftError, ValueError) as error:
        _stop(str(error), 2)
    # Freeing every table and module one by one would only delay the prompt.
    gc.freeze()
    sys.exit(int(status or 0))
