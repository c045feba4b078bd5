"""The caller's function, and its plain reference, as devices of one op."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from . import _frameworks, _native
from ._arguments import Arguments
from ._calls import FLOATING, WORKING, Buffer, Call, Frame
from ._frameworks import Injection, Tensor
from ._native import Crash, Error, Unsupported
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

    def __init__(
        self, function: Callable[..., Any], arguments: Arguments, op: str, form: str
    ) -> None:
        super().__init__()
        self.function = function
        self.arguments = arguments
        self.framework = arguments.framework
        self.op = op
        self.catalogued = form == "catalogue"
        self.probes = form == "fd"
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

    def outputs(self, tensors: Sequence[Tensor], call: Call) -> list[Tensor]:
        """The function's results. An input that is not floating takes the caller's dtype."""
        framework = self.framework
        tensors = [
            tensor if dtype in FLOATING else framework.cast_like(tensor, given)
            for tensor, given, dtype in zip(
                tensors, self.arguments.tensors, self.arguments.dtypes, strict=False
            )
        ]
        returned = _frameworks.leaves(self.function(*self.arguments.replaced(tensors)))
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

    def _under_test(self, call: Call) -> Callable[[Sequence[Tensor]], list[Tensor]]:
        def function(tensors: Sequence[Tensor]) -> list[Tensor]:
            outputs = self.outputs(tensors, call)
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


class ReferenceServer(FunctionServer):
    """The caller's plain function in fp64, with the noise that a call's attributes ask for."""

    def kernel_for(self, call: Call) -> Kernel:
        def function(tensors: Sequence[Tensor]) -> list[Tensor]:
            outputs = self.outputs(tensors, call)
            shapes = [list(output.shape) for output in outputs]
            if shapes != (wanted := [operand.shape for operand in call.outputs]):
                raise Error(f"the reference returns shapes {shapes}, but the function {wanted}")
            return outputs

        return self._kernel(call, self.framework.noisy(function, call, Injection(**call.attrs)))


def ask(
    command: str,
    request: dict[str, Any],
    arguments: Arguments,
    function: Callable[..., Any],
    reference: Callable[..., Any] | None,
    catalogued: bool,
    kinds: tuple[type[FunctionServer], type[FunctionServer]] = (
        FunctionServer,
        ReferenceServer,
    ),
) -> Any:
    """Runs a command on the function and its reference, with servers of these kinds.

    It completes the request with the working dtype and those of the outputs.
    """
    form = "catalogue" if catalogued else "reference" if reference is not None else "fd"
    with _frameworks.borrowed(arguments.framework):
        servers = {"device": kinds[0](function, arguments, request["op"], form)}
        if reference is not None:
            servers["reference"] = kinds[1](reference, arguments, request["op"], form)
        device = servers["device"]
        named = request["dtype"] or arguments.framework.autocast_dtype()

        def attempt() -> Any:
            returned = device.returned or []
            shown = [dtype for dtype in (*arguments.dtypes, *returned) if dtype in WORKING]
            request["dtype"] = named or max(shown, key=WORKING.index, default="fp32")
            request["output_dtypes"] = returned
            return _native.call(command, servers, **request)

        # The first call of an op of the catalogue is judged, unless it shows other dtypes.
        if not catalogued:
            device.try_out(request["inputs"])
        with contextlib.suppress(_OtherDtypes):
            return attempt()
        return attempt()
