"""A check runs in the caller's own process, so it keeps to its memory or is refused."""

import gc
import json
import re
import subprocess
import sys
import weakref
from pathlib import Path

import gradcheck
import pytest
import torch
import torch.nn.functional as F

REFUSAL = r"(this check|a check against this reference) takes about [\d.]+ GiB of memory, and"


def large_check(*words):
    script = Path(__file__).with_name("large_check.py")
    return json.loads(subprocess.check_output([sys.executable, script, *words]))


@pytest.mark.parametrize(
    "how", [{"op": "tanh"}, {"reference": torch.tanh}], ids=["op", "reference"]
)
def test_a_huge_input_is_refused_before_it_is_copied(how):
    x = torch.zeros(1).expand(2**20, 2**20)
    with pytest.raises(gradcheck.Error, match=r"the input \w+ alone takes about 4.92e\+04 GiB"):
        gradcheck.check(torch.tanh, x, **how)


@pytest.mark.parametrize("function", ["wide_inside", "convolution", "attention", "spectral"])
def test_a_reference_is_refused_before_it_runs_in_fp64_or_else_fits(function):
    *refused, admitted = large_check("tightly", function)
    assert refused
    for attempt in refused:
        assert re.match(REFUSAL, attempt["said"])
        assert attempt["runs"] == 0
    assert admitted["said"].startswith("PASS")


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_failure_is_reported_and_explained_without_room_for_a_second_recording(dtype):
    said = large_check("tightly", "gelu", "1.25", dtype)[-1]["said"]
    assert said.startswith("FAIL")
    assert "diagnosis: every element is 1.25" in said


def test_a_loop_does_not_hold_the_square_of_its_length():
    # Each step's gradient is as large as x, so together they are 330 MB in fp64.
    outcome = large_check("freely", "loop")
    assert outcome["said"].startswith("PASS")
    assert outcome["peak"] < 120e6


def test_a_large_convolution_takes_four_shadows_and_gives_its_memory_back():
    outcome = large_check("freely", "convolution")
    assert outcome["said"].startswith("PASS")
    assert outcome["runs"] == 1 + 4
    assert outcome["left"] < outcome["peak"] / 3


def test_a_few_unlucky_elements_take_eight_shadows():
    outcome = large_check("freely", "gelu")
    assert outcome["said"].startswith("PASS")
    assert outcome["runs"] in (1 + 4, 1 + 8)


def test_one_wrong_element_among_many_is_not_put_down_to_luck():
    torch.manual_seed(0)
    x, factor = torch.rand(256, 512) + 1, torch.ones(256, 512)
    factor[100, 200] += 2e-5
    result = gradcheck.check(lambda x: F.gelu(x) * factor, x, reference=F.gelu)
    assert [(one.status, one.failed) for one in result.tensors] == [("fail", 1)] * 2
    assert result["y"].worst.index == (100, 200)


def test_a_finished_check_leaves_nothing_of_the_callers_to_the_collector():
    def kernel(x):
        return x.tanh()

    alive = weakref.ref(kernel)
    gc.disable()
    try:
        gradcheck.assert_correct(kernel, torch.rand(64), reference=torch.tanh)
        del kernel
        assert alive() is None
    finally:
        gc.enable()
