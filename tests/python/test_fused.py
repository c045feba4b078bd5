"""The shipped fused ops, against the example's kernels and against faults planted in them."""

FAULTS = {
    "add_rms_norm": ("return to_x, to_x,", "return to_x, 0.9 * to_x,"),
    "linear_cross_entropy": ("to_w = to_w + ", "to_w = "),
    "swiglu_mlp": ("silu(gate) * up", "silu(gate) * (0.5 * up + 0.5 * up.detach())"),
    "conv_bias_relu": ("padding=1).relu()", "padding=1).clamp(0, 2)"),
}


def test_fused_kernels_pass(run, root):
    results = run("@shipped/fused", "--device", root / "examples/python/fused_kernels.py")
    assert {result["status"] for result in results} == {"pass"}
    assert {result["op"] for result in results} == set(FAULTS)
    assert any(tensor.get("on_kink") for result in results for tensor in result["tensors"])


def test_a_fault_in_each_fails_in_every_dtype(run, root, write):
    source = (root / "examples/python/fused_kernels.py").read_text()
    for right, wrong in FAULTS.values():
        assert source.count(right) == 1
        source = source.replace(right, wrong)
    device = write("faulty.py", source)
    results = run("@shipped/fused", "--filter", "*/distinct_sizes", "--device", device, status=1)
    assert [result["status"] for result in results] == ["fail"] * 16
