"""A selection manifest whose hashes contradict each other.

Each candidate's binding is recomputed from the manifest alone, and so is the group manifest of a single-rank candidate.
A mismatch means that a field was changed after the hash was made. A match shows consistency, not authorship.

Do not release from this manifest. `runsift verify FILE --root DIR` goes on to the checkpoints themselves.
"""

from collections.abc import Iterator

from runsift.errors import RunsiftError
from runsift.findings import Evidence, Finding, NotChecked, listed
from runsift.views import Views
from runsift.views.environment import manifests


def check(views: Views) -> Iterator[Finding]:
    why, checked = "there is no selection manifest", False
    for source in manifests(views.logs):
        from runsift.provenance.manifest import check_manifest

        path = views.logs.paths[source]
        try:
            checks = check_manifest(path)
        except (RunsiftError, OSError) as error:
            why = str(error)
            continue
        checked |= any(check.status != "not-checkable" for check in checks)
        why = f"no digest in {path} can be recomputed from the file alone"
        if wrong := [check for check in checks if check.status == "mismatched"]:
            message = f"The manifest contradicts its own hashes: {listed([check.subject for check in wrong])}."
            evidence = [Evidence(path, None, f"{check.subject}: {check.detail}") for check in wrong]
            advice = "Do not release from it. Get the original back, then run `runsift verify` with --root."
            yield Finding("digest-mismatch", "error", message, advice, evidence)
    if not checked:
        raise NotChecked(why)
