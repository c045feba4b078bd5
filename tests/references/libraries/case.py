"""A library's kernel with its reference, its data and the verdicts that it should get."""

import dataclasses
from collections.abc import Callable

import gradcheck
import torch
import torch.nn.functional as F

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


@dataclasses.dataclass(frozen=True)
class Case:
    name: str  # library.kernel, or library.kernel.variant
    kernel: Callable
    reference: Callable
    data: tuple  # For each input, a function of a generator and a dtype that draws it.
    wrt: tuple | None = None  # Positions.
    order: int = 1
    mutates: tuple = ()  # What it overwrites by design.
    uses_tf32: bool = False  # In fp32, it leaves `tl.dot` at its default precision.
    dtypes: tuple = tuple(DTYPES)
    # For each dtype in which the verdict is not a pass: that verdict, and the reason.
    expected: dict = dataclasses.field(default_factory=dict)

    def status(self, dtype):
        return self.expected[dtype][0] if dtype in self.expected else "pass"

    def inputs(self, dtype, seed=0):
        generator = torch.Generator().manual_seed(seed)
        return tuple(draw(generator, DTYPES[dtype]) for draw in self.data)

    def options(self, dtype, gpu="h100"):
        policy = [gpu, "tf32"] if self.uses_tf32 and dtype == "fp32" else gpu
        own = {name: getattr(self, name) for name in ("reference", "wrt", "order", "mutates")}
        return {**own, "policy": policy}

    def check(self, dtype, seed=0):
        inputs = self.inputs(dtype, seed)
        return gradcheck.check(self.kernel, inputs, seed=seed, **self.options(dtype))

    def derivatives(self, function, inputs):
        """The outputs and then the gradients, for upstream gradients that every dtype can hold."""
        floating = [i for i, x in enumerate(inputs) if x.is_floating_point()]
        inputs = [x.clone() for x in inputs]
        leaves = [inputs[i].requires_grad_() for i in self.wrt or floating]
        outputs = function(*(x.clone() for x in inputs))  # Autograd forbids a write to a leaf.
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        if self.order == 0:
            return [y.detach() for y in outputs]
        upstream = [upstream_gradient(y.shape).to(y.dtype) for y in outputs]
        return [
            *(y.detach().clone() for y in outputs),
            *torch.autograd.grad(outputs, leaves, upstream),
        ]

    def widened(self, x):
        return x.float() if x.is_floating_point() else x

    def errors(self, dtype, seed=0):
        """Without the checker: each tensor's distance from the reference, run in fp32."""
        inputs = self.inputs(dtype, seed)
        wide = list(map(self.widened, inputs))
        got, want = self.derivatives(self.kernel, inputs), self.derivatives(self.reference, wide)
        return [relative_error(*pair) for pair in zip(got, want, strict=True)]


class Family(list):
    def __init__(self, library, kind=Case):
        super().__init__()
        self.library, self.kind = library, kind

    def add(self, name, kernel, reference, *data, **options):
        self.append(self.kind(f"{self.library}.{name}", kernel, reference, data, **options))


def upstream_gradient(shape):
    drawn = torch.randn(tuple(shape), generator=torch.Generator().manual_seed(1))
    return drawn.bfloat16().half().float()


def relative_error(got, want):
    assert got.shape == want.shape, (got.shape, want.shape)
    return ((got.double() - want.double()).abs().max() / want.double().abs().max()).item()


def normal(*shape, mean=0.0, std=1.0, then=lambda x: x):
    def draw(generator, dtype):
        return then(mean + std * torch.randn(shape, generator=generator)).to(dtype)

    return draw


def gain(*shape):
    return normal(*shape, mean=1.0, std=0.25)


def matrix(*shape):
    return normal(*shape, std=shape[-1] ** -0.5)


def probabilities(*shape):
    return normal(*shape, then=lambda x: x.softmax(-1))


def log_probabilities(*shape):
    return normal(*shape, then=lambda x: x.log_softmax(-1))


def unit_vectors(*shape):
    return normal(*shape, then=lambda x: F.normalize(x, dim=-1))


def in_fp32(draw):
    return lambda generator, dtype: draw(generator, torch.float32)


def labels(count, classes):
    """Every fifth is the one that losses ignore."""

    def draw(generator, dtype):
        drawn = torch.randint(classes, (count,), generator=generator)
        drawn[4::5] = -100
        return drawn

    return draw


def rotations(function, length, pairs, arrange=lambda table: table):
    """The cosines or sines of a rotary embedding."""
    angles = torch.outer(torch.arange(length), 10000 ** -(torch.arange(pairs) / pairs))
    return lambda generator, dtype: arrange(function(angles)).to(dtype)
