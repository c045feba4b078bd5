"""Many results in little memory."""

import json
import os
import resource
import subprocess
import xml.etree.ElementTree as ET

import pytest
from small_cases import tanh


@pytest.fixture
def limited(gradcheck):
    """Runs the program under a limit of so many megabytes."""

    def run(kind, megabytes, *arguments, status=0):
        def limit():
            resource.setrlimit(kind, (megabytes << 20, megabytes << 20))

        return gradcheck(*arguments, status=status, preexec_fn=limit)

    return run


@pytest.mark.parametrize(
    "op, inputs",
    [("rms_norm", {"weight": {"shape": [4096]}}), ("softmax", {})],
    ids=["rms_norm", "softmax"],
)
def test_a_large_case_that_passes_takes_under_four_times_its_tensors(gradcheck, op, inputs):
    inputs = {"x": {"shape": [4096, 4096]}, **inputs}
    spec = gradcheck.spec({"name": op, "op": op, "dtypes": ["bf16"], "order": 1, "inputs": inputs})
    with subprocess.Popen(
        [gradcheck.program, "run", spec, "--jobs=2"], cwd=gradcheck.folder
    ) as run:
        # A child's peak starts at its parent's, which is far below this limit.
        _, status, usage = os.wait4(run.pid, 0)
    assert status == 0
    assert usage.ru_maxrss * 1024 < 4 * (4 * 2 * 4096 * 4096)  # x, y and their gradients.


def test_twenty_thousand_cases_are_reported_and_gated_in_280_megabytes(gradcheck, limited):
    spec = gradcheck.spec(*(tanh(str(i), dtypes=["fp32"], order=1) for i in range(20000)))
    files = "--json=r.json", "--html=r.html", "--junit=r.xml", "--markdown=r.md"
    done = limited(resource.RLIMIT_AS, 280, "run", spec, "--jobs=64", *files)
    assert "all 20000 results pass" in done.stdout
    assert ET.parse(gradcheck.folder / "r.xml").getroot().get("tests") == "20000"
    done = limited(resource.RLIMIT_AS, 280, "compare", "r.json", "r.json")
    assert "(20000 results in both): no change" in done.stdout


@pytest.mark.parametrize("kind", [resource.RLIMIT_AS, resource.RLIMIT_DATA], ids=["-v", "-d"])
def test_a_run_that_fills_the_memory_reports_what_it_had(gradcheck, limited, kind):
    spec = gradcheck.spec(
        *(tanh(str(i)) for i in range(400)), defaults={"description": "d" * 50000}
    )
    done = limited(kind, 160, "run", spec, "--json=r.json", status=2)
    assert "out of memory" in done.stderr
    report = json.loads((gradcheck.folder / "r.json").read_text())
    assert not report["complete"]
    assert 100 < len(report["results"]) == report["summary"]["pass"] < 1600
