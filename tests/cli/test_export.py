"""The commands that show and export cases: list, ops and export."""

import shutil

import numpy as np

LINEAR = {
    "name": "a",
    "op": "linear",
    "inputs": {"x": {"shape": [5, 300]}, "w": {"shape": [4, 300]}},
}


def test_list_narrows_by_filter_and_tag(gradcheck):
    name = gradcheck.spec(LINEAR, {**LINEAR, "name": "b\nc", "tags": ["odd"]})
    assert gradcheck("list", name).stdout == "suite/a\nsuite/b\\x0ac\n"
    assert gradcheck("list", name, "--filter", "*/a").stdout == "suite/a\n"
    assert gradcheck("list", name, "--tag", "odd").stdout == "suite/b\\x0ac\n"
    assert "no case" in gradcheck("list", name, "--tag", "even", status=2).stderr


def test_ops_lists_and_describes(gradcheck):
    assert "depthwise_conv2d" in gradcheck("ops").stdout
    entry = gradcheck("ops", "conv2d").stdout
    assert entry.startswith("conv2d(x, w, bias?)")
    assert "NHWC" in entry
    assert "did you mean 'softmax'?" in gradcheck("ops", "sofmax", status=2).stderr


def test_the_manual_has_the_catalogue(gradcheck):
    """To mend: build/gradcheck ops --markdown > docs/ops.md"""
    assert gradcheck("ops", "--markdown").stdout == (gradcheck.root / "docs" / "ops.md").read_text()


def test_results_computed_from_an_export_are_judged(gradcheck):
    flags = ["--dtype", "fp32", "--order", "1", "--seed", "5"]
    name = gradcheck.spec(LINEAR)
    gradcheck("export", name, "--out", "out", *flags)
    folder = gradcheck.folder / "out" / "suite" / "a" / "fp32"
    x, w, gy = (np.load(folder / f"{n}.npy") for n in ["inputs/x", "inputs/w", "grad_outputs/y"])
    assert x.dtype == np.float32
    results = {"y": x @ w.T, "grad.x": gy @ w, "grad.w": gy.T @ x}
    for tensor, values in results.items():
        assert np.allclose(np.load(folder / "oracle" / f"{tensor}.npy"), values, atol=1e-4)
        gradcheck("run", "out", "--device", "recorded", status=1)  # One is still missing.
        np.save(folder / "recorded" / f"{tensor}.npy", values)
    recorded = gradcheck.report("out", "--device", "recorded")["results"][0]["tensors"][0]

    # The same data, and so the same truth; and as sharp a budget as when it was drawn.
    drawn = gradcheck.report(name, *flags, "--policy", "saved")["results"][0]["tensors"][0]
    assert recorded["sensitivity"] < 2 * drawn["sensitivity"]
    index = tuple(drawn["worst"]["index"])
    assert np.load(folder / "oracle" / "y.npy")[index] == drawn["worst"]["want"]

    np.save(folder / "recorded" / "grad.w.npy", results["grad.w"] * np.float32(1.001))
    gradcheck("run", "out", "--device", "recorded", status=1)
    assert "may hold recordings" in gradcheck("export", name, "--out", "out", status=2).stderr


def test_exported_oracle_values_pass_as_recordings(gradcheck):
    specs = [
        "@shipped/required",
        gradcheck.root / "tests" / "data" / "v1" / "spec.json",
    ]
    written = gradcheck("export", *specs, "--out", "out", "--dtype", "bf16").stdout.splitlines()
    for oracle in gradcheck.folder.glob("out/*/*/*/oracle"):
        shutil.copytree(oracle, oracle.with_name("recorded"), dirs_exist_ok=True)
    assert gradcheck.report("out")["summary"]["pass"] == 2 * len(written) > 120


def test_export_stays_in_its_folder(gradcheck):
    names = [
        "..",
        "../../up",
        str(gradcheck.folder / "root"),
        "A",
        "a",
        ".",
        "-",
        "n" * 300,
        "\0",
    ]
    graph = [{"op": "tanh", "inputs": {"x": "../../../../../x"}}]
    cases = [
        {"name": n, "graph": graph, "inputs": {"../../../../../x": {"shape": [2]}}} for n in names
    ]
    name = gradcheck.spec(*cases, name="...")
    gradcheck("export", name, "--out", "deep/out", "--dtype", "fp32")
    out = gradcheck.folder / "deep" / "out"
    outside = {p.name for p in gradcheck.folder.rglob("*") if out not in p.parents}
    assert outside == {name, "deep", "out"}
    assert len(gradcheck("list", out).stdout.splitlines()) == len(names)

    (out / "suite").symlink_to("..")
    assert "link" in gradcheck("export", gradcheck.spec(LINEAR), "--out", out, status=2).stderr


def test_export_names_a_folder_that_it_cannot_write(gradcheck):
    name = gradcheck.spec(LINEAR)
    assert "cannot write" in gradcheck("export", name, "--out", name, status=2).stderr


def test_export_refuses_a_case_too_large_for_the_machine(gradcheck):
    huge = {**LINEAR, "inputs": {"x": {"shape": [2**16, 2**17]}, "w": {"shape": [2**16, 2**17]}}}
    assert "GB" in gradcheck("export", gradcheck.spec(huge), "--out", "out", status=2).stderr
