"""Outputs and gradients of a kernel, of its reference, and of that reference in fp64."""

import dataclasses

import torch
from torch.overrides import TorchFunctionMode

from .kernel import as_tuple


class AllInFp64(TorchFunctionMode):
    """Sends every cast and every new tensor to fp64, and raises on a value that escapes."""

    def __enter__(self):
        self.default_dtype = torch.get_default_dtype()
        torch.set_default_dtype(torch.float64)
        return super().__enter__()

    def __exit__(self, *exception):
        torch.set_default_dtype(self.default_dtype)
        return super().__exit__(*exception)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        def widened(x):
            return torch.float64 if isinstance(x, torch.dtype) and x.is_floating_point else x

        if function is torch.Tensor.float:
            function = torch.Tensor.double
        kwargs = {name: widened(value) for name, value in (kwargs or {}).items()}
        result = function(*map(widened, args), **kwargs)
        for y in as_tuple(result):
            if torch.is_tensor(y) and y.is_floating_point() and y.dtype != torch.float64:
                raise TypeError(f"{function} gave {y.dtype} in a run that must be in fp64")
        return result


@dataclasses.dataclass(frozen=True)
class Tensors:
    """One output or gradient, three ways."""

    name: str
    got: torch.Tensor
    plain: torch.Tensor
    truth: torch.Tensor


def results(function, op, inputs, upstream):
    """The outputs and the gradients, by name."""
    floating = [at for at, x in enumerate(inputs) if x.is_floating_point()]
    wrt = (op.wrt or floating) if op.order else ()
    inputs = [x.detach().requires_grad_(at in wrt) for at, x in enumerate(inputs)]
    outputs = as_tuple(function(*inputs))
    found = {f"output {at}": y.detach() for at, y in enumerate(outputs)}
    if wrt:
        upstream = [gy.to(y.dtype) for gy, y in zip(upstream, outputs, strict=True)]
        gradients = torch.autograd.grad(outputs, [inputs[at] for at in wrt], upstream)
        found |= {f"gradient {at}": g for at, g in zip(wrt, gradients, strict=True)}
    return found


def side_by_side(kernel, dtype, seed=0):
    op, generator = kernel.op, torch.Generator().manual_seed(seed + 1000)
    inputs = op.inputs(dtype, seed)
    outputs = as_tuple(op.reference(*inputs))
    upstream = [torch.randn(y.shape, generator=generator).to(y.dtype) for y in outputs]

    def in_fp64(*inputs):
        with AllInFp64():
            return op.reference(*inputs)

    wide = [x.double() if x.is_floating_point() else x for x in inputs]
    got, plain = (results(f, op, inputs, upstream) for f in (kernel, op.reference))
    truth = results(in_fp64, op, wide, upstream)
    return [Tensors(name, got[name], plain[name], truth[name]) for name in truth]
