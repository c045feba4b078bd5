"""Triton's kernels on an emulated GPU. See scripts/suites/references.sh for what they need."""

import os

os.environ.setdefault("OMP_NUM_THREADS", "1")  # The tests themselves run in parallel.

import gradcheck  # noqa: E402
import pytest  # noqa: E402
import torch  # noqa: E402


@pytest.fixture(autouse=True)
def h100():
    """Every module has defined its kernels by now, which a user's may have too."""
    gradcheck.emulate_triton("h100")
    torch.manual_seed(0)
