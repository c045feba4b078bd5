"""Faults that a GPU may hide: stray accesses, undefined values and other configurations."""

import importlib.util
import math
from pathlib import Path

import gradcheck
import pytest
import torch
import triton
import triton.language as tl
from packaging.version import Version


def by_rows(kernel, reduces=False, **options):
    def function(x):
        x = x.contiguous()
        y = x.new_empty(x.shape[:1] if reduces else x.shape)
        kernel[(len(x),)](x, y, x.shape[1], **options)
        return y

    return function


def check(function, reference, width=20):
    return gradcheck.check(function, (torch.randn(3, width),), reference=reference, order=0)


@triton.jit
def twice(X, Y, n, READ: tl.constexpr, WRITE: tl.constexpr, SHIFT: tl.constexpr = 0):
    i, start = tl.arange(0, 32), tl.program_id(0) * n
    x = tl.load(X + start + i + SHIFT, mask=i < n + READ, other=0)
    tl.store(Y + start + i, 2 * x, mask=i < n + WRITE)


def test_a_read_past_the_end_fails_though_no_number_is_wrong():
    assert check(by_rows(twice, READ=0, WRITE=0), lambda x: 2 * x).ok
    result = check(by_rows(twice, READ=1, WRITE=0), lambda x: 2 * x)
    assert (result.status, result["y"].status) == ("fail", "pass")
    line = twice.fn.__code__.co_firstlineno + 3
    assert result.message == (
        f"the Triton kernel twice reads out of bounds at test_faults.py:{line}: program (2, 0, 0) "
        "reaches element 60 of X, whose allocation has 0 to 59"
    )
    assert result.message in str(result)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"READ": 0, "WRITE": 1}, "twice writes out of bounds .* element 60 of Y"),
        ({"READ": 0, "WRITE": 0, "SHIFT": -1}, "twice reads out of bounds .* element -1 of X"),
        ({"READ": 0, "WRITE": 0, "SHIFT": 2**55}, "twice reads out of bounds"),
    ],
)
def test_outside_a_check_a_stray_access_raises(options, words):
    with pytest.raises(IndexError, match=words):
        by_rows(twice, **options)(torch.ones(3, 20))


def test_an_access_into_another_argument_is_out_of_bounds_too():
    x, y = torch.ones(20), torch.ones(20)
    with pytest.raises(IndexError, match="of X"):
        twice[(1,)](x, y, 20, 0, 0, (y.data_ptr() - x.data_ptr()) // 4)


def test_a_view_may_reach_the_rest_of_its_storage():
    x, y = torch.arange(20.0), torch.empty(20)
    twice[(1,)](x[5:6], y, 20, 0, 0, -5)
    assert torch.equal(y, 2 * x)


def test_explore_finds_a_length_at_which_a_kernel_strays():
    @triton.jit
    def in_pairs(X, Y, n):
        i, start = tl.arange(0, 4096), tl.program_id(0) * n
        tl.store(Y + start + i, 2 * tl.load(X + start + i, mask=i < n + n % 2), mask=i < n)

    inputs = (torch.randn(3, 20),)
    found = gradcheck.explore(
        by_rows(in_pairs), inputs, reference=lambda x: 2 * x, order=0, count=12
    )
    assert "in_pairs reads out of bounds" in str(found) and not found.ok


def test_a_stray_access_in_a_backward_fails_under_the_catalogue():
    class Negation(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: -x)
        backward = staticmethod(lambda ctx, gy: by_rows(twice, READ=3, WRITE=0)(gy) / -2)

    result = gradcheck.check(Negation.apply, (torch.randn(3, 20),), op="neg")
    assert result.status == "fail" and "twice reads out of bounds" in result.message


@triton.jit
def reduced(X, Y, n, function: tl.constexpr):
    i, row = tl.arange(0, 32), tl.program_id(0)
    tl.store(Y + row, function(tl.load(X + row * n + i, mask=i < n), i < n))


def summed(x, mask):
    return tl.sum(x)


def largest(x, mask):
    return tl.max(tl.exp(x.to(tl.bfloat16).to(tl.float32)))


def as_integers(x, mask):
    return tl.sum((0.01 * x).to(tl.int32) != 0)


def selected(x, mask):
    return tl.sum(tl.where(mask, x, 0))


def times_zero(x, mask):
    return tl.sum(x * mask)


def dotted(x, mask):
    weights = mask.to(tl.float32)[:, None].broadcast_to(32, 16)
    return tl.max(tl.dot(x[None, :].broadcast_to(16, 32), weights, input_precision="ieee"))


def dotted_with_ones(x, mask):
    return tl.max(tl.dot(x[None, :].broadcast_to(16, 32), tl.full((32, 16), 1, tl.float32)))


def reduction(function):
    return by_rows(reduced, reduces=True, function=triton.jit(function))


@pytest.mark.parametrize("function", [summed, largest, dotted_with_ones])
def test_an_undefined_value_reaches_the_result(function):
    assert reduction(function)(torch.randn(3, 20)).isnan().all()


def test_an_undefined_value_is_a_large_integer():
    assert reduction(as_integers)(torch.randn(3, 20)).tolist() == [12] * 3


@pytest.mark.parametrize("function", [selected, times_zero, dotted])
def test_an_undefined_value_that_cannot_matter_does_not(function):
    assert check(reduction(function), lambda x: x.sum(1)).ok


def test_any_other_nan_survives_a_product_with_zero():
    @triton.jit
    def kernel(X, Y, n):
        tl.store(Y, 0 * tl.load(X))

    assert by_rows(kernel, reduces=True)(torch.tensor([[math.nan]])).isnan()


def test_the_diagnosis_names_the_load_that_lacks_other():
    result = check(reduction(summed), lambda x: x.sum(1))
    line = reduced.fn.__code__.co_firstlineno + 3
    assert result.status == "fail"
    assert f"padding_option= to the masked load at test_faults.py:{line}" in str(result)
    gradcheck.emulate_triton(undefined="zero")
    assert check(reduction(summed), lambda x: x.sum(1)).ok


@pytest.mark.skipif(
    Version(triton.__version__) >= Version("3.9"), reason="it has no block pointers"
)
def test_a_block_pointer_without_padding_is_undefined_past_its_shape():
    @triton.jit
    def kernel(X, Y, n, PADDING: tl.constexpr):
        block = tl.advance(tl.make_block_ptr(X, (n,), (1,), (0,), (16,), (0,)), (16,))
        tl.store(Y, tl.sum(tl.load(block, boundary_check=(0,), padding_option=PADDING)))

    assert by_rows(kernel, reduces=True, PADDING="")(torch.ones(1, 20)).isnan()
    assert by_rows(kernel, reduces=True, PADDING="zero")(torch.ones(1, 20)) == 4


def tuned(*blocks, **options):
    """It forgets to loop, so it is right if one block covers a row."""
    ran = []
    configs = [
        triton.Config({"BLOCK": block}, warps, pre_hook=lambda meta: ran.append(meta["BLOCK"]))
        for block in blocks
        for warps in (4, 8)
    ]

    @triton.autotune(configs, key=["n"], **options)
    @triton.jit
    def row_sum(X, Y, n, BLOCK: tl.constexpr):
        tl.static_assert(BLOCK > 1)
        i, row = tl.arange(0, BLOCK), tl.program_id(0)
        tl.store(Y + row, tl.sum(tl.load(X + row * n + i, mask=i < n, other=0)))

    return by_rows(row_sum, reduces=True), ran


def test_a_check_tries_every_configuration():
    function, ran = tuned(32, 64, 128)
    result = check(function, lambda x: x.sum(1))
    assert result.ok and not result.not_checked and set(ran) == {32, 64, 128}
    function(torch.ones(1, 4))
    assert ran[-1] == 32


def test_a_fault_in_a_later_configuration_names_it():
    result = check(tuned(32, 64, 16)[0], lambda x: x.sum(1))
    assert result.status == "fail"
    assert result["y"].message.startswith("only with row_sum autotuned to BLOCK=16: ")


def test_a_later_configuration_that_raises_fails():
    result = check(tuned(32, 48)[0], lambda x: x.sum(1))
    assert result.status == "fail" and "BLOCK=48: ValueError: arange's range" in result.message


def test_configurations_that_the_autotuner_would_drop_are_not_tried():
    prune = {"early_config_prune": lambda configs, named, **_: configs[:4] + configs[6:]}
    function, ran = tuned(1, 32, 16, 64, prune_configs_by=prune)
    assert check(function, lambda x: x.sum(1)).ok and set(ran) == {1, 32, 64}


def test_one_configuration_can_be_fixed():
    function, ran = tuned(16, 32)
    gradcheck.emulate_triton(autotune=1)
    result = check(function, lambda x: x.sum(1))
    assert result.ok and set(ran) == {32}
    assert result.not_checked == ("the other configurations of row_sum (autotune=1)",)


def flash_attention(tmp_path, old="", new=""):
    source = (Path(__file__).parents[2] / "examples/python/flash_attention.py").read_text()
    assert old in source
    (tmp_path / "flash.py").write_text(source.replace(old, new))
    spec = importlib.util.spec_from_file_location("flash", tmp_path / "flash.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def attention_inputs(dtype):
    return [torch.randn(1, 1, 72, 16).to(dtype) for _ in "qkv"]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_the_example_passes(tmp_path, dtype):
    flash = flash_attention(tmp_path)
    policy = ["h100", "tf32"] if dtype == torch.float32 else "h100"
    inputs = attention_inputs(dtype)
    gradcheck.assert_correct(
        flash.FlashAttention.apply, inputs, reference=flash.plain, policy=policy
    )


def test_the_example_fails_without_its_last_block_of_queries(tmp_path):
    flash = flash_attention(tmp_path, "BLOCK, length, BLOCK)", "BLOCK, length - BLOCK + 1, BLOCK)")
    how = {"op": "attention", "attrs": {"causal": True}, "policy": "h100"}
    result = gradcheck.check(flash.FlashAttention.apply, attention_inputs(torch.bfloat16), **how)
    assert [one.name for one in result.tensors if one.status == "fail"] == ["grad.k", "grad.v"]
