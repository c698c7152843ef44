import json

import pytest
import runsift
from lines import metadata, state, step_timers


def run(seed=1, cuda="12.4", workers=2, forward=100, last_loss=1.0, clock=2400.0):
    return {
        "meta": metadata(
            cudaVersion=cuda,
            cpu_freq={"current": clock},
            startedAt=str(clock),
            memory={"total": clock},
            args=["--workers", str(workers)],
        ),
        "log": [
            f"  seed ......... {seed}",
            f"  master_port ......... {clock}",
            *(step_timers(step / 2, forward=forward) for step in range(9)),
        ],
        "state": state([3.0, 2.0, last_loss, last_loss]),
    }


def test_noise_is_hidden_and_is_no_part_of_the_fingerprint(folder):
    found = runsift.diff(folder(run()), folder(run(clock=1800.0)))
    assert not (found.numerics or found.environment or found.arguments or found.steps_ms)
    assert len(set(found.fingerprints)) == 1 and found.loss["first_difference"] is None


def test_what_changes_numerics_comes_first(folder):
    found = runsift.diff(
        folder(run()), folder(run()), folder(run(seed=2, cuda="12.1", workers=8, forward=150, last_loss=1.5))
    )
    assert found.numerics == {"cuda": ["12.4", "12.4", "12.1"], "seed": ["1", "1", "2"]}
    assert (found.arguments, found.steps_ms["forward"]) == ({"workers": ["2", "2", "8"]}, [100, 100, 150])
    assert (found.loss["first_difference"], found.loss["at_first_difference"]) == (30, [1.0, 1.0, 1.5])
    text = str(found)
    assert (
        text.index("cuda") < text.index("workers") < text.index("part at step 30") and len(set(found.fingerprints)) == 2
    )


def test_the_candidates_of_one_manifest(folder):
    candidates = {
        arm: {"profile": {"torch": "2.4.1", "nccl_version": [2, minor, 5]}} for arm, minor in (("a", 21), ("b", 27))
    }
    found = runsift.diff(folder({"selection.json": json.dumps({"prepared": "0", "candidates": candidates})}))
    assert (found.runs, found.numerics) == (["a", "b"], {"nccl": ["2.21.5", "2.27.5"]})


def test_one_run_is_not_enough(folder):
    with pytest.raises(runsift.RunsiftError, match="two runs"):
        runsift.diff(folder(run()))
