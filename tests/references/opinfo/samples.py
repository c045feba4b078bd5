"""OpInfo's samples as functions of positional tensors, and the choice among them."""

import itertools
import math

import gradcheck
import torch
from torch.utils import _pytree as pytree

FACTOR = 1.001  # Of the gradient that is too large.
MOST_CANDIDATES = 400
MOST_ELEMENTS = 4096


class TooLargeGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.detach()  # With the same strides, which some entries read.

    @staticmethod
    def backward(ctx, gradient):
        return gradient * FACTOR


def tensors_in(value):
    return [leaf for leaf in pytree.tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def is_dense(tensor):
    return tensor.layout == torch.strided and not tensor.is_nested


def normal_like(tensor, generator):
    drawn = torch.complex64 if tensor.is_complex() else torch.float32
    return torch.randn(tensor.shape, generator=generator, dtype=drawn).to(tensor.dtype)


def is_opaque(value):
    return isinstance(value, torch.Size)  # A pytree would rebuild it as a tuple.


class Sample:
    """One call of an entry. It is made as PyTorch's gradient tests make it."""

    def __init__(self, info, sample):
        self.info, self.process_output = info, sample.output_process_fn_grad
        arguments = (sample.input, *sample.args), sample.kwargs
        self.leaves, self.structure = pytree.tree_flatten(arguments, is_leaf=is_opaque)
        self.places = [i for i, leaf in enumerate(self.leaves) if isinstance(leaf, torch.Tensor)]
        self.inputs = tuple(self.leaves[i].detach() for i in self.places)
        self.wrt = [n for n, i in enumerate(self.places) if self.leaves[i].requires_grad]
        self.size = sum(self.inputs[i].numel() for i in self.wrt)
        # As as_strided does with a slice. No copy of the input stands for it.
        self.reads_storage = "storage_offset" in sample.kwargs and sample.input.storage_offset() > 0

    def __call__(self, *inputs):
        leaves = list(self.leaves)
        for place, tensor in zip(self.places, inputs, strict=True):
            # Entries such as batch_norm update a tensor by design, but none that is differentiated.
            leaves[place] = tensor if self.leaves[place].requires_grad else tensor.clone()
        args, kwargs = pytree.tree_unflatten(leaves, self.structure)
        output = self.info.gradcheck_wrapper(self.info.op, *args, **kwargs)
        return tuple(tensors_in(self.process_output(output)))

    def run(self):
        """The outputs, and for each differentiated position its gradient, if it has one."""
        inputs = [x.clone().requires_grad_(i in self.wrt) for i, x in enumerate(self.inputs)]
        outputs = self(*inputs)
        live = [y for y in outputs if y.requires_grad]
        if not live or not all(map(is_dense, outputs)):
            return outputs, {}
        generator = torch.Generator().manual_seed(0)
        upstream = [normal_like(y, generator) for y in live]
        leaves = [inputs[i] for i in self.wrt]
        found = torch.autograd.grad(live, leaves, upstream, allow_unused=True)
        return outputs, {i: g for i, g in zip(self.wrt, found, strict=True) if g is not None}

    def check(self, seed=0):
        return gradcheck.check(self, self.inputs, reference=self, wrt=self.wrt, seed=seed)

    def mutant(self, position):
        def kernel(*inputs):
            before, (x, *after) = inputs[:position], inputs[position:]
            return self(*before, TooLargeGradient.apply(x), *after)

        return kernel

    def check_mutant(self, position, seed=0):
        kernel = self.mutant(position)
        return gradcheck.check(kernel, self.inputs, reference=self, wrt=self.wrt, seed=seed)


class OutOfScope(Exception):
    """No sample of the entry can be checked. The message says why."""


def share_nonzero(gradient):
    return gradient.count_nonzero().item() / max(gradient.numel(), 1)


def try_out(sample):
    """Its rank among the samples, and the position whose gradient is least often zero, if any."""
    if not all(map(is_dense, sample.inputs)):
        raise OutOfScope("sparse")
    if not sample.wrt:
        raise OutOfScope("nothing to differentiate")
    if sample.reads_storage:
        raise OutOfScope("reads beyond its input")
    outputs, gradients = sample.run()
    if not all(map(is_dense, (*outputs, *gradients.values()))):
        raise OutOfScope("sparse")
    if not gradients:
        raise OutOfScope("nothing to differentiate")
    if not sample.size or not any(y.numel() for y in outputs):
        raise OutOfScope("empty")
    finite = all(t.isfinite().all() for t in (*outputs, *gradients.values()))
    shares = {i: share_nonzero(gradient.nan_to_num(0, 0, 0)) for i, gradient in gradients.items()}
    position = max(shares, key=shares.get) if any(shares.values()) else None
    # Sizes count by powers of four, so that samples of like size tie.
    size = math.ceil(math.log2(sample.size) / 2) if sample.size <= MOST_ELEMENTS else -sample.size
    return (position is not None, finite, size), position


def representatives(info, dtype, seed=0):
    """Up to two of the entry's samples, each with a position to mutate or None; the best first.

    They are the last and the first of those that have a gradient, are finite and are the largest,
    as far as any is. The checker has no say in the choice.
    """
    torch.manual_seed(seed)
    drawn = info.sample_inputs("cpu", dtype, requires_grad=True, set_seed=False)
    candidates = [Sample(info, one) for one in itertools.islice(drawn, MOST_CANDIDATES)]
    usable, obstacles = [], set()
    for sample in candidates:
        try:
            rank, position = try_out(sample)
        except OutOfScope as obstacle:
            obstacles.add(str(obstacle))
        else:
            usable.append((rank, sample, position))
    if not usable:
        raise OutOfScope(min(obstacles, default="no samples"))
    top = max(rank for rank, _, _ in usable)
    best = [(sample, position) for rank, sample, position in usable if rank == top]
    return best if len(best) == 1 else [best[-1], best[0]]
