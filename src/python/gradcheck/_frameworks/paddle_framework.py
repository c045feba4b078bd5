"""PaddlePaddle's tensors, and its autograd in dynamic and static mode."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import paddle

from .._calls import (
    FLOATING,
    FP8,
    FRAMEWORK_NAMES,
    ITEM_SIZE,
    Buffer,
    Call,
    Layout,
    contiguous_strides,
    extent,
)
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
    numpy_buffers,
)

#: What Paddle's `numpy()` gives. It reads uint16 back as bf16.
_STAND_INS = {"bf16": np.uint16, "e4m3": np.int8, "e5m2": np.int8}


def _tensor(values: Any, dtype: str, place: Any) -> Tensor:
    tensor = paddle.to_tensor(values, place=place)
    return tensor.view(getattr(paddle, FRAMEWORK_NAMES[dtype])).detach() if dtype in FP8 else tensor


def _differentiate(
    outputs: Derivatives, weights: Sequence[Tensor], inputs: Sequence[Tensor], again: bool = False
) -> Derivatives:
    pairs = [
        (y, w if w.dtype == y.dtype else w.astype(y.dtype))
        for y, w in zip(outputs, weights, strict=False)
        if y is not None and not y.stop_gradient
    ]
    if not pairs:
        return [None] * len(inputs)
    ys, ws = map(list, zip(*pairs, strict=False))
    if not paddle.in_dynamic_mode():
        return list(paddle.static.gradients(ys, list(inputs), ws))
    return list(
        paddle.grad(ys, list(inputs), ws, retain_graph=True, create_graph=again, allow_unused=True)
    )


def _require_followed(grads: Derivatives) -> None:
    for grad in grads:
        detached = grad is not None and grad.stop_gradient
        if detached and (not paddle.in_dynamic_mode() or np.any(grad.numpy())):  # type: ignore[union-attr]
            raise Unsupported("its backward cannot be differentiated")


class DynamicAutograd(Autograd):
    def forward(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        self._leaves = [inputs[i] for i in self.wrt if self.call.order > 0]
        for leaf in self._leaves:
            leaf.stop_gradient = False
        # Paddle ignores the upstream gradient of an output that is an input, or another output.
        self._outputs = [y if y.stop_gradient else paddle.assign(y) for y in self.function(inputs)]
        return self._outputs

    def backward(self, upstream: Sequence[Tensor], again: bool = False) -> Derivatives:
        outputs = [self._outputs[i] for i in self.weighted]
        return _differentiate(outputs, upstream, self._leaves, again)

    def double_backward(
        self, upstream: Sequence[Tensor], directions: Sequence[Tensor]
    ) -> tuple[Derivatives, Derivatives]:
        for weight in upstream:
            weight.stop_gradient = False
        grads = self.backward(upstream, again=True)
        _require_followed(grads)
        both = _differentiate(grads, directions, [*self._leaves, *upstream])
        return both[: len(self._leaves)], both[len(self._leaves) :]


class StaticAutograd(Autograd):
    """Each pass is a program, which runs the passes before it again from the same random state."""

    def __init__(self, function: Function, call: Call) -> None:
        super().__init__(function, call)
        # Paddle 3.3 can hang in Python's cycle collector once it has run several programs. Only the
        # built-in device's own worker comes here.
        gc.disable()
        paddle.set_flags({"FLAGS_new_executor_serial_run": True})
        self._programs: dict[int, tuple[Any, Derivatives]] = {}

    def _build(self, order: int, groups: Sequence[Sequence[Tensor]]) -> tuple[Any, Derivatives]:
        program = paddle.static.Program()
        with paddle.static.program_guard(program, paddle.static.Program()):
            inputs, *weights = (
                [
                    paddle.static.data(f"t{i}_{j}", one.shape, one.dtype)
                    for j, one in enumerate(group)
                ]
                for i, group in enumerate(groups)
            )
            traced = DynamicAutograd(self.function, self.call)
            results: Derivatives = traced.forward(inputs)
            if order == 1:
                results = traced.backward(weights[0])
            elif order == 2:
                results = [one for part in traced.double_backward(*weights) for one in part]
        return program, results

    def _run(self, order: int, *groups: Sequence[Tensor]) -> Derivatives:
        place = groups[0][0].place
        feed = {
            f"t{i}_{j}": one.numpy()
            for i, group in enumerate(groups)
            for j, one in enumerate(group)
        }
        paddle.set_rng_state(self._random)
        paddle.enable_static()
        try:
            if order not in self._programs:
                self._programs[order] = self._build(order, groups)
            program, results = self._programs[order]
            wanted = [result for result in results if result is not None]
            executor = paddle.static.Executor(
                paddle.CUDAPlace(0) if place.is_gpu_place() else paddle.CPUPlace()
            )
            with paddle.static.scope_guard(paddle.static.Scope()):
                fetched = iter(executor.run(program, feed, wanted) if wanted else ())
                # The cache holds threads, which only the cycle collector would free otherwise.
                executor._executor_cache._get_cached_program_and_executor_pir_mode.cache_clear()
        finally:
            paddle.disable_static()
        return [None if result is None else paddle.to_tensor(next(fetched)) for result in results]

    def forward(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        self._inputs = inputs
        self._random = paddle.get_rng_state()
        return self._run(0, inputs)

    def backward(self, upstream: Sequence[Tensor]) -> Derivatives:
        return self._run(1, self._inputs, upstream)

    def double_backward(
        self, upstream: Sequence[Tensor], directions: Sequence[Tensor]
    ) -> tuple[Derivatives, Derivatives]:
        both = self._run(2, self._inputs, upstream, directions)
        return both[: len(self.wrt)], both[len(self.wrt) :]


class Paddle(Framework):
    name = "paddle"
    version = f"PaddlePaddle {paddle.__version__}"
    strided = True
    modes = ("gradient",)
    refusals = (
        "is not registered",
        "Check data type error",
        "doesn't have any grad op",
        "has no grad op",
        "grad grad only supports",
        "(Unimplemented)",
        "UnimplementedError",
        # Limits on the rank.
        "dimensions of logsumexp should be",
        "dimension of StridedSlice operator's input should be",
    )

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, paddle.Tensor)

    def layout_of(self, tensor: Tensor) -> Layout:
        return Layout(tensor.strides)

    def place_of(self, tensor: Tensor) -> Any:
        return tensor.place

    def place(self, wanted: Any) -> Any:
        return paddle.set_device(wanted or paddle.get_device())

    def policy_of(self, place: Any) -> str | None:
        if not place.is_gpu_place():
            return None
        is_cuda = not paddle.is_compiled_with_rocm()
        return gpu_policy(
            paddle.device.cuda.get_device_capability(place.gpu_device_id()) if is_cuda else None
        )

    def load(self, buffer: Buffer, place: Any, layout: Layout) -> Tensor:
        values = numpy_buffers.view(buffer, _STAND_INS)
        shape, strides = list(buffer.shape), list(layout.strides)
        if values.size > 1 and strides != contiguous_strides(shape):
            size = ITEM_SIZE[buffer.dtype]
            gap = 0xFF if buffer.dtype in FLOATING else 0  # NaN shows if strides are ignored.
            count = max(extent(shape, strides), layout.room)
            storage = np.full(count * size, gap, np.uint8).view(values.dtype)
            spread = np.lib.stride_tricks.as_strided(
                storage, shape, [size * one for one in strides]
            )
            spread[...] = values
            # Elements that share memory cannot differ, as they do after a finite-difference step.
            if spread.tobytes() == values.tobytes():
                return paddle.as_strided(
                    _tensor(storage, buffer.dtype, place), shape, strides
                ).detach()
        return _tensor(values.copy(), buffer.dtype, place)

    def store(self, tensor: Tensor, buffer: Buffer) -> None:
        if 0 not in buffer.shape:
            if self.dtype_of(tensor) != buffer.dtype:
                tensor = tensor.astype(FRAMEWORK_NAMES.get(buffer.dtype, buffer.dtype))
            numpy_buffers.view(buffer, _STAND_INS)[...] = tensor.numpy()

    def native_dtype(self, dtype: str) -> Any:
        return getattr(paddle, FRAMEWORK_NAMES[dtype])

    def cast(self, tensor: Tensor, native_dtype: Any) -> Tensor:
        return tensor if tensor.dtype == native_dtype else tensor.astype(native_dtype)

    def copy(self, tensor: Tensor) -> Tensor:
        return paddle.assign(tensor)

    def stack(self, tensors: Sequence[Tensor], axis: int = -1) -> Tensor:
        return paddle.stack(list(tensors), axis)

    def detached(self, tensor: Tensor) -> Tensor:
        return tensor.detach()

    def filled(self, like: Tensor, value: float) -> Tensor:
        return paddle.full_like(like, value)

    def pull_back(
        self, function: Function, inputs: Sequence[Tensor], upstream: Sequence[Tensor]
    ) -> list[Tensor]:
        for leaf in inputs:
            leaf.stop_gradient = False
        outputs = [y if y.stop_gradient else paddle.assign(y) for y in function(inputs)]
        grads = _differentiate(outputs, upstream, inputs, again=True)
        if not all(one.stop_gradient for one in upstream):
            _require_followed(grads)
        pairs = zip(inputs, grads, strict=True)
        return [paddle.zeros_like(x) if grad is None else grad for x, grad in pairs]

    def widest_integers(self, tensor: Tensor) -> Tensor:
        return self.cast(tensor, paddle.int64)

    def parts(self, tensor: Tensor) -> Tensor:
        return self.stack([tensor.real(), tensor.imag()])

    def from_parts(self, parts: Tensor, like: Tensor) -> Tensor:
        return paddle.complex(*paddle.unbind(parts, -1))

    def is_sparse(self, tensor: Tensor) -> bool:
        return bool(tensor.is_sparse())

    def is_trained(self, tensor: Tensor) -> bool:
        return not tensor.stop_gradient

    def is_module(self, value: Any) -> bool:
        return isinstance(value, paddle.nn.Layer)

    def module_parts(self, module: Any) -> tuple[Mapping[str, Any], Collection[str]]:
        return module._sub_layers, module._non_persistable_buffer_names_set

    def trained_leaves(self, outputs: Sequence[Tensor]) -> None:
        return None  # Its graph does not show them.

    def uses(
        self, function: Function, inputs: Sequence[Tensor], others: Sequence[Tensor]
    ) -> list[bool]:
        stopped = [one for one in others if one.stop_gradient]
        try:
            for one in stopped:
                one.stop_gradient = False
            outputs = [y for y in function(inputs) if not y.stop_gradient]
            grads = _differentiate(outputs, [*map(paddle.ones_like, outputs)], others)
        finally:
            for one in stopped:
                one.stop_gradient = True
        return [grad is not None for grad in grads]

    def autocast_dtype(self) -> str | None:
        amp = paddle.base.core._get_amp_attrs()
        active = amp._amp_level != paddle.base.core.AmpLevel.O0
        return dtype_named(amp._amp_dtype) if active else None

    @contextlib.contextmanager
    def working_on(self, call: Call) -> Iterator[None]:
        with paddle.enable_grad():
            yield

    def autograd(self, function: Function, call: Call, mode: str = "") -> Autograd:
        return (StaticAutograd if mode == "static" else DynamicAutograd)(function, call)

    def record(self, function: Function, call: Call, given: Sequence[Sequence[Tensor]]) -> Trace:
        from .._reference import paddle_recorder

        return paddle_recorder.record(function, call, given)

    def random_state(self) -> Any:
        return paddle.get_rng_state()

    def restore_random(self, state: Any) -> None:
        paddle.set_rng_state(state)

    def seed_random(self, seed: int) -> None:
        paddle.seed(seed)


FRAMEWORK = Paddle()
