"""The emulations of tensor cores and of Triton, against the hardware."""

import subprocess
import sys
from pathlib import Path

import gradcheck
import instructions
import numpy as np
import pytest
import torch

RECORDINGS = Path(__file__).resolve().parents[2] / "build/recordings"
FORMATS = {**instructions.HALVES, "tf32": torch.float32, **instructions.FP8}


def test_tritons_instructions_have_the_emulations_bits(place, emulated, tmp_path):
    subprocess.run([sys.executable, instructions.__file__, emulated, tmp_path / "a.pt"], check=True)
    wanted = torch.load(tmp_path / "a.pt")
    differing = {
        name: int((~torch.isclose(got, wanted[name], rtol=0, atol=0, equal_nan=True)).sum())
        for name, got in instructions.results(emulated, place).items()
    }
    assert differing == dict.fromkeys(wanted, 0)


@pytest.mark.parametrize("name", FORMATS)
def test_tensor_cores_have_the_emulations_bits(place, emulated, name):
    """It leaves a recording that scripts/replay_tensor_cores.py can read."""
    if f"dot in {name}" not in dict(instructions.launches(emulated)):
        pytest.skip("Triton does not reach such tensor cores on this GPU")
    torch.manual_seed(0)
    size = instructions.SIZE
    a, b = (torch.randn(2, size, size) * torch.randn(2, size, size).exp2()).to(FORMATS[name])
    # Triton adds c to an H100's fp8 product afterwards.
    c = torch.randn(size, size) * (name not in instructions.FP8)
    d = torch.empty(size, size, device=place)
    instructions.product[(1,)](a.to(place), b.to(place), c.to(place), d, "tf32")
    rows, columns = a.float().repeat_interleave(size, 0), b.float().T.repeat(size, 1)
    table = torch.cat([rows, columns, c.reshape(-1, 1), d.cpu().reshape(-1, 1)], 1)
    if place == "cuda":
        RECORDINGS.mkdir(exist_ok=True)
        np.save(RECORDINGS / f"{emulated}_{name}.npy", table.numpy())
    assert torch.equal(d.cpu(), gradcheck.tensor_core_matmul(a, b, c, gpu=emulated))


@pytest.mark.usefixtures("cuda")
@pytest.mark.parametrize("terms", [64, 4096, 16384])
@pytest.mark.parametrize("name", ["fp16", "bf16", "tf32"])
def test_cublas_passes_on_positive_data_under_its_gpus_policy(monkeypatch, name, terms):
    matmul = torch.backends.cuda.matmul
    monkeypatch.setattr(matmul, "allow_tf32", True)
    monkeypatch.setattr(matmul, "allow_fp16_reduced_precision_reduction", False)
    monkeypatch.setattr(matmul, "allow_bf16_reduced_precision_reduction", False)
    shapes = (32, terms), (terms, 32)
    inputs = [torch.rand(shape, device="cuda").to(FORMATS[name]) for shape in shapes]
    policy = "tf32" if name == "tf32" else None
    gradcheck.assert_correct(torch.matmul, inputs, op="matmul", policy=policy)
