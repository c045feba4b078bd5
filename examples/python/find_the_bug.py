"""A custom autograd.Function with a bug, and the three ways of finding it."""

import gradcheck
import torch


class RMSNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        scale = torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6)
        ctx.save_for_backward(x * scale, weight, scale)
        return x * scale * weight

    @staticmethod
    def backward(ctx, upstream):
        normalised, weight, scale = ctx.saved_tensors
        weighted = upstream * weight
        # The bug: this should be a mean, which divides by the width.
        along = (weighted * normalised).sum(-1, keepdim=True) / (normalised.shape[-1] - 1)
        return scale * (weighted - normalised * along), (upstream * normalised).sum(0)


def plain(x, weight):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * weight


torch.manual_seed(0)
inputs = (torch.randn(8, 16), torch.randn(16))
print(gradcheck.check(RMSNorm.apply, inputs, op="rms_norm"), end="\n\n")
print(gradcheck.check(RMSNorm.apply, inputs, reference=plain), end="\n\n")
print(gradcheck.check(RMSNorm.apply, inputs))
