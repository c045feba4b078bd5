"""Ops and their kernels. A kernel computes in fp32; `stored` and `.to(dtype)` mark its stores.

Its keyword options pick a right variant; `fault` names the one place where it goes wrong.
"""

import dataclasses
import functools
from collections.abc import Callable

import gradcheck
import torch
from authored.kernel import DTYPES, EVERY_DTYPE, stored

# For a fault that bf16's own rounding hides.
FINER_THAN_BF16 = ("fp32", "fp16")


@dataclasses.dataclass(frozen=True)
class InFp32:
    """Marks an input that stays in fp32 whatever the working dtype."""

    draw: Callable

    def __call__(self, generator):
        return self.draw(generator)


@dataclasses.dataclass(frozen=True)
class Op:
    name: str
    plain: Callable
    data: tuple  # For each input, a function that draws it.
    attrs: dict = dataclasses.field(default_factory=dict)  # For the reference and every kernel.
    wrt: tuple | None = None  # Positions. The default is every floating input.
    order: int = 1

    def inputs(self, dtype, seed):
        generator = torch.Generator().manual_seed(seed)

        def drawn(draw):
            x = draw(generator)
            keeps_dtype = isinstance(draw, InFp32) or not x.is_floating_point()
            return x if keeps_dtype else x.to(DTYPES[dtype])

        return tuple(map(drawn, self.data))

    def reference(self, *inputs):
        return self.plain(*inputs, **self.attrs)


@dataclasses.dataclass(frozen=True)
class Kernel:
    op: Op
    variant: str
    function: Callable
    options: dict
    dtypes: tuple = EVERY_DTYPE
    twin: "Kernel | None" = None  # Of a faulty kernel: the same without the fault.

    @property
    def name(self):
        return f"{self.op.name}.{self.variant}"

    def __call__(self, *inputs):
        return self.function(*inputs, **self.op.attrs, **self.options)

    def check(self, dtype, seed=0):
        op = self.op
        how = {"reference": op.reference, "order": op.order, "wrt": op.wrt, "seed": seed}
        return gradcheck.check(self, op.inputs(dtype, seed), **how)


class Family(list):
    def right(self, op, variant, function, **options):
        self.append(Kernel(op, variant, function, options))
        return self[-1]

    def faulty(self, twin, fault, dtypes=EVERY_DTYPE):
        variant, options = f"{twin.variant}.{fault}", {**twin.options, "fault": fault}
        self.append(Kernel(twin.op, variant, twin.function, options, dtypes, twin))


def as_tuple(outputs):
    return outputs if isinstance(outputs, tuple) else (outputs,)


class ByHand(torch.autograd.Function):
    @staticmethod
    def forward(ctx, function, *inputs):
        outputs, ctx.gradients = function(*inputs)
        ctx.dtypes = [x.dtype for x in inputs]
        copies = tuple(y.clone() for y in as_tuple(outputs))
        return copies if isinstance(outputs, tuple) else copies[0]

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, *upstream):
        gradients = [*ctx.gradients(*(gy.float() for gy in upstream)), *[None] * len(ctx.dtypes)]
        pairs = zip(gradients, ctx.dtypes, strict=False)
        return None, *(None if g is None else g.to(dtype) for g, dtype in pairs)


def by_hand(function):
    """An autograd.Function from one that returns its outputs, as stored, and its backward.

    That takes the upstream gradients in fp32. Each gradient is rounded to its input's dtype.
    """

    @functools.wraps(function)
    def apply(*inputs, **options):
        return ByHand.apply(functools.partial(function, **options), *inputs)

    return apply


def loaded(*tensors):
    return [x.float() for x in tensors]


def summed_in(dtype, terms):
    """The sum of the terms, one by one, in an accumulator of that dtype."""
    return functools.reduce(lambda total, term: stored(total + term, dtype), terms, 0.0)


def silu_slope(x):
    s = x.sigmoid()
    return s * (1 + x * (1 - s))
