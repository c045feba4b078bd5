"""One check in a process of its own: `large_check.py tightly|freely FUNCTION [FACTOR [DTYPE]]`."""

import json
import os
import resource
import sys

# Each further thread would count against `ulimit -v`.
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

import gradcheck  # noqa: E402
import torch  # noqa: E402
import torch.nn.functional as F  # noqa: E402
from gradcheck._reference.replay import Replayer  # noqa: E402


def wide_inside(x):
    return (x[:, None] * x).sum(1)


def spectral(x):
    return torch.fft.irfft(torch.fft.rfft(x) * torch.fft.rfft(x.flip(1)))


def loop(x):
    return torch.stack([x[t].sin() for t in range(len(x))])


FUNCTIONS = {
    "wide_inside": (wide_inside, [[3000]]),
    "convolution": (F.conv3d, [[4, 16, 12, 28, 28], [4, 16, 3, 3, 3]]),
    "attention": (F.scaled_dot_product_attention, [[1, 2, 1024, 16]] * 3),
    "spectral": (spectral, [[256, 1024]]),
    "loop": (loop, [[800, 64]]),
    "gelu": (F.gelu, [[1024, 1024]]),
}


def status_bytes(key):
    with open("/proc/self/status") as lines:
        return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(key))


def attempt(kernel, inputs, reference):
    """What one check says, how often it ran the reference in fp64, and the memory it gained."""
    runs, run = [], Replayer.run
    Replayer.run = lambda *args, **kwargs: runs.append(1) or run(*args, **kwargs)
    before = status_bytes("VmRSS")
    try:
        said = str(gradcheck.check(kernel, inputs, reference=reference))
    except gradcheck.Error as error:
        said = str(error)
    Replayer.run = run
    peak, left = (status_bytes(key) - before for key in ("VmHWM", "VmRSS"))
    return {"said": said, "runs": len(runs), "peak": peak, "left": left}


def tightly(*check):
    """With ever more room, until it is not refused."""
    room, attempts = 180e6, []
    while not attempts or "GiB" in attempts[-1]["said"]:
        resource.setrlimit(resource.RLIMIT_AS, (status_bytes("VmSize") + int(room), -1))
        attempts.append(attempt(*check))
        room *= 1.1
    return attempts


def main(how, name, factor="1", dtype="float32"):
    function, shapes = FUNCTIONS[name]
    torch.manual_seed(0)
    attempt(function, [torch.randn([min(n, 4) for n in shape]) for shape in shapes], function)
    inputs = [torch.randn(shape).to(getattr(torch, dtype)) for shape in shapes]
    check = (lambda *tensors: function(*tensors) * float(factor), inputs, function)
    print(json.dumps({"tightly": tightly, "freely": attempt}[how](*check)))


if __name__ == "__main__":
    main(*sys.argv[1:])
