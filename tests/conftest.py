"""Runs the built program as a user would. GRADCHECK_PROGRAM names it; the default is build/."""

import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]

# These need more tools, so they run only when they are named.
collect_ignore = ["browser", "ci_examples", "manual", "python", "references"]


class Gradcheck:
    """The program, started in a test's own folder."""

    root = ROOT
    program = Path(os.environ.get("GRADCHECK_PROGRAM", ROOT / "build" / "gradcheck")).resolve()

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *arguments, status=0, **options):
        """Runs it, and requires the exit status unless that is None."""
        options = {"stdout": subprocess.PIPE, "cwd": self.folder, "timeout": 300, **options}
        done = subprocess.run(
            [self.program, *map(str, arguments)],
            stderr=subprocess.PIPE,
            text=True,
            check=False,
            **options,
        )
        assert status is None or done.returncode == status, f"{done.stdout}\n{done.stderr}"
        return done

    def report(self, *arguments, status=0, **options):
        """The JSON report of `gradcheck run ARGUMENTS`."""
        return json.loads(self("run", *arguments, "--json", "-", status=status, **options).stdout)

    def spec(self, *cases, name="suite", **top_level):
        """Writes the cases to NAME.json, and returns that file's name."""
        (self.folder / f"{name}.json").write_text(json.dumps({**top_level, "cases": cases}))
        return f"{name}.json"


@pytest.fixture
def gradcheck(tmp_path):
    return Gradcheck(tmp_path)
