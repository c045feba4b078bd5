"""Tests for a machine with an NVIDIA GPU, which `scripts/test gpu` sets up and runs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "tests/references"))
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def pytest_addoption(parser):
    text = "required: fail without one; emulated: rehearse these tests on a CPU"
    parser.addoption("--gpu", choices=["required", "emulated"], help=text)


@pytest.fixture(scope="session", autouse=True)
def place(request):
    import gradcheck
    import torch

    wanted = request.config.getoption("gpu", None)
    if wanted == "emulated":
        gradcheck.emulate_triton("h100", autotune=0)
        return "cpu"
    if not torch.cuda.is_available():
        (pytest.fail if wanted else pytest.skip)("PyTorch sees no GPU")
    return "cuda"


@pytest.fixture
def cuda(place):
    """For a test that cannot be rehearsed."""
    if place != "cuda":
        pytest.skip("it needs a real GPU")


@pytest.fixture(scope="session")
def gpu(place):
    """The name of its policy."""
    import torch
    from gradcheck._frameworks.torch_framework import FRAMEWORK

    return FRAMEWORK.policy_of(torch.device(place)) or "h100"


@pytest.fixture
def emulated(gpu):
    """The same name, if there is an emulation of it."""
    from gradcheck._triton import CAPABILITIES

    if gpu not in CAPABILITIES:
        pytest.skip("this GPU has no emulation")
    return gpu


@pytest.fixture
def run():
    """The results of `gradcheck run ARGUMENTS`."""

    def run(*arguments):
        command = [ROOT / "build/gradcheck", "run", "--jobs=4", "--json=-", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode in (0, 1), done.stderr
        return json.loads(done.stdout)["results"]

    return run
