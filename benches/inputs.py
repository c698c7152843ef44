"""Seeded generators of the runs that the benchmarks read."""

import json
import random
from datetime import datetime, timedelta

RANKS = 256
START = datetime(2026, 3, 2, 9)


def stamp(seconds):
    return (START + timedelta(seconds=seconds)).isoformat(" ", "milliseconds").replace(".", ",")


def timer_lines(rank, step, chance):
    head = f"[{stamp(60 + step * 0.355)}] [INFO] [logging.py:60:log_dist] [Rank {rank}] rank={rank} time (ms)"
    forward, inner, reduce, update = (chance.gauss(ms, ms / 50) for ms in (42.7, 99.0, 9.9, 4.4))
    small = [chance.uniform(0.1, 2.5) for _ in range(5)]
    return [
        f"{head} | compute_norm: {small[0]:.2f} | overflow_check: {small[1]:.2f} | unscale_and_clip: {small[2]:.2f}"
        f" | basic_step: {small[3]:.2f} | update_fp16: {small[4]:.2f}",
        f"{head} | backward_microstep: {inner + reduce:.2f} | backward_inner_microstep: {inner:.2f}"
        f" | backward_allreduce_microstep: {reduce:.2f} | step_microstep: {update:.2f}",
        f"{head} | forward: {forward:.2f} | backward: {inner + reduce:.2f} | backward_inner: {inner:.2f}"
        f" | backward_allreduce: {reduce:.2f} | step: {update:.2f}",
    ]


def barrier_lines(rank, key, chance):
    head = "INFO torch.distributed.distributed_c10d:"
    return [
        f"{stamp(key * 0.1 - chance.uniform(0.01, 0.05))} {head} Added key: store_based_barrier_key:{key} "
        f"to store for rank: {rank}",
        f"{stamp(key * 0.1)} {head} Rank {rank}: Completed store-based barrier for "
        f"key:store_based_barrier_key:{key} with {RANKS} nodes.",
    ]


def chatter(rank, chance):
    nccl = f"gpu-{rank // 8:02}:{4000 + rank}:{5000 + rank} [{rank % 8}] NCCL INFO"
    kind = chance.randrange(4)
    if kind == 0:
        return (
            f"{nccl} Channel {chance.randrange(16):02}/0 : {rank}[{rank % 8}] -> {chance.randrange(RANKS)}[0] "
            "via P2P/IPC/read"
        )
    if kind == 1:
        return (
            f"{nccl} AllReduce: opCount {chance.getrandbits(16):x} sendbuff 0x{chance.getrandbits(47):x} recvbuff "
            f"0x{chance.getrandbits(47):x} count {chance.getrandbits(24)} datatype 7 op 0 root 0 [nranks={RANKS}]"
        )
    if kind == 2:
        return f"{nccl} {chance.getrandbits(20)} Bytes -> Algo 1 proto 2 time {chance.uniform(10, 900):.6f}"
    return (
        f"/opt/env/lib/python3.11/site-packages/torch/utils/checkpoint.py:{chance.randrange(900)}: UserWarning: None of"
        " the inputs have requires_grad=True. Gradients will be None"
    )


def mixed_lines(rank, step, chance):
    if step <= 326:
        return barrier_lines(rank, step, chance)
    return [
        line
        for timer in timer_lines(rank, step, chance)
        for line in (timer, *(chatter(rank, chance) for _ in range(3)))
    ]


def prefixed_lines(rank, step, chance):
    return [f"gpu-{rank // 8:02}: [default{rank % 8}]:{line}" for line in timer_lines(rank, step, chance)]


def iteration_lines(rank, step, chance):
    ms = chance.gauss(355, 4)
    return [
        f" samples/sec: {1024000 / ms:.3f} | iteration {step:8}/  143000 | elapsed time per iteration (ms): {ms:.1f} |"
        f" learning rate: {6e-4 * (1 - step / 143000):.3E} | approx flops per GPU: {21726 / ms:.1f}TFLOPS |"
        f" lm_loss: {2 + 9 / (1 + step / 99) + chance.gauss(0, 0.02):.6E} | loss scale: 4096.0 |"
        " number of skipped iterations:   0 | number of nan iterations:   0 |"
    ]


def storm_lines(rank, step, chance):
    return [f"[rank{rank}]: RuntimeError: CUDA error: an illegal memory access was encountered"] * 10


def paste_lines(rank, step, chance):
    page_time = stamp(60 + step * 0.355)[:19]
    return [line for timer in timer_lines(rank, step, chance) for line in (page_time, timer.replace(" ", "\xa0"))]


KINDS = {
    "timers": timer_lines,
    "barriers": barrier_lines,
    "mixed": mixed_lines,
    "prefixed": prefixed_lines,
    "iterations": iteration_lines,
    "storm": storm_lines,
    "paste": paste_lines,
}


def write_run(folder, kind, megabytes, ranks=RANKS):
    folder.mkdir(parents=True)
    for rank in range(ranks):
        chance, blocks, size = random.Random(rank), [], 0
        # A small mixed run would never get past start-up.
        step = 320 if kind == "mixed" and megabytes / ranks < 0.5 else 0
        while size < megabytes * 1e6 / ranks:
            step += 1
            blocks.append(("\n".join(KINDS[kind](rank, step, chance)) + "\n").encode())
            size += len(blocks[-1])
        (folder / f"rank{rank:04}.log").write_bytes(b"".join(blocks))


def write_merged(target, folder):
    """One file in which the ranks take turns line by line, as they do on a shared pipe."""
    ranks = [path.read_bytes().splitlines(keepends=True) for path in sorted(folder.iterdir())]
    with target.open("wb") as merged:
        for line in range(max(map(len, ranks))):
            merged.write(b"".join(lines[line] for lines in ranks if line < len(lines)))


def write_states(folder, files, rows):
    folder.mkdir(parents=True)
    chance = random.Random(0)
    for file in range(files):
        history = [
            {
                "epoch": 3 * step / rows,
                "grad_norm": chance.lognormvariate(0, 0.3),
                "learning_rate": 5e-5 * (1 - step / rows),
                "loss": round(1 + 2 / (1 + step / 50) + chance.gauss(0, 0.02), 4),
                "step": step,
            }
            for step in range(1, rows + 1)
        ]
        state = {"epoch": 3.0, "global_step": rows, "log_history": history, "max_steps": rows}
        (folder / f"trainer_state_{file:03}.json").write_text(json.dumps(state, indent=2) + "\n")


def write_failure(folder, ranks):
    """One file per host. The middle rank never issues a collective, and all the others time out in it."""
    folder.mkdir(parents=True)
    for host in range(ranks // 8):
        lines = [f"[{stamp(0)}] [INFO] [launch.py:163:main] dist_world_size={ranks}"]
        for rank in range(8 * host, 8 * host + 8):
            lines.append(f"{stamp(1)} INFO Added key: store_based_barrier_key:1 to store for rank: {rank}")
            head = f"[rank{rank}]:[E302 09:20:00.123456789 ProcessGroupNCCL.cpp:616] [Rank {rank}]"
            lines += [
                f"{head} Watchdog caught collective operation timeout: WorkNCCL(SeqNum=812, "
                "OpType=ALLREDUCE, NumelIn=8,"
                f" NumelOut=8, Timeout(ms)=600000) ran for {600000 + rank} milliseconds before timing out.",
                f"{head} Timeout at NCCL work: 812, last enqueued NCCL work: 812, last completed NCCL work: 811.",
            ] * (rank != ranks // 2)
        (folder / f"gpu-{host:03}.log").write_text("".join(f"gpu-{host:03}: {line}\n" for line in lines))


def files_of(path):
    return sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]


def size_of(path):
    return sum(file.stat().st_size for file in files_of(path))
