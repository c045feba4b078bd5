"""The caller's function, with its plain reference, as a device of one op."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from . import _frameworks, _native
from ._arguments import Arguments
from ._calls import FLOATING, WORKING, Buffer, Call, Frame
from ._frameworks import Tensor
from ._native import Crash, Unsupported
from ._reference.recordings import Reference
from ._server import Kernel, Server


class _OtherDtypes(BaseException):
    """The function's results are not in the dtypes that the call assumed."""


class CallersKernel(Kernel):
    """Gives the function tensors with the strides of the caller's own, where the caller's are."""

    server: FunctionServer

    def load_input(self, position: int, buffer: Buffer) -> Tensor:
        arguments = self.server.arguments
        place = self.framework.place_of(arguments.tensors[position])
        return self.framework.load(buffer, place, arguments.layouts[position])

    def run(self, order: int, frame: Frame) -> list[int]:
        server = self.server
        if order == 0 and not server.catalogued:
            # Dropout and the like then draw the same in every run.
            _frameworks.restore_random(self.framework, server.random_state)
        try:
            left_out = super().run(order, frame)
        except (Unsupported, Crash):
            raise
        except Exception as error:
            if order == 2 and self.framework.refuses(error):
                reason = f"it cannot be differentiated twice: {_frameworks.summary(error)}"
                raise Unsupported(reason) from error
            if order not in server.passes_done:
                raise
            if not server.probes:
                reason = f"{type(error).__name__}: {_frameworks.summary(error)}"
                raise Unsupported(reason) from error
            # It ran on the caller's data, so this probe lies outside the function's domain.
            for buffer in filter(
                None, [frame.outputs, frame.grads, frame.grads2 + frame.jvps][order]
            ):
                buffer.fill_with_nan()
            return []
        server.passes_done.add(order)
        return left_out


class FunctionServer(Server):
    """The caller's function as a device of one op."""

    kernel_kind = CallersKernel
    #: The first data that the reference gets is the caller's own.
    shows_errors = True

    def __init__(
        self,
        function: Callable[..., Any],
        reference: Callable[..., Any] | None,
        arguments: Arguments,
        op: str,
        catalogued: bool,
    ) -> None:
        super().__init__()
        self.function = function
        self.arguments = arguments
        self.framework = arguments.framework
        self.op = op
        self.reference = reference
        self.catalogued = catalogued
        self.probes = not catalogued and reference is None
        self._reference_has_run = False
        self.passes_done: set[int] = set()
        self.random_state = _frameworks.random_state(self.framework)
        self.shapes: list[list[int]] = []
        #: The dtypes of its results, once it has run.
        self.returned: list[str] | None = None
        self._left_out: dict[str, None] = {}

    def info(self) -> dict[str, Any]:
        name = self.framework.name
        return {
            "name": name,
            "description": self.framework.version,
            "ops": [self.op],
            "policy": None,
        }

    def supports(self, call: dict[str, Any]) -> dict[str, Any]:
        return {"order": 2, "reason": "", "strides": False, "mixed": True}

    def output_shapes(self, call: dict[str, Any]) -> list[list[int]]:
        return self.shapes

    def left_out(self) -> list[str]:
        """What the function returned that nothing judged."""
        return list(self._left_out)

    def outputs(
        self, function: Callable[..., Any], tensors: Sequence[Tensor], call: Call
    ) -> list[Tensor]:
        """The results of the function or its reference. An integer input takes the caller's dtype."""
        framework = self.framework
        tensors = [
            tensor if dtype in FLOATING else framework.cast(tensor, given.dtype)
            for tensor, given, dtype in zip(
                tensors, self.arguments.tensors, self.arguments.dtypes, strict=False
            )
        ]
        returned = _frameworks.leaves(function(*self.arguments.replaced(tensors)))
        judged: list[Tensor] = []
        for position, value in enumerate(returned):
            if isinstance(value, float):
                self._left_out[f"output {position} (it is not a tensor)"] = None
            if not framework.is_tensor(value):
                continue
            if self.catalogued and len(judged) == len(call.outputs):
                self._left_out[f"output {position} ({self.op} has no such output)"] = None
            elif not self.catalogued and framework.dtype_of(value) not in FLOATING:
                self._left_out[f"output {position} (it is not floating-point)"] = None
            else:
                judged.append(value)
        return judged

    def try_out(self, records: Sequence[dict[str, Any]]) -> None:
        """Runs the function on copies of the caller's tensors, to learn what it returns."""
        widest = "fp64" if "fp64" in self.arguments.dtypes else "fp32"
        call = Call(self.op, widest, 0, {}, [], [], [], 0)
        kernel = self.kernel_for(call)
        buffers = [tensor["buffer"] for record in records for tensor in record["tensors"]]
        with self.framework.working_on(call):
            inputs = [kernel.load_input(i, buffer) for i, buffer in enumerate(buffers)]
            outputs = self._under_test(call)(inputs)
        if not outputs:
            raise TypeError("the function returns no floating-point tensor")
        self.shapes = [list(output.shape) for output in outputs]

    def kernel_for(self, call: Call) -> Kernel:
        autograd = self.framework.autograd(self._under_test(call), call)
        return self._kernel(call, autograd)

    def reference_for(self, call: Call) -> Reference | None:
        if (reference := self.reference) is None:
            return None
        kernel = self.kernel_for(call)

        def load(position: int | None, buffer: Buffer) -> Tensor:
            if position is None:
                return self.framework.load(buffer, kernel.place, buffer.layout())
            return kernel.load_input(position, buffer)

        return Reference(
            self.framework,
            lambda tensors: self.outputs(reference, tensors, call),
            load,
            lambda: _frameworks.restore_random(self.framework, self.random_state),
            raises=self.shows_errors and not self._reference_has_run,
        )

    def record(self, call: dict[str, Any], lists: list[list[Any]]) -> dict[str, Any]:
        reply = super().record(call, lists)
        self._reference_has_run = True
        return reply

    def _under_test(self, call: Call) -> Callable[[Sequence[Tensor]], list[Tensor]]:
        def function(tensors: Sequence[Tensor]) -> list[Tensor]:
            outputs = self.outputs(self.function, tensors, call)
            if self.returned is None:
                self.returned = [self.framework.dtype_of(output) for output in outputs]
                assumed = zip(self.returned, call.outputs, strict=False)
                if any(dtype in FLOATING and dtype != one.dtype for dtype, one in assumed):
                    raise _OtherDtypes
            return outputs

        return function

    def _kernel(self, call: Call, autograd: _frameworks.Autograd) -> Kernel:
        inputs = zip(self.arguments.tensors, self.arguments.dtypes, strict=True)
        floating = next(tensor for tensor, dtype in inputs if dtype in FLOATING)
        kernel = self.kernel_kind(self.framework, call, autograd, self.framework.place_of(floating))
        kernel.server = self
        return kernel


def ask(
    command: str,
    request: dict[str, Any],
    arguments: Arguments,
    function: Callable[..., Any],
    reference: Callable[..., Any] | None,
    catalogued: bool,
    kind: type[FunctionServer] = FunctionServer,
) -> Any:
    """Runs a command on the function and its reference, with a server of this kind.

    It completes the request with the working dtype and those of the outputs.
    """
    with _frameworks.borrowed(arguments.framework):
        device = kind(function, reference, arguments, request["op"], catalogued)
        named = request["dtype"] or arguments.framework.autocast_dtype()

        def attempt() -> Any:
            returned = device.returned or []
            shown = [dtype for dtype in (*arguments.dtypes, *returned) if dtype in WORKING]
            request["dtype"] = named or max(shown, key=WORKING.index, default="fp32")
            request["output_dtypes"] = returned
            return _native.call(command, device, **request)

        # The first call of an op of the catalogue is judged, unless it shows other dtypes.
        if not catalogued:
            device.try_out(request["inputs"])
        with contextlib.suppress(_OtherDtypes):
            return attempt()
        return attempt()
