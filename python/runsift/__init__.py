"""Read what a distributed training run leaves behind, and say what happened."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from runsift.actions.demo import demo as demo
    from runsift.actions.diff import diff as diff
    from runsift.actions.export import export as export
    from runsift.actions.fleet import fleet as fleet
    from runsift.actions.report import report as report
    from runsift.actions.watch import watch as watch
    from runsift.checks import explain as explain
    from runsift.diagnosis import Report as Report
    from runsift.diagnosis import check as check
    from runsift.diagnosis import steps as steps
    from runsift.errors import RunsiftError as RunsiftError
    from runsift.findings import Finding as Finding
    from runsift.provenance.seal import seal as seal
    from runsift.provenance.verify import verify as verify
    from runsift.run import Run as Run
    from runsift.run import read as read
    from runsift.run import scan as scan

# Names are imported on first use, because pyarrow and numpy take longer to load than `--help` may.
_MODULES = {
    "Finding": "findings",
    "Report": "diagnosis",
    "Run": "run",
    "RunsiftError": "errors",
    "check": "diagnosis",
    "demo": "actions.demo",
    "diff": "actions.diff",
    "explain": "checks",
    "export": "actions.export",
    "fleet": "actions.fleet",
    "read": "run",
    "report": "actions.report",
    "scan": "run",
    "seal": "provenance.seal",
    "steps": "diagnosis",
    "verify": "provenance.verify",
    "watch": "actions.watch",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'runsift' has no attribute {name!r}")
    return getattr(import_module(f"runsift.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
