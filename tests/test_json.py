import json
import math
import random

import pytest
from lines import found, metadata, rows, state


def test_a_trainer_state_gives_metrics_and_facts(read):
    run = read({"anything": state([2.5, math.nan], norms=[math.inf, 1.0], best_metric=None, args={"a": [1, "x"]})})
    assert str(rows(run.metrics, "line", "entry", "step", "name", "value")[1:5]) == str(
        [
            (None, 0, 10, "loss", 2.5),
            (None, 0, 10, "grad_norm", math.inf),
            (None, 1, 20, "epoch", 0.5),
            (None, 1, 20, "loss", math.nan),
        ]
    )
    assert rows(run.facts, "key", "value")[2:] == [("best_metric", "null"), ("args.a.0", "1"), ("args.a.1", "x")]
    assert rows(run.sources, "format", "status") == [("trainer-state", "read")]


@pytest.mark.parametrize("seed", range(20))
def test_any_history_matches_the_standard_library(read, seed):
    chance = random.Random(seed)
    values = [
        lambda: chance.random() * 10 ** chance.randint(-9, 20),
        lambda: -chance.randrange(10**20),
        lambda: math.nan,
    ]
    layouts = [["loss", "lr"], ["loss", "lr"], ["eval_loss"], ["loss", 'a "b"', "é"]]
    history = [
        {
            name: chance.choice(values)() if chance.random() > 0.05 else chance.choice([None, "1s", [2]])
            for name in chance.choice(layouts)
        }
        | {"step": step}
        for step in range(chance.choice([3, 4000]))
    ]
    run = read({"state": json.dumps({"log_history": history}, indent=chance.choice([None, 2]))})
    expected = [
        (row["step"], name, float(value))
        for row in history
        for name, value in row.items()
        if name != "step" and isinstance(value, int | float)
    ]
    assert str(rows(run.metrics, "step", "name", "value")) == str(expected)


def test_a_state_cut_anywhere_gives_its_complete_entries(read):
    text = state([4.97e-05, 123.5, 7.25], max_grad=125)
    run = read({f"{length:04}": text[:length] for length in range(1, len(text) - 1)})
    assert set(rows(run.sources, "status")) == {"partial"}
    assert set(rows(run.metrics, "step", "value")) == {
        (10, 0.5),
        (10, 4.97e-05),
        (20, 0.5),
        (20, 123.5),
        (30, 0.5),
        (30, 7.25),
    }
    assert set(rows(run.facts, "value")) == {"30"}


def test_a_cut_state_is_reported(check):
    [finding] = found(check({"trainer_state.json": state([3, 2, 1])[:-60]}), "unreadable-input")
    assert "trainer_state.json" in finding.message and "cut off" in finding.message


def test_invalid_json_names_its_line(read):
    [(status, problem)] = rows(read({"a.json": '{\n "a": 1,\n "b": oops\n}'}).sources, "status", "problem")
    assert status == "failed" and "line 3" in problem


def test_json_lines(read):
    lines = [
        '{"current_steps": 5, "loss": 2.5, "elapsed_time": "0:00:24"}',
        '{"current_steps": 10, "lo',
        '{"step": 15, "rank": 2, "loss": NaN}',
    ]
    run = read(lines)
    assert str(rows(run.metrics, "line", "step", "rank", "value")) == str([(1, 5, None, 2.5), (3, 15, 2, math.nan)])
    assert rows(run.sources, "problem") == ["skipped 1 line(s) of invalid JSON"]
    assert rows(read(lines[:1]).sources, "format") == ["jsonl"]


@pytest.mark.parametrize(
    "text",
    [
        '{"global_step": 2, "log_history": [{"loss": 3, "step": 1}, {"loss": 2.5, "step": 2}]}\n',
        '{"log_history": [{"loss": "3", "step": "1"}, {"loss": "2.5", "step": "2"}]}',
        '[{"loss": 3, "step": 1}, {"loss": 2.5, "step": 2}]',
    ],
    ids=["one line", "quoted numbers", "history alone"],
)
def test_other_spellings_of_a_history(read, text):
    assert rows(read(text).metrics, "step", "value") == [(1, 3), (2, 2.5)]


def test_json_in_a_code_fence_is_refused_with_its_line(read):
    assert "invalid JSON at line 1" in rows(read(f"```json\n{state([1.0])}```").sources, "problem")[0]


def test_a_log_may_start_with_json(read):
    assert rows(read(["{", '  "lr": 0.5', "}", "step 1 loss 2.5"]).metrics, "line") == [4]


@pytest.mark.parametrize(("total", "expected"), [(62.5, 62.5 * 2**30), ("67108864000", 67108864000)])
def test_both_wandb_writers_give_common_units(check, total, expected):
    report = check(
        {
            "wandb-metadata.json": metadata(memory={"total": total}, cuda=None),
            "requirements.txt": ["six==1.0", "torch==2.4.1"],
        }
    )
    assert report.environment == {
        "python": "3.12.1",
        "gpu": "H100",
        "gpu_count": 8,
        "memory_bytes": expected,
        "os": "Linux",
        "torch": "2.4.1",
    }
    assert report.outcome == "unknown"
