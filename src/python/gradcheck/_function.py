"""The caller's function, with its plain reference, as a device of one op."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Sequence
from typing import Any

from . import _frameworks, _modes, _native, _observed
from ._calls import FLOATING, WORKING, Buffer, Call, Frame
from ._conditions import Condition, Conditions
from ._frameworks import Tensor
from ._native import Crash, Unsupported
from ._reference.recordings import Reference
from ._server import Kernel, Server
from ._subject import StartAgain, Subject
from ._triton import configurations

_BYPASSED = (
    "the function ignores this argument and uses the caller's own tensor, which the check can "
    "neither vary nor differentiate: use the argument, or pass the module itself"
)


class CallersKernel(Kernel):
    """Gives the function tensors with the strides of the caller's own, where the caller's are."""

    server: FunctionServer
    _has_run_backward = False

    def load_input(self, position: int, buffer: Buffer) -> Tensor:
        if position >= len(self.server.subject.arguments.inputs):  # For a third order.
            return super().load_input(position, buffer)
        return self.server.subject.load_input(position, buffer, position in self.server.dense)

    def load_upstream(self, buffers: Sequence[Buffer | None]) -> list[Tensor]:
        condition = self.server.condition
        given = [] if self.call.mode == "gradient" else self.server.subject.upstream
        tensors = []
        for n, buffer in enumerate(buffers):
            if buffer:
                own = given[n] if n < len(given) else None
                layout = own.layout if own else buffer.layout()
                if condition and condition.layout:
                    layout = condition.layout(buffer.shape)
                tensors.append(self.framework.load(buffer, self.place, layout))
        return tensors

    def write_back_inputs(self, frame: Frame) -> None:
        subject = self.server.subject
        kept = [n for n in range(len(subject.arguments.inputs)) if n not in subject.mutated]
        for n in kept:
            self._write_back_as(self.call.inputs[n].name, [self.inputs[n]], [frame.inputs[n]])

    def write_back_upstream(
        self, tensors: Sequence[Tensor], buffers: Sequence[Buffer | None]
    ) -> None:
        if not self.server.subject.mutates_upstream:
            self._write_back_as("grad_outputs", tensors, buffers)

    def _write_back_as(
        self, name: str, tensors: Sequence[Tensor], buffers: Sequence[Buffer | None]
    ) -> None:
        """The library reports only a pass's first write, but `mutates=` must name them all."""
        if self.framework.mutable:
            before = [bytes(one.memory()) for one in buffers if one]
            self._write_back(tensors, buffers)
            if [bytes(one.memory()) for one in buffers if one] != before:
                self.server.written[name] = None

    def start(self, inputs: Sequence[Buffer | None]) -> Sequence[Tensor]:
        if not self.server.subject.catalogued:
            self.server.subject.rewind()
        self._has_run_backward = False
        outputs = super().start(inputs)
        if self.server.condition and self.server.condition.order == 0:
            self.autograd.wrt = self.server.conditions.wrt if self.server.conditions else []
            return self.autograd.forward_of_backward() or outputs
        return outputs

    def _backward(self, order: int, frame: Frame) -> list[int]:
        server = self.server
        if self._has_run_backward and server.subject.spends_graph():
            self.start(frame.inputs)
        self._has_run_backward = True
        if server.condition and server.condition.repeats:
            self.autograd.backward(self.load_upstream(frame.grad_outputs))
        left_out = super()._backward(order, frame)
        if order == 1 and server.conditions is None and self.call.mode == "rev":
            server.saw_first_backward(self.call, frame)
        return left_out

    def run(self, order: int, frame: Frame) -> list[int]:
        server = self.server
        try:
            left_out = super().run(order, frame)
        except (Unsupported, Crash):
            raise
        except Exception as error:
            if _frameworks.spoils_process(error):
                raise Crash(_frameworks.spoilage(error)) from error
            if order == 1 and server.subject.keeps_graph and "donated buffers" in str(error):
                server.subject.keeps_graph = False  # Compiled code that frees what it saved.
                raise StartAgain from None
            if order == 2 and self.framework.refuses(error):
                reason = f"it cannot be differentiated twice: {_frameworks.summary(error)}"
                raise Unsupported(reason) from error
            is_first = (self.call.mode, order) not in server.passes_done
            if is_first and self.call.mode == "rev":
                raise
            if is_first or not server.probes or self.call.mode == "vmap":
                reason = f"{type(error).__name__}: {_frameworks.summary(error)}"
                raise Unsupported(reason) from error
            # It ran on the caller's data, so this probe lies outside the function's domain.
            for buffer in filter(
                None, [frame.outputs, frame.grads, frame.grads2 + frame.jvps][order]
            ):
                buffer.fill_with_nan()
            return []
        server.passes_done.add((self.call.mode, order))
        if server.emulated_gpu is None and _observed.emulated_gpu():
            raise StartAgain
        if not server.reports_strays and (stray := _observed.take_fault()):
            raise Crash(stray)
        return left_out


class FunctionServer(Server):
    """The caller's function as a device of one op."""

    kernel_kind = CallersKernel
    #: The first data that the reference gets is the caller's own.
    shows_errors = True

    def __init__(self, subject: Subject) -> None:
        super().__init__()
        self.subject = subject
        self.framework = subject.framework
        self.probes = not subject.catalogued and subject.arguments.reference is None
        self._reference_has_run = False
        self.passes_done: set[tuple[str, int]] = set()
        #: The shape and the dtype of each result, as the last trial gave them.
        self.results: list[tuple[list[int], str]] = []
        #: The dtypes of its outputs, once it has run.
        self.returned: list[str] | None = None
        #: The runs that are made unasked, once a backward has run; and the one that is imposed.
        self.conditions: Conditions | None = None
        self.condition: Condition | None = None
        #: What it has overwritten without leave, as `mutates=` would name it.
        self.written: dict[str, None] = {}
        #: The inputs that the call at hand has contiguous, as a diagnosis may ask.
        self.dense: set[int] = set()
        #: Whether the command asks for `findings`. If not, a stray access is a crash.
        self.reports_strays = False
        #: As of the command's start.
        self.emulated_gpu: str | None = None
        self._has_surveyed = False
        self._without_gradient: list[int] = []
        self._skips_backward = False
        self._remarks: dict[str, str] = {}

    def info(self) -> dict[str, Any]:
        return {
            "name": self.framework.name,
            "description": self.framework.version,
            "ops": [self.subject.op],
            "policy": self.emulated_gpu or self.framework.policy_of(self.subject.place),
            "modes": self.framework.modes,
        }

    def supports(self, call: dict[str, Any]) -> dict[str, Any]:
        layouts = (one["memory"]["kind"] for one in call["inputs"])
        self.dense = {n for n, kind in enumerate(layouts) if kind == "contiguous"}
        return {"order": 2, "reason": "", "strides": False, "mixed": True}

    def output_shapes(self, call: dict[str, Any]) -> list[list[int]]:
        return [shape for shape, _ in self.results[: len(self.subject.outputs.paths)]]

    def extra_outputs(self) -> list[dict[str, Any]]:
        extra = self.results[len(self.subject.outputs.paths) :]
        pairs = zip(self.subject.extra_names(), extra, strict=False)
        return [{"name": name, "shape": shape, "dtype": dtype} for name, (shape, dtype) in pairs]

    def note_results(self, results: Sequence[Tensor]) -> None:
        self.results = [(list(one.shape), self.framework.dtype_of(one)) for one in results]

    def saw_first_backward(self, call: Call, frame: Frame) -> None:
        self.conditions = Conditions(self.subject, self.kernel_for(call), frame.grad_outputs)
        self._without_gradient = [
            n for n, grad in enumerate(frame.grads) if grad and not any(bytes(grad.memory()))
        ]

    def suspect_conditions(self) -> list[dict[str, Any]]:
        return [one.json() for one in self.conditions.suspects()] if self.conditions else []

    def impose(self, kind: str | None) -> None:
        self.condition = Condition.named(kind) if kind else None

    def next_configuration(self) -> bool:
        return configurations.next_round()

    def configuration(self, is_last: bool) -> str:
        """The words for the one that has just run."""
        return configurations.finish_round(is_last)

    def bypassed(self) -> list[str]:
        inputs = enumerate(self.subject.arguments.inputs)
        every = [n for n, one in inputs if one.is_floating] if self._skips_backward else []
        return self.subject.bypassed(every or self._without_gradient)

    def findings(self) -> dict[str, Any]:
        """For src/python/callers_evidence.cpp."""
        kinds = ("grad", "grad2", "grad3", "vmap.grad", "vmap.grad2", "fwd.grad")
        bypassed = self.bypassed()
        doubted = [f"{kind}.{name}" for name in bypassed for kind in kinds]
        doubted += [f"fwd.{name}" for name in self.subject.outputs.names() if bypassed]
        diagnoses = dict.fromkeys(doubted, ("ignored_input", _BYPASSED))
        for name in self.subject.stale_outputs:
            words = "it repeats the result of an earlier call on other data, as if that were cached"
            diagnoses[name] = "cached_result", words
        return {
            "left_out": self.subject.left_out() + configurations.left_out(),
            "stray": _observed.take_fault(),
            "suspects": _observed.suspects(),
            "doubts": dict.fromkeys(doubted, _BYPASSED),
            "diagnoses": diagnoses,
            "remarks": self._remarks,
            "written": json.dumps(list(self.written)),
        }

    def kernel_for(self, call: Call) -> Kernel:
        autograd = _modes.autograd_for(self.framework, self._under_test(_modes.op_of(call)), call)
        autograd.keeps_graph = self.subject.keeps_graph
        kernel = self.kernel_kind(self.framework, call, autograd, self.subject.place)
        kernel.server = self
        return kernel

    def reference_for(self, call: Call) -> Reference | None:
        # The truth for an entry of a batch is, failing any other, the function on that entry.
        is_plain = self.subject.arguments.reference is not None
        if not is_plain and call.mode != "vmap":
            return None
        op = _modes.op_of(call)
        kernel = self.kernel_for(call)

        def load(position: int | None, buffer: Buffer) -> Tensor:
            if position is None:
                return self.framework.load(buffer, kernel.place, buffer.layout())
            return kernel.load_input(position, buffer)

        def function(tensors: Sequence[Tensor]) -> list[Tensor]:
            results = self.subject.results(tensors, op, of_reference=is_plain)
            inputs = zip(tensors, self.subject.arguments.inputs, strict=True)
            if all(
                self.framework.dtype_of(x) == y.record.dtype for x, y in inputs if y.is_floating
            ):
                for result, own in zip(results, op.outputs, strict=False):
                    if (dtype := self.framework.dtype_of(result)) != own.dtype:
                        self._remarks[own.name] = (
                            f"it is {own.dtype}, but the reference's is {dtype}"
                        )
            return results

        raises = self.shows_errors and not self._reference_has_run and call.mode == "rev"
        whole = _modes.function_for(self.framework, function, call)
        return Reference(self.framework, whole, load, self.subject.rewind, raises)

    def record(self, call: dict[str, Any], lists: list[list[Any]]) -> dict[str, Any]:
        reply = super().record(call, lists)
        self._reference_has_run = True
        return reply

    def _under_test(self, call: Call) -> Callable[[Sequence[Tensor]], list[Tensor]]:
        def function(tensors: Sequence[Tensor]) -> list[Tensor]:
            outputs = self.subject.results(tensors, call, of_reference=False)
            if self.returned is None:
                self.returned = [self.framework.dtype_of(output) for output in outputs]
                assumed = zip(self.returned, call.outputs, strict=False)
                if any(dtype in FLOATING and dtype != one.dtype for dtype, one in assumed):
                    raise StartAgain
            if call.order > 0 and call.mode == "rev" and not self._has_surveyed:
                self._has_surveyed = True
                self.subject.survey(tensors, outputs)
            return outputs

        return function

    def ask(self, command: str, request: dict[str, Any]) -> Any:
        """Runs a command of the library's, once the request has what only a run can show."""
        subject = self.subject
        self.reports_strays = command == "check"
        self._skips_backward = "rev" not in request["modes"]
        named = request["dtype"] or self.framework.autocast_dtype()
        # The first call of an op of the catalogue is judged, unless it shows other dtypes.
        if not subject.catalogued:
            self.note_results(subject.try_out())
            if not self.results:
                raise TypeError(
                    "the function returns no floating-point tensor; an integer output, or an input "
                    "that mutates= names, is judged only by a reference= that has it too"
                )
            self.returned = [dtype for _, dtype in self.results[: len(subject.outputs.paths)]]
            if not self.returned and request["order"] > 0:
                request["order"] = 0
                subject.leave_out("derivatives (the function returns no floating-point tensor)")
        subject.take_upstream([shape for shape, _ in self.results])
        request["grad_outputs"] = [one and one.json() for one in subject.upstream]
        keys = subject.outputs.keys().items()
        notes = [f"{name} is the output {key}" for name, key in keys]
        usual = [] if request["name"] == request["id"] else [request["id"]]
        request["description"] = "; ".join([*usual, *notes])
        while True:
            self.condition, self.emulated_gpu = None, _observed.emulated_gpu()
            given = (one.record.dtype for one in subject.arguments.inputs)
            shown = [dtype for dtype in (*given, *(self.returned or ())) if dtype in WORKING]
            request["dtype"] = named or max(shown, key=WORKING.index, default="fp32")
            request["output_dtypes"] = self.returned or []
            with contextlib.suppress(StartAgain):  # Each cause is raised once at most.
                answer = _native.call(command, self, **request)
                self.conditions = None  # In a cycle, their tensors would wait for the collector.
                return answer
