"""`check` on functions whose tensors have several dtypes."""

import json

import gradcheck
import jax.numpy as jnp
import numpy as np
import paddle
import pytest
import torch
import torch.nn.functional as F

BF16, E4M3, E5M2 = torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def with_gradient(change, tensor):
    """The tensor itself, whose gradient goes through `change`."""
    alias = tensor.clone()
    if alias.requires_grad:
        alias.register_hook(change)
    return alias


def layer_norm(x, weight, bias):
    return F.layer_norm(x.float(), x.shape[-1:], weight, bias).to(x.dtype)


def norm_inputs():
    return torch.randn(48, 256).to(BF16), torch.randn(256), torch.randn(256)


def statuses(result):
    return {tensor.name: tensor.status for tensor in result.tensors}


def diagnosis(tensor):
    return "\n".join(tensor.diagnosis)


def test_the_report_shows_each_dtype(tmp_path):
    result = gradcheck.check(layer_norm, norm_inputs(), op="layer_norm")
    assert (result.status, result.dtype) == ("pass", "bf16")
    assert [tensor.dtype for tensor in result.tensors] == ["bf16", "bf16", "fp32", "fp32"]
    assert "grad.weight (fp32): pass" in str(result)
    result.save_spec(tmp_path / "spec.json")
    case = json.loads((tmp_path / "spec.json").read_text())["cases"][0]
    assert (case["dtypes"], case["inputs"]["weight"]["dtype"]) == (["bf16"], "fp32")


@pytest.mark.parametrize("how", [{"op": "layer_norm"}, {"reference": layer_norm}, {}])
def test_every_oracle_takes_wider_parameters(how):
    x, weight, bias = torch.randn(4, 32).half(), torch.randn(32), torch.randn(32)

    def wrong(x, weight, bias):
        return layer_norm(x, with_gradient(lambda grad: 1.2 * grad, weight), bias)

    assert gradcheck.check(layer_norm, (x, weight, bias), **how).status == "pass"
    found = statuses(gradcheck.check(wrong, (x, weight, bias), **how))
    assert [name for name, status in found.items() if status == "fail"] == ["grad.weight"]


@pytest.mark.parametrize("policy", ["strict", "saved"])
def test_an_fp32_gradient_that_passed_through_bf16(policy):
    def wrong(x, weight, bias):
        return layer_norm(x, with_gradient(lambda grad: grad.to(BF16).float(), weight), bias)

    result = gradcheck.check(wrong, norm_inputs(), op="layer_norm", wrt="weight", policy=policy)
    assert statuses(result) == {"y": "pass", "grad.weight": "fail"}
    assert "passed through 16 bits" in diagnosis(result["grad.weight"])


def test_the_eager_tier_lets_a_result_pass_through_the_working_dtype():
    def eager(x, weight, bias):
        return layer_norm(x, with_gradient(lambda grad: grad.to(BF16).float(), weight), bias)

    assert gradcheck.check(eager, norm_inputs(), op="layer_norm", policy="eager").status == "pass"


@pytest.mark.parametrize("dtype", [torch.float16, BF16])
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_an_fp32_loss(dtype, reduction):
    def loss(logits, target):
        return F.cross_entropy(logits.float(), target, reduction=reduction)

    inputs = torch.randn(64, 100).to(dtype), torch.randint(100, (64,))
    how = {"op": "cross_entropy", "attrs": {"reduction": reduction}}
    assert gradcheck.check(loss, inputs, **how).status == "pass"
    narrowed = gradcheck.check(lambda x, t: loss(x, t).to(dtype).float(), inputs, **how)
    assert narrowed["y"].status == "fail"
    assert "passed through 16 bits" in diagnosis(narrowed["y"])


def test_a_result_that_is_exact_in_16_bits_is_not_narrowed():
    x = torch.randint(-4, 5, (8, 16)).to(BF16)
    assert gradcheck.check(lambda x: x.float().sum(), (x,), op="sum").status == "pass"


def test_a_narrowed_input_is_named():
    def wrong(x, weight, bias):
        return layer_norm(x, weight, bias.to(BF16).float())

    result = gradcheck.check(wrong, norm_inputs(), op="layer_norm", order=0, policy="strict")
    assert result.status == "fail"
    assert "bias is fp32, but was narrowed" in diagnosis(result["y"])


def test_a_scale_beyond_fp16_stays_finite():
    def unscale(factor):
        return lambda grad, scale: (grad.float() * factor / scale).half()

    inputs = (torch.randn(8, 32).half() * 1000, torch.tensor([2.0**17]))
    how = {"reference": unscale(64), "order": 0}
    assert gradcheck.check(unscale(64), inputs, **how).status == "pass"
    assert gradcheck.check(unscale(60), inputs, **how).status == "fail"


@pytest.mark.parametrize(
    ("op", "function", "shapes"),
    [
        ("linear", F.linear, [(12, 40), (9, 40), (9,)]),
        ("matmul", torch.matmul, [(2, 12, 40), (40, 9)]),
        ("conv1d", F.conv1d, [(2, 4, 20), (6, 4, 1)]),
        ("attention", F.scaled_dot_product_attention, [(1, 2, 16, 8)] * 3),
    ],
)
def test_an_active_autocast_is_followed(op, function, shapes):
    inputs = [torch.randn(shape) for shape in shapes]
    with torch.autocast("cpu", BF16):
        result = gradcheck.check(lambda *xs: function(*xs).float(), inputs, op=op)
        strict = gradcheck.check(function, inputs, op=op, policy="strict")
    assert (result.status, result.dtype) == ("pass", "bf16")
    assert strict.status == "fail"


def hidden_autocast(x, w):
    with torch.autocast("cpu", BF16):
        return F.linear(x, w).float()


@pytest.mark.parametrize("how", [{"op": "linear"}, {"reference": F.linear}, {}])
def test_a_failure_that_another_dtype_explains_says_so(how):
    inputs = torch.randn(16, 32), torch.randn(8, 32)
    result = gradcheck.check(hidden_autocast, inputs, **how)
    assert result.status == "fail"
    assert 'dtype="bf16"' in diagnosis(result["grad.w"])
    assert gradcheck.check(hidden_autocast, inputs, dtype=BF16, **how).status == "pass"


def test_a_wrong_factor_is_not_put_down_to_the_dtype():
    inputs = torch.randn(16, 32), torch.randn(8, 32)
    result = gradcheck.check(lambda x, w: F.linear(x, w) * 1.003, inputs, op="linear")
    assert result.status == "fail"
    assert "dtype=" not in str(result)


@pytest.mark.parametrize(
    ("dtype", "message"), [("e4m3", "only ever a tensor's dtype"), ("int32", "unknown dtype")]
)
def test_what_cannot_be_the_working_dtype(dtype, message):
    with pytest.raises(gradcheck.Error, match=message):
        gradcheck.check(torch.tanh, (torch.randn(4),), op="tanh", dtype=dtype)


@pytest.mark.parametrize("dtype", [E4M3, E5M2])
def test_fp8_operands(dtype):
    def product(a, b):
        return a.float() @ b.float()

    inputs = torch.randn(24, 128).to(dtype), torch.randn(128, 16).to(dtype)
    result = gradcheck.check(product, inputs, op="matmul")
    assert (result.status, result.dtype) == ("pass", "fp32")
    wrong = gradcheck.check(lambda a, b: product(a, b) * 1.0001, inputs, op="matmul", order=0)
    assert wrong.status == "fail"
    assert gradcheck.check(product, inputs).status == "unsupported"


@pytest.mark.parametrize("dtype", [E4M3, E5M2])
@pytest.mark.parametrize(
    ("overflow", "of_saturating", "of_plain"),
    [("either", "pass", "pass"), ("saturate", "pass", "fail"), ("nan", "fail", "pass")],
)
def test_fp8_overflows_as_the_policy_says(dtype, overflow, of_saturating, of_plain):
    largest = torch.finfo(dtype).max

    def saturating(x):
        return x.clamp(-largest, largest).to(dtype)

    def plain(x):
        beyond = x.abs() > largest * 1.1
        return torch.where(beyond, x * (torch.nan if dtype == E4M3 else torch.inf), x).to(dtype)

    x = torch.randn(32, 32) * largest / 8
    x[::4, 0] = torch.tensor([2.0, -3.0] * 4) * largest
    how = {
        "op": "cast",
        "attrs": {"to": "e4m3" if dtype == E4M3 else "e5m2"},
        "order": 0,
        "policy": {"rules": [{"fp8_overflow": overflow}]},
    }
    assert gradcheck.check(saturating, (x,), **how).status == of_saturating
    assert gradcheck.check(plain, (x,), **how).status == of_plain
    assert (
        gradcheck.check(lambda x: saturating(x.clamp(-largest / 2)), (x,), **how).status == "fail"
    )


def test_a_cast_to_fp8_inside_a_reference_is_meant():
    def quantised(x):
        return (x * 8).to(E4M3).float() / 8

    def in_jax(x):
        return (x * 8).astype(jnp.float8_e4m3fn).astype(jnp.float32) / 8

    x = torch.randn(16, 64)
    for reference, inputs in ((quantised, x), (in_jax, jnp.asarray(x.numpy()))):
        assert gradcheck.check(reference, inputs, reference=reference, order=0).status == "pass"
        assert (
            gradcheck.check(lambda x: x * 1, inputs, reference=reference, order=0).status == "fail"
        )


def test_fp8_subnormals_are_not_flushed():
    def flushing(x):
        return torch.where(x.abs() < 2**-6, 0, x).to(E4M3)

    how = {"op": "cast", "attrs": {"to": "e4m3"}, "order": 0}
    assert gradcheck.check(flushing, (torch.randn(64, 64),), **how).status == "fail"


@pytest.mark.parametrize(("dtype", "name", "bits"), [(BF16, "bf16", 16), (E4M3, "e4m3", 20)])
def test_a_truncating_cast(dtype, name, bits):
    def truncating(x):
        return (x.view(torch.int32) >> bits << bits).view(torch.float32).to(dtype)

    x = torch.rand(32, 32) + 1
    result = gradcheck.check(truncating, (x,), op="cast", attrs={"to": name}, order=0)
    assert result.status == "fail"
    assert "truncated" in diagnosis(result["y"])


def test_jax_arrays_keep_their_dtypes():
    def scale(dtype):
        return lambda x, w: (x.astype(jnp.float32) * w.astype(dtype)).astype(jnp.float32)

    draws = np.random.default_rng(0).normal(size=(2, 16, 32))
    inputs = jnp.asarray(draws[0], jnp.bfloat16), jnp.asarray(draws[1], jnp.float32)
    right = gradcheck.check(scale(jnp.float32), inputs, op="mul")
    assert right.status == "pass"
    assert [tensor.dtype for tensor in right.tensors] == ["fp32", "bf16", "fp32"]
    assert gradcheck.check(scale(jnp.bfloat16), inputs, op="mul")["y"].status == "fail"


def test_paddle_tensors_keep_their_dtypes():
    def scale(dtype):
        return lambda x, w: x.astype("float32") * w.astype(dtype).astype("float32")

    paddle.seed(0)
    inputs = paddle.randn([16, 32]).astype("float16"), paddle.randn([16, 32])
    right = gradcheck.check(scale("float32"), inputs, op="mul")
    assert right.status == "pass"
    assert [tensor.dtype for tensor in right.tensors] == ["fp32", "fp16", "fp32"]
    assert gradcheck.check(scale("float16"), inputs, op="mul")["y"].status == "fail"


def test_exploring_keeps_the_dtypes():
    def wrong(x, weight, bias):
        return layer_norm(x, weight.to(BF16).float() if len(x) > 8 else weight, bias)

    example = torch.randn(3, 16).to(BF16), torch.randn(16), torch.randn(16)
    found = gradcheck.explore(wrong, example, op="layer_norm", count=40)
    assert [failure["grad.weight"].dtype for failure in found.failures][:1] == ["fp32"]
