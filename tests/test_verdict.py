"""How a run ended: one case for each principle, and look-alikes in which nobody may be blamed."""

import pytest
from lines import (
    ECC,
    OOM,
    PEER_LOST,
    added,
    cancelled,
    completed,
    dump_signal,
    found,
    iteration,
    progress,
    stamp,
    state,
    stopped,
    timed_out,
    torchrun_failure,
    traceback,
    verdict,
    waiting,
    watchdog,
)

TRAINING = ["started with world_size=4", *progress(range(1, 11))]
STARTED = [line for rank in range(4) for line in (added(rank, 1), completed(rank, 1, 4))]


def labelled(label, lines):
    return [f"{label}{line}" for line in lines]


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (OOM, "cuda-oom"),
        (ECC, "gpu-fault"),
        ("RuntimeError: DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes.", "host-oom"),
        ("OSError: [Errno 122] Disk quota exceeded", "disk-full"),
        ("RuntimeError: unable to write to file </torch_1_2>: No space left on device (28)", "dataloader-died"),
        ("AssertionError: found NaN in local grad norm", "nan-loss"),
        ("KeyError: 'text'", "python-exception"),
        ("AssertionError", "python-exception"),
    ],
)
def test_a_cause_outranks_an_earlier_echo_and_the_launchers_root_cause(check, error, kind):
    report = check([*TRAINING, *traceback(PEER_LOST, 0), *traceback(error, 2), *torchrun_failure("gpu-00", 0, 0, 1)])
    assert verdict(report) == ("failed", kind, [2])
    assert error in found(report, "first-failure")[0].evidence[0].text


GLOO_TIMEOUT = "RuntimeError: [unbound_buffer.cc:78] Timed out waiting 20000ms for recv operation to complete"
FINGERPRINT = (
    "RuntimeError: Detected mismatch between collectives on ranks. Rank {} is running collective: "
    "CollectiveFingerPrint(SequenceNumber=7, OpType={})"
)
CASES = {
    "an end marker": ([*TRAINING, "Training complete"], "finished", None, []),
    "the last step": (progress(range(1, 11), total=10), "finished", None, []),
    "the end of an epoch": (["Epoch 1 step 10/10 loss 2.5", "Epoch 1 training complete"], "incomplete", None, []),
    "an excerpt": (TRAINING, "incomplete", None, []),
    "a checkpoint's state": (
        {"s.json": state([3, 2]).replace('"max_steps": 20', '"max_steps": 99')},
        "incomplete",
        None,
        [],
    ),
    "an outlived error": ([*progress([1, 2]), *traceback(OOM), *progress([3, 4, 5], began=5)], "incomplete", None, []),
    "an outlived error, then a kill": (
        [*traceback(OOM, 1), *TRAINING, *torchrun_failure("gpu-00", 3, 3, -9)],
        "failed",
        "killed",
        [3],
    ),
    "buffered steps after the error": (
        [
            *traceback("KeyError: 1", 1),
            "step 1 loss 3.0",
            "step 2 loss 2.0",
            "step 3 loss 1.0",
            *torchrun_failure("gpu-00", 1, 1, 1),
        ],
        "failed",
        "python-exception",
        [1],
    ),
    "an ignored exception": (
        [*TRAINING, "Exception ignored in: <function f>", *traceback("OSError: gone")],
        "incomplete",
        None,
        [],
    ),
    "an old traceback in stderr": (
        {"a.out": [*TRAINING, "Training complete"], "a.err": traceback("ImportError: x")},
        "finished",
        None,
        [],
    ),
    "a failure after the last step": (
        [*TRAINING, "Training complete", *traceback("OSError: No space left on device", 0)],
        "failed",
        "disk-full",
        [0],
    ),
    "an exception with a name of its own": (
        [*TRAINING, "[rank1]:     raise BadShard(7)", "[rank1]: data.BadShard: 7"],
        "failed",
        "python-exception",
        [1],
    ),
    "one exception on all ranks": (
        [*TRAINING, *(line for rank in range(4) for line in traceback("KeyError: 1", rank))],
        "failed",
        "python-exception",
        [],
    ),
    "a lone exception among unknown echoes": (
        [
            *TRAINING,
            *traceback("RuntimeError: peer gone", 0),
            *traceback("RuntimeError: peer gone", 1),
            *traceback("RuntimeError: bad shape", 3),
        ],
        "failed",
        "python-exception",
        [3],
    ),
    "a local rank and its node's summary": (
        [*labelled("1: [default2]:", traceback(OOM)), *labelled("1: ", torchrun_failure("gpu-01", 8, 0, 1))],
        "failed",
        "cuda-oom",
        [10],
    ),
    "a local rank and another node's summary": (
        [*labelled("1: [default2]:", traceback(OOM)), *labelled("0: ", torchrun_failure("gpu-00", 0, 0, 1))],
        "failed",
        "cuda-oom",
        [],
    ),
    "the only worker that exited": (
        [*traceback(OOM), stopped(5000), *torchrun_failure("gpu-00", 1, 1, 1)],
        "failed",
        "cuda-oom",
        [1],
    ),
    "an exit that may be a bystander's": (
        [*traceback(OOM), *traceback(PEER_LOST), *torchrun_failure("gpu-00", 1, 1, 1)],
        "failed",
        "cuda-oom",
        [],
    ),
    "a file named after its rank": ({"rank0.log": TRAINING, "rank3.log": traceback(OOM)}, "failed", "cuda-oom", [3]),
    "a shared file in which only rank 0 speaks": ([added(0, 1), *traceback(OOM)], "failed", "cuda-oom", []),
    "a Ray worker": (
        [
            "(Trainer pid=7) - (ip=10.0.0.7, pid=811) world_rank=9, local_rank=1, node_rank=1",
            f"(RayTrainWorker pid=811, ip=10.0.0.7) {OOM}",
        ],
        "failed",
        "cuda-oom",
        [9],
    ),
    "a segfault": (
        [*TRAINING, *traceback(PEER_LOST, 0), *torchrun_failure("gpu-00", 2, 2, -11)],
        "failed",
        "crash-signal",
        [2],
    ),
    "Slurm's OOM report": (
        [
            *TRAINING,
            watchdog(0),
            "srun: error: gpu-00: tasks 0-1,3: Aborted",
            "srun: error: gpu-00: task 2: Out Of Memory",
        ],
        "failed",
        "host-oom",
        [2],
    ),
    "the OOM killer and its victim's exit": (
        [
            *TRAINING,
            *torchrun_failure("gpu-00", 2, 2, -9),
            "slurmstepd: error: Detected 1 oom_kill event in StepId=81.0.",
        ],
        "failed",
        "host-oom",
        [2],
    ),
    "an Xid and the one rank that it hit": (
        {
            "dmesg": ["NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus."],
            "log": traceback("RuntimeError: CUDA error: unspecified launch failure", 1),
        },
        "failed",
        "gpu-fault",
        [1],
    ),
    "an unnamed error and the rank that the others miss": (
        [*TRAINING, *traceback("KeyError: 1"), *map(watchdog, (0, 1, 3))],
        "failed",
        "python-exception",
        [2],
    ),
    "a GPU given to two ranks": (
        [
            *traceback("torch.distributed.DistBackendError: NCCL error in: a.cpp:1, invalid usage", 0),
            "[rank0]: ncclInvalidUsage: no",
        ],
        "failed",
        "python-exception",
        [],
    ),
    "a store that cannot be reached": (traceback("torch.RendezvousConnectionError: no"), "failed", "barrier-stall", []),
    "a failed node": (
        [*TRAINING, watchdog(0), "srun: error: Node failure on gpu-07", cancelled(700, "NODE FAILURE")],
        "failed",
        "node-failure",
        [],
    ),
    "a time limit": (
        [*TRAINING, cancelled(11, "TIME LIMIT"), *traceback("KeyError: 1", 2)],
        "failed",
        "time-limit",
        [],
    ),
    "a time limit after silence": ([*TRAINING, cancelled(9000, "TIME LIMIT")], "failed", "unknown", []),
    "a time limit after an exception": (
        [*TRAINING, *traceback("KeyError: 1", 2), cancelled(9000, "TIME LIMIT")],
        "failed",
        "python-exception",
        [2],
    ),
    "a preemption that ranks report first": (
        [
            *TRAINING,
            *traceback("RuntimeError: DataLoader worker (pid 1) is killed by signal: Terminated.", 2),
            cancelled(11, "PREEMPTION"),
        ],
        "failed",
        "preempted",
        [],
    ),
    "scancel": ([*TRAINING, cancelled(11), "srun: error: gpu-00: tasks 0-3: Killed"], "failed", "interrupted", []),
    "Ctrl-C": ([*TRAINING, *traceback("KeyboardInterrupt", 1)], "failed", "interrupted", []),
    "the loss scale's floor": (
        [*TRAINING, *traceback("Exception: Current loss scale already at minimum", 1)],
        "failed",
        "loss-scale-floor",
        [],
    ),
    "a link": (
        [*TRAINING, "gpu-00:1:2 [0] NCCL WARN NET/IB : Got async event : port error", watchdog(1)],
        "failed",
        "network-fault",
        [],
    ),
    "a link that recovered": (
        ["gpu-00:1:2 [0] NCCL WARN NET/IB : Got async event : port error", *TRAINING],
        "incomplete",
        None,
        [],
    ),
    "fallout of a timeout": (
        [*TRAINING, *map(watchdog, range(4)), *traceback(OOM, 1)],
        "failed",
        "collective-timeout",
        [],
    ),
    "the one silent rank": ([*TRAINING, *map(watchdog, (0, 1, 3))], "failed", "collective-timeout", [2]),
    "two silent ranks": ([*TRAINING, *map(watchdog, (0, 1))], "failed", "collective-timeout", []),
    "a silent rank in an excerpt": (list(map(watchdog, (0, 1, 3))), "failed", "collective-timeout", []),
    "a rank whose file is missing": (
        {f"{rank}.log": [*TRAINING, watchdog(rank)] for rank in (0, 1, 3)},
        "failed",
        "collective-timeout",
        [],
    ),
    "timeouts without names": (
        [
            *traceback(GLOO_TIMEOUT),
            *traceback(GLOO_TIMEOUT),
            stopped(5001),
            *torchrun_failure("gpu-00", 0, 0, 1),
            *torchrun_failure("gpu-00", 2, 2, 1)[3:],
        ],
        "failed",
        "collective-timeout",
        [1],
    ),
    "a rank that is behind": (
        [watchdog(0), dump_signal(0, 812), watchdog(1), dump_signal(5, 811)],
        "failed",
        "collective-timeout",
        [5],
    ),
    "another collective": ([watchdog(0), watchdog(1, "BROADCAST"), watchdog(2)], "failed", "collective-mismatch", [1]),
    "another group's collective": (
        [watchdog(0), watchdog(1), watchdog(2, "BROADCAST", group_rank=0)],
        "failed",
        "collective-timeout",
        [],
    ),
    "torch's own mismatch check": (
        [
            line
            for rank, op in enumerate(["ALLREDUCE", "GATHER", "ALLREDUCE"])
            for line in traceback(FINGERPRINT.format(rank, op), rank)
        ],
        "failed",
        "collective-mismatch",
        [1],
    ),
    "a monitored barrier": (
        [*traceback("RuntimeError: [Rank 0]: Ranks 1, 3 failed to pass monitoredBarrier in 9 ms", 0)],
        "failed",
        "barrier-stall",
        [1, 3],
    ),
    "an open barrier": ([*STARTED, added(0, 2)], "incomplete", None, []),
    "a barrier that was only slow": (
        [*STARTED, added(0, 2), waiting(0, 2, 4, 3), completed(0, 2, 4)],
        "incomplete",
        None,
        [],
    ),
    "a missed barrier": ([*STARTED, *(waiting(rank, 2, 4, 3) for rank in (0, 1, 3))], "hung", "barrier-stall", [2]),
    "a missed barrier seen by one rank": ([*STARTED, timed_out(0, 2, 4, 3)], "failed", "barrier-stall", []),
    "a stale store": ([added(0, 1), timed_out(0, 1, 4, 8)], "failed", "barrier-stall", []),
}


@pytest.mark.parametrize("name", CASES)
def test_case(check, name):
    files, *expected = CASES[name]
    report = check(files)
    assert list(verdict(report)) == expected
    assert all(finding.evidence for finding in report.findings)


def test_echoes_fold_into_one_line_and_the_checkpoint_is_named(check):
    saved = "  successfully saved checkpoint from iteration     250 to /ckpt/a"
    [finding] = found(
        check([iteration(260), saved, *map(watchdog, range(1, 256)), *traceback(ECC, 0)]), "first-failure"
    )
    assert finding.message.endswith("then 255 ranks timed out in ALLREDUCE 812.")
    assert "step 250, /ckpt/a" in finding.advice


def test_without_proof_it_says_which_logs_are_needed(check):
    [finding] = found(check([*TRAINING, watchdog(0)]), "first-failure")
    assert "ranks 1-3" in finding.advice


FIRST = [*progress(range(1, 15)), *traceback("KeyError: 1", 1), *torchrun_failure("gpu-00", 1, 1, 1, seconds=15)[:1]]
SECOND = [*progress(range(11, 21), began=100), f"{stamp(110)} INFO Training complete"]


@pytest.mark.parametrize(
    "files",
    [
        FIRST + SECOND,
        {"slurm-9.out": FIRST, "slurm-10.out": SECOND},
        {"monday.log": FIRST, "friday.log": SECOND},
        {"console.log": FIRST + SECOND, "x/attempt_0/0/stderr.log": FIRST[:14], "x/attempt_1/0/stderr.log": SECOND},
    ],
    ids=["appended", "jobs", "files", "tee"],
)
def test_the_last_attempt_decides_and_the_restart_is_costed(check, files):
    report = check(files)
    [restart] = found(report, "restart")
    assert verdict(report) == ("finished", None, []) and not report.has_errors
    assert [attempt["outcome"] for attempt in restart.details["attempts"]] == ["failed", "finished"]
    assert (restart.details["steps_redone"], restart.details["seconds_lost"]) == (4, 90)
    assert restart.details["productive_share"] == pytest.approx(19 / 109)


@pytest.mark.parametrize(
    "files",
    [
        [f"Epoch {epoch} step {step}/10 loss 2.5" for epoch in (1, 2, 3) for step in range(1, 11)],
        [f"step {step} loss 2.5" for step in (1, 1, 2, 1, 2, 2, 3, 3, 3)],
        {"a.log": progress(range(1, 20)), "b.log": progress(range(1, 20), began=7200)},
        {"train.log.1": progress(range(1, 20)), "train.log": progress(range(20, 40), began=20)},
        [added(0, 1), added(0, 1), completed(0, 1, 1)],
    ],
    ids=["epochs", "a shared pipe", "time zones", "rotation", "two handlers"],
)
def test_look_alikes_are_no_restart(check, files):
    assert found(check(files), "restart") == []
