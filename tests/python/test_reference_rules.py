"""What a kernel is held to under `reference=`: tiers, rules, kinks and diagnoses."""

import gradcheck
import pytest
import torch
import torch.nn.functional as F
from faulty import with_backward


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def gradient_times(factor, x):
    return with_backward(torch.clone, lambda gy, _: (gy.double() * factor).to(gy.dtype))(x)


def norm(x, weight):
    h = x.float()
    return (h * torch.rsqrt(h.square().mean(-1, keepdim=True) + 1e-6) * weight).to(x.dtype)


def norm_in_two_stages(x, weight):
    return (norm(x, 1.0).float() * weight).to(x.dtype)


def norm_op_by_op(x, weight):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * weight


def rows(dtype=torch.bfloat16, scale=1.0):
    return (scale * torch.randn(32, 256)).to(dtype), (0.5 + torch.rand(256)).to(dtype)


def diagnosis_of(result, name):
    assert result[name].status == "fail"
    return " ".join(result[name].diagnosis)


@pytest.mark.parametrize(
    "kernel, tier", [(norm, "strict"), (norm_in_two_stages, "saved")], ids=["strict", "saved"]
)
def test_a_pass_names_the_tier_that_it_needed(kernel, tier):
    result = gradcheck.check(kernel, rows(), reference=norm)
    assert result.ok and result["y"].tier_needed == tier and f"at tier {tier}" in str(result)


def test_an_op_by_op_kernel_passes_unless_a_tier_is_named():
    def polynomial(x):
        return (x * 0.3 + 1) * 0.7 - 0.6

    def plain(x):
        return polynomial(x.float()).to(x.dtype)

    x = torch.rand(32, 64).bfloat16() + 1
    assert gradcheck.check(polynomial, x, reference=plain)["y"].tier_needed == "eager"
    result = gradcheck.check(polynomial, x, reference=plain, policy="saved")
    assert "would pass at tier eager" in diagnosis_of(result, "y")


def test_a_cast_in_the_reference_is_a_permission_and_no_duty():
    for kernel in (norm, norm_in_two_stages):
        assert gradcheck.check(kernel, rows(), reference=norm_in_two_stages, policy="strict").ok


def test_a_formula_that_hides_in_the_rounding_is_found_in_fp32():
    def unbiased(x, weight):
        h = x.float()
        return (h * torch.rsqrt(h.square().sum(-1, keepdim=True) / 255.5) * weight).to(x.dtype)

    result = gradcheck.check(unbiased, rows(), reference=norm)
    assert result.status == "fail" and "no rounding: in fp32" in result["y"].message
    assert "0.99902" in diagnosis_of(result, "y")


def test_a_rounding_that_the_kernel_makes_in_fp32_too_is_no_wrong_formula():
    def always_bf16(x, weight):
        return norm_op_by_op(x.bfloat16(), weight.bfloat16()).to(x.dtype)

    assert gradcheck.check(always_bf16, rows(), reference=norm).status == "pass"


def test_truncation_is_told_from_the_eager_tier():
    def truncated(x, weight):
        wide = norm(x.float(), weight)
        cut = (wide.detach().view(torch.int32) & -(1 << 16)).view(torch.float32)
        return (wide + (cut - wide.detach())).to(x.dtype)

    result = gradcheck.check(truncated, rows(), reference=norm)
    assert "truncated" in diagnosis_of(result, "y") and result["grad.x"].status == "pass"


def test_an_fp32_gradient_beside_bf16_is_held_to_its_own_digits():
    x, weight = rows()[0], torch.rand(256) + 0.5

    def narrowed(x, weight):
        return norm(x, with_backward(torch.clone, lambda gy, _: gy.bfloat16().float())(weight))

    def scaled(x, weight):
        return norm(x, gradient_times(1.002, weight))

    assert gradcheck.check(norm, (x, weight), reference=norm).ok
    result = gradcheck.check(narrowed, (x, weight), reference=norm)
    assert "passed through 16 bits" in diagnosis_of(result, "grad.weight")
    assert gradcheck.check(narrowed, (x, weight), reference=norm, policy="eager").ok
    result = gradcheck.check(scaled, (x, weight), reference=norm)
    assert "1.002 times" in diagnosis_of(result, "grad.weight")


def test_autocast_may_narrow_the_gradients_of_a_product_and_its_bias():
    def mlp(x, up, bias, down):
        return F.linear(F.gelu(F.linear(x, up, bias)), down)

    def kernel(*inputs):
        with torch.autocast("cpu", torch.bfloat16):
            return mlp(*inputs)

    inputs = torch.randn(16, 32), torch.randn(64, 32) / 6, torch.randn(64), torch.randn(8, 64) / 8
    assert gradcheck.check(kernel, inputs, reference=mlp).status == "pass"
    result = gradcheck.check(lambda *x: kernel(*x).float(), inputs, reference=mlp)
    assert 'dtype="bf16"' in diagnosis_of(result, "y")
    assert gradcheck.check(lambda *x: kernel(*x).float(), inputs, reference=mlp, dtype="bf16").ok


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("deviation", [1, 3])
@pytest.mark.parametrize("spelled_out", [False, True])
def test_flash_attention_passes_on_flat_and_peaked_scores(dtype, deviation, spelled_out):
    def plain(q, k, v):
        scores = q.float() @ k.float().mT / 32**0.5
        powers = (scores - scores.amax(-1, keepdim=True)).exp()
        weights = powers / powers.sum(-1, keepdim=True) if spelled_out else scores.softmax(-1)
        return (weights @ v.float()).to(v.dtype)

    inputs = [(size * torch.randn(1, 2, 48, 32)).to(dtype) for size in (deviation, deviation, 1)]
    assert gradcheck.check(F.scaled_dot_product_attention, inputs, reference=plain).status == "pass"


def test_a_serial_sum_of_equal_terms_passes():
    def serial(x):
        total = torch.zeros_like(x[0])
        for row in x:
            total = total + row
        return total

    result = gradcheck.check(serial, torch.full((2000, 8), 0.1), reference=lambda x: x.sum(0))
    assert result.status == "pass"


def test_one_wide_row_does_not_blunt_the_others():
    x = torch.randn(32, 64)
    x[0] *= 1e6

    def kernel(x):
        return x.cumsum(-1) + 1e-3 * (torch.arange(32)[:, None] == 7)

    result = gradcheck.check(kernel, x, reference=lambda x: x.cumsum(-1), order=0)
    assert result.status == "fail" and result["y"].failed == 64


@pytest.mark.parametrize(
    "slope, status", [(0.0, "pass"), (0.3, "pass"), (1.0, "pass"), (1.1, "fail")]
)
def test_a_kink_admits_the_hull_of_its_sides(slope, status):
    kernel = with_backward(torch.relu, lambda gy, x: gy * torch.where(x == 0, slope, x > 0))
    x = torch.randn(8, 16).round()
    assert gradcheck.check(kernel, x, reference=torch.relu).status == status
    exact = gradcheck.check(kernel, x, reference=torch.relu, policy={"kinks": "as_reference"})
    assert exact.status == ("pass" if slope == 0 else "fail")


def test_the_value_on_a_jump_is_part_of_the_function():
    x = torch.randn(8, 16).round()
    result = gradcheck.check(lambda x: (x >= 0) * 1.0 + x, x, reference=lambda x: (x > 0) * 1.0 + x)
    assert result["y"].status == "fail"


def test_tied_maxima_may_share_in_any_way_but_only_once():
    def plain(x):
        return x.amax(-1)

    each = with_backward(plain, lambda gy, x: gy[:, None] * (x == x.amax(-1, keepdim=True)))
    x = torch.randint(3, (16, 8)).float()
    assert gradcheck.check(lambda x: x.max(-1).values, x, reference=plain).status == "pass"
    assert gradcheck.check(plain, x, reference=lambda x: x.max(-1).values).status == "pass"
    assert "tie" in diagnosis_of(gradcheck.check(each, x, reference=plain), "grad.x")


def test_a_choice_that_rounding_flips_is_admitted_and_blunts_nothing_else():
    def plain(x, scale):
        return torch.floor(x / scale) * scale

    def kernel(shift):
        return lambda x, scale: torch.floor(x * (1 / scale) + shift) * scale

    inputs = torch.arange(4096.0) * 0.05, torch.tensor(0.1)
    assert not torch.equal(kernel(0)(*inputs), plain(*(one.double() for one in inputs)).float())
    assert gradcheck.check(kernel(0), inputs, reference=plain, order=0).status == "pass"
    assert gradcheck.check(kernel(0.6), inputs, reference=plain, order=0).status == "fail"


def test_an_untaken_side_is_named_once_with_its_line():
    def plain(x):
        return torch.stack([row.clamp(-9, 0.5) for row in x])

    result = gradcheck.check(plain, torch.randn(4, 32), reference=plain)
    line = plain.__code__.co_firstlineno + 1
    assert result.ok and result.not_checked == (
        f"one side of clamp at test_reference_rules.py:{line} (no element took it)",
    )


def test_a_nan_of_the_references_own_is_not_the_kernels_fault():
    x = torch.tensor([0.0, 1, 2])
    result = gradcheck.check(lambda x: torch.sinc(x / torch.pi), x, reference=lambda x: x.sin() / x)
    assert result.status == "inconclusive" and "NaN in the reference" in result.message
    x[0] = torch.nan
    result = gradcheck.check(lambda x: x.nan_to_num().sin(), x, reference=torch.sin, order=0)
    assert result.status == "fail"


def scaled_rows(gradient_of_weight):
    return with_backward(torch.mul, lambda gy, x, weight: (gy * weight, gradient_of_weight(gy, x)))


def in_storage(gy, x):
    total = torch.zeros_like(x[0])
    for row in gy.float() * x.float():
        total = (total + row).to(x.dtype)
    return total


@pytest.mark.parametrize(
    "gradient, dtype, words",
    [
        (lambda gy, x: (gy * x).mean(0), torch.float32, "times the true value"),
        (lambda gy, x: (gy * x)[:256].sum(0), torch.float32, "past a multiple of 256"),
        (lambda gy, x: (gy.float() * x)[:256].sum(0).bfloat16(), torch.bfloat16, "of 256"),
        (in_storage, torch.float16, "kept in fp16"),
        (lambda gy, x: (gy * x).float().sum(0).double(), torch.float64, "fp32 inside fp64"),
        (lambda gy, x: x.sum(0), torch.float32, "the upstream gradient is ignored"),
    ],
    ids=["factor", "tail", "tail in bf16", "accumulator", "fp32 inside", "upstream"],
)
def test_a_wrong_gradient_is_diagnosed(gradient, dtype, words):
    inputs = torch.randn(300, 64).to(dtype), torch.randn(64).to(dtype)
    result = gradcheck.check(scaled_rows(gradient), inputs, reference=torch.mul)
    assert words in diagnosis_of(result, "grad.x1")


def test_a_missing_term_and_an_ignored_stride_are_diagnosed():
    x, w, bias = torch.randn(16, 24), torch.randn(24, 16).T, torch.randn(16)
    result = gradcheck.check(lambda x, w, bias: x @ w.T, (x, w, bias), reference=F.linear, order=0)
    assert "the term in bias is missing" in diagnosis_of(result, "y")

    def as_if_dense(x, w):
        return x @ w.as_strided(w.shape, (24, 1)).T

    for how in ({"reference": F.linear}, {"op": "linear"}):
        result = gradcheck.check(as_if_dense, (x, w), order=0, **how)
        assert "only when w has its axes stored in the order" in diagnosis_of(result, "y")


def gated_recurrence(q, k, v, gate):
    state, outputs = torch.zeros(8, 8), []
    for a, b, c, decay in zip(q.float(), k.float(), v.float(), gate.float().exp(), strict=True):
        state = state * decay[:, None] + b[:, None] * c
        outputs.append(a @ state)
    return torch.stack(outputs).to(q.dtype)


def one_chunk(q, k, v, gate):
    decay = gate.cumsum(0)
    return ((q * decay.exp()) @ (k * (-decay).exp()).T).tril() @ v


@pytest.mark.parametrize("factor, status", [(1, "pass"), (1.001, "fail")])
def test_a_chunked_scan_may_form_its_gates_gradient_as_a_reversed_sum(factor, status):
    def backward(gy, *inputs):
        dq, dk, dv, _ = torch.func.vjp(one_chunk, *inputs)[1](gy)
        return dq, dk, dv, factor * (inputs[0] * dq - inputs[1] * dk).flip(0).cumsum(0).flip(0)

    inputs = *torch.randn(3, 64, 8), F.logsigmoid(torch.randn(64, 8))
    result = gradcheck.check(with_backward(one_chunk, backward), inputs, reference=gated_recurrence)
    assert [one.status for one in result.tensors] == ["pass"] * 4 + [status]


def test_an_fp16_result_that_passed_through_bf16_fails():
    def kernel(x, weight):
        return norm(x, with_backward(torch.clone, lambda gy, _: gy.bfloat16().half())(weight))

    result = gradcheck.check(kernel, rows(torch.float16), reference=norm)
    assert "rounded to bf16" in diagnosis_of(result, "grad.weight")


@pytest.mark.parametrize("beta, status", [(0.999, "pass"), (0.99901, "fail")])
def test_a_moving_average_may_be_formed_from_a_difference(beta, status):
    def kernel(mean, x):
        return x + beta * (mean - x)

    inputs = torch.randn(4096) / 100, torch.randn(4096)
    result = gradcheck.check(kernel, inputs, reference=lambda m, x: 0.999 * m + 0.001 * x, order=0)
    assert result.status == status


def test_a_scale_may_be_folded_into_an_operand():
    def plain(q, k):
        return (q.float() @ k.float().T * 0.3).to(q.dtype)

    inputs = torch.randn(2, 64, 128).bfloat16()
    assert (
        gradcheck.check(lambda q, k: (q * 0.3) @ k.T, (*inputs,), reference=plain).status == "pass"
    )
