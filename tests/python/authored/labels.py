"""Evidence for the labels that owes nothing to gradcheck: distances from PyTorch in fp64."""

import torch

from .kernel import DTYPES
from .pytorch_ops import PYTORCH


def results(function, inputs, wrt, gy):
    """The output and the gradients, in fp64."""
    inputs = [x.detach().requires_grad_(at in wrt) for at, x in enumerate(inputs)]
    y = function(*inputs)
    gradients = torch.autograd.grad(y, [inputs[at] for at in wrt], gy.to(y.dtype))
    return [tensor.detach().double() for tensor in (y, *gradients)]


def errors(kernel, dtype, seed=0):
    """The relative error, in the 2-norm, of the output and of each gradient."""
    inputs = kernel.inputs(dtype, seed)
    wrt = kernel.wrt or [at for at, x in enumerate(inputs) if x.is_floating_point()]
    wide = [x.double() if x.is_floating_point() else x for x in inputs]

    def truth(*inputs):
        return PYTORCH[kernel.op](*inputs, **kernel.attrs)

    generator = torch.Generator().manual_seed(seed + 1)
    gy = torch.randn(truth(*wide).shape, generator=generator).to(DTYPES[dtype])
    pairs = zip(results(kernel, inputs, wrt, gy), results(truth, wide, wrt, gy), strict=True)
    return torch.stack([(got - want).norm() / want.norm() for got, want in pairs])
