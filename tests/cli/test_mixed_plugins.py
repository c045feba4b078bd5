"""Which plug-ins get tensors of several dtypes, and what they are told of them."""

import json

import pytest
from test_plugins import PLUGINS, compile_plugin, statuses

FP32_OR_ABORT = """
#include <gradcheck/plugin.h>
#include <stdlib.h>

static void require_fp32(const gc_call* call) {
    if (call->inputs[0]->value.dtype.bits != 32 ||
        (call->output_count > 0 && call->outputs[0]->value.dtype.bits != 32)) {
        abort();
    }
}
static void supports(const gc_call* call, gc_support* answer) {
    require_fp32(call);
    answer->order = 0;
}
static const char* run(gc_call* call, int32_t pass) {
    *(float*)call->outputs[pass]->value.data = -*(float*)call->inputs[0]->value.data;
    return NULL;
}
static const char* output_shapes(const gc_call* call, gc_shape* shapes, size_t* count) {
    require_fp32(call);
    shapes[0].ndim = 0;
    *count = 1;
    return NULL;
}
const gc_plugin* gradcheck_plugin(void) {
    static const char* const ops[] = {"neg", "own", NULL};
    static const gc_plugin plugin = {GC_PLUGIN_HEADER, .name = "old", .ops = ops,
        .supports = supports, .run = run, .output_shapes = output_shapes};
    return &plugin;
}
"""


def product(gradcheck, a, b, y, size=3):
    drawn = {"shape": [200], "normal": [0, size]}
    inputs = {"a": {**drawn, "dtype": a}, "b": {**drawn, "dtype": b}}
    case = {"name": "c", "op": "mul", "inputs": inputs, "output_dtypes": {"y": y}}
    return gradcheck.spec({**case, "dtypes": ["fp32"], "order": 1})


def result_of(gradcheck, spec, *flags, overflow="either", status=0):
    device = compile_plugin(gradcheck, PLUGINS / "mixed.c", *flags)
    policy = gradcheck.folder / "policy.json"
    policy.write_text(json.dumps({"kind": "policy", "rules": [{"fp8_overflow": overflow}]}))
    (result,) = gradcheck.report(spec, "--device", device, "--policy", policy, status=status)[
        "results"
    ]
    return result


@pytest.mark.parametrize("include", [PLUGINS / "abi_1_0", None], ids=["abi_1_0", "rebuilt"])
def test_a_plugin_that_does_not_declare_them_is_not_even_asked(gradcheck, include):
    (gradcheck.folder / "old.c").write_text(FP32_OR_ABORT)
    device = compile_plugin(gradcheck, "old.c", include=include)
    x = {"shape": []}
    spec = gradcheck.spec(
        {"name": "plain", "op": "neg", "inputs": {"x": x}, "order": 0},
        {"name": "input", "op": "neg", "inputs": {"x": {**x, "dtype": "bf16"}}},
        {"name": "output", "op": "neg", "inputs": {"x": x}, "output_dtypes": {"y": "e4m3"}},
        {"name": "own_input", "op": "own", "inputs": {"x": {**x, "dtype": "e5m2"}}},
        {"name": "own_output", "op": "own", "inputs": {"x": x}, "output_dtypes": {"y": "fp16"}},
        {
            "name": "node",
            "graph": [{"op": "neg", "inputs": {"x": "x"}, "as": "y"}],
            "inputs": {"x": {**x, "dtype": "fp16"}},
        },
        defaults={"dtypes": ["fp32"]},
    )
    plain, *mixed = gradcheck.report(spec, "--device", device)["results"]
    assert plain["status"] == "pass"
    assert [result["status"] for result in mixed] == ["unsupported"] * 5
    assert all("old does not declare mixed dtypes" in json.dumps(result) for result in mixed)


@pytest.mark.parametrize("flags", [[], ["-include", "dlpack/dlpack.h"]], ids=["alone", "dlpack"])
@pytest.mark.parametrize("dtypes", [("e4m3", "fp32", "fp32"), ("fp32", "fp32", "e4m3")])
def test_a_plugin_sees_each_tensor_in_its_dtype(gradcheck, dtypes, flags):
    result = result_of(gradcheck, product(gradcheck, *dtypes), *flags)
    assert statuses(result) == {"y": "pass", "grad.a": "pass", "grad.b": "pass"}


def test_a_signature_that_it_refuses_is_unsupported(gradcheck):
    result = result_of(gradcheck, product(gradcheck, "e5m2", "fp32", "fp32"), status=2)
    assert result["status"] == "unsupported"
    assert "a e5m2, b fp32 -> y fp32" in json.dumps(result)


@pytest.mark.parametrize(
    ("overflow", "flags", "verdict"),
    [
        ("nan", [], "pass"),
        ("saturate", [], "pass"),
        ("either", ["-DALWAYS_SATURATES"], "pass"),
        ("nan", ["-DALWAYS_SATURATES"], "fail"),
    ],
)
def test_a_plugin_is_told_what_an_overflow_becomes(gradcheck, overflow, flags, verdict):
    spec = product(gradcheck, "fp32", "fp32", "e4m3", size=20)
    result = result_of(gradcheck, spec, *flags, overflow=overflow, status=int(verdict == "fail"))
    assert statuses(result)["y"] == verdict


def test_an_unwritten_fp8_element_is_found_among_right_nans(gradcheck):
    spec = product(gradcheck, "fp32", "fp32", "e4m3", size=20)
    result = result_of(gradcheck, spec, "-DSKIPS", overflow="nan", status=1)
    assert result["status"] == "fail"
    assert "left y unwritten: 1 of 200 elements, the first at [0]" in result["message"]
