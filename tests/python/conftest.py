"""These tests need the frameworks, and the package on the path: see scripts/suites/python.sh."""

import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
os.environ.setdefault("OMP_NUM_THREADS", "1")  # The tests themselves run in parallel.


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def run(tmp_path):
    """The results of `gradcheck run ARGUMENTS`; with status 2, what it says instead."""

    def run(*arguments, status=0):
        command = [ROOT / "build/gradcheck", "run", "--jobs=1", "--json=-", *map(str, arguments)]
        # The program must find the package by itself.
        environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
        )
        assert done.returncode == status, done.stderr
        return done.stderr if status == 2 else json.loads(done.stdout)["results"]

    return run


@pytest.fixture
def write(tmp_path):
    """Writes a file in the test's folder: text as it is, and a list of cases as a spec."""

    def write(name, content):
        text = content if isinstance(content, str) else json.dumps({"cases": content})
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write
