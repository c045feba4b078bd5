"""Records each operator that a PyTorch function and its autograd run."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

from .._calls import FP8, Call, Operand
from .._frameworks import Function
from .._frameworks.torch_framework import TorchAutograd
from . import torch_operations
from .torch_arrays import ARRAYS, Place, in_dtype, name_of
from .torch_escapes import Escapes
from .torch_formulas import formulas
from .torch_operations import tensors_in
from .torch_storages import Storages, as_stored
from .trace import Branch, Gauge, Lost, Read, Run, Step, Trace

aten = torch.ops.aten

#: What each fills its result with; None is its argument. Reading what `empty` left gives NaN.
_FILLS = {"empty": torch.nan, "zeros": 0, "ones": 1, "full": None}
_FILLERS = {
    **{
        form.format(name): fill
        for name, fill in _FILLS.items()
        for form in ("{}", "{}_like", "new_{}")
    },
    **dict.fromkeys(("empty_strided", "new_empty_strided", "empty_permuted"), torch.nan),
}
_COMPARISONS = frozenset(("gt", "ge", "lt", "le"))
_SELECTIONS = frozenset(("relu", "abs", "clamp_min", "clamp_max", "maximum", "minimum"))
#: Their inner branches only keep digits, and both sides give one function.
_SMOOTH = frozenset(
    """softplus mish log_sigmoid_forward logsumexp logaddexp logaddexp2 lerp linalg_vector_norm
    binary_cross_entropy binary_cross_entropy_with_logits _euclidean_dist frac""".split()
)
_NOT_THE_USERS = (os.path.dirname(torch.__file__), os.path.dirname(os.path.dirname(__file__)))


def _users_line() -> str:
    frame: Any = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_NOT_THE_USERS):
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"


def _named(func: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    """All of an operator's arguments, with the defaults that the dispatcher leaves out."""
    named = {one.name: one.default_value for one in func._schema.arguments}
    return {**named, **dict(zip(named, args, strict=False)), **kwargs}


@functools.cache
def _functional(func: Any) -> Any:
    """The operator that returns what this one writes, if there is one."""
    packet = getattr(aten, func.overloadpacket.__name__.removesuffix("_"), None)
    inputs = [(one.name, str(one.type)) for one in func._schema.arguments if not one.is_out]
    for overload in packet.overloads() if packet and func.namespace == "aten" else ():
        schema = getattr(packet, overload)._schema
        if (
            not schema.is_mutable
            and [(one.name, str(one.type)) for one in schema.arguments] == inputs
        ):
            return getattr(packet, overload)
    return None


@functools.cache
def _handler(func: Any) -> str:
    """The name of the Recorder's method for the operator."""
    name = func.overloadpacket.__name__
    own = {
        aten.copy_.default: "_copy",
        aten._to_copy.default: "_cast",
        aten.view.dtype: "_bits",
        aten._local_scalar_dense.default: "_item",
        aten._efficientzerotensor.default: "_zeros",
        aten.zero_.default: "_zero",
    }
    if func in own:
        return own[func]
    if torch.Tag.nondeterministic_seeded in func.tags and "attention" not in name:
        return "_draw"
    if func in formulas() and (not func._schema.is_mutable or "batch_norm" in name):
        return "_formula"
    if torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), "CompositeImplicitAutograd"):
        return "_formula"
    if func.is_view or torch.Tag.inplace_view in func.tags or name == "_unsafe_view":
        return "_view"
    if func._schema.is_mutable:
        return "_in_place"
    return "_fill" if name in _FILLERS and func.namespace == "aten" else "_step"


class Recorder(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.trace = Trace(ARRAYS)
        self.storages = Storages(self.trace)
        #: The fused operator whose formula is running, and how many branches it has had.
        self._fused: list[Any] = []
        #: For each cast to fp8, the value before it.
        self._unrounded: dict[int, int] = {}

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        with torch._C.DisableTorchFunction():
            return getattr(self, _handler(func))(func, args, kwargs or {})

    def add(
        self,
        operation: str,
        name: str,
        run: Run,
        reads: Sequence[Read],
        results: Sequence[Tensor],
        gauge: Gauge | None = None,
    ) -> Step:
        """Adds the step that makes these tensors, each in a storage of its own."""
        places = [Place.of(one) for one in results]
        described = [
            (name_of(one.dtype), place.capacity, place)
            for one, place in zip(results, places, strict=True)
        ]
        step = self.trace.add(operation, name, as_stored(run, results), reads, described, gauge)
        for tensor, value, place in zip(results, step.results, places, strict=True):
            self.storages.hold(tensor, value, place)
            self.trace.has_complex_values |= tensor.is_complex()
        return step

    def add_result(self, tensor: Tensor | None, shape: Sequence[int], dtype: str) -> None:
        """None stands for zeros. The rounding to an fp8 result's own dtype is left to the rules."""
        result = [(dtype, torch.Size(shape).numel(), None)]
        if tensor is None:
            zeros = torch.zeros((), dtype=torch.float64, device="cpu")
            step = self.trace.add("move", "zeros", lambda: [zeros.repeat(shape)], [], result)
        else:
            read = self.storages.read(tensor)
            if name_of(tensor.dtype) == dtype:
                read = read._replace(value=self._unrounded.get(read.value, read.value))
            result = [(name_of(tensor.dtype) or dtype, *result[0][1:])]
            step = self.trace.add("move", "clone", lambda x: [x.clone()], [read], result)
        self.trace.results += step.results

    def _view(self, func: Any, args: Any, kwargs: Any) -> Any:
        return func(*args, **kwargs)

    def _step(self, func: Any, args: Any, kwargs: Any, operation: str | None = None) -> Any:
        operands = tensors_in([*args, *kwargs.values()])
        reads = [self.storages.read(one) for one in operands]
        returned = torch_operations.as_asked(func)(*args, **kwargs)
        results = tensors_in(returned)
        if not results:
            return returned
        name = func.overloadpacket.__name__
        # A result that shares a storage is given one of its own, as the schema promises.
        seen = {one.untyped_storage()._cdata for one in operands}
        for result in results:
            if result.layout != torch.strided:
                raise Lost("uses a sparse tensor")
            if result.untyped_storage()._cdata in seen:
                if len(results) == 1:
                    return returned
                result.set_(result.clone())
            seen.add(result.untyped_storage()._cdata)
        makes_floats = ARRAYS.is_inexact(results[0]) and not any(map(ARRAYS.is_inexact, operands))
        run_in = torch_operations.runner(func, args, kwargs, makes_floats)
        own, gauge = torch_operations.classify(func, args, kwargs, operands, results, run_in)
        step = self.add(operation or own, name, run_in("fp64"), reads, results, gauge)
        step.scratch = torch_operations.scratch_of(name, args, results)
        factor = args[1] if name == "mul" else kwargs.get("alpha")
        step.number = factor if isinstance(factor, float) else None
        if name in _COMPARISONS or name in _SELECTIONS:
            step.branch = self._branch(step)
        return returned

    def _branch(self, step: Step) -> Branch | None:
        outer = self._fused[0] if self._fused else step.name
        varies = any(self.trace.values[read.value].varies for read in step.reads)
        if not varies or outer in _SMOOTH:
            return None
        if self._fused:
            self._fused[1] += 1
        line = _users_line()
        return Branch(
            (line, outer, *self._fused[1:]),
            f"{outer} at {line}",
            (lambda _, y: y[0]) if step.name in _COMPARISONS else (lambda x, y: y[0] == x[0]),
        )

    def _inside(self, name: str, work: Callable[[], Any]) -> Any:
        """Records what `work` runs as the parts of one operator, whose casts nobody wrote."""
        outer = self._fused
        self._fused = outer or [name, 0]
        try:
            with self:
                return work()
        finally:
            self._fused = outer

    def _formula(self, func: Any, args: Any, kwargs: Any) -> Any:
        formula = formulas().get(func, func.decompose)
        parts = self._inside(func.overloadpacket.__name__, lambda: formula(*args, **kwargs))
        return self._step(func, args, kwargs) if parts is NotImplemented else parts

    def _fill(self, func: Any, args: Any, kwargs: Any) -> Any:
        result = func(*args, **kwargs)
        name = func.overloadpacket.__name__
        fill = _FILLERS[name]
        operation = "made" if fill is None else "move"
        fill = (
            args[-1] if fill is None else fill if ARRAYS.is_inexact(result) or fill == fill else 0
        )
        one = torch.full((), fill, dtype=in_dtype(result.dtype, "fp64"), device="cpu")
        shape = result.shape
        self.add(operation, name, lambda: [one.repeat(shape)], [], [result])
        return result

    def _zeros(self, func: Any, args: Any, kwargs: Any) -> Any:
        return self._fill(aten.zeros.default, args, kwargs)

    def _zero(self, func: Any, args: Any, kwargs: Any) -> Any:
        return self._inside("zero_", lambda: args[0].copy_(args[0].new_zeros(())))

    def _cast(self, func: Any, args: Any, kwargs: Any) -> Any:
        source, dtype = args[0], kwargs.get("dtype") or args[0].dtype
        is_written = ARRAYS.is_inexact(source) and dtype.is_floating_point and not self._fused
        result = self._step(func, args, kwargs, "cast" if is_written else None)
        if name_of(dtype) in FP8 and dtype != source.dtype:
            read = self.storages.read(result)
            step = self.add("choice", "to", lambda x: [x.to(dtype).double()], [read], [result])
            self._unrounded[step.results[0]] = read.value
        return result

    def _bits(self, func: Any, args: Any, kwargs: Any) -> Any:
        source, dtype = args[0].dtype, args[1]
        if name_of(source) is None and name_of(dtype) is None and source.itemsize == dtype.itemsize:
            operation = "move"
        elif source == dtype:
            return func(*args, **kwargs)
        else:
            operation = "choice"
        result, wide = func(*args, **kwargs).clone(), in_dtype(dtype, "fp64")
        read = self.storages.read(args[0])
        run = lambda x: [x.to(source).view(dtype).to(wide, copy=True)]  # noqa: E731
        self.storages.aliases.update(self.add(operation, "view", run, [read], [result]).results)
        return result

    def _item(self, func: Any, args: Any, kwargs: Any) -> Any:
        number = func(*args, **kwargs)
        if isinstance(number, float) and self.storages.varies(args[0]):
            name = f"item() at {_users_line()}"
            self.add("move", name, lambda _: [], [self.storages.read(args[0])], []).taken = number
        return number

    def _copy(self, func: Any, args: Any, kwargs: Any) -> Any:
        target, source = args[:2]
        if source.dtype != target.dtype:
            source = self._cast(aten._to_copy.default, (source,), {"dtype": target.dtype})
        self.storages.write(target, self.storages.read(source))
        return func(*args, **kwargs)

    def _in_place(self, func: Any, args: Any, kwargs: Any) -> Any:
        functional = _functional(func)
        outs = [one.name for one in func._schema.arguments if one.is_out]
        targets = tensors_in([kwargs[name] for name in outs] if outs else args[0])
        if functional is None:
            raise Lost(f"uses {func.name()}, an operator that writes to its arguments")

        def work() -> Any:
            named = {key: value for key, value in kwargs.items() if key not in outs}
            for target, result in zip(targets, tensors_in(functional(*args, **named)), strict=True):
                (target.resize_(result.shape) if outs else target).copy_(result)

        self._inside(functional.overloadpacket.__name__, work)
        return (
            None if not func._schema.returns else targets[0] if len(targets) == 1 else (*targets,)
        )

    def _draw(self, func: Any, args: Any, kwargs: Any) -> Any:
        """What is drawn is a constant. An operator that applies it does so in further steps."""
        name = func.overloadpacket.__name__
        if torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), "CompositeImplicitAutograd"):
            return self._formula(func, args, kwargs)
        if name == "rrelu_with_noise" and not (named := _named(func, args, kwargs))["training"]:
            slope = (named["lower"] + named["upper"]) / 2
            return self._inside(name, lambda: aten.leaky_relu.default(args[0], slope))
        returned = func(*args, **kwargs)
        if name == "native_dropout":
            scale = 1 if args[2] is False or args[1] == 1 else 1 / (1 - args[1])
            return self._inside(name, lambda: args[0] * returned[1] * scale), returned[1]
        written = [args[1]] if name == "rrelu_with_noise" else tensors_in(returned)
        for tensor in filter(self.storages.knows, written):
            self.storages.write(tensor, self.storages.read(tensor.clone()))
        if name == "rrelu_with_noise":
            return self._inside(name, lambda: args[0] * args[1])
        return returned


def record(function: Function, call: Call, given: Sequence[Sequence[Tensor]]) -> Trace:
    recorder = Recorder()
    weighted = [one for one in call.outputs if one.differentiated]
    wanted = [one for one in call.inputs if one.differentiated]
    for tensor, operand in zip(given[0], call.inputs, strict=True):
        dtype = operand.dtype if tensor.is_floating_point() else None
        recorder.trace.inputs.append(recorder.storages.give(tensor, "input", dtype).value)
    for tensors, operands in zip(given[1:], (weighted, wanted), strict=False):
        for tensor, operand in zip(tensors, operands, strict=True):
            recorder.storages.give(tensor, "upstream", operand.dtype)

    autograd = TorchAutograd(function, call)
    passes: Sequence[tuple[Callable[[], Sequence[Any]], list[Operand]]] = (
        (lambda: autograd.forward(given[0]), call.outputs),
        (lambda: autograd.backward(given[1]), wanted),
        (
            lambda: [one for part in autograd.double_backward(*given[1:]) for one in part],
            wanted + weighted,
        ),
    )
    for order, (run, operands) in enumerate(passes[: call.order + 1]):
        with sdpa_kernel(SDPBackend.MATH), Escapes(recorder, order > 0), recorder:
            results = run()
        for tensor, operand in zip(results, operands, strict=True):
            recorder.add_result(tensor, operand.shape, operand.dtype)
    return recorder.trace
