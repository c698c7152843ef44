import json
import math
import os
import pty
import signal
import subprocess
import sys

import pytest
import runsift
from lines import ECC, found, metadata, progress, state, step_timers, traceback, write

KEY = "0123456789abcdef0123456789abcdef01234567"
SLOW = [step_timers(step / 2) for step in range(9)]


def test_the_verdict_comes_first_then_evidence_and_advice(command, folder):
    logs = folder([*progress([1, 2]), *traceback(ECC, 3)])
    done = command("check", logs)
    lines = done.stdout.splitlines()
    assert (done.returncode, done.stderr, lines[0]) == (1, "", "FAILED: gpu-fault, rank 3")
    assert f"{logs}/train.log:6  {ECC}" in done.stdout and "Next: " in done.stdout and len(lines) < 24


def test_json_is_strict_and_is_what_the_function_returns(command, folder):
    logs = folder({"state": state([math.nan, math.inf]), "log": SLOW})
    report = json.loads(command("check", logs, "--format", "json").stdout, parse_constant=pytest.fail)
    assert report == runsift.check(logs).to_dict() and report["schema"] == 1
    assert {"outcome", "cause", "steps", "environment", "findings", "not_checked"} < report.keys()


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ([], 0),
        (["--fail-on", "warning"], 1),
        (["--fail-on", "warning", "--ignore", "bottleneck"], 0),
        (["--ignore", "nonsense"], 2),
    ],
)
def test_exit_status(command, folder, options, status):
    assert command("check", folder(SLOW), *options).returncode == status


@pytest.mark.parametrize("name", ["check", "export", "report", "diff"])
@pytest.mark.parametrize("files", [None, {"notes": ["hello"]}, {"empty": ""}])
def test_input_that_cannot_be_judged_gets_one_line_and_status_2(command, folder, tmp_path, name, files):
    path = folder(files) if files else tmp_path / "missing"
    done = command(name, path, *{"check": [], "diff": [path]}.get(name, ["-o", tmp_path / "out"]))
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1) and str(path) in done.stderr
    assert not (tmp_path / "out").is_file() and not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize(("text", "cause"), [("", "is empty"), ("hello\n", "--pattern"), ('{"a" 1}', "invalid JSON")])
def test_a_refusal_names_its_cause(command, folder, text, cause):
    assert cause in command("check", folder({"file": text})).stderr


def test_standard_input_and_patterns(command):
    done = command("check", "-", "--pattern", r"(?P<step>\d+) => (?P<loss>\S+)", input="1 => 2.5\n2 => nan\n")
    assert done.returncode == 1 and "-:2" in done.stdout


def test_every_rule_is_checked_or_says_why_not(check):
    report = check({"meta": metadata()})
    assert [rule["rule"] for rule in report.not_checked] == [
        rule for rule in runsift.checks.RULES if rule not in ("restart", "unreadable-input")
    ]


def test_secrets_reach_no_output(command, folder, tmp_path):
    def run(key):
        args = ["--hf_token", key, f"--api-key={key}"]
        lines = [f"  wandb_api_key ............ {key}", *traceback(f"OSError: WANDB_API_KEY={key} was refused", 0)]
        return folder({"log": lines, "meta": metadata(args=args, git={"remote": f"https://{key}:x@example.org/r"})})

    logs, out = run(KEY), tmp_path / "out"
    commands = [
        ["check"],
        ["check", "--format", "json"],
        ["diff", run(KEY[::-1])],
        ["report", "-o", out / "r.html"],
        ["export", "-o", out, "--format", "csv"],
    ]
    texts = [command(name, logs, *rest).stdout for name, *rest in commands] + [
        path.read_text() for path in out.iterdir()
    ]
    assert sum("redacted" in text for text in texts) == 6 and not any(KEY[:12] in text for text in texts)


def test_a_log_cannot_drive_the_terminal(command, folder):
    done = command("check", folder({"a\x1b]0;x\x07.log": traceback("KeyError: \x07\x08\x9b2J\u202e", 0)}))
    assert "KeyError" in done.stdout and not set(done.stdout) & set("\x1b\x07\x08\x9b\u202e")


@pytest.mark.parametrize(
    "env", [{"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}, {"TZ": "Asia/Kolkata"}]
)
def test_locale_and_time_zone_change_nothing(command, folder, env):
    logs = folder({"日志/log": [*SLOW, *traceback("KeyError: 'é'", 0)]})
    assert (
        command("check", logs, "--format", "json", env=env).stdout == command("check", logs, "--format", "json").stdout
    )
    assert command("check", logs, env=env).stdout.startswith("FAILED")


def test_its_own_output_in_a_log_is_not_a_record(check):
    quoted = str(check([*progress([1, 2]), *traceback(ECC, 3)])).splitlines()
    report = check([*progress(range(5, 9)), *quoted])
    assert report.outcome == "incomplete" and not found(report, "restart")


@pytest.mark.parametrize(("env", "coloured"), [({"NO_COLOR": ""}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_only_on_a_willing_terminal(folder, env, coloured):
    ours, theirs = pty.openpty()
    subprocess.run(
        [sys.executable, "-m", "runsift", "check", folder(SLOW)], stdout=theirs, env=os.environ | env, check=True
    )
    assert (b"\x1b[" in os.read(ours, 4096)) == coloured


def test_a_closed_pipe_is_no_error_message(folder):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [sys.executable, "-m", "runsift", "check", folder(SLOW)], stdout=writer, stderr=subprocess.PIPE
    )
    assert done.stderr == b""


def test_ctrl_c_stops_a_parse(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    process = subprocess.Popen(
        [sys.executable, "-m", "runsift", "check", pipe],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    # Opening returns once the core has opened the other end.
    with pipe.open("w"):
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130 and b"Traceback" not in process.stderr.read()


def test_help_loads_nothing_heavy():
    script = "import sys, runsift.cli; print({'numpy', 'pyarrow', 'rich', 'plotly'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_demo(command, tmp_path):
    done = command("demo", "-o", tmp_path)
    assert done.returncode == 0 and done.stdout.startswith("FAILED: gpu-fault, rank 137 on gpu-17")
    assert [(finding.rule, finding.ranks) for finding in runsift.demo().findings] == [
        ("first-failure", [137]),
        ("restart", ()),
        ("straggler", [42]),
    ]
    assert (tmp_path / "report.html").exists() and command("demo", "-o", tmp_path).returncode == 0
    write(tmp_path / "logs/gpu-00.log", ["mine"])
    assert command("demo", "-o", tmp_path).returncode == 2


def test_seal_and_verify(command, folder, tmp_path):
    weights, seal = folder({"weights": b"123"}), tmp_path / "seal.json"
    sick, sound = (
        folder({"state": state([math.nan])}),
        folder({"state": state([2.0]), "meta": metadata(email="a@example.org")}),
    )
    assert command("seal", weights, "-o", seal, "--run", sick).returncode == 1 and not seal.exists()
    assert command("seal", weights, "-o", seal, "--run", sick, "--force").returncode == 0
    assert command("seal", weights, "-o", seal, "--run", sound).returncode == 0
    assert (
        runsift.check(sound).fingerprint in seal.read_text()
        and "example.org" not in seal.read_text()
        and str(tmp_path) not in seal.read_text()
    )
    assert command("verify", seal, "--root", weights).returncode == 0
    write(weights / "weights", b"124")
    done = command("verify", seal, "--root", weights)
    assert done.returncode == 1 and "weights" in done.stdout


def test_a_run_and_a_report_show_as_tables_in_a_notebook(read):
    run = read({"<b>.log": traceback("KeyError: 1", 0)})
    page = runsift.check(run)._repr_html_()
    assert "<table" in run._repr_html_() and "&lt;b&gt;.log" in page and "KeyError was raised" in page
