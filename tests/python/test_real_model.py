"""Kernels on DistilGPT2's weights and activations, which have outliers and repeated rows."""

import functools

import gradcheck
import pytest
import torch
from authored import attention, norms, pointwise, softmaxes, sums
from authored.kernel import DTYPES
from authored.pytorch_ops import PYTORCH
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "distilbert/distilgpt2"
SENTENCES = [
    "The ferry left the harbour at dawn, and by noon the islands were out of sight.",
    "Nobody had watered the tomatoes.",
    "The ferry left the harbour at dawn, and by noon the islands were out of sight.",
    "The recipe calls for 250 grams of flour and two eggs.",
]
BLOCKS = (0, 2, 5)
# To save time, wide layers keep some of their features, and the loss some of its positions.
GELU_FEATURES, PRODUCT_FEATURES, HEADS, POSITIONS = 512, 64, 4, [0, 9]

IN_FP32 = {
    "layer_norm": norms.layer_norm,
    "rms_norm": norms.rms_norm,
    "gelu": pointwise.gelu,
    "linear": functools.partial(sums.linear, block=64),
    "matmul": functools.partial(sums.matmul, block=64),
    "attention": functools.partial(attention.flash, block=8),
    "softmax": softmaxes.softmax,
    "cross_entropy": softmaxes.cross_entropy,
}
ATTRS = {"gelu": {"approximate": "tanh"}, "attention": {"causal": True}}
ON_LOGITS = ("softmax", "cross_entropy")
SITES = [(op, at) for op in IN_FP32 for at in (["logits"] if op in ON_LOGITS else BLOCKS)]

every_site = pytest.mark.parametrize(("op", "place"), SITES)
both_dtypes = pytest.mark.parametrize("dtype", ["fp32", "bf16"])


def block_inputs(block, seen):
    """Each op's inputs in one block. `seen` has every module's first input and its output."""
    mlp = block.mlp
    qkv = seen[block.attn.c_attn][1].unflatten(-1, (3, block.attn.num_heads, -1))
    return {
        "layer_norm": (seen[block.ln_1][0].flatten(0, 1), block.ln_1.weight, block.ln_1.bias),
        "rms_norm": (seen[block.ln_2][0].flatten(0, 1), block.ln_2.weight),
        "gelu": (largest(seen[mlp.act][0], GELU_FEATURES),),
        "linear": (
            seen[mlp.c_fc][0].flatten(0, 1),
            mlp.c_fc.weight.T[:PRODUCT_FEATURES],
            mlp.c_fc.bias[:PRODUCT_FEATURES],
        ),
        "matmul": (
            seen[block.attn.c_proj][0].flatten(0, 1),
            largest(block.attn.c_proj.weight, PRODUCT_FEATURES),
        ),
        "attention": tuple(qkv.permute(2, 0, 3, 1, 4)[:, :, :HEADS]),
    }


def largest(x, count):
    """Those features, on the last axis, that hold the largest magnitudes."""
    return x[..., x.abs().flatten(0, -2).amax(0).topk(count).indices]


@pytest.fixture(scope="module")
def captured():
    """By place and op: the inputs, in fp32."""
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokenizer.pad_token = tokenizer.eos_token
    batch = tokenizer(SENTENCES, padding=True, return_tensors="pt")
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).requires_grad_(False)
    blocks, seen = model.transformer.h, {}
    for module in blocks.modules():
        module.register_forward_hook(lambda module, x, y: seen.update({module: (x[0], y)}))
    logits = model(**batch).logits[:3, POSITIONS].flatten(0, 1)
    labels = batch.input_ids.masked_fill(batch.attention_mask == 0, -100)
    target = labels[:3, 1:][:, POSITIONS].flatten()
    on_logits = {"softmax": (logits,), "cross_entropy": (logits, target)}
    return {"logits": on_logits} | {at: block_inputs(blocks[at], seen) for at in BLOCKS}


@pytest.fixture
def check(captured, op, place, dtype):
    def check(kernel, **options):
        inputs = [
            x.to(DTYPES[dtype]).contiguous() if x.is_floating_point() else x
            for x in captured[place][op]
        ]
        attrs = ATTRS.get(op, {})
        function = functools.partial(kernel, **attrs)
        return gradcheck.check(function, inputs, op=op, attrs=attrs, **options)

    return check


def test_the_data_has_outliers_repeated_rows_and_padding(captured):
    x = captured[BLOCKS[-1]]["layer_norm"][0]
    assert x.abs().max() > 500 * x.abs().median()
    first, _, third, _ = x.chunk(len(SENTENCES))
    assert torch.equal(first, third)
    assert -100 in captured["logits"]["cross_entropy"][1]


@every_site
@both_dtypes
def test_pytorch_kernel_is_ok(check, op, dtype):
    result = check(PYTORCH[op])
    failing = [tensor.name for tensor in result.tensors if tensor.status != "pass"]
    # A defect of docs/defects.md: the rows' gradients are added in 16 bits.
    assert failing == (["grad.bias"] if (op, dtype) == ("layer_norm", "bf16") else []), str(result)
    assert result.ok == (not failing)


@every_site
@both_dtypes
def test_kernel_that_computes_in_fp32_is_ok(check, op):
    result = check(IN_FP32[op])
    assert result.ok, str(result)


@every_site
@both_dtypes
def test_gradient_five_percent_too_large_fails(check, op):
    def kernel(x, *others, **attrs):
        x = x.clone()
        if x.requires_grad:
            x.register_hook(lambda gradient: 1.05 * gradient)
        return IN_FP32[op](x, *others, **attrs)

    result = check(kernel, wrt=[0])
    assert [tensor.status for tensor in result.tensors] == ["pass", "fail"], str(result)
