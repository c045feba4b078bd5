"""Prints, as Markdown, the verdicts on the kernels of Liger, fla and Pallas.

PYTHONPATH=build/python python tests/references/libraries/measure.py --only liger
"""

import functools
import sys
from pathlib import Path

import gradcheck
import torch

sys.path[0] = str(Path(__file__).resolve().parents[1])

import sweep  # noqa: E402

from libraries import CASES  # noqa: E402
from libraries.case import DTYPES  # noqa: E402

BY_NAME = {case.name: case for case in CASES}


def by_checker(case, dtype, seed):
    return sweep.Verdict.of(case.check(dtype, seed))


def directly(case, dtype, seed):
    """Holds the cases themselves to account: a right kernel is within a few roundings."""
    roundings = torch.tensor(case.errors(dtype, seed)).max() / torch.finfo(DTYPES[dtype]).eps
    most = 2 if dtype != "fp32" else 2**15 if case.uses_tf32 else 32  # TF32 lacks 13 bits.
    status = "pass" if roundings < most else "fail"
    return sweep.Verdict(status, f"off by {roundings:.1f} epsilons of the largest element")


def jobs(options):
    judge = directly if options.direct else by_checker
    return [
        sweep.Job(case.name, dtype, functools.partial(judge, case, dtype, options.seed))
        for case in sweep.chosen(CASES, options)
        for dtype in case.dtypes
        if dtype in (options.dtype or DTYPES)
    ]


def row(outcome):
    library, verdict = outcome.job.name.split(".")[0], outcome.verdict
    if verdict.status != BY_NAME[outcome.job.name].status(outcome.job.column):
        return f"{library}: {verdict.status}, unexpected"
    if verdict.status != "pass":
        return f"{library}: {verdict.status}, as expected"
    return f"{library}: pass" + (f" at `{verdict.tier}`" if verdict.tier else "")


def report(outcomes):
    """Returns whether every verdict is the expected one."""
    expected, unexpected = [], []
    for outcome in outcomes:
        case, dtype = BY_NAME[outcome.job.name], outcome.job.column
        if outcome.verdict.status != case.status(dtype):
            unexpected.append(f"{outcome} (expected: {case.status(dtype)})")
        elif dtype in case.expected:
            expected.append(f"{outcome} (because {case.expected[dtype][1]})")
    sweep.print_table("checks", outcomes, row)
    sweep.print_list("Expected not to pass", expected)
    sweep.print_list("Unexpected", unexpected)
    sweep.print_time(outcomes)
    return not unexpected


if __name__ == "__main__":
    parser = sweep.parser(__doc__, DTYPES)
    parser.add_argument("--direct", action="store_true", help="compare without the checker")
    options = parser.parse_args()
    gradcheck.emulate_triton("h100")
    sys.exit(0 if report(sweep.run(jobs(options), options)) else 1)
