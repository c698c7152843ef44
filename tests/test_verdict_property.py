"""Random faults in random runs: the culprit is named, or nobody once its evidence is gone."""

import random

import pytest
from lines import (
    ECC,
    OOM,
    PEER_LOST,
    added,
    completed,
    dump_signal,
    progress,
    stopped,
    timed_out,
    torchrun_failure,
    traceback,
    verdict,
    waiting,
    watchdog,
)

PER_HOST = 8
ERRORS = {"cuda-oom": OOM, "gpu-fault": ECC, "python-exception": "IndexError: no such label"}
FAULTS = {kind: kind for kind in (*ERRORS, "killed", "crash-signal", "barrier-stall", "collective-mismatch")}
FAULTS |= {"behind": "collective-timeout", "silent": "collective-timeout"}
LABELS = {
    "none": lambda rank: "",
    "pdsh": lambda rank: f"gpu-{rank // PER_HOST}: ",
    "srun": lambda rank: f"{rank:4}: ",
    "torchrun": lambda rank: f"{rank // PER_HOST}: [default{rank % PER_HOST}]:",
    "mpirun": lambda rank: f"[1,{rank}]<stderr>:",
}
LAYOUTS = {
    "merged": lambda rank: "job.out",
    "hosts": lambda rank: f"node{rank // PER_HOST}.log",
    "ranks": lambda rank: f"rank{rank}.log",
}


def rank_lines(rank, world, fault, culprit, skew, echo):
    lines = [added(rank, 1, skew), completed(rank, 1, world, skew + 0.5)]
    if fault == "barrier-stall":
        return (
            lines
            if rank == culprit
            else [
                *lines,
                added(rank, 2, skew + 1),
                waiting(rank, 2, world, world - 1),
                timed_out(rank, 2, world, world - 1),
            ]
        )
    lines += progress(range(1, 6), began=skew + 1) if rank == 0 else []
    if rank != culprit:
        timeout = [watchdog(rank, seconds=skew + 606), dump_signal(rank, 812, skew + 607)]
        return lines + (
            traceback(PEER_LOST, rank) if echo and fault not in ("behind", "silent", "collective-mismatch") else timeout
        )
    own = {
        "behind": [dump_signal(rank, 811, skew + 607)],
        "collective-mismatch": [watchdog(rank, "BROADCAST", seconds=skew + 606)],
    }
    return lines + (traceback(ERRORS[fault], rank) if fault in ERRORS else own.get(fault, []))


def generate(chance, world, fault, culprit, removed):
    label, layout = LABELS[chance.choice(list(LABELS))], LAYOUTS[chance.choice(list(LAYOUTS))]
    most_skew, echo = chance.choice([0, 3, 4 * 3600]), chance.random() < 0.5
    skews = [chance.uniform(-most_skew, most_skew) for _ in range(world // PER_HOST)]
    timeline = []
    for rank in set(range(world)) - removed:
        lines = rank_lines(rank, world, fault, culprit, skews[rank // PER_HOST], echo)
        # Ranks move through start-up, training and failure together, but in no order among themselves.
        phases = [index if index < 2 else 2 if " step " in line else 3 for index, line in enumerate(lines)]
        turn = chance.random()
        timeline += [
            (phase + turn, index, layout(rank), label(rank) + line)
            for index, (phase, line) in enumerate(zip(phases, lines, strict=True))
        ]
    files = {}
    for _, _, name, line in sorted(timeline):
        files.setdefault(name, []).append(line)
    if fault in ("killed", "crash-signal") and culprit not in removed:
        host = culprit // PER_HOST
        files["launcher.log"] = [
            stopped(5000 + (culprit ^ 1)),
            *torchrun_failure(
                f"gpu-{host}", culprit, culprit % PER_HOST, -9 if fault == "killed" else -11, skews[host] + 7
            ),
        ]
    return files


@pytest.mark.parametrize("seed", range(90))
def test_the_culprit_is_named_or_nobody(check, seed):
    chance = random.Random(seed)
    world = 4096 if seed % 31 == 0 else chance.choice([8, 16, 64, 256])
    fault, culprit = list(FAULTS)[seed % len(FAULTS)], chance.randrange(world)
    assert verdict(check(generate(chance, world, fault, culprit, set()))) == ("failed", FAULTS[fault], [culprit])
    # With a bystander's lines gone too, elimination cannot find the culprit either.
    bystander = (culprit + chance.randrange(1, world)) % world
    assert check(generate(chance, world, fault, culprit, {culprit, bystander})).cause["ranks"] == []
