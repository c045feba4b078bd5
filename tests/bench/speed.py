"""Times gradcheck beside PyTorch, and prints the tables of docs/speed.md.

    python3 tests/bench/speed.py [small] [layers] [precision] [scale] [cores]

It needs PyTorch, a built tree and an idle machine. Our times are those of the whole process;
PyTorch's leave out its start and a first run. Each ratio is the median over alternating runs.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import peers

ROOT = Path(__file__).resolve().parents[2]
LAYERS = json.loads((ROOT / "tests/data/layers.json").read_text())["cases"]
PROGRAM = ROOT / "build/gradcheck"
IDLE_SECONDS = 10
# After their last task, PyTorch's OpenMP threads spin for 0.2 s on the cores that we need next.
SPIN_SECONDS = 0.25


def ours(*arguments, cores=None):
    """Seconds and peak megabytes of one passing run."""
    pin = ["taskset", "-c", ",".join(map(str, cores))] if cores else []
    # GNU time starts the program afresh, so that this process's memory is not counted.
    command = [*pin, "/usr/bin/time", "-f", "%M", PROGRAM, "run", *arguments]
    start = time.perf_counter()
    run = subprocess.run(command, check=True, capture_output=True, text=True)
    return time.perf_counter() - start, int(run.stderr.split()[-1]) / 1000


def our_layer(case, dtype, order=1, cores=None, flags=()):
    with tempfile.NamedTemporaryFile("w", suffix=".json") as spec:
        json.dump({"name": "layers", "cases": [{**case, "dtypes": [dtype], "order": order}]}, spec)
        spec.flush()
        return ours(spec.name, *flags, cores=cores)


def table(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(row) + " |", flush=True)
    print()


def warm(run):
    """The second of two runs, once the other program has left the cores."""
    time.sleep(SPIN_SECONDS)
    run()
    return run()


def medians(repeats, first, second):
    """Of each time, and of their ratio. Single ratios scatter widely on a shared host."""
    pairs = [(warm(first), warm(second)) for _ in range(3 * repeats)]
    columns = [*zip(*pairs, strict=True), [a / b for a, b in pairs]]
    return [statistics.median(column) for column in columns]


def small(repeats):
    rows = []
    for name in ("conv.json", "depthwise_conv2d.json"):
        arguments = [ROOT / "specs/required" / name, "--dtype", "fp64"]
        report = subprocess.check_output(
            [PROGRAM, "run", *arguments, "--json", "-"], stderr=subprocess.DEVNULL
        )
        cases = [result["spec"] for result in json.loads(report)["results"]]
        peers.element_by_element(cases, fast=True)
        mine, fast, _ = medians(
            repeats,
            lambda a=arguments: ours(*a)[0],
            lambda c=cases: peers.element_by_element(c, fast=True),
        )
        slow = peers.element_by_element(cases, fast=False)
        rows.append(
            [f"`{name}`", f"{mine:.2f} s", f"{slow:.1f} s", f"{slow / mine:.0f}x", f"{fast:.2f} s"]
        )
    table(["cases", "gradcheck", "PyTorch, default mode", "faster by", "PyTorch, fast mode"], rows)


def layers(repeats):
    rows, ratios = [], []
    for case in LAYERS:
        peers.rerun_in_fp64(case)
        mine, theirs, ratio = medians(
            repeats, lambda c=case: our_layer(c, "fp32")[0], lambda c=case: peers.rerun_in_fp64(c)
        )
        *_, bf16 = medians(
            repeats,
            lambda c=case: our_layer(c, "bf16")[0],
            lambda c=case: our_layer(c, "fp32")[0],
        )
        ratios.append(ratio)
        rows.append(
            [case["name"], f"{mine:.2f} s", f"{theirs:.2f} s", f"{ratio:.1f}", f"{bf16:.2f}"]
        )
    rows.append(["geometric mean", "", "", f"{statistics.geometric_mean(ratios):.1f}", ""])
    table(["layer", "gradcheck, fp32", "PyTorch's recipe", "ratio", "bf16 over fp32"], rows)


def precision(_repeats):
    settings = [("fp32", 2), ("fp64", 1), ("fp64", 2)]
    rows = [
        [case["name"], *(f"{our_layer(case, *s)[0]:.1f} s" for s in settings)] for case in LAYERS
    ]
    table(["layer", *(f"{dtype}, order {order}" for dtype, order in settings)], rows)


def elements_of(case):
    """Of the inputs and the judged results, and of attention's scores."""
    with tempfile.NamedTemporaryFile(suffix=".json") as report:
        our_layer(case, "fp32", flags=["--json", report.name])
        tensors = json.loads(Path(report.name).read_text())["results"][0]["tensors"]
    shapes = [spec["shape"] for spec in case["inputs"].values()]
    if case["op"] == "attention":
        shapes.append([*shapes[0][:3], shapes[1][2]])
    return sum(map(math.prod, shapes)) + sum(tensor["elements"] for tensor in tensors)


def ten_times_the_batch(case):
    inputs = {
        name: spec
        if name in ("w", "weight", "bias")
        else {**spec, "shape": [10 * spec["shape"][0], *spec["shape"][1:]]}
        for name, spec in case["inputs"].items()
    }
    return {**case, "inputs": inputs}


def from_idle_and_again(case):
    """Seconds after a pause, seconds straight after that run, and peak megabytes.

    A virtual machine may hand idle memory back to its host, and then pays to touch it again.
    """
    time.sleep(IDLE_SECONDS)
    first, _ = our_layer(case, "fp32")
    return first, *our_layer(case, "fp32")


def scale(repeats):
    rows = []
    for case in LAYERS:
        runs = [
            (from_idle_and_again(case), from_idle_and_again(ten_times_the_batch(case)))
            for _ in range(repeats)
        ]
        first, again, memory = (
            statistics.median(larger[i] / plain[i] for plain, larger in runs) for i in range(3)
        )
        idle, _, peak = map(statistics.median, zip(*(plain for plain, _ in runs), strict=True))
        rows.append(
            [
                case["name"],
                f"{peak:.0f} MB",
                f"{peak * 1e6 / elements_of(case):.0f}",
                f"{idle:.2f} s",
                *(f"{ratio:.1f}x" for ratio in (memory, first, again)),
            ]
        )
    at_ten = ["10x: memory", "10x: time from idle", "10x: time, run again"]
    table(["layer", "peak memory", "bytes an element", "time from idle", *at_ten], rows)


def cores(repeats):
    two = sorted(os.sched_getaffinity(0))[:2]
    runs = {
        f"`{folder}`": lambda on, folder=folder: ours(ROOT / folder, cores=on)[0]
        for folder in ("specs/required", "specs/ops")
    }
    for case in LAYERS:
        runs[case["name"]] = lambda on, c=case: our_layer(c, "fp32", cores=on)[0]
    rows = []
    for name, run in runs.items():
        ratios = [run([two[i % 2]]) / run(two) for i in range(5 * repeats)]
        low, median, high = statistics.quantiles(ratios)
        rows.append([name, f"{median:.2f}x", f"{low:.2f} to {high:.2f}"])
    table(["run", "two cores over one", "quartiles"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (small, layers, precision, scale, cores)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help="all by default")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    for name in options.parts or parts:
        parts[name](options.repeats)
