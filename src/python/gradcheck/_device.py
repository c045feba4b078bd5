"""A file of kernels as a device."""

from __future__ import annotations

import contextlib
import inspect
import os
import traceback
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from . import _frameworks, _native
from ._calls import FLOATING, FP8, FRAMEWORK_NAMES, WORKING, Call, Frame, allocate
from ._frameworks import Framework, Tensor
from ._native import Crash, Unsupported
from ._policy import Policy, policy_json
from ._reference.recordings import Reference
from ._server import Kernel, Server

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Entry:
    """A function that a device declares for an op."""

    function: Callable[..., Any]
    parameters: Sequence[inspect.Parameter]
    dtypes: Sequence[str]
    order: int
    strides: bool
    tensor_attrs: bool
    #: The dtypes of operands by port or name; or whether each may have any.
    mixed: bool | Mapping[str, Sequence[str]]
    #: The same for its plain reference, if it has one.
    reference: Entry | None = None

    def takes(self, name: str) -> bool:
        return any(one.name == name or one.kind == one.VAR_KEYWORD for one in self.parameters)

    def _told(self) -> list[str]:
        """The parameters by which it asks about the call's dtypes."""
        names = ("out_dtype", "fp8_overflow") if self.mixed else ()
        return [one.name for one in self.parameters if one.name in names]

    def signature_refusal(self, call: Call) -> str | None:
        if isinstance(self.mixed, bool):
            refused = call.is_mixed and not self.mixed
            return (
                f"it is not declared for mixed dtypes, here {call.signature}" if refused else None
            )
        for one in (*call.inputs, *call.outputs):
            dtypes = self.mixed.get(one.name) or self.mixed.get(one.port) or [call.dtype]
            if one.dtype in FLOATING and one.dtype not in dtypes:
                return f"it is declared for {one.name} in {' or '.join(dtypes)}, not {one.dtype}"
        return None

    def refusal(self, call: Call) -> str | None:
        if call.dtype not in self.dtypes:
            return f"it is not declared for {call.dtype}"
        ports = [operand.port for operand in call.inputs if operand.is_data]
        for port in ports:
            if not self.takes(port):
                return f"its function has no parameter '{port}'"
        for name in call.attrs:
            if name not in call.defaults and not self.takes(name):
                return f"its function has no parameter '{name}', which this case sets"
        for one in self.parameters:
            required = one.default is one.empty and one.kind not in (
                one.VAR_KEYWORD,
                one.VAR_POSITIONAL,
            )
            if required and one.name not in (*ports, *call.attrs, *self._told()):
                return f"its function needs '{one.name}', which this case does not have"
        return None

    def bound(self, call: Call, framework: Framework) -> Callable[[Sequence[Tensor]], list[Tensor]]:
        """The function, from the call's inputs in order to its outputs in order."""
        attrs = {name: value for name, value in call.attrs.items() if self.takes(name)}
        told = {
            "out_dtype": framework.native_dtype(
                call.outputs[0].dtype if call.outputs else call.dtype
            ),
            "fp8_overflow": call.fp8_overflow,
        }
        attrs = {**{name: told[name] for name in self._told()}, **attrs}
        passed = [
            (position, operand.port, operand.in_list)
            for position, operand in enumerate(call.inputs)
            if operand.is_data or (self.tensor_attrs and self.takes(operand.port))
        ]
        function = self.function

        def on_tensors(tensors: Sequence[Tensor]) -> list[Tensor]:
            named: dict[str, Any] = {}
            for position, port, in_list in passed:
                tensor = tensors[position]
                named[port] = [*named.get(port, []), tensor] if in_list else tensor
            return _frameworks.leaves(function(**{**attrs, **named}))

        return on_tensors


def _tensor_dtypes(words: str | Sequence[str]) -> list[str]:
    fp8 = {word: name for name in FP8 for word in (name, FRAMEWORK_NAMES[name])}
    if not words:
        raise ValueError("each entry of `mixed` needs a dtype")
    return [
        fp8.get(word.lower()) or _native.call("dtypes", words=[word])[0]
        for word in ([words] if isinstance(words, str) else words)
    ]


class Device:
    """Kernels by op, as functions on one framework's tensors."""

    _framework: ClassVar[str]

    def __init__(self, name: str, *, policy: Policy = None, place: Any = None) -> None:
        """`policy` says how the kernels round. `place` is where their tensors lie, in the
        framework's own terms, such as "cpu"; the default is the first GPU if there is one.
        """
        self.name = name
        self._policy = policy
        self._place = place
        self._entries: dict[str, list[Entry]] = {}

    def op(
        self,
        name: str,
        *,
        dtypes: Sequence[str] = WORKING,
        order: int = 2,
        strides: bool = True,
        tensor_attrs: bool = False,
        mixed: bool | Mapping[str, str | Sequence[str]] = False,
        reference: Callable[..., Any] | None = None,
    ) -> Callable[[Function], Function]:
        """Declares the decorated function as an op's kernel, up to the derivative `order`.

        Without `strides` it gets contiguous tensors only. With `tensor_attrs`, an attribute that a
        case gives as a tensor reaches it as one.

        `dtypes` are working dtypes, which every floating tensor has unless `mixed` says otherwise:
        `{"weight": "fp32"}` gives the dtypes of the inputs and outputs that it names, and `True`
        takes any. Such a function may have the parameters `out_dtype` and `fp8_overflow`.

        `reference` is a plain function, called as the kernel is, that gives the truth for an op
        that the catalogue lacks. Without one, such an op is judged by finite differences.
        """
        if not isinstance(name, str):
            raise TypeError('name the op, as in @device.op("softmax")')
        if order not in (0, 1, 2):
            raise ValueError("order must be 0, 1 or 2")
        if reference is not None and not callable(reference):
            raise TypeError("reference= must be a function")
        if reference is not None and _native.call("op", op=name)["ports"] is not None:
            raise ValueError(
                f"the catalogue is the truth for '{name}': leave reference= out, or rename the op"
            )
        names = _native.call("dtypes", words=[dtypes] if isinstance(dtypes, str) else list(dtypes))
        own = (
            {port: _tensor_dtypes(words) for port, words in mixed.items()}
            if isinstance(mixed, Mapping)
            else bool(mixed)
        )

        def entry_for(function: Callable[..., Any], plain: Entry | None = None) -> Entry:
            parameters = list(inspect.signature(function).parameters.values())
            return Entry(function, parameters, names, order, strides, tensor_attrs, own, plain)

        def declare(function: Function) -> Function:
            plain = None if reference is None else entry_for(reference)
            self._entries.setdefault(name, []).append(entry_for(function, plain))
            return function

        return declare


class TorchDevice(Device):
    """Kernels on PyTorch tensors."""

    _framework = "torch"


class JaxDevice(Device):
    """Kernels on JAX arrays."""

    _framework = "jax"


class PaddleDevice(Device):
    """Kernels on PaddlePaddle tensors."""

    _framework = "paddle"


class _DeclaredKernel(Kernel):
    #: Puts the random state as the op's reference will have it.
    rewind: Callable[[], None] | None = None

    def run(self, order: int, frame: Frame) -> list[int]:
        if order == 0 and self.rewind is not None:
            self.rewind()
        if order == 0 and any(operand.drawn for operand in self.call.outputs):
            # The draw then depends on the case alone, and not on what this worker ran before.
            first = next(filter(None, frame.inputs))
            _frameworks.seed_random(self.framework, zlib.crc32(first.memory()))
        return super().run(order, frame)


class DeviceServer(Server):
    """Serves a device. An exception in a kernel costs one result."""

    def __init__(self, device: Device, mode: str = "") -> None:
        super().__init__()
        self._device = device
        self._mode = mode
        self._framework = _frameworks.load(device._framework)
        self._place = self._framework.place(device._place)

    def info(self) -> dict[str, Any]:
        return {
            "name": self._device.name,
            "description": f"{self._framework.version} on {self._place}",
            "ops": list(self._device._entries),
            "policy": policy_json(self._device._policy),
        }

    def _refusal(self, entry: Entry, call: Call) -> str | None:
        return entry.refusal(call) or entry.signature_refusal(call)

    def _function(self, call: Call) -> _frameworks.Function:
        return self._entry(call).bound(call, self._framework)

    def _entry(self, call: Call) -> Entry:
        refusals = []
        for entry in self._device._entries.get(call.op, []):
            if (refusal := self._refusal(entry, call)) is None:
                return entry
            refusals.append(refusal)
        raise Unsupported(refusals[-1] if refusals else f"the device declares no '{call.op}'")

    def supports(self, call: dict[str, Any]) -> dict[str, Any]:
        try:
            entry = self._entry(Call.parse(call))
        except Unsupported as refusal:
            return {"order": -1, "reason": str(refusal), "strides": False}
        return {
            "order": entry.order,
            "reason": f"it is declared to order {entry.order}" if entry.order < 2 else "",
            "strides": entry.strides and self._framework.strided,
            "mixed": True,  # The entry has seen the signature.
        }

    def output_shapes(self, call: dict[str, Any]) -> list[list[int]]:
        parsed = Call.parse(call)
        with self._guarded(), self._framework.working_on(parsed):
            function = self._function(parsed)
            inputs = []
            for operand in parsed.inputs:
                buffer, _owner = allocate(operand.dtype, operand.shape)
                if operand.dtype in FP8:  # No framework adds in fp8.
                    buffer.clear(0x30 if operand.dtype == "e4m3" else 0x38)  # 0.5
                tensor = self._framework.load(buffer, self._place, buffer.layout())
                inputs.append(tensor + 0.5 if operand.dtype in WORKING else tensor)
            return [list(output.shape) for output in function(inputs)]

    def kernel_for(self, call: Call) -> Kernel:
        autograd = self._framework.autograd(self._function(call), call, self._mode)
        kernel = _DeclaredKernel(self._framework, call, autograd, self._place)
        if not self._mode and self._entry(call).reference is not None:
            kernel.rewind = self._rewind
        return kernel

    def _rewind(self) -> None:
        _frameworks.seed_random(self._framework, 0)

    def reference_for(self, call: Call) -> Reference | None:
        try:
            plain = self._entry(call).reference
        except Unsupported:
            return None
        if plain is None:
            return None
        if (refusal := plain.refusal(call)) is not None:
            raise Unsupported(refusal.replace("its function", "its reference"))
        framework = self._framework
        return Reference(
            framework,
            plain.bound(call, framework),
            lambda _, buffer: framework.load(buffer, self._place, buffer.layout()),
            self._rewind,
            raises=False,
        )

    def run(self, kernel: int, order: int, lists: list[list[Any]]) -> list[int]:
        with self._guarded():
            return super().run(kernel, order, lists)

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (Unsupported, Crash):
            raise
        except Exception as error:
            summary = _frameworks.summary(error)
            if self._framework.refuses(error):
                raise Unsupported(summary) from error
            raise Crash(f"{type(error).__name__}: {summary}", users_traceback(error)) from error


def users_traceback(error: BaseException) -> str:
    """The traceback without this package's own frames."""
    shown = traceback.TracebackException.from_exception(error)
    package = os.path.dirname(__file__)
    own = (package + os.sep + "_", "<frozen ")
    shown.stack[:] = [frame for frame in shown.stack if not frame.filename.startswith(own)]
    return "".join(shown.format())
