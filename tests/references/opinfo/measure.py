"""Prints, as Markdown, how many OpInfo entries pass against themselves, and how many mutants fail.

PYTHONPATH=build/python python tests/references/opinfo/measure.py --only linalg
"""

import collections
import functools
import sys
from pathlib import Path

sys.path[0] = str(Path(__file__).resolve().parents[1])

import sweep  # noqa: E402

from opinfo.entries import DTYPES, ENTRIES, EXPLANATIONS, LEFT_OUT, WANTED  # noqa: E402


def jobs(options):
    return [
        sweep.Job(entry.name, column, functools.partial(entry.verdict, column, options.seed))
        for entry in sweep.chosen(ENTRIES.values(), options)
        for column in entry.columns
        if column.split()[0] in (options.dtype or DTYPES)
    ]


def is_left_out(outcome):
    return outcome.verdict.status.startswith(LEFT_OUT)


def explanation(outcome):
    return EXPLANATIONS.get(outcome.job.name, {}).get(outcome.job.column)


def print_shares(checked):
    for column, wanted in WANTED.items():
        statuses = [o.verdict.status for o in checked if o.job.column == column]
        if statuses:
            count, total = statuses.count(wanted), len(statuses)
            print(f"- {column}: {count} of {total} {wanted} ({count / total:.1%})")
    print()


def print_left_out(outcomes):
    names = collections.defaultdict(dict)
    for outcome in filter(is_left_out, outcomes):
        names[outcome.verdict.status.removeprefix(f"{LEFT_OUT}: ")][f"`{outcome.job.name}`"] = None
    sweep.print_list("Left out", [f"{why}: {', '.join(them)}" for why, them in names.items()])


def report(outcomes):
    """Returns whether every verdict is the wanted one or is explained, and nothing else is."""
    checked = [outcome for outcome in outcomes if not is_left_out(outcome)]
    off = [o for o in checked if o.verdict.status != WANTED[o.job.column]]
    explained = [o for o in off if o.verdict.status == ENTRIES[o.job.name].status(o.job.column)]
    unexplained = [o for o in off if not explanation(o)]
    stale = [o for o in outcomes if explanation(o) and o not in explained]
    stale += [
        f"`{name}`, {column}: there is no such check"
        for name, columns in EXPLANATIONS.items()
        for column in columns
        if name not in ENTRIES or column not in ENTRIES[name].columns
    ]
    sweep.print_table("entries", outcomes, lambda outcome: outcome.verdict.status)
    print_shares(checked)
    print_left_out(outcomes)
    reasons = [f"`{o.job.name}`, {o.job.column}: {explanation(o)['reason']}" for o in explained]
    sweep.print_list("Explained", reasons)
    sweep.print_list("Unexplained", unexplained)
    sweep.print_list("Stale in explanations.json", stale)
    sweep.print_time(outcomes)
    return not unexplained and not stale


if __name__ == "__main__":
    options = sweep.parser(__doc__, DTYPES).parse_args()
    sys.exit(0 if report(sweep.run(jobs(options), options)) else 1)
