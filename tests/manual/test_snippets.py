"""Follows each page of the manual as a reader would, block by block, in a stand-in checkout.

What a `console` block shows must be printed, where a line of `...` stands for any lines. A command
must succeed, unless it is shown finding a fault or its comment is `# exit status 1`, or another.
"""

import json
import os
import re
import shlex
import shutil
import subprocess

import pytest
from manual import PAGES, ROOT, blocks, is_run


class Reader:
    def __init__(self, folder):
        self.folder = folder
        for name in ["build", "examples", "include", "scripts", "tests"]:
            (folder / name).symlink_to(ROOT / name)
        # Many commands run all of specs/, which only the suite `seeds` has the time for.
        shutil.copytree(ROOT / "specs/required", folder / "specs/required")
        self.unused_files = set()

    def shell(self, command, status=0):
        done = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", command],
            cwd=self.folder,
            env={**os.environ, "PATH": f"{ROOT / 'build'}:{os.environ['PATH']}"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == status, f"{command}\n{done.stdout}"
        return done.stdout

    def follow(self, block):
        if block.file:
            (self.folder / block.file).write_text(block.text)
            self.unused_files.add(block.file)
        elif block.language in ("sh", "console"):
            for command, shown in block.commands():
                if is_run(command):
                    self.type(command, shown)
        else:
            runners = {"python": self.python, "json": self.json, "c": self.c, "cpp": self.cpp}
            assert block.language in runners, f"nothing runs this block:\n{block.text}"
            runners[block.language](block.text)

    def type(self, command, shown):
        self.unused_files -= set(shlex.split(command, comments=True))
        stated = re.search(r"# exit status (\d)$", command)
        shows_fault = re.search("FAIL|MISSED|diagnosis", shown) is not None
        printed = self.shell(command, int(stated[1] if stated else shows_fault))
        parts = map(re.escape, re.split(r"^\.\.\.\n", shown, flags=re.M))
        assert re.search(".*".join(parts), printed, re.S), f"{command}\nprinted:\n{printed}"

    def python(self, text):
        (self.folder / "snippet.py").write_text(text)
        self.shell("python3 snippet.py")

    def json(self, text):
        """A policy, a spec or one case."""
        value = json.loads(text)
        is_policy = value.get("kind") == "policy"
        whole = is_policy or "cases" in value
        (self.folder / "snippet.json").write_text(text if whole else f'{{"cases": [{text}]}}')
        policy = "@shipped/ops/linear.json --policy" if is_policy else ""
        self.shell(f"gradcheck run {policy} snippet.json")

    def c(self, text):
        """Fields of a plug-in's description."""
        example = (ROOT / "examples/plugin/my_device.c").read_text()
        head, tail = example.split('.policy = "strict",')
        (self.folder / "snippet.c").write_text(head + text + tail)
        self.shell("cc -shared -fPIC -Werror -I include snippet.c -o snippet.so -lm")
        self.shell("gradcheck run examples/plugin/my_cases.json --device ./snippet.so")

    def cpp(self, text):
        """Something that registers itself. An op is then explored."""
        (self.folder / "snippet.cpp").write_text(text)
        includes = f"-I include -I '{ROOT}' -I '{ROOT}/src'"
        self.shell(f"c++ -std=c++20 -shared -fPIC {includes} snippet.cpp -o snippet.so")
        op = re.search(r'\.name = "(\w+)"', text)
        arguments = f"explore {op[1]} --count 50" if op else "ops"
        self.shell(f"LD_PRELOAD='build/libgradcheck.so ./snippet.so' gradcheck {arguments}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path):
    reader = Reader(tmp_path)
    for block in blocks(page):
        reader.follow(block)
    assert reader.unused_files == set()
