"""A file of kernels as a device: gradcheck run @shipped/ops/softmax.json --device my_kernels.py"""

import gradcheck
import torch

device = gradcheck.TorchDevice("mine")


class Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, axis):
        wide = x.float()
        exponentials = (wide - wide.amax(axis, keepdim=True)).exp() if x.numel() else wide
        y = (exponentials / exponentials.sum(axis, keepdim=True)).to(x.dtype)
        ctx.save_for_backward(y)
        ctx.axis = axis
        return y

    @staticmethod
    def backward(ctx, upstream):
        y, upstream = ctx.saved_tensors[0].float(), upstream.float()
        return y * (upstream - (upstream * y).sum(ctx.axis, keepdim=True)), None


@device.op("softmax", dtypes=["fp32", "bf16"], order=1)
def softmax(x, *, axis):
    return Softmax.apply(x, axis)
