"""What ended the run, and the ranks and hosts that the logs prove to be at its origin.

When one rank fails, every other rank prints an error that is only an echo, and a launcher's "Root Cause" often names
one of those. So messages are weighed by their role before their time:

1. An error that training outlived, or that Python ignored, is no failure.
2. A cause outranks an echo that was printed earlier, and a specific cause outranks a plain exception or an exit code.
3. An error that follows a timeout or a kill in the same process is fallout.
4. A scheduler's kill explains only what it interrupted. A time limit after a long silence is a hang.
5. With echoes alone, the suspect is the rank that missed the barrier, never issued the collective or issued another
   one. Of several stalls, the one that began first counts.
6. A silent rank is named only if its output is there and every other rank is accounted for.

No rank is named when all ranks fail alike, or when the logs leave a choice. The finding then says which logs would
settle it. A rank that its launcher stopped just before its own timeout can look silent, so confirm a silent rank on its
host before you drain that host.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from runsift.findings import Finding, NotChecked, counted, subject
from runsift.views import Views
from runsift.views.events import Event

ADVICE = {
    "cuda-oom": "Lower the micro-batch or sequence length, recompute activations, or shard more.",
    "host-oom": "Ask for more host memory, or use fewer data loader workers and less offloading.",
    "gpu-fault": "For ECC, NVLink or Xid errors, drain the host and read its dmesg. For an illegal access or an "
    "assert, rerun with CUDA_LAUNCH_BLOCKING=1.",
    "network-fault": "Check the links and ports of the hosts involved (ibstat, dmesg), and rerun with NCCL_DEBUG=INFO.",
    "python-exception": "Read the traceback above that line and fix the code, data or configuration.",
    "crash-signal": "Rerun with PYTHONFAULTHANDLER=1 or open the core dump, and check native extensions and /dev/shm.",
    "killed": "Look for the kernel's OOM killer in the host's dmesg, then for a user or watchdog that sent the signal.",
    "interrupted": "Someone or something sent a signal. Ask the scheduler who (sacct), and resume.",
    "disk-full": "Free space or raise the quota, and distrust the checkpoint that was being written.",
    "dataloader-died": "Enlarge /dev/shm or host memory, or lower num_workers. num_workers=0 shows the worker's error.",
    "time-limit": "Resume, and ask for more time or save shortly before the limit.",
    "preempted": "Resume. Requeue automatically, and save on the warning signal.",
    "node-failure": "Exclude the node and resume.",
    "barrier-stall": "Read the last lines of the ranks that did not arrive, and check the world size and the store.",
    "collective-timeout": "Find what the late rank was doing (py-spy dump, TORCH_NCCL_TRACE_BUFFER_SIZE=2000).",
    "collective-mismatch": (
        "Look for code that depends on the rank or its data. TORCH_DISTRIBUTED_DEBUG=DETAIL shows it."
    ),
    "loss-scale-floor": "The model diverged in fp16. Go back to an earlier checkpoint with a lower rate, or use bf16.",
    "nan-loss": (
        "On one rank, suspect its GPU or its batch. On all, go back to an earlier checkpoint with a lower rate."
    ),
    "unknown": "Check the scheduler's record of the job (sacct) and the hosts' dmesg.",
}
_ECHOES = {"peer-lost": "lost a peer", "barrier-stall": "timed out at the rendezvous", "signalled": "got a signal"}


def check(views: Views) -> Iterator[Finding]:
    ending = views.ending
    if ending.outcome == "unknown":
        raise NotChecked("the input shows no sign of a job; give its stdout and stderr")
    if (cause := ending.cause) is None:
        return
    who = subject(cause.ranks, cause.hosts)
    message = f"{who}: {cause.summary}" if who else cause.summary
    blamed = set(cause.ranks)
    if folded := _folded([echo for echo in ending.echoes if echo.rank not in blamed]):
        message += f"; then {folded}"
    needed = f"To name a rank, runsift needs {cause.needed}. " if cause.needed else ""
    steps = views.last_attempt.progress.step
    step = int(steps.max()) if len(steps) and steps.max() >= 0 else None
    advice = f"{ADVICE[cause.kind]} {needed}{views.last_checkpoint()}"
    yield Finding("first-failure", "error", f"{message}.", advice, cause.evidence, step, cause.ranks, cause.hosts)


def _folded(echoes: Sequence[Event]) -> str:
    """The commonest echo, as `255 ranks timed out in ALLREDUCE 812`."""
    ranks: dict[str, set[int | None]] = defaultdict(set)
    for echo in echoes:
        if echo.kind == "collective-timeout":
            ranks[f"timed out in {'a collective' if echo.seq is None else f'{echo.op} {echo.seq}'}"].add(echo.rank)
        elif echo.kind in _ECHOES:
            ranks[_ECHOES[echo.kind]].add(echo.rank)
    if not ranks:
        return ""
    what = max(ranks, key=lambda what: len(ranks[what]))
    named = len(ranks[what] - {None})
    return f"{counted(named, 'rank') if named else 'other ranks'} {what}"
