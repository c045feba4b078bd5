"""Emptied cases at the gate, what becomes of a baseline, and runs with no verdict."""

import json
import os
import xml.etree.ElementTree as ET

import numpy as np
import pytest
from small_cases import recorded, refused, tanh, wrong


def wide(shape=(32, 32), x=None, **keys):
    return tanh(inputs={"x": {"shape": shape, **(x or {})}}, **{"dtypes": ["fp32"], **keys})


def gated(gradcheck, before, after, *flags, status):
    gradcheck("run", gradcheck.spec(before), "--json=old.json")
    spec = gradcheck.spec(after)
    return gradcheck("run", spec, "--baseline=old.json", *flags, status=status).stdout


@pytest.mark.parametrize(
    ("after", "tensor"),
    [
        (wide([0]), "y"),
        (wide([32, 0]), "grad.x"),
        (wide([1, 32]), "grad.x"),
        (wide(grad_outputs={"y": {"constant": 0}}), "grad.x"),
        (wide(grad_outputs={"y": {"constant": 1e-41}}), "grad.x"),
        (wide(directions={"x": {"constant": 0}}), "jvp.y"),
        (wide(x={"constant": 0}), "grad2.x"),
        (wide(x={"constant": "nan"}), "grad.x"),
        (wide(x={"uniform": [20, 30]}), "grad.x"),
        (wide(x={"uniform": [5, 6]}), "grad.x"),
    ],
)
def test_an_emptied_or_blunted_case_is_no_longer_checked(gradcheck, after, tensor):
    gated(gradcheck, wide(), after, "--json=new.json", status=1)
    changes = json.loads((gradcheck.folder / "new.json").read_text())["baseline"]["changes"]
    (lost,) = [change for change in changes if change["kind"] == "lost"]
    assert tensor in lost["message"]
    assert "no longer checked" in gradcheck("compare", "old.json", "new.json", status=1).stdout


def test_a_file_that_became_zeros_is_no_longer_checked(gradcheck):
    spec = gradcheck.spec(wide(grad_outputs={"y": {"file": "gy.npy"}}))
    np.save(gradcheck.folder / "gy.npy", np.random.default_rng(0).standard_normal((32, 32)))
    gradcheck("run", spec, "--json=old.json")
    gradcheck("run", spec, "--baseline=old.json", "--seed=1")
    np.save(gradcheck.folder / "gy.npy", np.zeros((32, 32)))
    assert "no longer checked" in gradcheck("run", spec, "--baseline=old.json", status=1).stdout


def row_sums(shape, order):
    return {**wide(shape, order=order), "op": "sum", "attrs": {"axis": [1]}}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (wide(), wide(seed=5)),
        (wide(), wide([16, 16])),
        (wide(), wide([7, 150])),
        (wide(), wide(x={"normal": [0, 1]})),
        (wide([0]), wide([0, 3])),
        (row_sums([256, 4], 0), row_sums([4, 256], 0)),
        (row_sums([256, 4], 1), row_sums([4, 256], 1)),
    ],
)
def test_an_honest_change_of_a_case_loses_nothing(gradcheck, before, after):
    assert "PASSED" in gated(gradcheck, before, after, status=0)


def test_the_luck_of_a_seed_loses_nothing(gradcheck):
    spec = gradcheck.spec(*({**wide([1]), "name": str(i), "op": "relu"} for i in range(8)))
    old = gradcheck.report(spec)
    (gradcheck.folder / "old.json").write_text(json.dumps(old))
    new = gradcheck.report(spec, "--seed=1", "--baseline=old.json")
    zero = [[it["tensors"][0]["sensitivity"] is None for it in r["results"]] for r in (old, new)]
    assert (False, True) in zip(*zero, strict=True)
    assert new["baseline"]["changes"] == []


@pytest.fixture
def baseline(gradcheck):
    gradcheck("run", gradcheck.spec(tanh(), recorded("c")), "--json=main.json")
    (gradcheck.folder / "soft.json").symlink_to("main.json")
    os.link(gradcheck.folder / "main.json", gradcheck.folder / "hard.json")
    return gradcheck.folder / "main.json"


@pytest.mark.parametrize(
    ("cases", "flags", "status"),
    [
        ([tanh()], "", 1),
        ([tanh(), wrong("c")], "", 1),
        ([wrong("c"), tanh()], "--fail-fast", 1),
        ([tanh(), recorded("c")], "--filter=*/c", 0),
        ([tanh(), recorded("c")], "--order=1", 0),
        ([tanh(), recorded("c")], "--shard=1/1", 0),
    ],
)
@pytest.mark.parametrize("name", ["main.json", "soft.json", "hard.json"])
def test_a_lesser_run_keeps_its_baseline(gradcheck, baseline, cases, flags, status, name):
    saved = baseline.read_text()
    reports = "--baseline=main.json", f"--json={name}", "--html=page.html"
    done = gradcheck("run", gradcheck.spec(*cases), *flags.split(), *reports, status=status)
    assert "the baseline main.json is kept" in done.stderr
    assert (gradcheck.folder / name).read_text() == saved
    assert (gradcheck.folder / "page.html").exists()


@pytest.mark.parametrize(
    "command",
    ["report new.json --baseline=main.json", "compare main.json new.json", "report gated.json"],
)
@pytest.mark.parametrize("worse", [False, True])
def test_a_saved_report_replaces_its_baseline_unless_worse(gradcheck, baseline, command, worse):
    saved = baseline.read_text()
    spec = gradcheck.spec(tanh(), tanh("new"), *([] if worse else [recorded("c")]))
    gradcheck("run", spec, "--json=new.json")
    gradcheck("run", spec, "--json=gated.json", "--baseline=main.json", status=int(worse))
    done = gradcheck(*command.split(), "--json=soft.json", status=int(worse))
    assert ("is kept" in done.stderr) == (baseline.read_text() == saved) == worse


def test_a_run_that_is_no_worse_replaces_its_baseline(gradcheck, baseline):
    spec = gradcheck.spec(tanh(), recorded("c"), tanh("new"))
    assert gradcheck("run", spec, "--baseline=main.json", "--json=main.json").stderr == ""
    assert "suite/new" in baseline.read_text()


def test_no_other_format_replaces_a_baseline(gradcheck, baseline):
    flags = "--baseline=main.json", "--json=hard.json", "--html=main.json"
    assert "is an input" in gradcheck("run", "suite.json", *flags, status=2).stderr


def blunt():
    return wide(tolerance=[{"atol": 100, "rtol": 0}])


@pytest.mark.parametrize("others", [[], [refused()]])
def test_a_run_without_a_verdict_is_green_in_no_format(gradcheck, others):
    files = "--json=r.json", "--junit=r.xml", "--markdown=r.md", "--html=r.html"
    for command in (
        ["run", gradcheck.spec(blunt(), *others)],
        ["report", "r.json"],
        ["compare", "r.json", "r.json"],
    ):
        printed = gradcheck(*command, *files[command[0] != "run" :], status=2).stdout
        assert "NO VERDICT" in printed
        assert "PASSED" not in printed
        text = {
            kind: (gradcheck.folder / f"r.{kind}").read_text() for kind in ("xml", "md", "html")
        }
        assert ET.fromstring(text["xml"]).get("errors") == "1"
        assert text["md"].startswith("## ❌")
        assert '"verdict":"unusable"' in text["html"]
    report = json.loads((gradcheck.folder / "r.json").read_text())
    assert (report["verdict"], report["summary"]["inconclusive"]) == ("unusable", 1)


def test_one_verdict_is_enough(gradcheck):
    assert "PASSED" in gradcheck("run", gradcheck.spec(blunt(), tanh("sharp"))).stdout


def test_an_empty_shard_needs_no_verdict(gradcheck):
    spec = gradcheck.spec(tanh())
    for index in (1, 2):
        gradcheck("run", spec, f"--shard={index}/2", "--json=shard.json")
        assert "PASSED" in gradcheck("compare", "shard.json", "shard.json").stdout


def test_an_exploration_without_a_verdict_is_not_green(gradcheck):
    spec = gradcheck.spec(tanh(order=0))
    flags = "--oracle=fd", "--order=0", "--count=5"
    assert "NO VERDICT" in gradcheck("explore", spec, *flags, status=2).stdout


def test_a_run_that_the_device_newly_refuses_is_no_longer_checked(gradcheck):
    report = gradcheck.report(gradcheck.spec(wide()))
    (gradcheck.folder / "old.json").write_text(json.dumps(report))
    report["results"][0]["not_checked"] = ["a second run (the device refused its forward pass: x)"]
    (gradcheck.folder / "new.json").write_text(json.dumps(report))
    assert "a second run" in gradcheck("compare", "old.json", "new.json", status=1).stdout
    gradcheck("compare", "new.json", "new.json")


@pytest.mark.parametrize(
    ("change", "growth", "words"),
    [
        ({"tier_needed": "saved"}, 1.7, "tier strict to saved"),
        ({"tier_needed": "saved"}, 1.1, "no change"),
        ({}, 1.7, "no change"),
        ({"max_ulps": 30}, 10, "10 times larger"),
        ({"oracle": "fd"}, 1, "a weaker oracle, fd"),
    ],
)
def test_the_gate_compares_results_under_a_reference(gradcheck, change, growth, words):
    report = gradcheck.report(gradcheck.spec(wide(dtypes=["bf16"], order=0)))
    (tensor,) = report["results"][0]["tensors"]
    tensor.update(oracle="shadow", tier_needed="strict")
    (gradcheck.folder / "old.json").write_text(json.dumps(report))
    tensor.update(change, rms_relative=growth * tensor["rms_relative"])
    (gradcheck.folder / "new.json").write_text(json.dumps(report))
    done = gradcheck("compare", "old.json", "new.json", status=int(words != "no change"))
    assert words in done.stdout
