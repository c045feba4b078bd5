"""Faults of kernels whose tensors differ in dtype."""

import json

import pytest
import zoo

pytestmark = pytest.mark.parametrize("case", zoo.MIXED_CASES, ids=lambda case: case["name"])


def run(kernel, case):
    return zoo.run(kernel, zoo.MIXED_TRIGGERS, "--filter", f"mixed/{case['name']}")


def test_the_plain_kernel_passes(case):
    assert [result["status"] for result in run(f"{case['op']}.plain", case)] == ["pass", "pass"]


def test_the_fault_is_caught(case):
    assert [result["status"] for result in run(case["name"], case)] == ["fail", "fail"]


def test_the_fault_is_named(case):
    for result in run(case["name"], case):
        assert zoo.diagnoses([result]) >= set(zoo.tagged(case, "shows:"))


def test_explore_finds_the_fault_and_saves_each_dtype(case, tmp_path):
    spec = tmp_path / "one.json"
    spec.write_text(json.dumps({"cases": [{**case, "dtypes": ["bf16"]}]}))
    flags = "--fail-fast", "--count=200", "--jobs=1", "--out", tmp_path / "out"
    zoo.gradcheck(case["name"], "explore", spec, *flags)
    (saved,) = (tmp_path / "out").rglob("*.json")
    (shrunk,) = json.loads(saved.read_text())["cases"]
    assert shrunk.get("output_dtypes") == case.get("output_dtypes")
    for name, tensor in shrunk["inputs"].items():
        assert tensor.get("dtype") == case["inputs"][name].get("dtype")
    assert [result["status"] for result in zoo.run(case["name"], saved)] == ["fail"]
