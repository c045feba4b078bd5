"""The manual's pages, and the fenced blocks in them."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^ *(```+|~~~+)(.*?)\n(.*?)^ *\1$", re.M | re.S)

# Commands that begin so are only parsed and have their flags and files checked, for this reason.
NOT_RUN = {
    "scripts/test": "it is what runs these tests",
    "micromamba": "it downloads packages, and builds everything again",
    "meson": "it would change the build under test; tests/install installs that",
    "pip install": "tests/python/test_package.py does it, in new environments",
    "gdb": "it is interactive",
    "python tests/faults/benchmark.py": "it takes minutes",
    "PYTHONPATH=build/python python tests/python/authored/measure.py": "it takes minutes",
    "PYTHONPATH=build/python python tests/bench/speed.py": "it takes minutes",
    "build/tests/test_reports --no-skip": "it takes minutes",
}


@dataclass
class Block:
    language: str
    file: str | None  # From a fence such as ```c mine.c: the name that the reader saves it under.
    text: str

    def commands(self):
        """Each command, with the output that is shown for it."""
        text = self.text.replace("\\\n", "")
        if self.language == "sh":
            return [(line, "") for line in text.splitlines() if line]
        if self.language == "console":
            assert text.startswith("$ "), text
            return [part.split("\n", 1) for part in re.split(r"^\$ ", text, flags=re.M)[1:]]
        return []


def blocks(page):
    for _, label, text in FENCE.findall(page.read_text()):
        language, _, file = label.partition(" ")
        yield Block(language, file or None, text)


def prose(page):
    return FENCE.sub("", page.read_text())


def is_run(command):
    return not command.startswith(tuple(NOT_RUN))
