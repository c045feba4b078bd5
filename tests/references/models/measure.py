"""Prints, as Markdown, the verdicts on blocks of real models, and on a fault in each parameter.

PYTHONPATH=build/python python tests/references/models/measure.py --only llama
"""

import functools
import sys
from pathlib import Path

import transformers

sys.path[0] = str(Path(__file__).resolve().parents[1])

import sweep  # noqa: E402

from models.blocks import BLOCKS, DTYPES, not_passing  # noqa: E402

MUTANT = "fp32 mutant"


def right(block, dtype, seed, flash):
    return sweep.Verdict.of(block.check(dtype, seed, flash=flash))


def mutant(block, parameter, seed):
    result = block.check("fp32", seed, skewed=parameter)
    if result.status == "fail" and not_passing(result) != [f"grad.{parameter}"]:
        return sweep.Verdict("fail elsewhere", result.message)
    return sweep.Verdict.of(result)


def jobs(options):
    found, dtypes = [], options.dtype or DTYPES
    for block in BLOCKS:
        for dtype in dtypes:
            for backend in ("math", "flash"):
                run = functools.partial(right, block, dtype, options.seed, backend == "flash")
                found.append(sweep.Job(f"{block.name}: {backend}", dtype, run))
        for parameter in block.parameters if "fp32" in dtypes else ():
            run = functools.partial(mutant, block, parameter, options.seed)
            found.append(sweep.Job(f"{block.name}: {parameter}", MUTANT, run))
    return sweep.chosen(found, options)


def row(outcome):
    verdict = outcome.verdict
    tier = f" at `{verdict.tier}`" if verdict.tier else ""
    return f"{outcome.job.name.split(':')[0]}: {verdict.status}{tier}"


def report(outcomes):
    """Returns whether every block passes and every mutant fails."""
    unexpected = [
        o for o in outcomes if o.verdict.status != ("fail" if o.job.column == MUTANT else "pass")
    ]
    sweep.print_table("checks", outcomes, row)
    sweep.print_list("Unexpected", unexpected)
    sweep.print_time(outcomes)
    return not unexpected


if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    options = sweep.parser(__doc__, DTYPES).parse_args()
    sys.exit(0 if report(sweep.run(jobs(options), options)) else 1)
