"""Policies for GPUs, and the devices that emulate their tensor cores."""

import json

import pytest

POSITIVE = {"uniform": [0, 1]}
PRODUCTS = ["matmul", "linear", "conv1d", "conv_transpose2d", "attention"]
NO_CORES = '{"kind": "policy", "tensor_cores": "none"}'


def product(terms, dtype, data=POSITIVE, **keys):
    inputs = {"a": {"shape": [16, terms], **data}, "b": {"shape": [terms, 16], **data}}
    return {"name": "a", "op": "matmul", "inputs": inputs, "dtypes": [dtype], "order": 0, **keys}


def only(gradcheck, *arguments, status=0):
    (result,) = gradcheck.report(*arguments, status=status)["results"]
    return result


@pytest.mark.parametrize(
    ("gpu", "flags"),
    [
        ("v100", ["--dtype=fp16", "--filter=*/distinct*"]),
        ("a100", ["--dtype=fp32", "--policy=tf32"]),
        ("h100", ["--dtype=bf16"]),
    ],
)
def test_an_emulated_gpu_passes_the_products_in_every_pass(gradcheck, gpu, flags):
    specs = [f"@shipped/ops/{op}.json" for op in PRODUCTS]
    results = gradcheck.report(*specs, f"--device=emulated:{gpu}", *flags)["results"]
    passed = {
        (it["op"], t["order"]) for it in results if it["status"] == "pass" for t in it["tensors"]
    }
    assert passed == {(op, order) for op in PRODUCTS for order in range(3)}


CONVOLUTION = {
    "x": {"shape": [1, 512, 6, 6], **POSITIVE},
    "w": {"shape": [4, 512, 3, 3], **POSITIVE},
}
GRAPH = [
    {"op": "matmul", "inputs": {"a": "a", "b": "b"}, "as": "p"},
    {"op": "mean", "inputs": {"x": "p"}, "attrs": {"axis": [0]}, "as": "y"},
]


@pytest.mark.parametrize(
    "case",
    [
        product(4096, "fp16"),
        product(4096, "bf16", output_dtypes={"y": "fp32"}),
        product(512, "bf16", {**POSITIVE, "dtype": "e4m3"}, output_dtypes={"y": "fp32"}),
        product(4096, "fp16", op="conv2d", inputs=CONVOLUTION, output_dtypes={"y": "fp32"}),
        product(
            4096,
            "fp16",
            op=None,
            graph=[{**GRAPH[0], "dtype": "fp32"}, {**GRAPH[1], "dtype": "fp32"}],
        ),
    ],
    ids=["fp16", "bf16", "fp8", "convolution", "graph"],
)
def test_long_sums_need_the_gpus_policy_and_a_failure_names_it(gradcheck, case):
    run = [gradcheck.spec(case), "--device=emulated:h100", "--policy=strict"]
    result = only(gradcheck, *run)
    assert result["status"] == "pass"
    assert result["tensors"][0]["policy"]["tensor_cores"] == "h100"

    (gradcheck.folder / "cpu.json").write_text(NO_CORES)
    result = only(gradcheck, *run, "--policy=cpu.json", status=1)
    assert result["tensors"][0]["diagnosis"][0]["kind"] == "tensor_cores"
    assert "it would pass with --policy h100" in result["message"]
    assert "--policy strict --policy cpu.json" in result["rerun"]


@pytest.mark.parametrize(
    ("gpu", "policy", "status"), [("v100", "h100", 1), ("v100", "any_gpu", 0), ("h100", "v100", 0)]
)
def test_each_generation_has_its_own_drift(gradcheck, gpu, policy, status):
    spec = gradcheck.spec(product(8192, "fp16", output_dtypes={"y": "fp32"}))
    gradcheck(
        "run",
        spec,
        f"--device=emulated:{gpu}",
        "--policy=strict",
        f"--policy={policy}",
        status=status,
    )


@pytest.mark.parametrize("policy", ["tf32", "@shipped/policies/tf32.json"])
def test_tf32_is_used_where_a_policy_allows_it(gradcheck, policy):
    run = [gradcheck.spec(product(64, "fp32")), "--device=emulated:h100"]
    assert only(gradcheck, *run)["tensors"][0]["rms_relative"] < 1e-6
    assert only(gradcheck, *run, "--policy", policy)["tensors"][0]["rms_relative"] > 1e-4


def test_a_case_may_list_names_and_rules(gradcheck):
    tolerance = ["A100", {"tier": "eager"}, "fast_math", "h100"]
    policy = only(gradcheck, gradcheck.spec(product(8, "fp16", tolerance=tolerance)))["tensors"][0][
        "policy"
    ]
    assert (policy["tensor_cores"], policy["tier"], policy["fast_math"]) == ("a100", "eager", True)


@pytest.mark.parametrize("policy", ["h100", "fast_math"])
def test_the_gate_trips_on_a_policy_that_allows_more(gradcheck, policy):
    spec = gradcheck.spec(product(8, "fp16"))
    gradcheck("run", spec, "--json=plain.json")
    gradcheck("run", spec, "--json=wider.json", "--policy", policy)
    gradcheck("run", spec, "--baseline=plain.json", "--policy", policy, status=1)
    gradcheck("run", spec, "--baseline=wider.json", "--policy", policy)


def test_mutate_misses_the_same_faults_under_h100(gradcheck):
    def missed(*flags):
        done = gradcheck(
            "mutate",
            "@shipped/ops/matmul.json",
            "--dtype=fp16",
            "--order=1",
            "--json=-",
            *flags,
            status=None,
        )
        faults = json.loads(done.stdout)["faults"]
        assert len(faults) > 10
        return [fault for fault in faults if fault["caught_by"] is None]

    assert missed("--policy=h100") == missed()


def test_an_unknown_gpu_or_a_dtype_that_it_lacks_lists_the_choices(gradcheck):
    spec = gradcheck.spec(product(8, "bf16"))
    for flag in ("--device=emulated:p100", "--device=emulated", "--policy=p100"):
        assert "v100, a100, ada, h100, b200" in gradcheck("run", spec, flag, status=2).stderr
    done = gradcheck("run", spec, "--device=emulated:v100", status=2)
    assert "do not multiply bf16, only fp16" in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("queries", "alignment", "means"),
    [(2, "top_left", [3, 4.5]), (2, "bottom_right", [4.5, 6]), (4, "bottom_right", [0, 3, 4.5, 6])],
)
def test_the_causal_mask_has_either_alignment(gradcheck, queries, alignment, means):
    """With equal scores, a query gets the mean of the values that it sees."""

    def recorded(attrs):
        inputs = {
            "q": {"shape": [1, 1, queries, 1], "constant": 0},
            "k": {"shape": [1, 1, 3, 1]},
            "v": {"shape": [1, 1, 3, 1], "values": [3, 6, 9]},
        }
        values = {"y": {"shape": [1, 1, queries, 1], "values": means}}
        return gradcheck.spec(
            product(0, "fp32", op="attention", inputs=inputs, attrs=attrs, recorded=values)
        )

    gradcheck("run", recorded({"causal": True, "alignment": alignment}))
    other = "top_left" if alignment == "bottom_right" else "bottom_right"
    gradcheck("run", recorded({"causal": True, "alignment": other}), status=1)
