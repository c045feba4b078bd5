"""Every faulty kernel of the zoo fails with a true diagnosis, and no correct one fails."""

import json
import re

import pytest
import zoo

# What the default tier does not catch, with the reasons in docs/faults.md. The test fails if one of
# them starts to be caught, so that the list stays true.
ESCAPES = {
    "silu.unfused": ["fp16", "bf16"],
    "layer_norm.mean_saved_in_storage_type": ["fp16", "bf16"],
    "attention.flash_logsumexp_of_masked_row": ["fp32", "bf16"],
    "gelu.mistyped_constant": ["bf16"],
}
# Cases whose data swamps some tensor in some dtype, even in a correct kernel.
TOO_BLUNT = [
    "attention.flash_logsumexp_of_masked_row",
    "gelu.mistyped_constant",
    "layer_norm.mean_saved_in_storage_type",
    "layer_norm.one_pass",
    "softmax.max_not_subtracted",
    "softmax.max_starts_at_zero",
    "softmax.storage_accumulator",
    "softplus.unguarded_exp",
    "softplus.unguarded_second_order",
    "var.one_pass",
]


@pytest.mark.parametrize("fault", zoo.FAULTS, ids=lambda fault: fault.name)
def test_a_fault_is_caught_and_not_misnamed(fault):
    results = zoo.run_fault(fault)
    missed = [dtype for dtype in fault.dtypes if not zoo.failed(results, dtype)]
    assert missed == ESCAPES.get(fault.name, [])
    # A kernel that is merely broken would count as caught too.
    assert all(result["status"] != "crash" for result in results)
    assert zoo.diagnoses(results) <= fault.true_diagnoses


@pytest.mark.parametrize("kernel", zoo.CORRECT)
def test_a_correct_kernel_passes(kernel):
    results = zoo.run_correct(kernel)
    others = {
        (r["case"], r["status"]) for r in results if r["status"] not in ("pass", "unsupported")
    }
    assert others <= {(f"faulty/{case}", "inconclusive") for case in TOO_BLUNT}
    assert sum(result["status"] == "pass" for result in results) > len(others)


@pytest.mark.parametrize(
    ("op", "inputs", "in_fp16"),
    [
        # Few distinct squares, so the roundings repeat.
        ("rms_norm", {"x": [1, 12288]}, "pass"),
        # All terms within a few ulps of the sum, so the roundings lean one way.
        ("batch_norm", {"x": [2, 1, 160768, 1]}, "inconclusive"),
        # The mean's drift moves a whole row, and the bias makes that look like a factor.
        ("layer_norm", {"x": [1, 99584], "bias": [99584]}, "pass"),
    ],
)
def test_a_serial_sum_may_drift(tmp_path, op, inputs, in_fp16):
    inputs = {name: {"shape": shape, "uniform": [0.95, 1]} for name, shape in inputs.items()}
    case = {"name": "drift", "op": op, "inputs": inputs, "order": 0, "dtypes": ["fp32", "fp16"]}
    spec = tmp_path / "serial.json"
    spec.write_text(json.dumps({"cases": [case]}))
    results = zoo.run(f"{op}.plain", spec)
    assert [result["status"] for result in results] == ["pass", in_fp16]


@pytest.mark.parametrize("name", [name for name in ESCAPES if not name.startswith("attention")])
def test_the_strict_tier_catches_what_saved_values_excuse(name):
    fault = next(fault for fault in zoo.FAULTS if fault.name == name)
    results = zoo.run_fault(fault, "--policy", "strict")
    assert all(zoo.failed(results, dtype) for dtype in fault.dtypes)


def test_the_lists_and_the_sources_name_the_same_variants():
    sources = "".join(path.read_text() for path in (zoo.HERE / "kernels").glob("*.cpp"))
    faulty = [case["name"] for case in zoo.CASES + zoo.MIXED_CASES]
    listed = {name.split(".")[1] for name in [*zoo.CORRECT, *faulty]}
    assert listed - {"plain"} == set(re.findall(r'\bis\("(\w+)"\)', sources))


def test_every_kind_of_fault_is_there():
    assert {fault.kind for fault in zoo.FAULTS} == set(range(1, 33)) - {6, 8}


@pytest.mark.parametrize("seed", range(6))
def test_rows_that_cancel_do_not_lean(tmp_path, seed):
    """With two keys and saturated scores, a row of grad.q is one cancelled number times a key."""
    sizes = {"q": [24, 1, 3, 16], "k": [24, 1, 2, 16], "v": [24, 1, 2, 1]}
    inputs = {name: {"shape": shape} for name, shape in sizes.items()}
    inputs["q"]["uniform"] = [-100, 100]
    case = {"name": "cancelled", "op": "attention", "inputs": inputs, "order": 1, "seed": seed}
    spec = tmp_path / "cancelled.json"
    spec.write_text(json.dumps({"cases": [case | {"dtypes": ["fp32"]}]}))
    assert [result["status"] for result in zoo.run("attention.flash", spec)] == ["pass"]
