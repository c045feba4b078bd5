"""An op of a file of kernels, with the reference that the file gives it."""

import json
import subprocess

import gradcheck
import pytest
import torch

KERNELS = """
import torch
import gradcheck

device = gradcheck.TorchDevice("mine")


def plain(x, weight, *, cap=2.0):
    return (cap * (x.float() / cap).tanh() * weight).sum(-1).to(x.dtype)


@device.op("capped_dot", dtypes=["fp32", "bf16"], order=1, reference=plain)
def capped_dot(x, weight, *, cap=2.0):
    kept = %s
    terms = (cap * (2 * torch.sigmoid(2 * x.double() / cap) - 1) * weight)[..., :kept]
    return terms.sum(-1).to(x.dtype)
"""
RIGHT, SKIPS_TAIL = KERNELS % "None", KERNELS % "max(x.shape[-1] // 8 * 8, 8)"


def case(width, **more):
    inputs = {"x": {"shape": [12, width]}, "weight": {"shape": [width]}}
    return {"name": f"w{width}", "op": "capped_dot", "order": 1, "inputs": inputs, **more}


@pytest.fixture
def command(root, tmp_path):
    def command(*arguments, status):
        line = [root / "build/gradcheck", *map(str, arguments), "--jobs=1"]
        done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return command


def test_specs_shards_and_the_gate(run, write, command, tmp_path):
    spec = write("s.json", [case(16), case(21, attrs={"cap": 3.0})])
    flags = "--device", write("mine.py", RIGHT), "--dtype=fp32", "--dtype=bf16"
    shards = [run(spec, *flags, f"--shard={n}/2") for n in (1, 2)]
    results = [result for shard in shards for result in shard]
    assert [result["status"] for result in results] == ["pass"] * 4
    tensors = [tensor for result in results for tensor in result["tensors"]]
    assert {tensor["oracle"] for tensor in tensors} == {"shadow"}
    assert [tensor.get("tier_needed") for tensor in tensors].count("strict") == 6

    command("run", spec, *flags, "--json=main.json", status=0)
    write("mine.py", SKIPS_TAIL)
    text = command("run", spec, *flags, "--baseline=main.json", status=1)
    assert "2 newly failing" in text and "past a multiple of 16 were skipped" in text


def test_explore_shrinks_a_failure_that_then_replays(run, write, command, tmp_path):
    flags = "--device", write("mine.py", SKIPS_TAIL)
    command("explore", write("s.json", [case(16)]), *flags, "--dtype=fp32", "--count=20", status=1)
    saved = sorted((tmp_path / "gradcheck-failures").glob("*.json"))
    assert json.loads(saved[0].read_text())["cases"][0]["inputs"]["weight"]["shape"] == [9]
    assert [it["status"] for it in run(saved[0], *flags, status=1)] == ["fail"]
    write("mine.py", RIGHT)
    assert [it["status"] for it in run(saved[0], *flags)] == ["pass"]


def test_mutate_plants_faults_in_the_reference(write, command):
    spec, kernels = write("s.json", [case(16)]), write("mine.py", RIGHT)
    text = command(
        "mutate", spec, "--device", kernels, "--dtype=fp32", "--order=0", "--json=-", status=1
    )
    faults = json.JSONDecoder().raw_decode(text)[0]["faults"]
    missed = {fault["kind"] for fault in faults if fault["caught_by"] is None}
    assert "tail_skipped" in missed and "constant_factor" in {it["kind"] for it in faults} - missed
    write("mine.py", RIGHT.replace(", reference=plain", ""))
    assert "reference=" in command("mutate", spec, "--device", kernels, status=2)


def test_a_check_saves_a_spec_that_replays_with_the_reference(run, write, tmp_path):
    kernels = {}
    exec(SKIPS_TAIL, kernels)
    inputs = torch.randn(4, 11), torch.randn(11)
    result = gradcheck.check(kernels["capped_dot"], inputs, reference=kernels["plain"])
    result.save_spec(tmp_path / "saved.json")
    (replayed,) = run("saved.json", "--device", write("mine.py", SKIPS_TAIL), status=1)
    assert replayed["tensors"][0]["worst"]["want"] == result["y"].worst.want


def test_the_catalogue_keeps_its_own_truth():
    with pytest.raises(ValueError, match="the catalogue is the truth for 'tanh'"):
        gradcheck.TorchDevice("mine").op("tanh", reference=torch.tanh)
