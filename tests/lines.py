"""Builders of the log lines that tests need, and of ways to look at results."""

import json
from datetime import datetime, timedelta

START = datetime(2031, 3, 2, 10)
ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 3.00 GiB. GPU 1 has a total capacity of 80 GiB"
PEER_LOST = "RuntimeError: [gloo/transport/tcp/pair.cc:553] Connection closed by peer [10.0.0.7]:4100"


def write(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = "".join(f"{line}\n" for line in lines) if isinstance(lines, list) else lines
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return path


def at(seconds):
    return START + timedelta(seconds=seconds)


def stamp(seconds):
    return at(seconds).isoformat(" ", "milliseconds").replace(".", ",")


def deepspeed(seconds, message, rank=0):
    return f"[{stamp(seconds)}] [INFO] [logging.py:96:log_dist] [Rank {rank}] {message}"


def cells(**timers):
    return "time (ms) | " + " | ".join(f"{name}: {ms:.2f}" for name, ms in timers.items())


def step_timers(seconds, rank=0, forward=100, inner=200, wait=20, step=10):
    return deepspeed(
        seconds, cells(fwd=forward, bwd=inner + wait, bwd_inner=inner, bwd_allreduce=wait, step=step), rank
    )


def iteration(step, loss=2.5, ms=500.0, total=1000, skipped=0, norm=0.5, seconds=None):
    head = "" if seconds is None else f" [{at(seconds):%Y-%m-%d %H:%M:%S}]"
    loss_cell = "" if loss is None else f" lm loss: {loss:.6E} |"
    return (
        f"{head} iteration {step:8}/{total:8} | elapsed time per iteration (ms): {ms:.1f} |{loss_cell} grad "
        f"norm: {norm:.3f} |"
        f" number of skipped iterations: {skipped:3} |"
    )


def progress(steps, began=0, total=1000):
    return [
        f"{stamp(began + index)} INFO step {step}/{total} loss {2 + 9 / step:.4f}" for index, step in enumerate(steps)
    ]


def added(rank, key, seconds=0):
    return f"{stamp(seconds)} INFO Added key: store_based_barrier_key:{key} to store for rank: {rank}"


def completed(rank, key, world, seconds=0):
    return (
        f"{stamp(seconds)} INFO Rank {rank}: Completed store-based barrier for "
        f"key:store_based_barrier_key:{key} with {world} nodes."
    )


def waiting(rank, key, world, arrived):
    counts = f"(world_size={world}, worker_count={arrived}, timeout=0:30:00)"
    return (
        f"Waiting in store based barrier to initialize process group for rank: {rank}, key: "
        f"store_based_barrier_key:{key} {counts}"
    )


def timed_out(rank, key, world, arrived):
    counts = f"(world_size={world}, worker_count={arrived}, timeout=0:30:00)"
    return (
        f"RuntimeError: Timed out initializing process group in store based barrier on rank: {rank}, for key: "
        f"store_based_barrier_key:{key} {counts}"
    )


def nccl(rank, message, seconds=600):
    return f"[rank{rank}]:[E{at(seconds):%-m%d %H:%M:%S}.123456789 ProcessGroupNCCL.cpp:616] {message}"


def watchdog(rank, op="ALLREDUCE", seq=812, seconds=600, group_rank=None):
    work = f"WorkNCCL(SeqNum={seq}, OpType={op}, NumelIn=8, NumelOut=8, Timeout(ms)=600000)"
    who = rank if group_rank is None else group_rank
    return nccl(
        rank,
        f"[Rank {who}] Watchdog caught collective operation timeout: {work} ran for 600020 milliseconds "
        "before timing out.",
        seconds,
    )


def dump_signal(rank, enqueued, seconds=601):
    counters = f"Last enqueued NCCL work: {enqueued}, last completed NCCL work: 811."
    return nccl(
        rank,
        f"[PG ID 0 PG GUID 0(default_pg) Rank {rank}] Received a dump signal due to a collective timeout "
        f"from  rank 0. {counters}",
        seconds,
    )


def traceback(error, rank=None):
    lines = ["Traceback (most recent call last):", '  File "tune.py", line 9, in <module>', "    main()", error]
    return [line if rank is None else f"[rank{rank}]: {line}" for line in lines]


def stopped(pid):
    return f"WARNING:torch.distributed.elastic.multiprocessing.api:Sending process {pid} closing signal SIGTERM"


def torchrun_failure(host, rank, local_rank, code, seconds=20):
    """The pid of a rank is 5000 more than the rank."""
    return [
        f"E{at(seconds):%m%d %H:%M:%S}.000000 77 torch/api.py:869] failed (exitcode: {code}) local_rank: "
        f"{local_rank} (pid: {5000 + rank}) of binary: python",
        "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ",
        "Root Cause (first observed failure):",
        f"  time      : {at(seconds):%Y-%m-%d_%H:%M:%S}",
        f"  host      : {host}",
        f"  rank      : {rank} (local_rank: {local_rank})",
        f"  exitcode  : {code} (pid: {5000 + rank})",
    ]


def cancelled(seconds, reason=""):
    return (
        f"slurmstepd: error: *** JOB 81 ON gpu-00 CANCELLED AT {at(seconds):%Y-%m-%dT%H:%M:%S} "
        f"{reason and f'DUE TO {reason} '}***"
    )


def state(losses, every=10, evaluations=(), norms=None, summary=None, **top):
    """A trainer_state.json. `evaluations` are spread evenly over the steps."""
    history = [{"epoch": 0.5, "loss": loss, "step": every * (index + 1)} for index, loss in enumerate(losses)]
    for row, norm in zip(history, norms or (), strict=False):
        row["grad_norm"] = norm
    last = every * len(losses)
    history += [
        {"eval_loss": loss, "step": last * (index + 1) // len(evaluations)} for index, loss in enumerate(evaluations)
    ]
    history.sort(key=lambda row: row["step"])
    history += [{**summary, "step": last}] if summary else []
    return json.dumps({"global_step": last, "log_history": history, "max_steps": last, **top}, indent=2) + "\n"


def metadata(host="gpu-00", **changes):
    return json.dumps(
        {"os": "Linux", "python": "CPython 3.12.1", "host": host, "gpu": "H100", "gpu_count": 8, **changes}
    )


def any_lines(chance):
    """A record of any family, or damage, or chatter."""
    rank, step = chance.randrange(300), chance.randrange(1, 99)
    return chance.choice(
        [
            [step_timers(step * 61, rank, forward=chance.uniform(1, 200))],
            [cells(**{f"timer{chance.randrange(9)}": 1.5})],
            [added(rank, step), completed(rank, step, 300), waiting(rank, step, 300, 7)],
            [stamp(step)[:19], added(rank, step)[29:].replace(" ", "\xa0")],
            ["INFO  Added key:   c10d.py:228", "      store_based_barrier_key:1 to store", f"      for rank: {rank}"],
            [iteration(step), *progress([step])],
            ["  forward-compute:", *(f"     rank {rank:2}: 1.25" for rank in range(chance.choice([3, 400])))],
            ["  seed ............ 1", "  gradient_accumulation_steps .. 2", "  train_micro_batch_size_per_gpu  3"],
            [f" 40%|##  | {step}/99 [00:01]\r   \r{{'loss': 1.5, 'epoch': 0.5}}"],
            [watchdog(rank), *traceback(ECC, rank), "    raise Odd(1)", "pkg.Odd: 1"],
            ["", "\x1b[0m\0\0", "chatter " * chance.randrange(700)],
        ]
    )


def rows(table, *columns):
    found = [tuple(row[column] for column in columns) for row in table.to_pylist()]
    return [row[0] for row in found] if len(columns) == 1 else found


def found(report, rule):
    return [finding for finding in report.findings if finding.rule == rule]


def verdict(report):
    cause = report.cause or {"kind": None, "ranks": []}
    return report.outcome, cause["kind"], cause["ranks"]
