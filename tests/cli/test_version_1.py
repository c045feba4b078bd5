"""Files of version 1 keep their meaning. Never edit tests/data/v1: a new key gets a new file."""

import hashlib
import json
from pathlib import Path

import pytest
from test_plugins import compile_plugin

ROOT = Path(__file__).resolve().parents[2]
V1 = ROOT / "tests/data/v1"


def keys_in(value):
    if isinstance(value, dict):
        return set(value).union(*map(keys_in, value.values()))
    return set().union(*map(keys_in, value)) if isinstance(value, list) else set()


def described_keys(schema):
    if isinstance(schema, dict):
        return set(schema.get("properties", ())).union(*map(described_keys, schema.values()))
    return set().union(*map(described_keys, schema)) if isinstance(schema, list) else set()


def holds(new, old):
    """Keys may be added."""
    if isinstance(old, dict):
        return all(holds(new[key], old[key]) for key in old)
    if isinstance(old, list):
        return all(holds(*pair) for pair in zip(new, old, strict=True))
    return new == old


@pytest.mark.parametrize(
    ("schema", "kinds"),
    [("spec", ["spec", "policy"]), ("policy", ["policy"]), ("report", ["report"])],
)
def test_the_files_have_every_key(schema, kinds):
    documents = [json.loads(file.read_text()) for file in V1.glob("*.json")]
    used = keys_in([it for it in documents if it.get("kind", "spec") in kinds])
    described = described_keys(json.loads((ROOT / f"specs/{schema}.schema.json").read_text()))
    assert len(described) > 10
    assert described - used == set()


def test_the_spec_gives_the_results_of_its_baseline(gradcheck):
    report = gradcheck.report(V1 / "spec.json", "--baseline", V1 / "baseline.json")
    assert report["summary"]["pass"] == len(report["results"]) == 15
    assert report["baseline"]["compared"] == 9
    assert "v1/swept[attrs.axis=[0,1],attrs.keepdim=true]" in {r["case"] for r in report["results"]}
    looser = "--policy=split", "--baseline", V1 / "baseline.json"
    assert "a looser policy" in gradcheck("run", V1 / "spec.json", *looser, status=1).stdout


def test_the_mixed_spec_gives_the_results_of_its_baseline(gradcheck):
    flags = "--policy", V1 / "mixed_policy.json", "--baseline", V1 / "mixed_report.json"
    report = gradcheck.report(V1 / "mixed_spec.json", *flags)
    assert report["summary"]["pass"] == report["baseline"]["compared"] == 2
    tensors = [tensor for result in report["results"] for tensor in result["tensors"]]
    assert [tensor["dtype"] for tensor in tensors] == ["fp16", "fp32", "e5m2"]
    assert tensors[-1]["policy"]["fp8_overflow"] == "saturate"


def test_the_modes_spec_asks_for_each_mode(gradcheck):
    (every,) = gradcheck.report(V1 / "modes_spec.json")["results"]
    lacking = [it["name"] for it in every["tensors"] if it["status"] == "unsupported"]
    assert lacking == ["fwd.y", "vmap.y", "vmap.grad.x"]


def test_the_third_spec_asks_for_the_third_order(gradcheck):
    device = compile_plugin(gradcheck, ROOT / "examples/plugin/my_device.c")
    (result,) = gradcheck.report(V1 / "third_spec.jsonc", "--device", device)["results"]
    statuses = {(tensor["order"], tensor["status"]) for tensor in result["tensors"]}
    assert {(1, "pass"), (3, "unsupported")} <= statuses


def test_the_graph_spec_has_its_outputs_and_its_exact_number(gradcheck):
    results = gradcheck.report(V1 / "graph_spec.json")["results"]
    assert [(it["device"], it["status"]) for it in results] == [
        ("cpu", "pass"),
        ("recorded", "pass"),
    ]
    tensors = [(tensor["name"], tensor["dtype"]) for tensor in results[1]["tensors"]]
    assert tensors == [("negated", "fp16"), ("small", "fp16"), ("grad.x", "fp16")]


@pytest.mark.parametrize(
    ("name", "files", "start"),
    [("spec", 49, "5eeb356f735c85fe"), ("mixed_spec", 4, "8cf3aee2a1e62344")],
)
def test_the_spec_draws_the_same_data(gradcheck, name, files, start):
    gradcheck("export", V1 / f"{name}.json", "--seed=3", "--out=out")
    data = [
        it for it in gradcheck.folder.rglob("*.npy") if it.parent.name not in ("oracle", "recorded")
    ]
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in sorted(data)))
    assert (len(data), digest.hexdigest()[:16]) == (files, start)


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("report", 1),
        ("baseline", 0),
        ("stopped", 2),
        ("shard", 1),
        ("mixed_report", 0),
        ("shadow_report", 0),
        ("gpu_report", 0),
    ],
)
def test_a_report_is_read_whole(gradcheck, name, status):
    frozen = json.loads((V1 / f"{name}.json").read_text())
    again = json.loads(gradcheck("report", V1 / f"{name}.json", "--json=-", status=status).stdout)
    del frozen["headline"]
    if name == "shard":  # The only one of its run, so it merges alone.
        del frozen["runs"][0]["shard"], frozen["runs"][0]["positions"]
    assert holds(again, frozen)


def test_a_report_with_failures_is_no_worse_than_itself(gradcheck):
    assert "no change" in gradcheck("compare", V1 / "report.json", V1 / "report.json").stdout


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("spec", ["list"]),
        ("policy", ["run", V1 / "spec.json", "--policy"]),
        ("baseline", ["run", V1 / "spec.json", "--baseline"]),
        ("report", ["report"]),
    ],
)
def test_a_newer_version_is_refused_for_that_alone(gradcheck, name, command):
    newer = {"novelty": 1, **json.loads((V1 / f"{name}.json").read_text()), "version": 2}
    (gradcheck.folder / "newer.json").write_text(json.dumps(newer))
    (error,) = gradcheck(*command, "newer.json", status=2).stderr.splitlines()
    assert "newer.json" in error
    assert "use a newer gradcheck" in error


def test_the_json_of_mutate_and_devices_keeps_its_keys(gradcheck):
    flags = "--filter=v1/base", "--order=0", "--dtype=fp64", "--json=-"
    mutation = json.loads(gradcheck("mutate", V1 / "spec.json", *flags, status=1).stdout)
    assert holds(mutation, {"kind": "mutation", "version": 1})
    assert mutation["summary"]["caught"] + mutation["summary"]["missed"] == len(mutation["faults"])
    assert mutation["faults"][0].keys() >= {"op", "kind", "fault", "caught_by", "add"}

    devices = json.loads(gradcheck("devices", "cpu", "--spec", V1 / "spec.json", "--json").stdout)
    cpu = {"name": "cpu", "available": True, "deterministic": True, "policy": {"kind": "policy"}}
    cpu["ops"] = {"linear": {"bf16": {"order": 2, "strides": True}}, "relu": {"bf16": None}}
    assert holds(devices, {"kind": "devices", "version": 1, "devices": [cpu]})


def test_the_policy_for_kinks_loads(gradcheck):
    report = gradcheck.report(V1 / "mixed_spec.json", "--policy", V1 / "kinks_policy.json")
    tensors = [tensor for result in report["results"] for tensor in result["tensors"]]
    assert {tensor["policy"]["kinks"] for tensor in tensors} == {"as_reference"}


def test_the_keys_for_gpus_and_lists_of_policies_keep_their_meaning(gradcheck):
    flags = "--policy", V1 / "gpu_policy.json", "--baseline", V1 / "gpu_report.json"
    report = gradcheck.report(V1 / "gpu_spec.json", *flags)
    assert (report["summary"]["pass"], report["baseline"]["compared"]) == (5, 3)
    policies = [it["tensors"][0]["policy"] for it in report["results"] if it["op"] == "matmul"]
    keys = "tier", "tensor_cores", "operand_bits", "fast_math"
    assert [tuple(map(policy.get, keys)) for policy in policies] == [
        ("eager", "h100", 11, True),
        ("eager", "v100", 0, True),
        ("eager", "a100", 0, None),
    ]
