"""One first run of each program, in a process of its own, for its time and its peak memory."""

import functools
import json
import multiprocessing
import resource
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import gradcheck
import peers
import torch
from cases import ROOT

PROGRAM = ROOT / "build/gradcheck"


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def command(*arguments):
    """The whole process of a command that succeeds."""
    # GNU time starts the program afresh, so that this process's memory is not counted.
    words = ["/usr/bin/time", "-f", "%M", PROGRAM, *arguments]
    start = time.perf_counter()
    run = subprocess.run(words, check=True, capture_output=True, text=True)
    return Cost(time.perf_counter() - start, int(run.stderr.split()[-1]) / 1000)


def catalogue(case, dtype="fp32", flags=()):
    with tempfile.NamedTemporaryFile("w", suffix=".json") as spec:
        json.dump({"name": "layers", "cases": [{**case, "dtypes": [dtype], "order": 1}]}, spec)
        spec.flush()
        return command("run", spec.name, *flags)


def forked(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        return child.submit(function, *arguments).result()


def timed(method, case):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    start = time.perf_counter()
    method(functools.partial(peers.FUNCTIONS[case["op"]], case), peers.draw(case, torch.float32))
    seconds = time.perf_counter() - start
    return Cost(seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1000)


def against_itself(function, data):
    gradcheck.assert_correct(function, data, reference=function)


def after_imports(method, case):
    """A suite pays for imports once, so a function of four numbers goes first."""
    method(torch.sin, [torch.rand(4)])
    return timed(method, case)


def recipe(case):
    return forked(after_imports, peers.rerun_in_fp64, case)


def reference(case):
    return forked(after_imports, against_itself, case)


def multiply_adds_a_second(gpu, size=1024):
    """Of the emulation in fp16 and of PyTorch in fp64, by the processor time of all threads."""

    def rate(product, dtype):
        a, b = torch.randn(2, size, size).to(dtype)
        start = time.process_time()
        product(a, b)
        return size**3 / (time.process_time() - start)

    emulated = functools.partial(gradcheck.tensor_core_matmul, gpu=gpu)
    return rate(emulated, torch.float16), rate(torch.matmul, torch.float64)
