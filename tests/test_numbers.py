"""The rules on losses, summaries and environments: a sick run and a healthy look-alike for each."""

import json
import math
import random

import pytest
from lines import deepspeed, found, iteration, metadata, state
from runsift.provenance.canonical import digest

NAN = math.nan


def falling(count=100, noise=0.02, seed=0):
    chance = random.Random(seed)
    return [(2 + 8 / (1 + index / 8)) * math.exp(chance.gauss(0, noise)) for index in range(count)]


def summary(loss, runtime=100.0, rate=10.0):
    return {"train_loss": loss, "train_runtime": runtime, "train_steps_per_second": rate}


def overflows(steps, skipped):
    message = "[deepspeed] OVERFLOW! Rank 0 Skipping step. Attempted loss scale: 4096, reducing to 2048"
    return [
        line
        for step in steps
        for line in [*[deepspeed(step, message)] * skipped(step), iteration(step, 9 / step**0.1, total=steps[-1])]
    ]


GOOD, MEAN = falling(), sum(falling()) / 100
SICK = [
    ("nan-loss", "error", 510, state([*GOOD[:50], *[NAN] * 50])),
    ("nan-loss", "error", 510, state([*GOOD[:51], *[0.0] * 49], norms=[1.0] * 50 + [NAN] * 50)),
    ("nan-loss", "error", 510, state([*GOOD[:50], *[0.0] * 50], evaluations=[3.0, NAN])),
    ("nan-loss", "warning", 510, state([*GOOD[:50], *[0.0] * 50])),
    ("nan-loss", "warning", 510, state([*GOOD[:50], NAN, *GOOD[51:]])),
    (
        "nan-loss",
        "error",
        6,
        [iteration(step, 2.5 if step < 6 else None, norm=0.5 if step < 6 else NAN) for step in range(1, 9)],
    ),
    (
        "nan-loss",
        "error",
        15,
        [
            f"{step - 1}%|# | {step - 1}/99 [00:01]\r\r{{'loss': {2.5 if step < 15 else 'nan'}, 'epoch': 0.5}}"
            for step in (5, 10, 15, 20)
        ],
    ),
    ("loss-spike", "warning", 610, state([*GOOD[:60], 4.5, 3.5, *GOOD[62:]])),
    ("loss-spike", "warning", 610, state([loss * 1e-3 for loss in [*GOOD[:60], 4.5, *GOOD[61:]]])),
    ("divergence", "error", None, state([loss * 1.06 ** max(index - 60, 0) for index, loss in enumerate(GOOD)])),
    ("divergence", "error", 610, state([*GOOD[:60], *[7.5] * 40])),
    (
        "not-learning",
        "warning",
        1000,
        state([6.9 * loss / clean for loss, clean in zip(GOOD, falling(noise=0), strict=True)]),
    ),
    ("overfitting", "warning", 400, state(GOOD, evaluations=[4.0, 3.0, 3.2, 3.5, 3.9])),
    ("skipped-steps", "error", 1, overflows(range(1, 6), lambda step: True)),
    ("skipped-steps", "error", 171, overflows(range(1, 200), lambda step: step > 170)),
    ("skipped-steps", "warning", None, overflows(range(1, 400), lambda step: step % 4 == 0)),
    (
        "skipped-steps",
        "warning",
        None,
        [iteration(step, 9 / step**0.1, skipped=3 * (step > 100)) for step in range(10, 400, 10)],
    ),
    ("skipped-steps", "error", 10, [iteration(step, None, skipped="1e308") for step in range(10, 60, 10)]),
    ("misleading-summary", "warning", 1000, state(GOOD, summary=summary(0.0, 0.005, 2e5))),
    ("misleading-summary", "warning", 1000, state(GOOD, summary=summary(sum(GOOD[50:]) / 100))),
    ("misleading-summary", "warning", 1000, state(GOOD, summary=summary(MEAN, rate=30.0))),
]
HEALTHY = {
    "a plain run": state(GOOD, evaluations=[4.0, 3.0, 2.8, 2.7, 2.72], summary=summary(MEAN)),
    "DPO that saturates": state([0.69, 0.16, 0.0, 0.0, 0.0, 0.0], norms=[9.0, 1.0, 1e-4, 1e-6, 1e-7, 1e-7]),
    "GRPO": json.dumps(
        {
            "log_history": [
                {"step": step, "loss": max(step - 20, 0) * 1e-4 * (step % 3 - 0.5), "reward": step / 99}
                for step in range(1, 200)
            ]
        }
    ),
    "a sawtooth": state([loss * (1.9 - 0.1 * (index % 10)) for index, loss in enumerate(GOOD)]),
    "heavy noise": state(falling(noise=0.5)),
    "a late, flat excerpt": [iteration(step, 2.0, total=99999) for step in range(50000, 52000, 10)],
    "a skipped fp16 step": state(GOOD, norms=[1.0] * 50 + [math.inf] + [1.0] * 49),
    "early overflows": overflows(range(1, 400), lambda step: step < 18 or step == 300),
    "an interval without a step": [
        iteration(10, None, skipped=10),
        iteration(20, 0.0, skipped=10),
        iteration(30),
        iteration(40),
    ],
}


@pytest.mark.parametrize(
    ("rule", "severity", "step", "lines"), SICK, ids=[f"{case[0]}-{index}" for index, case in enumerate(SICK)]
)
def test_a_sick_run(check, rule, severity, step, lines):
    [finding] = check(lines).findings
    assert (finding.rule, finding.severity, finding.step) == (rule, severity, step or finding.step) and finding.evidence


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_look_alike(check, name):
    assert check(HEALTHY[name]).findings == []


def healthy_run(chance):
    count, scale, noise = (
        chance.choice([12, 30, 100, 400, 2000]),
        10 ** chance.uniform(-2, 3),
        chance.choice([0.003, 0.02, 0.08, 0.25]),
    )
    floor, pace, tooth = chance.uniform(0.05, 0.6), chance.uniform(2, 30), chance.choice([0, 0, 0.5])
    shape = chance.choice(
        [lambda x: math.exp(-pace * x), lambda x: 1 / (1 + pace * x), lambda x: 1 - x, lambda x: 1 - int(3 * x) / 3]
    )
    drift, losses = 0.0, []
    for index in range(count):
        drift = 0.6 * drift + chance.gauss(0, noise / 2)
        level = scale * (floor + (1 - floor) * shape(index / count))
        losses.append(level * math.exp(drift + chance.gauss(0, noise)) * (1 + tooth * (index % 5 == 0)))
    if chance.random() < 0.5:
        evaluations = [
            scale * (floor + (1 - floor) * shape(part / 8.01)) * chance.gauss(1.05, 0.01) for part in range(1, 9)
        ]
        return state(losses, evaluations=evaluations, summary=summary(sum(losses) / count, count, 10.0))
    jitter = chance.choice([0.005, 0.03, 0.1])
    return [
        iteration(
            10 * step,
            loss,
            500 * math.exp(chance.gauss(0, jitter)) * (1 + 3 * (step == 1 or step % 50 == 0)),
            10 * count,
        )
        for step, loss in enumerate(losses, 1)
    ]


def test_healthy_runs_raise_no_alarm(check):
    findings = [(seed, finding) for seed in range(200) for finding in check(healthy_run(random.Random(seed))).findings]
    assert [finding for finding in findings if finding[1].severity == "error"] == [] and len(findings) <= 2, findings


def test_copies_in_checkpoints_are_one_curve_and_name_the_last_good_one(check):
    losses = [*GOOD[:50], *[NAN] * 50]
    report = check({f"checkpoint-{10 * rows}/trainer_state.json": state(losses[:rows]) for rows in (20, 40, 100)})
    [finding] = report.findings
    assert finding.step == 510 and finding.advice.endswith("checkpoint-400.")


def test_a_console_that_starts_again_is_a_restart_and_no_divergence(check):
    console = [f"{{'loss': {loss}, 'epoch': {index / 100}}}" for index, loss in enumerate(GOOD)]
    assert [finding.rule for finding in check(console + console[:20]).findings] == ["restart"]


def test_steps_that_were_redone_replace_the_damage(check):
    report = check(
        [
            *(iteration(step, 2.5 if step < 50 else NAN) for step in range(10, 80, 10)),
            *(iteration(step) for step in range(40, 70, 10)),
        ]
    )
    assert [finding.rule for finding in report.findings] == ["restart"]


@pytest.mark.parametrize(
    ("change", "hosts"), [({"cudaVersion": "12.1"}, ["gpu-02"]), ({"memory": {"total": 99.5}}, None)]
)
def test_environment_drift(check, change, hosts):
    files = {
        f"{n}/wandb-metadata.json": metadata(
            f"gpu-0{n}", **{"cudaVersion": "12.4", "memory": {"total": 100.0}} | (change if n == 2 else {})
        )
        for n in range(3)
    }
    assert [finding.hosts for finding in found(check(files), "environment-drift")] == [hosts] * bool(hosts)


@pytest.mark.parametrize(("torch", "rules"), [("2.4.1", []), ("2.5.0", ["digest-mismatch"])])
def test_digest_mismatch(check, torch, rules):
    prepared = digest("plan")
    binding = digest({"prepared": prepared, "profile": {"torch": "2.4.1"}, "arm": "a", "rank": 0, "world": 2})
    pointer = {"directory": "checkpoint-000010", "receipt": digest(1)}
    entry = {
        "binding": binding,
        "candidate": pointer,
        "group_manifest": digest(2),
        "parameter_digest": digest(3),
        "profile": {"torch": torch},
    }
    report = check({"selection.json": json.dumps({"prepared": prepared, "candidates": {"a": entry}})})
    assert [finding.rule for finding in report.findings] == rules and report.environment == {"torch": torch}
