"""Each vector path that this machine has gives the verdicts of the plain one."""

import os
from pathlib import Path

import pytest

FLAGS = set(Path("/proc/cpuinfo").read_text().split())
NEEDS = {"avx2": {"avx2", "fma"}, "avx512": {"avx512f", "avx512dq"}}
OPS = ["linear", "conv2d", "attention", "layer_norm", "gelu", "cross_entropy", "max", "cumsum"]


def forced(vectors):
    return {**os.environ, "GRADCHECK_VECTORS": vectors}


def verdicts(gradcheck, vectors, *arguments, status):
    report = gradcheck.report(*arguments, status=status, env=forced(vectors))
    return {
        (result["case"], result["dtype"], tensor["name"]): (tensor["status"], tensor.get("rule"))
        for result in report["results"]
        for tensor in result["tensors"]
    }


@pytest.mark.parametrize("status", [0, 1], ids=["right kernels", "wrong numbers"])
def test_every_path_gives_the_same_verdicts(gradcheck, status):
    wrong = [gradcheck.root / "tests/data/field/wrong.json", "--device=recorded"]
    arguments = wrong if status else [f"@shipped/ops/{op}.json" for op in OPS]
    plain = verdicts(gradcheck, "plain", *arguments, status=status)
    assert len(plain) > (5 if status else 10)  # wrong.json records one tensor in each of 6 cases.
    assert {verdict for verdict, _ in plain.values()} == {"fail" if status else "pass"}
    for vectors, needs in NEEDS.items():
        if needs <= FLAGS:
            assert verdicts(gradcheck, vectors, *arguments, status=status) == plain


def test_an_unknown_path_is_refused(gradcheck):
    done = gradcheck("run", "@shipped/ops/tanh.json", status=2, env=forced("neon"))
    assert "GRADCHECK_VECTORS must be plain, avx2 or avx512, not neon" in done.stderr
