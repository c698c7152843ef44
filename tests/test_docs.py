"""The manual's examples run, and its reference matches the code. As a script, this rewrites docs/rules.md."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import runsift
from lines import progress, traceback, write
from runsift.checks import RULES
from runsift.checks.first_failure import ADVICE
from runsift.run import TABLES

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


def blocks(page, languages):
    return re.findall(rf"^```({languages})\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def rules_page():
    sections = "".join(f"\n## {rule}\n\n{runsift.explain(rule)}\n" for rule in RULES)
    return f"# Rules\n\n`runsift explain RULE` prints the same text, which is the rule's docstring.\n{sections}"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    runsift.demo(folder := tmp_path_factory.mktemp("demo"))
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh|python")], ids=lambda page: page.name)
def test_examples_run(page, demo, tmp_path):
    shutil.copytree(demo, tmp_path / "demo")
    for language, code in blocks(page, "sh|python"):
        # Status 1 is a finding. Anything that goes wrong writes to stderr.
        command = ["bash", "-c", code] if language == "sh" else [sys.executable, "-c", code]
        done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PATH": PATH}, capture_output=True, text=True)
        assert done.stderr == "" and done.stdout and done.returncode in (0, 1), code


def test_the_readme_shows_real_output(command, demo):
    [(_, shown)] = blocks(ROOT / "README.md", "text")
    assert command("check", demo / "logs").stdout.replace(str(demo), "demo").startswith(shown)


@pytest.mark.parametrize(
    ("last_lines", "is_cancelled"), [(["Training complete"], False), (traceback("KeyError: 1", 0), True)]
)
def test_the_sbatch_lines_cancel_only_a_broken_job(tmp_path, last_lines, is_cancelled):
    [(_, script)] = blocks(ROOT / "docs/fleet.md", "bash")
    write(tmp_path / "output", [*progress([1, 2]), *last_lines])
    slurm = 'SLURM_JOB_ID=7; mkdir logs; srun() { cp output "${2#--output=}"; }; scancel() { touch "cancelled-$1"; }\n'
    script = script.replace("runsift watch", "runsift watch --interval 0.05")
    subprocess.run(
        ["bash", "-c", slurm + script], cwd=tmp_path, env=os.environ | {"PATH": PATH}, check=True, timeout=60
    )
    assert (tmp_path / "cancelled-7").exists() == is_cancelled


def test_the_rules_page_is_the_rules_docstrings():
    assert all(len(runsift.explain(rule)) > 200 for rule in RULES)
    assert (ROOT / "docs/rules.md").read_text() == rules_page()


def test_every_column_field_and_cause_is_documented(demo):
    run = runsift.read(demo / "logs")
    columns = {
        column
        for table in (*(getattr(run, name) for name in TABLES), runsift.steps(run))
        for column in table.column_names
    }
    report = runsift.check(run).to_dict()
    for page, names in (
        ("tables", columns),
        ("commands", {*report, *report["steps"], *report["findings"][0], *ADVICE}),
    ):
        assert names <= set(re.findall(r"`([\w-]+)`", (ROOT / f"docs/{page}.md").read_text()))


def test_links_lead_somewhere():
    links = [page.parent / link for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert links and [link for link in links if not link.exists()] == []


if __name__ == "__main__":
    (ROOT / "docs/rules.md").write_text(rules_page())
