"""Envelopes, damage and the families' values."""

import gzip
import math

import pyarrow as pa
import pytest
from lines import ECC, added, at, cancelled, cells, completed, deepspeed, iteration, rows, stamp, step_timers, watchdog


@pytest.mark.parametrize(
    ("prefix", "rank", "host", "task", "local_rank"),
    [
        ("", None, None, None, None),
        ("gpu-07: ", None, "gpu-07", None, None),
        ("10.0.0.7: [rank3]: ", 3, "10.0.0.7", None, None),
        ("head: [rank3]: ", 3, "head", None, None),
        (" 12: ", None, None, 12, None),
        ("P1  12: ", None, None, 12, None),
        (" 1: [default3]:[rank11]: ", 11, None, 1, 3),
        ("[default3]:", None, None, None, 3),
        ("[rank0]:", None, None, None, 0),
        ("[rank0]:[rank8]: ", 8, None, None, 0),
        ("[1,12]<stderr>:", 12, None, 12, None),
        ("[1,12]<stderr>: ", 12, None, 12, None),
        ("[job@1,12][gpu-07:5]<stdout>: ", 12, None, 12, None),
        ("[1,2]<stderr>:[default5]:", None, None, 2, 5),
        ("[pod/train-3/main] 2031-03-02T10:00:00.5Z ", None, "train-3", None, None),
        ("(RayTrainWorker pid=811, ip=10.0.0.7) ", None, "10.0.0.7", None, None),
        ("ERROR 2031-03-02T10:00:00.123456 [rank4]: ", 4, None, None, None),
        ("[rank1]: some words[rank2]: ", 2, None, None, None),
        ("gpu-07:  40%|##  | 2/5\r", None, "gpu-07", None, None),
    ],
)
def test_only_a_global_rank_lands_in_rank(read, prefix, rank, host, task, local_rank):
    events = read([prefix + ECC]).events
    assert rows(events, "rank", "host", "task", "local_rank", "text", "exception") == [
        (rank, host, task, local_rank, ECC, "RuntimeError")
    ]


def test_a_watchdogs_rank_is_relative_to_its_group(read):
    events = read([watchdog(11, group_rank=1)]).events
    assert rows(events, "rank", "group_rank", "seq", "op", "waited_ms") == [(11, 1, 812, "ALLREDUCE", 600020)]


def test_a_tee_named_rank_is_local_even_before_a_torch_header(read):
    assert rows(read(["[rank0]:loading the model", watchdog(0)]).events, "rank", "local_rank") == [(None, 0)]


def test_the_process_time_wins_over_the_collectors(read):
    run = read(
        [f"2031-03-02T11:00:00.000000 {deepspeed(1.25, cells(fwd=1))}", f"2031-03-02T11:00:00.000000 {cells(fwd=1)}"]
    )
    assert rows(run.timers, "time") == [at(1.25), at(3600)]


def test_a_missing_year_comes_from_another_file(read):
    assert rows(read({"a.log": [watchdog(0)], "b.log": [added(0, 1)]}).events, "time") == [at(600)]


CLEAN = (
    "\n".join([step_timers(1), added(3, 7), iteration(10), "  seq_length ......... 2048", watchdog(3), "Killed"]) + "\n"
)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "  \t\n").encode(),
        CLEAN.rstrip().encode(),
        CLEAN.replace(" ", "\xa0").encode(),
        CLEAN.replace(": ", ": \x1b[1;32m").replace("\n", "\x1b[0m\n").encode(),
        CLEAN.replace("\n", "\n" + "\0" * 99).encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        gzip.compress(CLEAN[:50].encode()) + gzip.compress(CLEAN[50:].encode()),
        pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    ],
    ids=["crlf", "blanks", "no newline", "nbsp", "colour", "nul", "bom", "utf-16", "gzip members", "zstd"],
)
def test_a_saved_file_reads_like_a_clean_one(read, saved):
    clean, other = read({"log": CLEAN}), read({"日志 é/log": saved})
    for name in ("timers", "barriers", "metrics", "events", "facts"):
        expected = getattr(clean, name).drop_columns("source").to_pylist()
        assert expected and getattr(other, name).drop_columns("source").to_pylist() == expected


def test_a_pasted_page_gives_each_message_the_time_above_it(read):
    run = read(
        [
            "Timestamps visible",
            stamp(5)[:19],
            "Added key: store_based_barrier_key:7 to store for rank: 2".replace(" ", "\xa0"),
        ]
    )
    assert rows(run.barriers, "line", "time", "rank", "key") == [(3, at(5), 2, 7)]


def test_lines_are_counted_as_grep_does(read):
    run = read(b"a\rb\r" + cells(fwd=1).encode() + b"\n\xff\xfe\n\n" + cells(fwd=2).encode())
    assert rows(run.timers, "line") == [1, 4]
    assert rows(run.sources, "lines", "recognised") == [(4, 2)]


def test_glued_records_are_split(read):
    run = read([completed(1, 4, 8) + added(22, 5) + added(3, 5, seconds=2), cells(fwd=1) + step_timers(9, rank=5)])
    assert rows(run.barriers, "rank", "key", "time") == [(1, 4, at(0)), (22, 5, at(0)), (3, 5, at(2))]
    assert rows(run.timers, "rank", "ms")[:2] == [(None, 1), (5, 100)]


def test_records_glued_to_a_progress_bar_or_an_argument_are_kept(read):
    bar = "Epoch 1: 45%|##  | 45/100 [00:10<00:12, loss=2.3]"
    run = read([bar + cancelled(5, "TIME LIMIT"), bar + watchdog(3), "  seed ......... 1" + added(2, 5)])
    assert rows(run.events, "kind", "rank") == [("time-limit", None), ("collective-timeout", 3)]
    assert rows(run.barriers, "rank", "key") == [(2, 5)]


def test_a_rank_with_another_label_glued_to_it_is_unknown(read):
    assert rows(read([added(2, 5) + "12: hello"]).barriers, "rank") == [None]


def test_a_malformed_line_costs_only_itself(read):
    run = read(["Added key: store_based_barrier_key:", "time (ms) | fwd: ", added(1, 2), cells(fwd=3)])
    assert (rows(run.barriers, "line"), rows(run.timers, "line")) == ([3], [4])


def test_a_cut_number_is_not_a_smaller_number(read):
    assert rows(read(cells(fwd=4.25, bwd=152.5)[:-4]).timers, "name") == ["fwd"]
    assert "lm loss" not in rows(read(iteration(10).partition("00E+00")[0]).metrics, "name")


def test_blocks_across_ranks(read):
    block = ["(min, max) time across ranks (ms):", "    optimizer ..........: (1.50, 2.50)", "times across ranks (ms):"]
    run = read([f" 3: {line}" for line in [*block, "  forward-compute:", "     rank  0: 5.00", "     rank 11: 6.00"]])
    expected = [
        ("optimizer", 1.5, "min", None),
        ("optimizer", 2.5, "max", None),
        ("forward-compute", 5, None, 0),
        ("forward-compute", 6, None, 11),
    ]
    assert rows(run.timers, "name", "ms", "stat", "rank") == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("step 12/30 loss 2.1", [(12, "total_steps", 30), (12, "loss", 2.1)]),
        ("train.py:88 rank 3 | iter 5: loss=1e-3, lr=0.5", [(5, "loss", 1e-3), (5, "lr", 0.5)]),
        (
            "\x1b[31mstep: 40  \x1b[32mloss:  6.5  tps: 7,250  mfu: 3.5%",
            [(40, "loss", 6.5), (40, "tps", 7250), (40, "mfu", 3.5)],
        ),
        ("validate step: 40  loss:  6.5", [(40, "validate loss", 6.5)]),
        ("steps: 4 loss: 6.5 iter time (s): 0.25", [(4, "loss", 6.5), (4, "iter time (s)", 0.25)]),
        ("{'loss': '1.5', 'epoch': '0.25'}", [(None, "loss", 1.5), (None, "epoch", 0.25)]),
        (" validation loss at iteration 9 | lm loss value: 3.5E+00 | ", [(9, "lm loss value", 3.5)]),
        ("ValueError: at step 3 the loss 2.5 was rejected", []),
    ],
)
def test_progress_lines(read, line, expected):
    assert rows(read([line]).metrics, "step", "name", "value") == expected


def test_nan_is_not_null(read):
    [value] = rows(read(["step 3 loss nan"]).metrics, "value")
    assert math.isnan(value)


def test_arguments_lose_their_padding_and_are_no_failures(read):
    long = "{'enabled': True, 'note': 'CUDA out of memory', 'level': 12345}"
    run = read(
        [
            "  lr .............................. 0.5.........................updated",
            f"  fp16 ............................ {long}default",
            "  mode ................ default",
        ]
    )
    assert rows(run.facts, "key", "value") == [("lr", "0.5"), ("fp16", long), ("mode", "default")]
    assert run.events.num_rows == 0


def test_source_code_is_not_a_message(read):
    script = [
        'print("Training complete")',
        "    raise RuntimeError('CUDA out of memory')",
        "except ValueError:",
        "# No space left on device",
    ]
    assert read({"tune.py": script}).events.num_rows == 0


def test_a_repeated_message_is_stored_once(read):
    text = read([f"[rank{rank % 64}]: {ECC}" for rank in range(20_000)]).events["text"]
    assert len(text) == 20_000 and {len(chunk.dictionary) for chunk in text.chunks} == {1}


def test_a_pattern_reads_a_format_of_ones_own(read):
    pattern = r"^it=(?P<step>\d+) w(?P<rank>\d+) loss (?P<loss>\S+)(?: acc (?P<acc>\S+))?"
    run = read(["gpu-1: it=7 w3 loss 2.5 acc 0.75", "it=8 w3 loss 2.25", "step 9 loss 2.0"], patterns=[pattern])
    assert rows(run.metrics, "step", "rank", "name", "value") == [
        (7, 3, "loss", 2.5),
        (7, 3, "acc", 0.75),
        (8, 3, "loss", 2.25),
        (9, None, "loss", 2),
    ]


@pytest.mark.parametrize(("pattern", "message"), [("(", "is not valid"), (r"(?P<step>\d+)", "names no metric")])
def test_a_useless_pattern_is_refused(read, pattern, message):
    with pytest.raises(ValueError, match=message):
        read(["x"], patterns=[pattern])
