"""A sweep outlives its checks. It forks, so this runs it in a process that has no threads."""

import subprocess
import sys
from pathlib import Path

SWEEP = """
import argparse, os, time
from sweep import Job, Verdict, run

right = lambda: Verdict("pass")
checks = [lambda: 1 / 0, right, lambda: os._exit(3), right, lambda: time.sleep(600), right]
jobs = [Job("check", "fp32", check) for check in checks]
print(*(o.verdict.status for o in run(jobs, argparse.Namespace(timeout=3, verbose=False))))
"""


def test_an_exception_a_crash_and_a_hang_each_cost_one_check():
    command = [sys.executable, "-c", SWEEP]
    printed = subprocess.check_output(command, cwd=Path(__file__).parent, text=True)
    assert printed.split() == ["exception", "pass", "crash", "pass", "timeout", "pass"]
