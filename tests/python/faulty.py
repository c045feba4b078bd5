"""Ways to put a fault into a PyTorch function, and to read the verdict."""

import torch


def with_backward(forward, backward):
    """`forward(*inputs)`, whose gradients are `backward(upstream, *inputs)`."""

    class Kernel(torch.autograd.Function):
        @staticmethod
        def forward(ctx, *inputs):
            ctx.save_for_backward(*inputs)
            return forward(*inputs)

        @staticmethod
        def backward(ctx, upstream):
            return backward(upstream, *ctx.saved_tensors)

    return Kernel.apply


def skewed(x, factor):
    """x, with its gradient scaled."""
    return x if factor == 1 else with_backward(torch.clone, lambda g, _: g * factor)(x)


def names(result):
    return [tensor.name for tensor in result.tensors]


def failing(result):
    return [tensor.name for tensor in result.tensors if tensor.status == "fail"]
