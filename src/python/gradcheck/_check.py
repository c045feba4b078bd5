"""`check` and `assert_correct`: one function, on the caller's tensors."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from . import _frameworks, _native
from ._arguments import Arguments
from ._calls import FLOATING, Buffer, Call, Frame
from ._frameworks import Injection, Tensor
from ._native import Crash, Error, Unsupported
from ._result import Result
from ._server import Kernel, Server

#: A tier's or a preset's name, a policy file, a rule, or a list of rules.
Policy = str | os.PathLike[str] | Mapping[str, Any] | Sequence[Mapping[str, Any]] | None


def policy_json(policy: Policy) -> Any:
    return os.fspath(policy) if isinstance(policy, os.PathLike) else policy


class _CallersKernel(Kernel):
    """Gives the function tensors with the strides of the caller's own, where the caller's are."""

    server: _FunctionServer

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
            if not server.probes or order not in server.passes_done:
                raise
            # It ran on the caller's data, so this probe lies outside the function's domain.
            for buffer in filter(
                None, [frame.outputs, frame.grads, frame.grads2 + frame.jvps][order]
            ):
                buffer.fill_with_nan()
            return []
        server.passes_done.add(order)
        return left_out


class _FunctionServer(Server):
    """The caller's function as a device of one op."""

    kernel_kind = _CallersKernel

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

    def info(self) -> dict[str, Any]:
        name = self.framework.name
        return {
            "name": name,
            "description": self.framework.version,
            "ops": [self.op],
            "policy": None,
        }

    def supports(self, call: dict[str, Any]) -> dict[str, Any]:
        return {"order": 2, "reason": "", "strides": False}

    def output_shapes(self, call: dict[str, Any]) -> list[list[int]]:
        return self.shapes

    def outputs(self, tensors: Sequence[Tensor], widened: bool = False) -> list[Tensor]:
        """The function's results. Each input first takes the dtype that the caller's has."""
        framework = self.framework
        tensors = [
            tensor if widened and dtype in FLOATING else framework.cast_like(tensor, given)
            for tensor, given, dtype in zip(
                tensors, self.arguments.tensors, self.arguments.dtypes, strict=False
            )
        ]
        returned = _frameworks.leaves(self.function(*self.arguments.replaced(tensors)))
        return [
            value
            for value in returned
            if framework.is_tensor(value)
            and (self.catalogued or framework.dtype_of(value) in FLOATING)
        ]

    def try_out(self, records: Sequence[dict[str, Any]]) -> None:
        """Runs the function on copies of the caller's tensors, to learn what it returns."""
        call = Call(self.op, self.arguments.dtype, 0, {}, [], [], [], 0)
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
            outputs = self.outputs(tensors)
            for output in outputs if self.probes else ():
                dtype = self.framework.dtype_of(output)
                if FLOATING.index(dtype) > FLOATING.index(call.dtype):
                    raise TypeError(
                        f"the function returns {dtype} from {call.dtype} inputs, which finite "
                        f"differences cannot follow; pass inputs in {dtype}"
                    )
            return outputs[: len(call.outputs) or None]

        return function

    def _kernel(self, call: Call, autograd: _frameworks.Autograd) -> Kernel:
        floating = self.arguments.tensors[self.arguments.dtypes.index(self.arguments.dtype)]
        kernel = self.kernel_kind(self.framework, call, autograd, self.framework.place_of(floating))
        kernel.server = self
        return kernel


class _ReferenceServer(_FunctionServer):
    """The caller's plain function in fp64, with the noise that a call's attributes ask for."""

    def kernel_for(self, call: Call) -> Kernel:
        def function(tensors: Sequence[Tensor]) -> list[Tensor]:
            outputs = self.outputs(tensors, widened=True)
            shapes = [list(output.shape) for output in outputs]
            if shapes != (wanted := [operand.shape for operand in call.outputs]):
                raise Error(f"the reference returns shapes {shapes}, but the function {wanted}")
            return outputs

        return self._kernel(call, self.framework.noisy(function, call, Injection(**call.attrs)))


@contextlib.contextmanager
def _keeping_random_state(framework: _frameworks.Framework) -> Iterator[None]:
    state = _frameworks.random_state(framework)
    try:
        yield
    finally:
        _frameworks.restore_random(framework, state)


def _name_of(function: Callable[..., Any]) -> str:
    owner = getattr(function, "__self__", None)  # An autograd.Function's `apply` has its class.
    named = owner if isinstance(owner, type) else getattr(function, "func", function)
    name = getattr(named, "__name__", type(named).__name__)
    return re.sub(r"\W", "", name, flags=re.ASCII) or "function"


def request_for(
    function: Callable[..., Any],
    inputs: Any,
    op: str | None,
    attrs: Mapping[str, Any] | None,
    reference: Callable[..., Any] | None,
    order: int,
    wrt: Any,
    policy: Policy,
    seed: int,
) -> tuple[Arguments, dict[str, Any]]:
    """The arguments of `check` as the library takes them. The request points into the first."""
    if op is not None and reference is not None:
        raise TypeError("give op= or reference=, not both")
    if attrs and op is None:
        raise TypeError("attrs= describes a function to the catalogue, so it needs op=")
    if order not in (0, 1, 2) or (order == 0 and op is None and reference is None):
        raise ValueError("order must be 1 or 2, or 0 with op= or reference=")
    if not 0 <= seed < 2**63:
        raise ValueError("seed must be an integer from 0 to 2**63 - 1")

    name = _name_of(function)
    known = _native.call("op", op=op or name)
    if op is not None and known["ports"] is None:
        raise Error(f"unknown op {op!r}{known['suggestion']}")
    arguments = Arguments(function, inputs, known["ports"] if op else None)
    own_op = op or (name if known["ports"] is None and name != "graph" else f"my_{name}")
    if wrt is not None and not isinstance(wrt, (list, tuple, set)):
        wrt = [wrt]
    request = {
        "id": f"check/{name}",
        "op": own_op,
        "dtype": arguments.dtype,
        "order": int(order),
        "seed": int(seed),
        "policy": policy_json(policy),
        "inputs": arguments.records(),
        "attrs": {key: _native.attribute_json(value) for key, value in (attrs or {}).items()},
        "wrt": None if wrt is None else [arguments.name_of(one) for one in wrt],
        "reference": reference is not None,
    }
    return arguments, request


def ask(
    command: str,
    request: dict[str, Any],
    arguments: Arguments,
    function: Callable[..., Any],
    reference: Callable[..., Any] | None,
    catalogued: bool,
    kinds: tuple[type[_FunctionServer], type[_FunctionServer]] = (
        _FunctionServer,
        _ReferenceServer,
    ),
) -> Any:
    """Runs a command on the function and its reference, with servers of these kinds."""
    form = "catalogue" if catalogued else "reference" if reference is not None else "fd"
    with _keeping_random_state(arguments.framework):
        servers = {"device": kinds[0](function, arguments, request["op"], form)}
        if reference is not None:
            servers["reference"] = kinds[1](reference, arguments, request["op"], form)
        if not catalogued:
            servers["device"].try_out(request["inputs"])
        return _native.call(command, servers, **request)


def check(
    function: Callable[..., Any],
    inputs: Any,
    *,
    op: str | None = None,
    attrs: Mapping[str, Any] | None = None,
    reference: Callable[..., Any] | None = None,
    order: int = 1,
    wrt: Any = None,
    policy: Policy = None,
    seed: int = 0,
) -> Result:
    """Judges `function(*inputs)` and its derivatives, in the dtype of the inputs.

    With `op`, the truth is that op of the catalogue, with `attrs`; with `reference`, it is that
    plain function; with neither, it is the function's own finite differences.

    `order` is the highest derivative: 0, 1 or 2. `wrt` lists the inputs to differentiate, by name,
    by position or as the tensors themselves; the default is every floating one. `policy` says how
    the function may round, and `seed` picks the upstream gradients and directions.
    """
    arguments, request = request_for(
        function, inputs, op, attrs, reference, order, wrt, policy, seed
    )
    answer = ask("check", request, arguments, function, reference, op is not None)

    def spec(keeps_buffers_alive: Arguments = arguments) -> str:
        return str(_native.call("spec", **request, drawn=answer["drawn"]))

    return Result(answer, spec)


def assert_correct(
    function: Callable[..., Any],
    inputs: Any,
    *,
    op: str | None = None,
    attrs: Mapping[str, Any] | None = None,
    reference: Callable[..., Any] | None = None,
    order: int = 1,
    wrt: Any = None,
    policy: Policy = None,
    seed: int = 0,
) -> Result:
    """As `check`, but raises AssertionError with the diagnosis unless the result is `ok`."""
    __tracebackhide__ = True  # pytest then points at the caller's line.
    result = check(
        function,
        inputs,
        op=op,
        attrs=attrs,
        reference=reference,
        order=order,
        wrt=wrt,
        policy=policy,
        seed=seed,
    )
    if not result.ok:
        verdict = "" if result.status in ("fail", "crash") else "not everything was verified\n"
        raise AssertionError(f"{verdict}{result}")
    return result
