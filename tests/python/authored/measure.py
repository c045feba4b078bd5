"""Prints, as Markdown, how many of the faulty kernels fail and how many of the right ones pass.

PYTHONPATH=build/python python tests/python/authored/measure.py --seeds 3
"""

import argparse
import collections
import re
import sys
from pathlib import Path

sys.path[0] = str(Path(__file__).resolve().parents[1])

from authored import KERNELS  # noqa: E402
from authored.kernel import DTYPES  # noqa: E402

# By whether the kernel is faulty, and its status.
OUTCOMES = {
    (True, "fail"): "faulty, caught",
    (True, "pass"): "faulty, missed",
    (True, "inconclusive"): "faulty, inconclusive",
    (False, "pass"): "right, passed",
    (False, "fail"): "right, false alarm",
    (False, "inconclusive"): "right, inconclusive",
}
WANTED = (OUTCOMES[True, "fail"], OUTCOMES[False, "pass"])


def arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=1, help="draws of each kernel's data")
    parser.add_argument("--only", default="", metavar="PATTERN", help="a regex to find in names")
    parser.add_argument("--half", type=int, choices=(0, 1), help="one half of the kernels")
    return parser.parse_args()


def measure(kernels, seeds):
    """For each outcome, the kernel's name, dtype, seed and message of each check that had it."""
    found = collections.defaultdict(list)
    for kernel in kernels:
        for dtype in kernel.dtypes:
            for seed in range(seeds):
                result = kernel.check(dtype, seed)
                outcome = OUTCOMES.get((kernel.twin is not None, result.status), result.status)
                found[outcome].append((kernel.name, dtype, seed, result.message))
    return found


def report(found):
    outcomes = list(dict.fromkeys([*OUTCOMES.values(), *found]))
    print("| checks |", " | ".join(DTYPES), "| all |")
    print("| --- " * (len(DTYPES) + 2) + "|")
    for outcome in outcomes:
        counts = collections.Counter(dtype for _, dtype, _, _ in found[outcome])
        cells = [outcome, *(counts[dtype] for dtype in DTYPES), counts.total()]
        print("|", " | ".join(map(str, cells)), "|")
    for outcome in outcomes:
        if found[outcome] and outcome not in WANTED:
            print(f"\n{outcome.capitalize()}:\n")
            for name, dtype, seed, message in found[outcome]:
                print(f"- `{name}`, {dtype}, seed {seed}" + (f": {message}" if message else ""))


if __name__ == "__main__":
    options = arguments()
    chosen = [k for k in KERNELS if re.search(options.only, k.name)]
    report(measure([k for k in chosen if options.half in (None, k.half)], options.seeds))
