"""What a failure is said to look like."""

import pytest
import zoo

SAYS = {
    "var.backward_divides_by_n": "right for correction = 0, but the case has 1",
    "mean.backward_divides_by_all": "0.1667 times the true value, which fits 1/n for n = 6",
    "cos.sign_lost": "right but for the sign",
    "silu.once_differentiable": "all zeros: the second-order term is missing",
    "layer_norm.mixed_term_missing": "the direction for weight is missing",
    "conv2d.border_clamped": "only the first and last 1 of 9 along axis 3",
    "conv2d.last_odd_channel_without_bias": "only the last 1 of 5 along axis 1",
    "tanh.tail_zeroed": "the last 5 of 37 along axis 0, past the last whole tile of 32",
    "layer_norm.last_rows_skipped": "entry 64 of 65 along axis 0 of the upstream gradient",
    "reverse.backward_not_flipped": "in reverse along axis 1",
    "conv2d.kernel_not_flipped": "right for w reversed",
    "linear.weight_gradient_transposed": "axes 0 and 1 swapped",
    "embedding.overwrites": "overwritten instead of added",
    "gelu.upstream_ignored": "the upstream gradient is ignored",
    "tanh.gy_strides_ignored": "only when the upstream gradient has its axes stored in the order",
    "sum.storage_accumulator": "sums seem to be kept in fp16",
    "linear.tf32": "TF32 inside fp32",
    "tanh.float_library_call": "fp32 inside fp64",
    "linear.truncating_store": "truncated where it should be rounded",
    "softmax.max_not_subtracted": "an intermediate result leaves the range",
    "var.one_pass": "a large offset costs digits",
    "layer_norm.unbiased_variance": "mend the forward pass first",
    "prod.divides_by_x": "only with an exact zero in x",
    "linear.bias_gradient_only_with_weight": "it passes when all are",
    "sum.racing_blocks": "from run to run",
}


def texts(results):
    return [f["text"] for r in results for t in r["tensors"] for f in t.get("diagnosis", [])]


def fault_named(name):
    return next(fault for fault in zoo.FAULTS if fault.name == name)


@pytest.mark.parametrize("name", SAYS)
def test_it_gives_the_evidence(name):
    fault = fault_named(name)
    found = texts(zoo.run_fault(fault, "--dtype", fault.dtypes[0]))
    assert any(SAYS[name] in text for text in found), found


def test_it_names_the_tier_that_would_pass():
    results = zoo.run_correct("softmax.saved_output", "--policy", "strict", "--dtype", "bf16")
    assert any("would pass at tier saved" in text for text in texts(results))


def test_it_says_nothing_of_a_formula_that_is_simply_wrong():
    results = zoo.run_fault(fault_named("silu.product_rule_forgotten"))
    assert len(zoo.failed(results, "fp32")) == 1
    assert texts(results) == []


@pytest.mark.parametrize(
    ("name", "kind"),
    [("gelu.upstream_ignored", "upstream_ignored"), ("mse_loss.two_dropped", "constant_factor")],
)
def test_it_works_without_a_definition(name, kind):
    results = zoo.run_fault(fault_named(name), "--oracle", "fd", "--dtype", "fp64")
    assert zoo.diagnoses(results) == {kind}


def test_recorded_results_are_diagnosed_and_the_message_leads_with_it(gradcheck):
    case = {
        "name": "by_hand",
        "op": "mean",
        "dtypes": ["fp32"],
        "order": 1,
        "inputs": {"x": {"values": [1, 2, 3, 4, 5]}},
        "grad_outputs": {"y": {"values": 1}},
        "recorded": {"grad.x": {"values": [0.25] * 5}},
    }
    (result,) = gradcheck.report(gradcheck.spec(case), "--device", "recorded", status=1)["results"]
    assert "1.25 times the true value, which fits n/(n-1) for n = 5" in result["message"]
