"""The zoo's kernels, and gradcheck's verdicts on them."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
PROGRAM = Path(os.environ.get("GRADCHECK_PROGRAM", HERE.parents[1] / "build/gradcheck")).resolve()
PLUGIN = PROGRAM.parent / "tests/faults/zoo.so"
TRIGGERS = HERE / "faulty.json"
MIXED_TRIGGERS = HERE / "mixed.json"
DTYPES = ["fp64", "fp32", "fp16", "bf16"]
FAILING = ("fail", "crash")

Json = dict[str, Any]


@dataclass(frozen=True)
class Fault:
    name: str
    kind: int
    dtypes: list[str]
    true_diagnoses: set[str]


def tagged(case: Json, prefix: str) -> list[str]:
    return [tag.removeprefix(prefix) for tag in case["tags"] if tag.startswith(prefix)]


def op_of(kernel: str) -> str:
    return kernel.split(".")[0]


CASES: list[Json] = json.loads(TRIGGERS.read_text())["cases"]
MIXED_CASES: list[Json] = json.loads(MIXED_TRIGGERS.read_text())["cases"]
FAULTS = [
    Fault(c["name"], int(tagged(c, "kind:")[0]), c.get("dtypes", DTYPES), set(tagged(c, "shows:")))
    for c in CASES
]
CORRECT = sorted({f"{case['op']}.plain" for case in CASES}) + [
    line.split()[0]
    for line in (HERE / "correct.txt").read_text().splitlines()
    if not line.startswith("#")
]


def takes(kernel: str, case: Json) -> bool:
    additive_mask = "mask" in case["inputs"] and case["name"].endswith("masked_row")
    return case["op"] == op_of(kernel) and not (kernel == "attention.flash" and additive_mask)


def gradcheck(kernel: str, *arguments: object) -> subprocess.CompletedProcess[str]:
    """Runs a command with the kernel as its device."""
    done = subprocess.run(
        [PROGRAM, *map(str, arguments), "--device", PLUGIN],
        env={**os.environ, "GRADCHECK_ZOO": kernel},
        capture_output=True,
        text=True,
        check=False,
    )
    inconclusive = "well enough for a verdict" in done.stdout + done.stderr
    if done.returncode not in (0, 1) and not inconclusive:
        raise RuntimeError(f"{kernel}: {done.stderr}")
    return done


def run(kernel: str, *arguments: object) -> list[Json]:
    report = json.loads(gradcheck(kernel, "run", *arguments, "--jobs", 1, "--json", "-").stdout)
    return list(report["results"])


def run_fault(fault: Fault, *arguments: object) -> list[Json]:
    """On the case that triggers it."""
    own = f"faulty/{fault.name}"
    return run(fault.name, TRIGGERS, "--filter", own, "--filter", own + "[*", *arguments)


def run_correct(kernel: str, *arguments: object) -> list[Json]:
    """On the cases that trigger the faults of its op."""
    return run(kernel, TRIGGERS, "--filter", f"faulty/{op_of(kernel)}.*", *arguments)


def failed(results: list[Json], dtype: str) -> list[Json]:
    return [r for r in results if r["dtype"] == dtype and r["status"] in FAILING]


def diagnoses(results: list[Json]) -> set[str]:
    tensors = [tensor for result in results for tensor in result["tensors"]]
    return {finding["kind"] for tensor in tensors for finding in tensor.get("diagnosis", [])}
