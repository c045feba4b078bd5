"""Runs many checks so that no one of them can end the sweep, and reports them as Markdown."""

import argparse
import collections
import dataclasses
import multiprocessing
import re
import time
import warnings
from collections.abc import Callable

SEVERITY = ("crash", "fail", "inconclusive", "unsupported", "pass")
TIERS = ("strict", "saved", "eager", "split")


@dataclasses.dataclass(frozen=True)
class Verdict:
    status: str
    message: str = ""
    tier: str | None = None  # The loosest that any tensor needed.

    @classmethod
    def of(cls, *results):
        """The worst of these results of `gradcheck.check`."""
        worst = min(results, key=lambda result: SEVERITY.index(result.status))
        needed = {getattr(t, "tier_needed", None) for result in results for t in result.tensors}
        tier = next((tier for tier in reversed(TIERS) if tier in needed), None)
        return cls(worst.status, worst.message, tier)


@dataclasses.dataclass(frozen=True)
class Job:
    name: str
    column: str
    run: Callable[[], Verdict]


@dataclasses.dataclass(frozen=True)
class Outcome:
    job: Job
    verdict: Verdict
    seconds: float

    def __str__(self):
        message = " ".join(self.verdict.message.split())[:400]
        head = f"`{self.job.name}`, {self.job.column}, {self.seconds:.1f} s: {self.verdict.status}"
        return f"{head}: {message}" if message else head


def shard(text):
    index, count = map(int, text.split("/"))
    if not 1 <= index <= count:
        raise ValueError(text)
    return slice(index - 1, None, count)


def parser(description, dtypes):
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    add = parser.add_argument
    add("--only", default="", metavar="PATTERN", help="a regex to find in names")
    add("--dtype", action="append", choices=dtypes, help="may be repeated; the default is all")
    add("--shard", type=shard, default="1/1", metavar="I/N", help="the Ith of N parts, from 1")
    add("--seed", type=int, default=0, help="picks the data and the upstream gradients")
    add("--timeout", type=float, default=300, metavar="SECONDS", help="for one check")
    add("--verbose", action="store_true", help="print each check as it ends")
    return parser


def chosen(cases, options):
    found = [case for case in cases if re.search(options.only, case.name)]
    if not found:
        raise SystemExit(f"No name matches {options.only!r}")
    return found[options.shard]


def serve(jobs, pipe):
    warnings.simplefilter("ignore")
    for job in jobs:
        try:
            pipe.send(job.run())
        except Exception as error:
            pipe.send(Verdict("exception", f"{type(error).__name__}: {error}"))


def until_death(jobs, timeout):
    """Outcomes from one worker, up to the job in which it dies or hangs."""
    # Forking is safe, and saves the imports: this process runs no kernel, so it has no thread pool.
    ours, theirs = multiprocessing.Pipe(duplex=False)
    worker = multiprocessing.get_context("fork").Process(target=serve, args=(jobs, theirs))
    worker.start()
    theirs.close()
    try:
        for job in jobs:
            start = time.monotonic()
            if not ours.poll(timeout):
                yield Outcome(job, Verdict("timeout"), timeout)
                return
            try:
                verdict = ours.recv()
            except EOFError:
                worker.join()
                verdict = Verdict("crash", f"the process ended with status {worker.exitcode}")
                yield Outcome(job, verdict, time.monotonic() - start)
                return
            yield Outcome(job, verdict, time.monotonic() - start)
    finally:
        worker.kill()
        worker.join()


def run(jobs, options):
    outcomes = []
    while len(outcomes) < len(jobs):
        for outcome in until_death(jobs[len(outcomes) :], options.timeout):
            outcomes.append(outcome)
            if options.verbose:
                print(outcome, flush=True)
    return outcomes


def print_table(title, outcomes, row_of):
    """Counts the outcomes by `row_of(outcome)` and by column."""
    counts = collections.Counter((row_of(outcome), outcome.job.column) for outcome in outcomes)
    columns = list(dict.fromkeys(outcome.job.column for outcome in outcomes))
    print("|", " | ".join([title, *columns, "all"]), "|")
    print("| --- " * (len(columns) + 2) + "|")
    for row in sorted({row for row, _ in counts}):
        cells = [counts[row, column] for column in columns]
        print("|", " | ".join(map(str, [row, *cells, sum(cells)])), "|")
    print()


def print_list(title, items):
    if items:
        print(f"{title}:\n", *(f"- {item}" for item in items), "", sep="\n")


def print_time(outcomes):
    if outcomes:
        slowest = max(outcomes, key=lambda outcome: outcome.seconds)
        print(
            f"{len(outcomes)} checks in {sum(outcome.seconds for outcome in outcomes):.0f} s; the "
            f"slowest, `{slowest.job.name}` in {slowest.job.column}, took {slowest.seconds:.1f} s."
        )
