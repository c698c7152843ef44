"""Hosts or candidates of one run that differ in versions or hardware.

Hosts are known from W&B metadata with its requirements.txt, and from version lines that carry a host. Candidates are
those of a selection manifest. Only settings that both sides state are compared, and host memory, CPU count and the
kernel are ignored, as in `runsift diff`.

Mixed NCCL, CUDA or torch versions cause hangs and different numerics, and a slower GPU sets the pace for all. Run every
host from one image.
"""

from collections.abc import Iterator

from runsift.findings import Finding, NotChecked, listed
from runsift.views import Views
from runsift.views.environment import differences, merged


def check(views: Views) -> Iterator[Finding]:
    members = [member for member in views.members if member.name]
    if len(members) < 2:
        raise NotChecked(
            "fewer than two hosts or candidates state their environment; give each host's wandb-metadata.json"
        )
    usual = merged(members)
    drift = differences([member.settings for member in members], missing_counts=False)
    odd = {key: [member for member in members if member.settings.get(key, usual[key]) != usual[key]] for key in drift}
    if odd:
        parts = [
            f"{key} is {some[0].settings[key]} on {listed([member.name for member in some])}, and "
            f"{usual[key]} elsewhere"
            for key, some in odd.items()
        ]
        evidence = [some[0].evidence[key] for key, some in odd.items()]
        hosts = sorted({member.name for some in odd.values() for member in some})
        message = f"The environments differ: {'; '.join(parts[:4])}{' and more' if len(parts) > 4 else ''}."
        yield Finding(
            "environment-drift",
            "warning",
            message,
            "Run every host from one image, on one kind of GPU.",
            evidence,
            hosts=hosts,
        )
