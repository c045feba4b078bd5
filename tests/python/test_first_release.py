"""A Python program of the first release works unchanged."""

import runpy
from pathlib import Path

PROGRAM = runpy.run_path(str(Path(__file__).parents[1] / "data/v1/program.py"))
globals().update({name: test for name, test in PROGRAM.items() if name.startswith("test_")})
