"""A check that would not fit is refused, since it runs in the caller's own process."""

import subprocess
import sys

import gradcheck
import pytest
import torch

WIDE_INSIDE = """
import resource, gradcheck, torch

def plain(x):
    return (x[:, None] * x).sum(1)

x = torch.rand(6000)
gradcheck.assert_correct(plain, x[:8], reference=plain, order=0)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 250_000_000, resource.RLIM_INFINITY))
gradcheck.check(lambda x: x * x.sum(), x, reference=plain, order=0)
"""


@pytest.mark.parametrize(
    "how", [{"op": "tanh"}, {"reference": torch.tanh}], ids=["op", "reference"]
)
def test_a_huge_input_is_refused_before_it_is_copied(how):
    x = torch.zeros(1).expand(2**20, 2**20)
    with pytest.raises(gradcheck.Error, match=r"the input \w+ alone takes about 4.92e\+04 GiB"):
        gradcheck.check(torch.tanh, x, **how)


def test_a_reference_whose_replay_would_not_fit_is_refused():
    done = subprocess.run([sys.executable, "-c", WIDE_INSIDE], capture_output=True, text=True)
    assert "the next run of the reference in fp64 takes about 0.268 GiB" in done.stderr
