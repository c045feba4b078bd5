"""Answers the library's requests to a device, by running functions under a framework's autograd."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from . import _guards
from ._calls import Buffer, Call, Frame
from ._frameworks import Autograd, Framework, Tensor
from ._native import Crash
from ._reference.recordings import Recordings


class Kernel:
    """One call: moves each pass's buffers into the framework and its results back."""

    def __init__(self, framework: Framework, call: Call, autograd: Autograd, place: Any) -> None:
        self.framework = framework
        self.call = call
        self.autograd = autograd
        self.place = place
        self.inputs: list[Tensor] = []

    def load_input(self, position: int, buffer: Buffer) -> Tensor:
        return self.framework.load(buffer, self.place, buffer.layout())

    def load_upstream(self, buffers: Sequence[Buffer | None]) -> list[Tensor]:
        return self._load(buffers)

    def write_back_inputs(self, frame: Frame) -> None:
        self._write_back(self.inputs, frame.inputs)

    def write_back_upstream(
        self, tensors: Sequence[Tensor], buffers: Sequence[Buffer | None]
    ) -> None:
        self._write_back(tensors, buffers)

    def run(self, order: int, frame: Frame) -> list[int]:
        """Returns the positions of the outputs that the function leaves out."""
        framework = self.framework
        with framework.working_on(self.call), framework.fresh_memory_poisoned(self.place):
            left_out = self._forward(frame) if order == 0 else self._backward(order, frame)
            # The library notices inputs that changed by looking at its own copies.
            self.write_back_inputs(frame)
            self._inspect_guards(self.inputs, frame.inputs)
        return left_out

    def start(self, inputs: Sequence[Buffer | None]) -> Sequence[Tensor]:
        """Runs the forward, and stores nothing."""
        self.inputs = [self.load_input(i, buffer) for i, buffer in enumerate(inputs) if buffer]
        return self.autograd.forward(self.inputs)

    def _forward(self, frame: Frame) -> list[int]:
        outputs = self.start(frame.inputs)
        wanted = self.call.outputs
        required = sum(operand.is_data for operand in wanted)
        if not required <= len(outputs) <= len(wanted):
            raise Crash(f"the function returns {len(outputs)} tensors instead of {required}")
        self._store("", outputs, frame.outputs, [operand.name for operand in wanted])
        return list(range(len(outputs), len(wanted)))

    def _backward(self, order: int, frame: Frame) -> list[int]:
        inputs = [operand.name for operand in self.call.inputs if operand.differentiated]
        upstream = self.load_upstream(frame.grad_outputs)
        if order == 1:
            self._store("grad.", self.autograd.backward(upstream), frame.grads, inputs)
        else:
            directions = self._load(frame.directions)
            grads2, jvps = self.autograd.double_backward(upstream, directions)
            outputs = [operand.name for operand in self.call.outputs if operand.differentiated]
            self._store("grad2.", grads2, frame.grads2, inputs)
            self._store("jvp.", jvps, frame.jvps, outputs)
            self.write_back_upstream(directions, frame.directions)
            self._inspect_guards(directions, frame.directions)
        self.write_back_upstream(upstream, frame.grad_outputs)
        self._inspect_guards(upstream, frame.grad_outputs)
        return []

    def _inspect_guards(self, tensors: Sequence[Tensor], buffers: Sequence[Buffer | None]) -> None:
        for tensor, buffer in zip(tensors, filter(None, buffers), strict=False):
            if offsets := self.framework.trespasses(tensor):
                _guards.report(offsets, self.framework.layout_of(tensor).strides, buffer)

    def _load(self, buffers: Sequence[Buffer | None]) -> list[Tensor]:
        return [self.framework.load(one, self.place, one.layout()) for one in buffers if one]

    def _write_back(self, tensors: Sequence[Tensor], buffers: Sequence[Buffer | None]) -> None:
        if self.framework.mutable:
            for tensor, buffer in zip(tensors, filter(None, buffers), strict=False):
                self.framework.store(tensor, buffer)

    def _store(
        self,
        prefix: str,
        tensors: Sequence[Tensor | None],
        buffers: Sequence[Buffer | None],
        names: Sequence[str],
    ) -> None:
        for tensor, buffer, name in zip(tensors, filter(None, buffers), names, strict=False):
            if tensor is None:
                buffer.clear()
            elif list(tensor.shape) != list(buffer.shape):
                raise Crash(
                    f"{prefix}{name} has shape {list(tensor.shape)} instead of {buffer.shape}"
                )
            else:
                self.framework.store(tensor, buffer)


class Server(Recordings):
    """The methods that src/python/callback_device.cpp calls. Subclasses say what is computed."""

    def __init__(self) -> None:
        super().__init__()
        self._kernels: dict[int, Kernel] = {}
        self._numbers = itertools.count()

    def kernel_for(self, call: Call) -> Kernel:
        raise NotImplementedError

    def prepare(self, call: dict[str, Any]) -> int:
        number = next(self._numbers)
        self._kernels[number] = self.kernel_for(Call.parse(call))
        return number

    def run(self, kernel: int, order: int, lists: list[list[Any]]) -> list[int]:
        return self._kernels[kernel].run(order, Frame.parse(lists))

    def release(self, kernel: int) -> None:
        del self._kernels[kernel]
