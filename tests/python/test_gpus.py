"""Kernels that compute as a GPU does: under its policy, without it, and with real faults."""

import functools
from types import SimpleNamespace

import gradcheck
import jax.numpy as jnp
import numpy as np
import paddle
import pytest
import torch
from gradcheck import _frameworks

ORACLES = {"op": {"op": "matmul"}, "reference": {"reference": torch.matmul}}
each_oracle = pytest.mark.parametrize("how", ORACLES.values(), ids=ORACLES)


def on_cores(gpu):
    class Product(torch.autograd.Function):
        @staticmethod
        def forward(context, a, b):
            context.save_for_backward(a, b)
            return gradcheck.tensor_core_matmul(a, b, gpu=gpu).to(a.dtype)

        @staticmethod
        def backward(context, gy):
            a, b = context.saved_tensors
            return Product.apply(gy, b.mT), Product.apply(a.mT, gy)

    return Product.apply


def factors(terms, dtype, draw=torch.rand):
    torch.manual_seed(terms)
    return draw(16, terms).to(dtype), draw(terms, 16).to(dtype)


def test_each_framework_gets_the_same_bits_and_operands_broadcast():
    a, b, c = torch.randn(3, 1, 5, 40).half(), torch.randn(2, 40, 7).half(), torch.randn(7)
    got = gradcheck.tensor_core_matmul(a, b, c, gpu="a100")
    torch.testing.assert_close(got, a.float() @ b.float() + c)
    for convert in (np.asarray, jnp.asarray):
        operands = (convert(one.numpy()) for one in (a, b, c))
        assert np.array_equal(gradcheck.tensor_core_matmul(*operands, gpu="a100"), got.numpy())


@pytest.mark.parametrize(
    ("gpu", "dtype", "terms", "message"),
    [
        ("p100", torch.half, 4, "not one of v100, a100, ada, h100, b200"),
        ("v100", torch.bfloat16, 4, "do not multiply bf16, only fp16"),
        ("h100", torch.double, 4, "do not multiply fp64, only fp16, bf16"),
        ("h100", torch.half, 5, r"not \[3, 4\] and \[5, 2\]"),
    ],
)
def test_bad_operands_are_named(gpu, dtype, terms, message):
    a, b = torch.ones(3, 4, dtype=dtype), torch.ones(terms, 2, dtype=dtype)
    with pytest.raises(gradcheck.Error, match=message):
        gradcheck.tensor_core_matmul(a, b, gpu=gpu)


@each_oracle
@pytest.mark.parametrize(("gpu", "terms"), [("v100", 4096), ("a100", 16384), ("h100", 8192)])
def test_a_long_product_passes_under_its_gpus_policy_alone(gpu, terms, how):
    inputs = factors(terms, torch.half)
    assert gradcheck.check(on_cores(gpu), inputs, policy=gpu, **how).status == "pass"
    if "op" in how:
        result = gradcheck.check(on_cores(gpu), inputs, order=0, **how)
        assert result.status == "fail"
        assert "tensor cores" in str(result) and "eager" not in str(result)


def test_an_accumulator_that_is_declared_to_truncate_may_lean():
    inputs = factors(16384, torch.half)
    result = gradcheck.check(
        on_cores("a100"), inputs, op="matmul", order=0, policy={"truncate_every": 8}
    )
    assert result.status == "pass"


PATTERNS = {
    "equal": lambda a, b: (torch.full_like(a, 0.7), torch.full_like(b, 0.3)),
    "heavy tail": lambda a, b: ((a * 1.5).exp() / 16, b.abs()),
    "sorted": lambda a, b: (a.sort(1).values, b.abs()),
    "signed": lambda a, b: (a, b),
    "softmax less a label": lambda a, b: (
        a.softmax(1) * 64 - 64 * torch.eye(*a.shape).flip(1),
        b.abs(),
    ),
    "subnormal": lambda a, b: (a.abs() * 1e-6, b.abs() * 1000),
}


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("gpu", ["v100", "h100"])
def test_the_accumulator_itself_passes_on_patterned_data(gpu, pattern):
    inputs = [one.half() for one in PATTERNS[pattern](*factors(2048, torch.float, torch.randn))]
    kernel = functools.partial(gradcheck.tensor_core_matmul, gpu=gpu)
    for how in ({"op": "matmul"}, {"reference": lambda a, b: a.float() @ b.float()}):
        result = gradcheck.check(
            lambda a, b: kernel(a, b), inputs, order=0, policy=[gpu, "strict"], **how
        )
        assert result.status == "pass", result


def narrow_accumulator(a, b):
    total = None
    for left, right in zip(a.split(16, 1), b.split(16), strict=True):
        total = gradcheck.tensor_core_matmul(left, right, total, gpu="h100").to(a.dtype)
    return total


def last_step_dropped(a, b):
    return gradcheck.tensor_core_matmul(a[:, :-16], b[:-16], gpu="h100").to(a.dtype)


@each_oracle
@pytest.mark.parametrize("draw", [torch.rand, torch.randn])
@pytest.mark.parametrize("kernel", [narrow_accumulator, last_step_dropped])
@pytest.mark.parametrize("policy", ["h100", "any_gpu"])
def test_real_faults_still_fail_and_no_policy_is_blamed(policy, kernel, draw, how):
    inputs = factors(4096, torch.half, draw)
    result = gradcheck.check(kernel, inputs, order=0, policy=policy, **how)
    assert result.status == "fail"
    assert "policy=" not in str(result)


@each_oracle
@pytest.mark.parametrize("draw", [torch.rand, torch.randn])
@pytest.mark.parametrize(
    ("given", "named"),
    [(None, '"tf32"'), ("h100", '["h100", "tf32"]'), ([{"tier": "saved"}], '[..., "tf32"]')],
)
def test_tf32_is_named_in_the_callers_spelling(given, named, draw, how):
    inputs = factors(64, torch.float, draw)
    result = gradcheck.check(on_cores("h100"), inputs, policy=given, **how)
    assert result.status == "fail"
    assert "TF32 inside fp32" in str(result) and f"policy={named}" in str(result)
    allowed = ["tf32"] if given is None else [given, "tf32"]
    assert gradcheck.check(on_cores("h100"), inputs, policy=allowed, **how).status == "pass"


def test_a_product_that_the_reference_writes_by_broadcasting_may_use_tf32():
    def check(policy):
        return gradcheck.check(
            on_cores("h100"),
            factors(32, torch.float),
            reference=lambda a, b: (a[:, :, None] * b).sum(1),
            policy=policy,
        )

    assert [check(policy).status for policy in ("h100", "tf32")] == ["fail", "pass"]


def test_a_jax_reference_has_the_same_budgets():
    inputs = [
        jnp.asarray(one.half().numpy())
        for one in PATTERNS["sorted"](*factors(2048, torch.float, torch.randn))
    ]

    def check(*policies):
        return gradcheck.check(
            lambda a, b: gradcheck.tensor_core_matmul(a, b, gpu="v100"),
            inputs,
            reference=lambda a, b: jnp.matmul(a, b, preferred_element_type=jnp.float32),
            order=0,
            policy=["strict", *policies],
        )

    assert (check().status, check("v100").status) == ("fail", "pass")


def wobble(x):
    return torch.sin(997 * x.double())


APPROXIMATIONS = {
    "tanh": (lambda x, y: y * 2**-11 * wobble(x), (-3, 3)),
    "log": (lambda x, y: 2**-21.5 * wobble(x), (0.5, 2)),
    "sin": (lambda x, y: 2**-21.5 * wobble(x), (-0.01, 0.01)),
}


@pytest.mark.parametrize("oracle", ["op", "reference"])
@pytest.mark.parametrize("name", APPROXIMATIONS)
def test_fast_math_admits_the_documented_errors_and_no_more(name, oracle):
    error, (low, high) = APPROXIMATIONS[name]
    exact = getattr(torch, name)

    def check(times, policy):
        def kernel(x):
            y = exact(x.double())
            return y if x.dtype == torch.float64 else (y + times * error(x, y)).to(x.dtype)

        how = {oracle: name if oracle == "op" else exact}
        return gradcheck.check(
            kernel, [torch.linspace(low, high, 2000)], order=0, policy=policy, **how
        )

    undeclared = check(1, "h100")
    assert undeclared.status == "fail"
    assert 'policy=["h100", "fast_math"]' in str(undeclared)
    assert check(1, ["h100", "fast_math"]).status == "pass"
    assert check(16, ["h100", "fast_math"]).status == "fail"


def test_a_list_takes_names_files_and_rules(tmp_path):
    (tmp_path / "mine.json").write_text('{"kind": "policy", "rules": ["tf32"]}')
    policy = ["h100", tmp_path / "mine.json", {"tier": "eager"}]
    assert gradcheck.check(
        on_cores("h100"), factors(64, torch.float), op="matmul", policy=policy
    ).ok
    with pytest.raises(gradcheck.Error, match="did you mean 'h100'"):
        gradcheck.check(torch.matmul, factors(4, torch.float), op="matmul", policy=["h1000"])


@pytest.mark.parametrize(
    ("capability", "name"),
    [
        ((7, 0), "v100"),
        ((7, 5), "any_gpu"),
        ((8, 6), "a100"),
        ((8, 9), "ada"),
        ((9, 0), "h100"),
        ((10, 0), "b200"),
        ((12, 0), "any_gpu"),
    ],
)
def test_a_gpu_is_known_by_its_capability(monkeypatch, capability, name):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    assert _frameworks.load("torch").policy_of(torch.device("cuda")) == name
    device = SimpleNamespace(platform="gpu", compute_capability="{}.{}".format(*capability))
    assert _frameworks.load("jax").policy_of(device) == name


def test_other_gpus_get_the_widest_policy_and_a_cpu_none():
    policy_of = _frameworks.load("torch").policy_of
    assert [policy_of(torch.device(kind)) for kind in ("xpu", "cpu")] == ["any_gpu", None]
    device = SimpleNamespace(platform="gpu", compute_capability="gfx942")
    assert _frameworks.load("jax").policy_of(device) == "any_gpu"


def test_a_tensor_on_a_gpu_gets_its_policy_unasked(monkeypatch):
    monkeypatch.setattr(_frameworks.load("torch"), "policy_of", lambda _: "v100")
    check = functools.partial(
        gradcheck.check, on_cores("v100"), factors(8192, torch.half), op="matmul", order=0
    )
    assert check(policy="strict").status == "pass"
    assert check(policy={"tensor_cores": "none"}).status == "fail"


def test_paddle_on_a_cpu_has_no_gpu_policy():
    framework = _frameworks.load("paddle")
    places = framework.place("cpu"), framework.place_of(paddle.ones([1]))
    assert [framework.policy_of(place) for place in places] == [None, None]


def attention_on_h100(q, k, v):
    product = on_cores("h100")
    scores = (
        gradcheck.tensor_core_matmul(q, k.mT, gpu="h100") if q.itemsize == 2 else product(q, k.mT)
    )
    return product((scores * q.shape[-1] ** -0.5).softmax(-1).to(q.dtype), v)


@pytest.mark.parametrize(("dtype", "order"), [(torch.half, 0), (torch.float, 1)])
@pytest.mark.parametrize(
    "how",
    [{"op": "attention"}, {"reference": torch.nn.functional.scaled_dot_product_attention}],
    ids=ORACLES,
)
def test_attention_on_tensor_cores_passes(how, dtype, order):
    torch.manual_seed(0)
    inputs = [
        one.to(dtype)
        for one in (
            torch.randn(1, 1, 16, 32),
            torch.randn(1, 1, 1024, 32),
            torch.rand(1, 1, 1024, 32),
        )
    ]
    result = gradcheck.check(attention_on_h100, inputs, order=order, policy=["h100", "tf32"], **how)
    assert result.status == "pass", result


@pytest.mark.parametrize(("slope", "status"), [(1, "pass"), (1.02, "fail")])
def test_attention_in_tf32_is_held_to_two_percent_in_the_querys_gradient(slope, status):
    def kernel(q, k, v):
        return attention_on_h100(q + (slope - 1) * (q - q.detach()), k, v)

    torch.manual_seed(0)
    plain = torch.nn.functional.scaled_dot_product_attention
    inputs = list(torch.randn(3, 1, 1, 64, 16))
    result = gradcheck.check(kernel, inputs, reference=plain, policy=["h100", "tf32"])
    assert (result["grad.q"].status, result["grad.k"].status) == (status, "pass"), result
