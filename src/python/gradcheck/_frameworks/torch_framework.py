"""PyTorch's tensors and autograd."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from .._calls import ITEM_SIZE, Buffer, Call, Layout, once
from .._native import Unsupported
from .._policy import gpu_policy
from .._reference.trace import Trace
from . import (
    Autograd,
    Derivatives,
    Framework,
    Function,
    Tensor,
    dtype_named,
    torch_graphs,
    torch_memory,
)

DTYPES = {
    "fp64": torch.float64,
    "fp32": torch.float32,
    "fp16": torch.float16,
    "bf16": torch.bfloat16,
    "e4m3": torch.float8_e4m3fn,
    "e5m2": torch.float8_e5m2,
    "int32": torch.int32,
    "int64": torch.int64,
    "bool": torch.bool,
}


def _view(buffer: Buffer) -> Tensor:
    flat = torch.frombuffer(buffer.memory(), dtype=DTYPES[buffer.dtype])
    return flat.as_strided(buffer.shape, buffer.strides)


def _differentiate(
    outputs: Derivatives,
    weights: Sequence[Tensor],
    inputs: Sequence[Tensor],
    again: bool,
    keep: bool,
) -> Derivatives:
    pairs = [
        (y, w.to(y))
        for y, w in zip(outputs, weights, strict=False)
        if y is not None and y.requires_grad
    ]
    if not pairs:
        return [None] * len(inputs)
    ys, ws = zip(*pairs, strict=False)
    grads = torch.autograd.grad(
        ys, inputs, ws, retain_graph=keep, create_graph=again, allow_unused=True
    )
    return [grad.to_dense() if grad is not None and grad.is_sparse else grad for grad in grads]


def _refuses_second_derivative(grads: Derivatives) -> bool:
    """Autograd takes both of these for a second derivative of zero, without a word."""
    present = [grad for grad in grads if grad is not None]
    if any(not grad.requires_grad and bool(grad.any()) for grad in present):
        return True  # The backward ran outside autograd, as a Triton or C++ kernel does.
    # It is marked once_differentiable.
    return any(node.name() == "torch::autograd::Error" for node in torch_graphs.nodes(present))


class TorchAutograd(Autograd):
    def forward(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        self._leaves = [inputs[i].requires_grad_() for i in self.wrt if self.call.order > 0]
        self._outputs = self.function(inputs)
        return self._outputs

    def _grads(self, upstream: Sequence[Tensor], again: bool) -> Derivatives:
        outputs = [self._outputs[i] for i in self.weighted]
        return _differentiate(outputs, upstream, self._leaves, again, self.keeps_graph or again)

    def backward(self, upstream: Sequence[Tensor]) -> Derivatives:
        # Some ops run another backward when it must be differentiable. This is the one of training.
        return self._grads(upstream, again=False)

    def double_backward(
        self, upstream: Sequence[Tensor], directions: Sequence[Tensor]
    ) -> tuple[Derivatives, Derivatives]:
        upstream = [weight.requires_grad_() for weight in upstream]
        try:
            grads = self._grads(upstream, again=True)
        except RuntimeError as error:
            if "requires grad" in str(error):  # It calls .numpy(), or passes out=.
                raise Unsupported("its backward cannot be differentiated") from error
            raise
        if _refuses_second_derivative(grads):
            raise Unsupported("its backward cannot be differentiated")
        both = _differentiate(grads, directions, [*self._leaves, *upstream], False, True)
        return both[: len(self._leaves)], both[len(self._leaves) :]


class Torch(Framework):
    name = "torch"
    version = f"PyTorch {torch.__version__}"
    strided = True
    mutable = True
    refusals = (
        "not implemented",
        "differentiate twice",
        "support double backward",
        "donated buffers",
    )

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, torch.Tensor)

    def layout_of(self, tensor: Tensor) -> Layout:
        if torch.nn.parameter.is_lazy(tensor) or tensor.is_meta:
            raise TypeError("it has no values yet; initialise it first")
        if tensor.layout != torch.strided or tensor.is_nested:
            raise TypeError(
                "it is not a plain dense tensor; make its values an input, and build it from them "
                "inside the function"
            )
        return Layout(tensor.stride(), tensor.storage_offset() % 64)

    def place_of(self, tensor: Tensor) -> Any:
        return tensor.device

    def place(self, wanted: Any) -> Any:
        return torch.device(wanted or ("cuda" if torch.cuda.is_available() else "cpu"))

    def policy_of(self, place: Any) -> str | None:
        if place.type == "cuda" and not torch.version.hip:
            return gpu_policy(torch.cuda.get_device_capability(place))
        return gpu_policy(None) if place.type in ("cuda", "xpu", "mps") else None

    def load(self, buffer: Buffer, place: Any, layout: Layout) -> Tensor:
        dtype = DTYPES[buffer.dtype]
        if 0 in buffer.shape:
            return torch.empty(buffer.shape, dtype=dtype, device=place)
        values = _view(buffer)
        tensor = torch_memory.guarded(buffer, dtype, place, layout)
        index = once(layout.strides)
        tensor[index].copy_(values[index])
        # Elements that share memory cannot differ, as they do after a finite-difference step.
        if list(layout.strides) != list(buffer.strides):
            bits = getattr(torch, f"int{8 * ITEM_SIZE[buffer.dtype]}")
            if not torch.equal(tensor.view(bits).cpu(), values.view(bits)):
                return values.to(place, copy=True)
        return tensor

    def store(self, tensor: Tensor, buffer: Buffer) -> None:
        if 0 not in buffer.shape:
            index = once(buffer.strides)
            _view(buffer)[index].copy_(tensor.detach()[index])

    def trespasses(self, tensor: Tensor) -> list[int]:
        return torch_memory.trespasses(tensor)

    def fresh_memory_poisoned(self, place: Any) -> contextlib.AbstractContextManager[None]:
        return torch_memory.fresh_memory_poisoned(place)

    def native_dtype(self, dtype: str) -> Any:
        return DTYPES[dtype]

    def cast(self, tensor: Tensor, native_dtype: Any) -> Tensor:
        return tensor.to(native_dtype)

    def copy(self, tensor: Tensor) -> Tensor:
        return tensor.clone()

    def writable(self, tensor: Tensor) -> Tensor:
        base = tensor._base if tensor._is_view() else tensor
        return torch_graphs.Alias.apply(tensor) if tensor.requires_grad and base.is_leaf else tensor

    def stack(self, tensors: Sequence[Tensor], axis: int = -1) -> Tensor:
        return torch.stack(list(tensors), axis)

    def detached(self, tensor: Tensor) -> Tensor:
        return tensor.detach()

    def filled(self, like: Tensor, value: float) -> Tensor:
        return torch.full_like(like, value)

    def pull_back(
        self, function: Function, inputs: Sequence[Tensor], upstream: Sequence[Tensor]
    ) -> list[Tensor]:
        if torch._C._are_functorch_transforms_active():
            outputs, backward = torch.func.vjp(function, list(inputs))
            return list(
                backward([w.to(y.dtype) for y, w in zip(outputs, upstream, strict=True)])[0]
            )
        leaves = [one if one.requires_grad else one.requires_grad_() for one in inputs]
        grads = _differentiate(function(leaves), upstream, leaves, again=True, keep=True)
        if any(one.requires_grad for one in upstream) and _refuses_second_derivative(grads):
            raise Unsupported("its backward cannot be differentiated")
        return [torch.zeros_like(x) if g is None else g for x, g in zip(leaves, grads, strict=True)]

    def push_forward(
        self, function: Function, inputs: Sequence[Tensor], directions: Sequence[Tensor]
    ) -> tuple[list[Tensor], Derivatives]:
        # Unlike torch.func.jvp, this takes an autograd.Function that has no setup_context.
        with forward_ad.dual_level():
            pairs = zip(inputs, directions, strict=True)
            duals = [forward_ad.make_dual(x.clone(), v.to(x.dtype)) for x, v in pairs]
            results = [forward_ad.unpack_dual(one) for one in function(duals)]
        return [one.primal for one in results], [one.tangent for one in results]

    def batched(
        self, function: Function, inputs: Sequence[Tensor], axes: Sequence[int | None]
    ) -> list[Tensor]:
        return list(torch.vmap(function, (list(axes),), randomness="same")(list(inputs)))

    def widest_integers(self, tensor: Tensor) -> Tensor:
        return tensor.long()

    def parts(self, tensor: Tensor) -> Tensor:
        parts = torch.view_as_real(tensor.resolve_conj())
        if parts.requires_grad:
            # Its backward views the gradient as complex, which it cannot at an odd offset.
            parts.register_hook(
                lambda g: g.clone() if g is not None and g.storage_offset() % 2 else g
            )
        return parts

    def from_parts(self, parts: Tensor, like: Tensor) -> Tensor:
        *outer, inner = parts.stride()
        if inner != 1 or any(step % 2 for step in (*outer, parts.storage_offset())):
            parts = parts.clone(memory_format=torch.contiguous_format)
        tensor = torch.view_as_complex(parts)
        # A kernel must heed the flag of a conjugate view, so it gets one too.
        return tensor.conj_physical().conj() if like.is_conj() else tensor

    def is_sparse(self, tensor: Tensor) -> bool:
        return "sparse" in str(tensor.layout)

    def is_generator(self, value: Any) -> bool:
        return isinstance(value, torch.Generator)

    def is_trained(self, tensor: Tensor) -> bool:
        return bool(tensor.requires_grad)

    def is_module(self, value: Any) -> bool:
        return isinstance(value, torch.nn.Module)

    def module_parts(self, module: Any) -> tuple[Mapping[str, Any], Collection[str]]:
        return module._modules, module._non_persistent_buffers_set

    def trained_leaves(self, outputs: Sequence[Tensor]) -> list[Tensor]:
        return [node.variable for node in torch_graphs.nodes(outputs) if hasattr(node, "variable")]

    def uses(
        self, function: Function, inputs: Sequence[Tensor], others: Sequence[Tensor]
    ) -> list[bool]:
        eagerly = getattr(torch.compiler, "set_stance", contextlib.nullcontext)
        with eagerly("force_eager"), torch_graphs.Watch(others) as watch:
            function(inputs)
        return list(watch.used)

    def autocast_dtype(self) -> str | None:
        for place in ("cuda", "cpu"):
            if torch.is_autocast_enabled(place):
                return dtype_named(torch.get_autocast_dtype(place))
        return None

    @contextlib.contextmanager
    def working_on(self, call: Call) -> Iterator[None]:
        with torch.inference_mode(False), torch.enable_grad():
            yield

    def autograd(self, function: Function, call: Call, mode: str = "") -> Autograd:
        if mode:
            # The built-in device. On a GPU, cuDNN would use TF32 unasked.
            torch.backends.cudnn.allow_tf32 = call.operand_bits > 0
            torch.backends.cuda.matmul.allow_tf32 = call.operand_bits > 0
        if mode == "compile":
            function = _compiled(function)
        return TorchAutograd(function, call)

    def record(self, function: Function, call: Call, given: Sequence[Sequence[Tensor]]) -> Trace:
        from .._reference import torch_recorder

        return torch_recorder.record(function, call, given)

    def random_state(self) -> Any:
        started = [gpus for gpus in (torch.cuda, torch.xpu) if gpus.is_initialized()]
        return torch.get_rng_state(), [(gpus, gpus.get_rng_state_all()) for gpus in started]

    def restore_random(self, state: Any) -> None:
        torch.set_rng_state(state[0])
        for gpus, states in state[1]:
            gpus.set_rng_state_all(states)

    def seed_random(self, seed: int) -> None:
        torch.manual_seed(seed)


def _compiled(function: Function) -> Function:
    import torch._functorch.config

    # A backward runs several times, so it may not reuse the memory of what the forward saved.
    torch._functorch.config.donated_buffer = False
    # Every call shares one code object, and past a few variants of it Dynamo would run it eagerly.
    torch.compiler.reset()
    torch._dynamo.config.cache_size_limit = 256
    compiled: Function = torch.compile(function, fullgraph=True, dynamic=False)
    return compiled


FRAMEWORK = Torch()
