"""What the kernels are made of. A kernel computes in fp32, and `.to(dtype)` marks where it stores.

Its keyword options pick a right variant; `fault` names the one place where it goes wrong.
"""

import dataclasses
import functools
import zlib
from collections.abc import Callable

import gradcheck
import torch

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
EVERY_DTYPE = tuple(DTYPES)
SIXTEEN_BITS = ("fp16", "bf16")


@dataclasses.dataclass(frozen=True)
class Kernel:
    op: str
    variant: str
    function: Callable
    data: tuple  # For each input, a function that draws it.
    attrs: dict
    options: dict
    policy: str | None = None
    wrt: tuple | None = None  # Positions.
    dtypes: tuple = EVERY_DTYPE
    twin: "Kernel | None" = None  # Of a faulty kernel: the same without the fault.

    @property
    def name(self):
        return f"{self.op}.{self.variant}"

    @property
    def half(self):
        """0 or 1. Tune the checker on one half, so that the other still measures it."""
        return zlib.crc32(self.name.encode()) % 2

    def inputs(self, dtype, seed):
        generator = torch.Generator().manual_seed(seed)
        drawn = [draw(generator) for draw in self.data]
        return tuple(x.to(DTYPES[dtype]) if x.is_floating_point() else x for x in drawn)

    def __call__(self, *inputs):
        return self.function(*inputs, **self.attrs, **self.options)

    def check(self, dtype, seed=0):
        how = {"attrs": self.attrs, "policy": self.policy, "wrt": self.wrt, "seed": seed}
        return gradcheck.check(self, self.inputs(dtype, seed), op=self.op, **how)


class Family(list):
    def right(self, op, variant, function, data, attrs=None, *, policy=None, wrt=None, **options):
        self.append(Kernel(op, variant, function, data, attrs or {}, options, policy, wrt))
        return self[-1]

    def faulty(self, twin, fault, dtypes=EVERY_DTYPE):
        variant, options = f"{twin.variant}.{fault}", {**twin.options, "fault": fault}
        self.append(
            dataclasses.replace(twin, variant=variant, options=options, dtypes=dtypes, twin=twin)
        )


class ByHand(torch.autograd.Function):
    @staticmethod
    def forward(ctx, function, *inputs):
        y, ctx.gradients = function(*inputs)
        ctx.dtypes = [x.dtype for x in inputs]
        return y.to(ctx.dtypes[0], copy=True)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, gy):
        gradients = [*ctx.gradients(gy.float()), *[None] * len(ctx.dtypes)]
        pairs = zip(gradients, ctx.dtypes, strict=False)
        return None, *(None if g is None else g.to(dtype) for g, dtype in pairs)


def by_hand(function):
    """An autograd.Function from one that returns its output and its backward, a closure.

    That takes the upstream gradient in fp32. The output and the gradients are rounded to storage.
    """

    @functools.wraps(function)
    def apply(*inputs, **options):
        return ByHand.apply(functools.partial(function, **options), *inputs)

    return apply


def stored(x, dtype):
    """What is read back after `x` was written as `dtype`."""
    return x.to(dtype).float()


def truncated(x, dtype):
    """The same through a cast that rounds toward zero."""
    nearest = x.to(dtype)
    inward = torch.nextafter(nearest, torch.zeros_like(nearest))
    return torch.where(nearest.float().abs() > x.abs(), inward, nearest).float()


def tiles(size, block):
    return [slice(start, min(start + block, size)) for start in range(0, size, block)]


def padded(size, block):
    return -(-size // block) * block


def normal(*shape, mean=0.0, std=1.0):
    return lambda generator: mean + std * torch.randn(shape, generator=generator)


def positive(*shape):
    return lambda generator: torch.rand(shape, generator=generator)


def constant(*shape, value):
    return lambda generator: torch.full(shape, float(value))


def integers(*shape, below):
    return lambda generator: torch.randint(below, shape, generator=generator)
