"""The pytest plug-in. Most runs use spec tests, which need no framework and start quickly."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import gradcheck
import pytest
import torch

CHECKS = """
import gradcheck, pytest, torch

X = torch.linspace(-2, 2, 8)

@pytest.mark.parametrize("name", ["tanh", "sin"])
def test_two(name):
    gradcheck.assert_correct(getattr(torch, name), X, op=name)
    gradcheck.assert_correct(torch.exp, X, op="exp", name=f"beside {name}")
    gradcheck.explore(torch.exp, X, op="exp", count=2)

@pytest.mark.xfail(reason="known")
def test_expected():
    gradcheck.assert_correct(torch.sin, X, op="tanh")

@pytest.mark.gradcheck_ignore
def test_negative():
    assert not gradcheck.check(torch.sin, X, op="tanh").ok

def test_unasserted():
    gradcheck.check(torch.sin, X, op="tanh")
"""
SPECS = """
from gradcheck.testing import spec_tests
test_spec = spec_tests("cases.json", dtypes=["fp32"], order=1)
"""


@pytest.fixture
def run_pytest(tmp_path):
    def run_pytest(*flags, status=0):
        command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *flags]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run_pytest


def statuses(file):
    return [(one["case"], one["status"]) for one in json.loads(file.read_text())["results"]]


def test_one_report_under_xdist(run_pytest, write, tmp_path):
    write("test_mine.py", CHECKS)
    flags = [f"--gradcheck-{kind}=all.{kind}" for kind in ("json", "html", "junit")]
    printed = run_pytest("-n1", *flags, status=1)
    assert "4 passed, 1 xfailed" in printed
    assert "1 fail, 1 xfail, 6 pass\nFAILED: 1 of 8 results fails" in printed
    assert statuses(tmp_path / "all.json") == [
        ("test_mine.py::test_expected#1", "xfail"),
        ("test_mine.py::test_two[sin]#1", "pass"),
        ("beside sin", "pass"),
        ("test_mine.py::test_two[sin]#3", "pass"),
        ("test_mine.py::test_two[tanh]#1", "pass"),
        ("beside tanh", "pass"),
        ("test_mine.py::test_two[tanh]#3", "pass"),
        ("test_mine.py::test_unasserted#1", "fail"),
    ]
    assert len(ElementTree.parse(tmp_path / "all.junit").findall(".//testcase")) == 8
    assert "beside tanh" in (tmp_path / "all.html").read_text()


def test_the_gate(run_pytest, write, tmp_path):
    def cases(*ops):
        write("cases.json", [{"name": op, "op": op, "inputs": {"x": {"shape": [8]}}} for op in ops])

    write("test_mine.py", SPECS)
    cases("tanh", "exp")
    assert "PASSED: all 2 results pass" in run_pytest("--gradcheck-json=main.json")
    baseline = (tmp_path / "main.json").read_text()
    gate = "--gradcheck-baseline=main.json", "--gradcheck-json=main.json"
    assert "main.json is kept" in run_pytest(*gate, "-k", "tanh", "-n2")
    cases("tanh")
    assert "was pass, now removed" in run_pytest(*gate, status=1)
    assert (tmp_path / "main.json").read_text() == baseline
    cases("tanh", "exp", "sin")
    run_pytest(*gate)
    assert len(statuses(tmp_path / "main.json")) == 3


def test_a_run_with_no_check_has_no_verdict(run_pytest, write):
    write("test_mine.py", "def test_nothing(): pass")
    assert "NO VERDICT" in run_pytest("--gradcheck-json=all.json", status=2)


@pytest.mark.parametrize(
    ("flags", "text"),
    [
        (["--gradcheck-baseline=absent.json"], "absent.json"),
        (["--gradcheck-html=absent/all.html"], "cannot write"),
        (["--gradcheck-json=all", "--gradcheck-html=all"], "name one file"),
    ],
)
def test_bad_flags_stop_the_run_before_it_starts(run_pytest, flags, text):
    assert text in run_pytest(*flags, status=4)


def test_a_name_changes_only_the_id(request):
    x = torch.linspace(-2, 2, 8)
    usual, named = (gradcheck.check(torch.tanh, x, op="tanh", name=one) for one in (None, "mine"))
    assert (usual.name, named.name) == (f"{request.node.nodeid}#1", "mine")
    assert usual.tensors == named.tensors
