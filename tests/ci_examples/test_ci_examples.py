"""Runs the commands of examples/ci/ as each engine would, with a stand-in for the engine."""

import json
import os
import subprocess

import pytest
import yaml
from small_cases import tanh

# Runs a job at once, or each task of an array.
SBATCH = """#!/bin/sh
job=$(cat)
case $* in
*--array=1-4*)
    for task in 1 2 3 4; do
        SLURM_ARRAY_TASK_ID=$task SLURM_ARRAY_TASK_COUNT=4 sh -c "$job" >&2
    done
    echo 17 ;;
*afterany:17*) sh -c "$job" ;;
*) exit 1 ;;
esac
"""


@pytest.fixture
def examples(gradcheck):
    return gradcheck.root / "examples" / "ci"


@pytest.fixture
def shell(gradcheck):
    """Runs a script in a project with specs and a baseline, which must end up with a report."""
    folder = gradcheck.folder
    (folder / "specs").mkdir()
    gradcheck.spec(*(tanh(f"c{i}") for i in range(5)), name="specs/suite")
    gradcheck("run", "specs", "--json", "baseline.json")
    (folder / "sbatch").write_text(SBATCH)
    (folder / "sbatch").chmod(0o755)
    path = f"{folder}:{gradcheck.program.parent}:{os.environ['PATH']}"

    def run(script, **variables):
        environment = {**os.environ, "PATH": path, **variables}
        subprocess.run(["sh", "-ec", script], cwd=folder, env=environment, check=True)

    yield run
    assert json.loads((folder / "report.json").read_text())["baseline"]["compared"] == 20
    assert (folder / "report.html").exists()


def test_github_actions(gradcheck, examples, shell):
    subprocess.run(["actionlint", examples / "github-actions.yml"], check=True)
    jobs = yaml.safe_load((examples / "github-actions.yml").read_text())["jobs"]
    scripts = {
        name: "\n".join(it.get("run", "") for it in job["steps"]) for name, job in jobs.items()
    }
    for shard in jobs["check"]["strategy"]["matrix"]["shard"]:
        shell(scripts["check"], SHARD=str(shard))
    shell(scripts["report"], GITHUB_STEP_SUMMARY="summary.md")
    assert "all 20 results pass" in (gradcheck.folder / "summary.md").read_text()


def test_gitlab(gradcheck, examples, shell):
    jobs = yaml.safe_load((examples / "gitlab-ci.yml").read_text())
    total = jobs["check"]["parallel"]
    for index in range(1, total + 1):
        shell(
            "\n".join(jobs["check"]["script"]), CI_NODE_INDEX=str(index), CI_NODE_TOTAL=str(total)
        )
    shell("\n".join(jobs["report"]["script"]))
    assert (gradcheck.folder / jobs["report"]["artifacts"]["reports"]["junit"]).exists()


def test_slurm(gradcheck, examples, shell):
    shell((examples / "slurm.sh").read_text())
    assert len(list(gradcheck.folder.glob("shards.*/*.json"))) == 4
