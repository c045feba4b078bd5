"""Specs whose tensors have dtypes of their own, through each command."""

import json

import numpy as np
import pytest

NORM = {
    "name": "a",
    "op": "rms_norm",
    "dtypes": ["bf16"],
    "inputs": {"x": {"shape": [9, 33]}, "weight": {"shape": [33], "dtype": "fp32"}},
}


def neg(tensor, **keys):
    return {"name": "a", "op": "neg", "dtypes": ["fp16"], "inputs": {"x": tensor}, **keys}


def dtypes(result):
    return {tensor["name"]: tensor["dtype"] for tensor in result["tensors"]}


def exported(gradcheck, case):
    gradcheck("export", gradcheck.spec(case), "--out=out")
    (spec,) = (gradcheck.folder / "out").rglob("spec.json")
    return spec.parent


def test_the_shipped_mixed_specs_pass(gradcheck):
    results = gradcheck.report("@shipped/mixed", "--strict")["results"]
    assert {result["status"] for result in results} == {"pass"}


def test_a_derivative_has_the_dtype_of_its_tensor(gradcheck):
    (result,) = gradcheck.report(gradcheck.spec({**NORM, "output_dtypes": {"y": "fp16"}}))[
        "results"
    ]
    assert result["dtype"] == "bf16"
    assert dtypes(result) == {
        "y": "fp16",
        "jvp.y": "fp16",
        "grad.x": "bf16",
        "grad2.x": "bf16",
        "grad.weight": "fp32",
        "grad2.weight": "fp32",
    }


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (neg({"values": [1, 65520], "dtype": "fp16"}), "inputs.x.values: fp16 cannot hold 65520"),
        (neg({"values": [465], "dtype": "e4m3"}), "inputs.x.values: e4m3 cannot hold 465"),
        (neg({"values": ["inf"], "dtype": "e4m3"}), "e4m3 cannot hold inf"),
        (neg({"shape": [], "constant": -1e5, "dtype": "e5m2"}), "inputs.x.constant: e5m2 cannot"),
        (neg({"shape": [], "uniform": [0, 500], "dtype": "e4m3"}), "inputs.x.uniform: e4m3 cannot"),
        (
            neg({"shape": []}, output_dtypes={"y": "fp16"}, grad_outputs={"y": {"constant": 1e5}}),
            "grad_outputs.y.constant: fp16 cannot hold",
        ),
        (
            neg({"shape": [], "dtype": "e4m3"}, recorded={"grad.x": {"values": 1000}}),
            "e4m3 cannot hold 1000",
        ),
        (neg({"shape": []}, grad_outputs={"y": {"dtype": "fp32"}}), "'output_dtypes' change that"),
        (neg({"shape": []}, output_dtypes={"z": "fp32"}), "output_dtypes names 'z'"),
    ],
)
def test_what_a_tensor_cannot_be_is_refused_by_name(gradcheck, case, message):
    assert message in gradcheck("list", gradcheck.spec(case), status=2).stderr


def test_fp8_is_no_working_dtype(gradcheck):
    error = gradcheck("run", gradcheck.spec(NORM), "--dtype=e4m3", status=2).stderr
    assert "give it to tensors" in error


def test_a_tensor_without_a_dtype_still_overflows(gradcheck):
    folder = exported(gradcheck, neg({"values": [1e5, 1]}, order=0))
    assert np.load(folder / "inputs/x.npy").tolist() == [np.inf, 1]


def test_a_normal_draw_stays_within_fp8(gradcheck):
    folder = exported(gradcheck, neg({"shape": [999], "normal": [0, 400], "dtype": "e4m3"}))
    y = np.load(folder / "oracle/y.npy")
    assert (y.min(), y.max()) == (-448, 448)


def test_export_keeps_each_dtype(gradcheck):
    case = {**NORM, "dtypes": ["fp16"], "output_dtypes": {"y": "fp64"}}
    folder = exported(gradcheck, case)
    files = ["inputs/x", "inputs/weight", "directions/weight", "grad_outputs/y", "recorded/grad.x"]
    stored = [np.load(folder / f"{name}.npy").dtype.name for name in files]
    assert stored == ["float16", "float32", "float32", "float64", "float16"]
    weight = np.load(folder / "inputs/weight.npy")
    assert np.mean(weight.astype("float16") != weight) > 0.9
    for file in (folder / "recorded").iterdir():
        np.save(file, np.load(folder / "oracle" / file.name).astype(np.load(file).dtype))
    (result,) = gradcheck.report(folder, "--device=recorded")["results"]
    assert result["status"] == "pass"
    assert dtypes(result) == dtypes(gradcheck.report(gradcheck.spec(case))["results"][0])


@pytest.mark.parametrize(("dtype", "value"), [("e4m3", 1.5), ("e5m2", 1)])
@pytest.mark.parametrize("stored", ["V1", "uint8"])
def test_the_tensor_says_which_fp8_a_file_holds(gradcheck, stored, dtype, value):
    np.save(gradcheck.folder / "x.npy", np.array([0x3C], "uint8").view(stored))
    folder = exported(gradcheck, neg({"file": "x.npy", "dtype": dtype}))
    assert np.load(folder / "oracle/y.npy").tolist() == [-value]


@pytest.mark.parametrize(
    ("stored", "keys", "message"),
    [("V1", {}, "must be e4m3 or e5m2"), ("int8", {"dtype": "e4m3"}, ".view('uint8')")],
)
def test_bytes_in_doubt_are_refused(gradcheck, stored, keys, message):
    np.save(gradcheck.folder / "x.npy", np.array([0x3C], "uint8").view(stored))
    spec = gradcheck.spec(neg({"file": "x.npy", **keys}))
    assert message in gradcheck("list", spec, status=2).stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"output_dtypes": {"y": "fp16"}}, "another dtype, from e4m3 to fp16"),
        ({"tolerance": {"fp8_overflow": "either"}}, "a looser policy"),
    ],
)
def test_the_gate_sees_what_changed(gradcheck, change, message):
    case = neg(
        {"shape": [99]}, order=0, output_dtypes={"y": "e4m3"}, tolerance={"fp8_overflow": "nan"}
    )
    gradcheck("run", gradcheck.spec(case), "--json=old.json")
    assert (
        gradcheck.report(gradcheck.spec(case), "--baseline=old.json")["baseline"]["changes"] == []
    )
    report = gradcheck.report(gradcheck.spec(case | change), "--baseline=old.json", status=1)
    (lost,) = report["baseline"]["changes"]
    assert lost["kind"] == "lost"
    assert message in lost["message"]


@pytest.mark.parametrize(
    ("spec", "flags", "kinds"),
    [
        ("losses", ["--filter=*/mse_loss*"], {"narrowed_result"}),
        ("norms", ["--filter=*/rms_norm*", "--policy=strict"], {"narrowed_input"}),
        ("scaled_matmul", [], {"wrong_scale"}),
        ("quantised_matmul", [], {"wrong_scale", "truncation"}),
    ],
)
def test_the_shipped_specs_catch_the_faults_of_mixed_kernels(gradcheck, spec, flags, kinds):
    flags = [*flags, "--order=0", "--json=-"]
    done = gradcheck("mutate", f"@shipped/mixed/{spec}.json", *flags, status=None)
    faults = [fault for fault in json.loads(done.stdout)["faults"] if fault["caught_by"]]
    assert {fault["kind"] for fault in faults} >= kinds
    assert any("a cast truncates" in it["fault"] for it in faults) == ("truncation" in kinds)
