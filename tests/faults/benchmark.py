"""Prints the tables of docs/faults.md. The part `peers` needs PyTorch."""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import zoo
from zoo import CORRECT, DTYPES, FAULTS, Fault, Json

#: For each check: its dtype, and whether the kernel failed it.
Verdicts = list[tuple[str, bool]]

EXPLORE_SECONDS = 60
CASES_FOR_FAULTY = 2000
CASES_FOR_CORRECT = 300


def table(*rows: Sequence[object]) -> None:
    for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]]:
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def share(flags: Iterable[bool]) -> str:
    found = list(flags)
    return f"{sum(found)} of {len(found)} ({100 * sum(found) / max(len(found), 1):.1f}%)"


def by_dtype(label: str, verdicts: Verdicts) -> list[str]:
    columns = [[failed for of, failed in verdicts if of == dtype] for dtype in DTYPES]
    cells = [f"{sum(column)}/{len(column)}" if column else "n/a" for column in columns]
    return [label, *cells, share(failed for _, failed in verdicts)]


def listed(heading: str, names: Iterable[str]) -> None:
    print(f"{heading}: {', '.join(names) or 'none'}\n", flush=True)


def diagnosis_table(failures: list[tuple[Fault, list[Json]]]) -> None:
    found = [(fault, zoo.diagnoses(results)) for fault, results in failures]
    table(
        ["diagnosis", ""],
        ["given, of the faults caught", share(bool(kinds) for _, kinds in found)],
        ["right, of those given", share(kinds <= f.true_diagnoses for f, kinds in found if kinds)],
    )
    wrong = {f"{f.name} ({kind})" for f, kinds in found for kind in kinds - f.true_diagnoses}
    listed("Wrong diagnoses", sorted(wrong))


def peer_verdicts(orders: dict[str, int]) -> dict[str, tuple[Verdicts, Verdicts]]:
    sys.path.insert(0, str(zoo.PROGRAM.parent / "python"))
    import peers

    found: dict[str, tuple[Verdicts, Verdicts]] = {peer: ([], []) for peer in peers.PEERS}
    for fault in FAULTS:
        rows = list(peers.verdicts(fault.name, {fault.name}, orders[zoo.op_of(fault.name)]))
        for i, peer in enumerate(peers.PEERS):
            for dtype in fault.dtypes:
                if flags := [row[i] for of, row in rows if of == dtype and row[i] is not None]:
                    found[peer][0].append((dtype, any(flags)))
    for kernel in CORRECT:
        cases = {case["name"] for case in zoo.CASES if zoo.takes(kernel, case)}
        for dtype, row in peers.verdicts(kernel, cases, orders[zoo.op_of(kernel)]):
            for peer, failed in zip(peers.PEERS, row, strict=True):
                if failed is not None:
                    found[peer][1].append((dtype, failed))
    return found


def on_triggers(pool: ThreadPoolExecutor, with_peers: bool) -> None:
    runs = zip(FAULTS, pool.map(zoo.run_fault, FAULTS), strict=True)
    checks = [(f, dtype, zoo.failed(results, dtype)) for f, results in runs for dtype in f.dtypes]
    correct = [r for results in pool.map(zoo.run_correct, CORRECT) for r in results]
    correct = [result for result in correct if result["status"] != "unsupported"]
    verdicts = {
        "`gradcheck run`": (
            [(dtype, bool(failures)) for _, dtype, failures in checks],
            [(result["dtype"], result["status"] in zoo.FAILING) for result in correct],
        )
    }
    if with_peers:
        orders: dict[str, int] = {}
        for result in correct:
            ran = [t["order"] for t in result["tensors"] if t["status"] != "unsupported"]
            orders[result["op"]] = max([orders.get(result["op"], 0), *ran])
        verdicts |= peer_verdicts(orders)
    for i, heading in enumerate(["faults caught", "false alarms"]):
        table(
            [heading, *DTYPES, "all"], *(by_dtype(name, both[i]) for name, both in verdicts.items())
        )
    listed("Missed", (f"{f.name} in {dtype}" for f, dtype, failures in checks if not failures))
    print(
        "Inconclusive on correct kernels:",
        share(r["status"] == "inconclusive" for r in correct),
        "\n",
    )
    diagnosis_table([(fault, failures) for fault, _, failures in checks if failures])


def explore(kernel: str, *limits: object) -> tuple[list[Json], float]:
    """The failures, and the seconds that the command took."""
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--fail-fast", "--jobs", 1, "--out", folder, "--json", "-"]
        done = zoo.gradcheck(kernel, "explore", zoo.op_of(kernel), *limits, *flags)
    results = json.loads(done.stdout)["results"]
    failures = [result for result in results if result["status"] in zoo.FAILING]
    seconds = time.monotonic() - start
    print(f"{kernel} ({seconds:.1f} s):", *(r["message"] for r in failures), file=sys.stderr)
    return failures, seconds


def from_names(pool: ThreadPoolExecutor) -> None:
    limits = ["--count", CASES_FOR_FAULTY, "--time", EXPLORE_SECONDS]
    runs = list(pool.map(lambda fault: explore(fault.name, *limits), FAULTS))
    found = [bool(failures) and seconds <= EXPLORE_SECONDS for failures, seconds in runs]
    alarms = list(
        pool.map(lambda name: bool(explore(name, "--count", CASES_FOR_CORRECT)[0]), CORRECT)
    )
    seconds = [took for (_, took), hit in zip(runs, found, strict=True) if hit]
    table(
        ["`gradcheck explore OP`", ""],
        ["faulty kernels found", share(found)],
        [
            "seconds to find and shrink: median, most",
            f"{statistics.median(seconds):.1f}, {max(seconds):.0f}",
        ],
        ["correct kernels failed", share(alarms)],
    )
    listed("Not found", (fault.name for fault, hit in zip(FAULTS, found, strict=True) if not hit))
    listed(
        "Failed though correct", (name for name, hit in zip(CORRECT, alarms, strict=True) if hit)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--skip", action="append", default=[], choices=["run", "peers", "explore"])
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    print(f"{len(FAULTS)} faulty kernels, {len(CORRECT)} correct ones\n")
    with ThreadPoolExecutor(arguments.jobs) as pool:
        if "run" not in arguments.skip:
            on_triggers(pool, with_peers="peers" not in arguments.skip)
        if "explore" not in arguments.skip:
            from_names(pool)


if __name__ == "__main__":
    main()
