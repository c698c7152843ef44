import os
import subprocess
import sys

import pytest
import runsift
from lines import write


@pytest.fixture
def folder(tmp_path):
    """Writes `{name: lines}`, or the lines of one file, into a new folder."""
    made = []

    def make(files):
        made.append(tmp_path / f"run{len(made)}")
        for name, lines in (files if isinstance(files, dict) else {"train.log": files}).items():
            write(made[-1] / name, lines)
        return made[-1]

    return make


@pytest.fixture
def read(folder):
    return lambda files, **options: runsift.read(folder(files), **options)


@pytest.fixture
def check(folder):
    return lambda files, **options: runsift.check(folder(files), **options)


@pytest.fixture
def command():
    def run(*arguments, env=None, **options):
        arguments = [sys.executable, "-m", "runsift", *map(str, arguments)]
        return subprocess.run(
            arguments, capture_output=True, text=True, env=os.environ | (env or {}), timeout=120, **options
        )

    return run
