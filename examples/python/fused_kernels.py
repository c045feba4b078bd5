"""Fused ops that JSON graphs define: gradcheck run @shipped/fused --device fused_kernels.py

As in a fused kernel, nothing between the stages is rounded to 16 bits.
"""

import gradcheck
import torch
from torch.nn import functional

device = gradcheck.TorchDevice("fused")


def wide(tensor):
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


class AddRmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, residual, weight):
        total = wide(x) + wide(residual)
        scale = (total.square().mean(-1, keepdim=True) + 1e-6).rsqrt()
        ctx.save_for_backward(total * scale, scale, weight)
        return (total * scale * weight).to(x.dtype)

    @staticmethod
    def backward(ctx, upstream):
        normalised, scale, weight = ctx.saved_tensors
        weighted = wide(upstream) * weight
        to_x = scale * (weighted - normalised * (weighted * normalised).mean(-1, keepdim=True))
        return to_x, to_x, (upstream * normalised).sum_to_size(weight.shape)


class LinearCrossEntropy(torch.autograd.Function):
    """Takes a few rows at a time, and forms the gradients at once, so it never holds all logits."""

    @staticmethod
    def forward(ctx, x, w, target):
        counted = target != -100
        loss, to_x, to_w = 0, [], 0
        for rows, classes, kept in zip(
            *(t.split(4) for t in (wide(x), target, counted)), strict=True
        ):
            logs = (rows @ wide(w).T).log_softmax(-1)
            chosen = functional.one_hot(classes * kept, len(w)) * kept[:, None]
            to_logits = logs.exp() * kept[:, None] - chosen
            loss = loss - (logs * chosen).sum()
            to_x.append(to_logits @ wide(w))
            to_w = to_w + to_logits.T @ rows
        ctx.save_for_backward(torch.cat(to_x) / counted.sum(), to_w / counted.sum())
        return (loss / counted.sum()).to(x.dtype)

    @staticmethod
    def backward(ctx, upstream):
        to_x, to_w = ctx.saved_tensors
        return to_x * upstream, to_w * upstream, None


@device.op("add_rms_norm", order=1)
def add_rms_norm(x, residual, weight):
    return AddRmsNorm.apply(x, residual, weight)


@device.op("linear_cross_entropy", order=1)
def linear_cross_entropy(x, w, target):
    return LinearCrossEntropy.apply(x, w, target)


@device.op("swiglu_mlp", order=2)
def swiglu_mlp(x, w_gate, w_up, w_down):
    gate, up = (wide(x) @ torch.cat([wide(w_gate), wide(w_up)]).T).chunk(2, -1)
    return ((functional.silu(gate) * up) @ wide(w_down).T).to(x.dtype)


@device.op("conv_bias_relu", order=2)
def conv_bias_relu(x, w, bias):
    return functional.conv2d(wide(x), wide(w), wide(bias), padding=1).relu().to(x.dtype)
