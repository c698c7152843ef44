"""The step ledger, and the rules that read it."""

import random

import pytest
import runsift
from lines import added, cells, completed, deepspeed, found, iteration, progress, rows, stamp, step_timers


def typical(report):
    return {"period": report.steps["period_ms"]} | {
        part: ms for part, ms in report.steps["parts_ms"].items() if ms is not None
    }


PLAIN = {"period": 500, "forward": 100, "backward": 200, "communication": 20, "optimizer": 10, "untimed": 170}


def test_nested_timers_are_counted_once(check):
    lines = [
        line
        for step in range(9)
        for line in (deepspeed(step / 2, cells(fwd_microstep=100, bwd_microstep=220)), step_timers(step / 2))
    ]
    assert typical(check(lines)) == pytest.approx(PLAIN)


def test_copies_of_a_record_count_once(folder):
    lines = [step_timers(step / 2) for step in range(9)]
    ledger = runsift.steps(folder({"job.out": [line for line in lines for _ in "ab"], "tee.log": lines}))
    assert rows(ledger, "step", "period_ms", "steady") == [
        (1, None, False),
        *((step, 500, True) for step in range(2, 10)),
    ]


def test_old_micro_steps_are_added_up(check):
    lines = []
    for micro in range(2, 40):
        lines += [deepspeed(micro / 8, cells(overflow_check=1))] * (micro % 4 == 3)
        lines += [step_timers(micro / 8, forward=25, inner=50, wait=20 * (micro % 4 == 3), step=10 * (micro % 4 == 3))]
    assert typical(check(lines)) == pytest.approx(PLAIN)


def test_pipeline_sums_are_divided_by_their_interval(folder):
    lines = []
    for step in range(10, 90, 10):
        lines += [deepspeed(step / 2, f"step={step}, skipped=0"), deepspeed(step / 2, cells(batch_input=300))]
        lines += [
            step_timers(step / 2, forward=1000, inner=2000, wait=0, step=100),
            deepspeed(step / 2, cells(pipe_recv_grad=200)),
        ]
    assert typical(runsift.check(folder(lines))) == pytest.approx(PLAIN | {"data": 30, "untimed": 140})
    assert rows(runsift.steps(folder(lines)), "step") == list(range(10, 90, 10))


def neox(steps, data=lambda step: 5):
    for step in steps:
        yield iteration(step, ms=335 + data(step))
        yield cells(
            forward=100 + data(step),
            backward=220,
            optimizer=10,
            **{"backward-allreduce": 0, "batch generator": data(step)},
        )


def test_data_is_taken_out_of_forward(check):
    assert typical(check(list(neox(range(10, 90, 10))))) == {
        "period": 340,
        "data": 5,
        "forward": 100,
        "backward": 220,
        "optimizer": 10,
        "untimed": 5,
    }


def test_a_block_across_ranks_gives_a_typical_rank(check):
    timers = {
        "forward-backward": (320, 320),
        "forward-compute": (90, 110),
        "backward-compute": (190, 210),
        "all-grads-sync": (0, 40),
        "optimizer": (10, 10),
    }
    block = [f"    {name} ..............: ({low:.2f}, {high:.2f})" for name, (low, high) in timers.items()]
    assert (
        typical(
            check(
                [
                    line
                    for step in range(10, 60, 10)
                    for line in (iteration(step), "(min, max) time across ranks (ms):", *block)
                ]
            )
        )
        == PLAIN
    )


def test_a_pasted_pages_clock_times_nothing(check):
    lines = [line for step in range(9) for line in (stamp(step // 3 * 2)[:19], cells(fwd=1, bwd=2, step=3))]
    assert check(lines).steps["period_ms"] is None


def test_throughput_and_gpu_hours(check):
    steps = check(["  train_batch_size ......... 64", "world_size=8", *progress(range(1, 3602), began=0.5)]).steps
    assert (steps["period_percentiles_ms"]["p99"], steps["samples_per_second"], steps["gpu_hours"]) == (1000, 64, 8)


def test_steps_after_a_checkpoint_are_not_typical(folder):
    lines = [
        line
        for step in range(1, 13)
        for line in [iteration(step), *[f"Checkpoint global_step{step} is ready now!"] * (step == 6)]
    ]
    assert [step for step, steady in rows(runsift.steps(folder(lines)), "step", "steady") if not steady] == [1, 7]


@pytest.mark.parametrize(
    ("timers", "part"),
    [({}, "untimed"), ({"wait": 180}, "communication"), ({"step": 170}, "optimizer"), ({"inner": 350}, None)],
)
def test_bottleneck(check, timers, part):
    findings = found(check([step_timers(step / 2, **timers) for step in range(9)]), "bottleneck")
    assert [finding.details["part"] for finding in findings] == [part] * bool(part)


def test_slowdown_names_its_step_and_part(check):
    [finding] = found(check(list(neox(range(10, 600, 10), lambda step: 5 + 60 * (step >= 400)))), "slowdown")
    assert (finding.step, finding.details["part"]) == (400, "data")


@pytest.mark.parametrize(
    "data",
    [lambda step: 5 + 900 * (step % 100 == 0), lambda step: 5 + 200 * (200 < step < 300), lambda step: 900 / step * 10],
)
def test_pauses_passing_trouble_and_warm_up_are_no_slowdown(check, data):
    assert found(check(list(neox(range(10, 600, 10), data))), "slowdown") == []


def cluster(seed, slow=(), ranks=256, since=0):
    chance = random.Random(seed)

    def line(rank, step):
        compute = 300 * chance.gauss(1, 0.02) * (1.15 if rank in slow and step >= since else 1)
        return f"gpu-{rank // 8}: " + step_timers(
            step * 0.4, rank, compute / 3, compute * 2 / 3, (370 if slow else 330) - compute
        )

    return {
        f"{host}.log": [line(rank, step) for step in range(60) for rank in range(ranks) if rank // 8 == host]
        for host in range(-(-ranks // 8))
    }


@pytest.mark.parametrize(
    ("slow", "ranks", "since"), [([137], 256, 0), (list(range(40, 48)), 256, 0), ([1], 2, 0), ([5], 16, 40)]
)
def test_a_slow_rank_or_host_is_named_exactly(check, slow, ranks, since):
    [finding] = found(check(cluster(1, slow, ranks, since)), "straggler")
    assert (finding.ranks, finding.hosts) == (slow, [f"gpu-{slow[0] // 8}"])
    assert finding.details["speedup"] == pytest.approx(0.13, abs=0.03)


@pytest.mark.parametrize("seed", range(5))
def test_a_healthy_cluster_has_no_straggler(check, seed):
    report = check(cluster(seed))
    assert found(report, "straggler") == [] and "straggler" not in [rule["rule"] for rule in report.not_checked]


def test_a_pipeline_stage_is_no_straggler(check):
    assert (
        found(check(cluster(1, range(56, 64), 64) | {"args": ["  pipe_parallel_size ......... 8"]}), "straggler") == []
    )


def test_megatrons_per_rank_block_shows_a_straggler(check):
    def block(name, ms):
        return [
            f"  {name}:",
            *(f"     rank {rank:2}: {ms * (1.4 if rank == 6 else 1 + rank / 999):.2f}" for rank in range(8)),
        ]

    lines = [
        line
        for step in (10, 20, 30)
        for line in (iteration(step), *block("forward-compute", 100), *block("backward-compute", 200))
    ]
    assert [finding.ranks for finding in found(check(lines), "straggler")] == [[6]]


@pytest.mark.parametrize(
    ("slowest", "ms", "expected"), [([11] * 6, 600, [[11]]), ([11] * 6, 410, []), (range(6), 600, [])]
)
def test_megatrons_detector_needs_one_rank_and_a_real_gap(check, slowest, ms, expected):
    report = check([f"[{stamp(0)[:19]}] | MnRtt/Rnk: 400.00ms/4 | MxRtt/Rnk: {ms}.00ms/{rank}" for rank in slowest])
    assert [finding.ranks for finding in found(report, "straggler")] == expected


@pytest.mark.parametrize(("late", "expected"), [(1.5, [[6]]), (0, [])])
def test_clock_skew_is_not_lateness(folder, late, expected):
    def lines(rank):
        skew = 40 * (rank >= 12)
        for key in range(1, 9):
            yield added(rank, key, skew + 2 * key + 0.001 * rank + late * (rank == 6))
            yield completed(rank, key, 16, skew + 2 * key + late + 0.03)

    logs = folder({f"{rank}.log": list(lines(rank)) for rank in range(16)})
    assert [finding.ranks for finding in found(runsift.check(logs), "straggler")] == expected
    assert runsift.diagnosis.views_of(logs).last_attempt.barriers.clock_offsets == pytest.approx(
        dict.fromkeys(range(12, 16), 40)
    )
