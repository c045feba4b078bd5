"""Prints, as Markdown, what gradcheck and its peers say of the right and the faulty kernels.

PYTHONPATH=build/python python tests/references/fused/measure.py --set held_out --seeds 3
"""

import argparse
import dataclasses
import re
import sys
from pathlib import Path

sys.path[0] = str(Path(__file__).resolve().parents[1])

from fused import SETS  # noqa: E402
from fused.kernel import DTYPES  # noqa: E402
from fused.peers import PEERS  # noqa: E402
from fused.truth import side_by_side  # noqa: E402


@dataclasses.dataclass(frozen=True)
class Verdict:
    case: str
    faulty: bool
    status: str
    message: str = ""

    @property
    def outcome(self):
        """A crash, an exception or an unsupported check decides nothing, so it is inconclusive."""
        if self.status == "fail":
            return "caught" if self.faulty else "false alarms"
        if self.status == "pass":
            return "missed" if self.faulty else "passed"
        return "inconclusive"


def arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=1, help="draws of each kernel's data")
    parser.add_argument("--only", default="", metavar="PATTERN", help="a regex to find in names")
    parser.add_argument("--set", choices=SETS, default="developed", help="default: %(default)s")
    parser.add_argument("--dtype", choices=DTYPES, help="one working dtype")
    parser.add_argument("--diagnoses", action="store_true", help="list the caught faults too")
    parser.add_argument("--peers-only", action="store_true", help="leave gradcheck out")
    parser.add_argument("--verbose", action="store_true", help="print each check as it ends")
    return parser.parse_args()


def ask_gradcheck(kernel, dtype, seed):
    """The status, and the message with the diagnoses that it lacks."""
    try:
        result = kernel.check(dtype, seed)
    except Exception as error:  # One check must not cost the whole table.
        return "raised", f"raised {error!r}"
    findings = dict.fromkeys(text for tensor in result.tensors for text in tensor.diagnosis)
    texts = [result.message, *(text for text in findings if text not in result.message)]
    return result.status, "; ".join(filter(None, texts))


def measure(checks, with_gradcheck, verbose):
    """For each method, its verdict on each check."""
    found = {method: [] for method in (["gradcheck"] if with_gradcheck else []) + list(PEERS)}
    for kernel, dtype, seed in checks:
        case, faulty = f"`{kernel.name}`, {dtype}, seed {seed}", kernel.twin is not None
        if with_gradcheck:
            found["gradcheck"].append(Verdict(case, faulty, *ask_gradcheck(kernel, dtype, seed)))
        tensors = side_by_side(kernel, dtype, seed)
        for method, accepts in PEERS.items():
            status = "pass" if all(map(accepts, tensors)) else "fail"
            found[method].append(Verdict(case, faulty, status))
        if verbose:
            outcomes = (f"{method} {verdicts[-1].outcome}" for method, verdicts in found.items())
            print(f"{case}:", ", ".join(outcomes), flush=True)
    return found


def share(outcome, verdicts):
    count = sum(verdict.outcome == outcome for verdict in verdicts)
    return f"{count} of {len(verdicts)}" + (f" ({count / len(verdicts):.1%})" if verdicts else "")


def print_table(found):
    print("| method | caught | false alarms | inconclusive |")
    print("| --- | --- | --- | --- |")
    for method, verdicts in found.items():
        caught = share("caught", [verdict for verdict in verdicts if verdict.faulty])
        alarms = share("false alarms", [verdict for verdict in verdicts if not verdict.faulty])
        print(f"| {method} | {caught} | {alarms} | {share('inconclusive', verdicts)} |")


def print_list(outcome, verdicts):
    listed = [verdict for verdict in verdicts if verdict.outcome == outcome]
    if listed:
        print(f"\n{outcome.capitalize()}:\n")
    for verdict in listed:
        print(f"- {verdict.case}" + (f": {verdict.message}" if verdict.message else ""))


def main(options):
    checks = [
        (kernel, dtype, seed)
        for kernel in SETS[options.set]
        if re.search(options.only, kernel.name)
        for dtype in kernel.dtypes
        if options.dtype in (None, dtype)
        for seed in range(options.seeds)
    ]
    if not checks:
        sys.exit("No kernel fits these options.")
    found = measure(checks, with_gradcheck=not options.peers_only, verbose=options.verbose)
    print_table(found)
    for outcome in ["missed", "false alarms", "inconclusive"] + ["caught"] * options.diagnoses:
        print_list(outcome, found.get("gradcheck", []))


if __name__ == "__main__":
    main(arguments())
