"""How the frameworks run a call whose tensors have several dtypes: as their users do."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from .._calls import FLOATING, Call
from .._device import Device, DeviceServer, Entry
from .._frameworks import Function, Tensor

LARGEST = {"e4m3": 448.0, "e5m2": 57344.0}

_HALVES = ("fp16", "bf16")
#: The ops with `OpInfo::autocast`.
_PRODUCTS = "matmul linear conv1d conv2d conv3d depthwise_conv2d conv_transpose2d attention".split()
_NORMS = "layer_norm rms_norm group_norm batch_norm".split()
#: These promote their operands to the widest.
PROMOTING = "add sub mul div maximum minimum where concat".split()


@dataclass(frozen=True)
class Casts:
    """One framework's ways between dtypes."""

    #: From a tensor, a dtype and `fp8_overflow`. Its derivatives are such conversions too.
    convert: Callable[[Tensor, str, str], Tensor]
    #: From an operand and a dtype. Without one, the operands are converted, as Flax does.
    autocast: Callable[[Tensor, str], contextlib.AbstractContextManager[Any]] | None = None
    #: Those of `PROMOTING` that it takes in several dtypes.
    promoting: Collection[str] = ()


def _holding(call: Call) -> str:
    """The narrowest dtype that holds the values of two others. Nothing computes in fp8."""
    return "fp64" if "fp64" in call.dtypes else "fp32"


def _dtypes(call: Call) -> tuple[list[str], str]:
    """Of the floating inputs, and of the first output."""
    return [one.dtype for one in call.inputs if one.is_floating_data], call.outputs[0].dtype


def _is_autocast(call: Call) -> bool:
    inputs, result = _dtypes(call)
    in_range = result == call.dtype and {*inputs} <= {result, "fp32"}
    return call.op in _PRODUCTS and call.dtype in _HALVES and in_range


def _is_native(call: Call, casts: Casts) -> bool:
    """Whether the framework's function takes the inputs as they are."""
    inputs, result = _dtypes(call)
    if call.op in _NORMS:
        return inputs[0] == result == call.dtype in _HALVES and {*inputs[1:]} == {"fp32"}
    # A tensor of rank 0 promotes nothing in PyTorch.
    widest = _holding(call)
    promotes = any(one.dtype == widest and one.shape for one in call.inputs)
    # Autograd adds the shares of a gradient in its own dtype, which only the working one may be.
    return call.op in casts.promoting and promotes and {*inputs} <= {call.dtype, widest}


class MixingServer(DeviceServer):
    """Serves functions that were written for one dtype, in every signature."""

    def __init__(self, device: Device, casts: Casts, mode: str) -> None:
        super().__init__(device, mode)
        self._casts = casts

    def _refusal(self, entry: Entry, call: Call) -> str | None:
        laws = [one.draw["law"] for one in call.outputs if one.draw]
        if call.is_mixed and "uniform" in laws:
            return f"{call.op} draws in the dtype that it computes in, and this is {call.signature}"
        return entry.refusal(call)

    def _function(self, call: Call) -> Function:
        function = super()._function(call)
        if not call.is_mixed or self._entry(call).mixed:
            return function
        casts = self._casts
        autocast = casts.autocast if _is_autocast(call) else None
        native = autocast is not None or _is_native(call, casts)
        common = call.dtype if _is_autocast(call) else _holding(call)
        before = [None if native or not one.is_floating_data else common for one in call.inputs]
        after = [one.dtype if one.dtype in FLOATING else None for one in call.outputs]
        working, overflow = call.dtype, call.fp8_overflow

        def converted(tensors: Sequence[Tensor], dtypes: Sequence[str | None]) -> list[Tensor]:
            return [
                tensor if dtype is None else casts.convert(tensor, dtype, overflow)
                for tensor, dtype in zip(tensors, dtypes, strict=False)
            ]

        def mixed(tensors: Sequence[Tensor]) -> list[Tensor]:
            with autocast(tensors[0], working) if autocast else contextlib.nullcontext():
                results = function(converted(tensors, before))
            return converted(results, after)

        return mixed
