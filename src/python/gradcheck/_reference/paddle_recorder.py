"""Paddle has no hook around every operation, so a function and its passes are one opaque step."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
import paddle

from .. import _frameworks
from .._calls import FLOATING, Call
from .._frameworks import Function, Tensor
from .._frameworks.paddle_framework import FRAMEWORK, DynamicAutograd
from . import gauges
from .numpy_arrays import NumpyArrays
from .trace import Array, Read, Run, Trace

_ARRAYS = NumpyArrays()
#: How much coarser than fp32 each is.
_COARSENESS = {"fp16": 2.0**13, "bf16": 2.0**16}


def record(function: Function, call: Call, given: Sequence[Sequence[Tensor]]) -> Trace:
    weighted = [one for one in call.outputs if one.differentiated]
    wanted = [one for one in call.inputs if one.differentiated]
    slots = [*call.outputs, *[[], wanted, [*wanted, *wanted, *weighted]][call.order]]
    place = given[0][0].place
    state = _frameworks.random_state(FRAMEWORK)

    def run(*operands: Array) -> list[Array]:
        tensors = (paddle.to_tensor(one, place=place) for one in operands)
        inputs, *weights = (list(itertools.islice(tensors, len(group))) for group in given)
        autograd = DynamicAutograd(function, call)
        _frameworks.restore_random(FRAMEWORK, state)
        with paddle.enable_grad(), paddle.amp.auto_cast(False):
            results = [*autograd.forward(inputs)]
            if weights:
                results += autograd.backward(weights[0])
            if weights[1:]:
                results += itertools.chain(*autograd.double_backward(*weights))
        return [
            np.zeros(slot.shape) if one is None else one.astype("float64").numpy()
            for one, slot in zip(results, slots, strict=True)
        ]

    def run_in(_: str) -> Run:
        return run

    def gauge(operands: Sequence[Array], results: Sequence[Array]) -> gauges.Measures:
        """Few of Paddle's operations take 16 bits on a CPU, so fp32's errors are scaled to them."""
        scale = _COARSENESS.get(call.dtype)
        return [
            (single, single * scale**2 if scale and single is not None else None)
            for single, _ in gauges.of_opaque(_ARRAYS, run_in, None)(operands, results)
        ]

    trace = Trace(_ARRAYS)
    for tensors, operands, source in zip(
        given, (call.inputs, weighted, wanted), ("input", "upstream", "upstream"), strict=False
    ):
        for tensor, operand in zip(tensors, operands, strict=True):
            dtype = operand.dtype if operand.dtype in FLOATING else None
            array = (
                tensor.astype("float32").astype("float64") if dtype and dtype != "fp64" else tensor
            ).numpy()
            trace.given(array, dtype, array.size, source)
    trace.inputs = list(range(len(call.inputs)))
    run(*(value.array for value in trace.values))  # What it raises is raised while it is recorded.
    reads = [Read(number, value.size) for number, value in enumerate(trace.values)]
    results = [(slot.dtype, int(np.prod(slot.shape)), None) for slot in slots]
    trace.results += trace.add("opaque", "its own operations", run, reads, results, gauge).results
    return trace
