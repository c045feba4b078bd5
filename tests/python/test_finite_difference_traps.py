"""Right functions that finite differences misunderstand, and wrong ones that look like them."""

import gradcheck
import pytest
import torch
from faulty import skewed


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("dtype", "word"), [(torch.float64, "is symmetric"), (torch.complex128, "is Hermitian")]
)
def test_a_symmetric_input(dtype, word):
    a = torch.randn(2, 4, 4, dtype=dtype)
    matrix = a @ a.mH + torch.eye(4)
    result = gradcheck.check(torch.linalg.cholesky, matrix)
    assert result.status == "fail"
    assert word in str(result)
    assert gradcheck.check(lambda x: torch.linalg.cholesky((x + x.mH) / 2), matrix).ok
    wrong = gradcheck.check(lambda x: torch.linalg.cholesky(skewed(x, 1.01)), matrix)
    assert wrong.status == "fail"
    assert word not in str(wrong)


def test_a_straight_through_estimator():
    def rounded(x):
        return x + (x.round() - x).detach()

    x = torch.randn(12)
    result = gradcheck.check(rounded, x)
    assert result.status == "fail"
    assert "straight-through" in str(result)
    assert gradcheck.check(rounded, x, reference=rounded).ok


def test_fp32_inside_fp64():
    def narrow(x, factor=1):
        h = skewed(x, factor).float()
        return (h * h.square().mean(-1, keepdim=True).rsqrt()).double()

    x = torch.randn(7, 32, dtype=torch.float64)
    result = gradcheck.check(narrow, x)
    assert not result.ok
    assert "fp32" in str(result)
    assert gradcheck.check(narrow, x, dtype="fp32").ok
    wrong = gradcheck.check(narrow, x, kwargs={"factor": 1.01}, dtype="fp32")
    assert wrong.status == "fail"
