"""Times gradcheck beside PyTorch, and prints the tables of docs/speed.md.

    PYTHONPATH=build/python python tests/bench/speed.py [PART...]

It needs PyTorch, a built tree and an idle machine. The programs take turns, and every run is the
first of its process. A ratio is the median over the turns.
"""

import argparse
import json
import math
import statistics
import subprocess
import tempfile
from pathlib import Path

import peers
import runs
import torch._dynamo  # noqa: F401  PyTorch's dispatch modes import it, which each child would repeat.
from cases import LARGE, LAYERS, LOOPS, ROOT, with_batch


def table(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(row) + " |", flush=True)
    print()


def beside_the_recipe(case, turns, *programs):
    """The recipe's median seconds; then each program's, with its ratio to the recipe."""
    times = [[run(case).seconds for run in (runs.recipe, *programs)] for _ in range(turns)]
    return statistics.median(turn[0] for turn in times), [
        (statistics.median(t[i] for t in times), statistics.median(t[i] / t[0] for t in times))
        for i in range(1, len(programs) + 1)
    ]


def timing_row(case, recipe, ours):
    cells = [cell for seconds, ratio in ours for cell in (f"{seconds:.2f} s", f"{ratio:.1f}")]
    return [case["name"], f"{recipe:.3f} s", *cells]


def layers(turns):
    timings = [beside_the_recipe(c, turns, runs.catalogue, runs.reference) for c in LAYERS]
    rows = [timing_row(case, *timing) for case, timing in zip(LAYERS, timings, strict=True)]
    run, reference = (statistics.geometric_mean(t[1][i][1] for t in timings) for i in (0, 1))
    rows.append(["geometric mean", "", "", f"{run:.1f}", "", f"{reference:.1f}"])
    table(["layer", "recipe", "`gradcheck run`", "ratio", "`reference=`", "ratio"], rows)


def loops(turns):
    rows = [timing_row(case, *beside_the_recipe(case, turns, runs.reference)) for case in LOOPS]
    table(["function", "recipe", "`reference=`", "ratio"], rows)


def memory(_turns):
    rows = []
    for case in LARGE:
        with tempfile.NamedTemporaryFile(suffix=".json") as report:
            cost = runs.catalogue(case, "bf16", ["--json", report.name])
            tensors = json.loads(Path(report.name).read_text())["results"][0]["tensors"]
        inputs = sum(math.prod(spec["shape"]) for spec in case["inputs"].values())
        # The upstream gradient is an input of the backward pass.
        results = sum(t["elements"] * (1 if t["name"].startswith("grad.") else 2) for t in tensors)
        megabytes = 2 * (inputs + results) / 1e6
        peak = [f"{cost.megabytes:.0f} MB", f"{cost.megabytes / megabytes:.1f}"]
        rows.append([case["name"], f"{megabytes:.0f} MB", *peak, f"{cost.seconds:.1f} s"])
    table(["op, in bf16", "its tensors", "peak memory", "ratio", "time"], rows)


def scale(_turns):
    def growth(run, case, least):
        small, large = run(with_batch(case, least)), run(with_batch(case, 10 * least))
        return [f"{b / a:.1f}" for a, b in zip(small, large, strict=True)]

    rows = []
    for case in LAYERS:
        batch = next(iter(case["inputs"].values()))["shape"][0]
        quarter = max(1, batch // 4) / batch
        grown = [*growth(runs.catalogue, case, 1), *growth(runs.reference, case, quarter)]
        rows.append([case["name"], *grown])
    rows.append([LOOPS[0]["name"], "", "", *growth(runs.reference, LOOPS[0], 1)])
    table(["ten times the work", "`run`: time", "memory", "`reference=`: time", "memory"], rows)


def reports(_turns):
    case = {"name": "many", "op": "tanh", "dtypes": ["fp32"], "order": 1}
    cases = [{**case, "name": f"c{i}", "inputs": {"x": {"shape": [4, 8]}}} for i in range(100_000)]
    with tempfile.TemporaryDirectory() as folder:
        spec, report, page = (Path(folder, name) for name in ("spec.json", "r.json", "r.html"))
        spec.write_text(json.dumps({"cases": cases}))
        costs = {
            "`run --json --html`": runs.command("run", spec, "--json", report, "--html", page),
            "`compare`": runs.command("compare", report, report),
        }
        sizes = [f"{page.stat().st_size / 1e6:.1f} MB", ""]
    rows = [
        [name, f"{cost.seconds:.1f} s", f"{cost.megabytes:.0f} MB", size]
        for (name, cost), size in zip(costs.items(), sizes, strict=True)
    ]
    table(["100,000 cases", "time", "peak memory", "HTML"], rows)


def small(_turns):
    arguments = ["run", ROOT / "specs/required/conv.json", "--dtype", "fp64"]
    report = subprocess.check_output(
        [runs.PROGRAM, *arguments, "--json", "-"], stderr=subprocess.DEVNULL
    )
    cases = [result["spec"] for result in json.loads(report)["results"]]
    ours = runs.command(*arguments).seconds
    slow, fast = (runs.forked(peers.element_by_element, cases, mode) for mode in (False, True))
    cells = [f"{ours:.2f} s", *(f"{s:.2f} s ({s / ours:.0f} times)" for s in (slow, fast))]
    table(["`gradcheck run`", "PyTorch, default mode", "PyTorch, fast mode"], [cells])


def tensor_cores(_turns):
    rows = []
    for gpu in ("v100", "a100", "h100"):
        ours, theirs = runs.forked(runs.multiply_adds_a_second, gpu)
        rows.append([f"`{gpu}`", f"{ours / 1e6:.0f} million", f"1/{theirs / ours:.0f}"])
    table(["emulated GPU", "multiply-adds a second on a core", "of PyTorch's in fp64"], rows)


if __name__ == "__main__":
    every_part = layers, loops, memory, scale, reports, small, tensor_cores
    parts = {part.__name__: part for part in every_part}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; all by default")
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    for name in options.parts or parts:
        parts[name](options.turns)
