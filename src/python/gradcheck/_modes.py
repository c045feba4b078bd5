"""A function's passes by forward mode, in a batch, or one order higher: `Mode` of call.hpp."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence

from . import _frameworks
from ._calls import Call
from ._frameworks import Autograd, Derivatives, Framework, Function, Tensor
from ._native import Unsupported

_UPSTREAM = "upstream."


def op_of(call: Call) -> Call:
    """In the mode "gradient", the call whose backward this one is. Otherwise the call itself."""
    if call.mode != "gradient":
        return call
    first = len(call.inputs) - sum(one.name.startswith(_UPSTREAM) for one in call.inputs)
    outputs = [
        dataclasses.replace(one, name=one.name.removeprefix(_UPSTREAM))
        for one in call.inputs[first:]
    ]
    return dataclasses.replace(call, mode="rev", inputs=call.inputs[:first], outputs=outputs)


class _Pure:
    """The passes as functions that a framework can transform."""

    def __init__(self, framework: Framework, function: Function, call: Call) -> None:
        self._framework, self._function = framework, function
        self.wrt = [i for i, one in enumerate(call.inputs) if one.differentiated]
        self._weighted = [i for i, one in enumerate(call.outputs) if one.differentiated]
        self._floating = [i for i, one in enumerate(call.inputs) if one.is_floating_data]

    def replaced(self, inputs: Sequence[Tensor], leaves: Sequence[Tensor]) -> list[Tensor]:
        by_position = dict(zip(self.wrt, leaves, strict=False))
        return [by_position.get(i, one) for i, one in enumerate(inputs)]

    def outputs(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """On copies, which the function may overwrite under any transformation."""
        copy = self._framework.copy
        return self._function([copy(x) if i in self._floating else x for i, x in enumerate(inputs)])

    def grads(self, inputs: Sequence[Tensor], upstream: Sequence[Tensor]) -> list[Tensor]:
        def weighted(leaves: Sequence[Tensor]) -> list[Tensor]:
            outputs = self.outputs(self.replaced(inputs, leaves))
            return [outputs[i] for i in self._weighted]

        return self._framework.pull_back(weighted, [inputs[i] for i in self.wrt], upstream)

    def grads_of(self, inputs: Sequence[Tensor]) -> Function:
        """From the differentiated inputs, and then the upstream gradients."""
        count = len(self.wrt)
        return lambda both: self.grads(self.replaced(inputs, both[:count]), both[count:])


def function_for(framework: Framework, function: Function, call: Call) -> Function:
    """From the call's inputs to its outputs, given the function of `op_of(call)`."""
    if call.mode != "gradient":
        return function
    op = op_of(call)
    pure, count = _Pure(framework, function, op), len(op.inputs)
    return lambda tensors: pure.grads(tensors[:count], tensors[count:])


class _Transformed(Autograd):
    """Each pass runs the function anew, from the random state that the forward had."""

    def __init__(self, framework: Framework, function: Function, call: Call) -> None:
        super().__init__(function, call)
        self.framework = framework
        self.pure = _Pure(framework, function, call)

    def remember(self, inputs: Sequence[Tensor]) -> None:
        self._inputs = [self.framework.detached(one) for one in inputs]
        self._random = _frameworks.random_state(self.framework)

    def inputs(self) -> list[Tensor]:
        _frameworks.restore_random(self.framework, self._random)
        return [self.framework.detached(one) for one in self._inputs]

    def plain(self) -> Autograd:
        """After its forward."""
        autograd = self.framework.autograd(self.pure.outputs, self.call)
        autograd.forward(self.inputs())
        return autograd


class _ForwardMode(_Transformed):
    def _pushed(self, directions: Sequence[Tensor]) -> tuple[list[Tensor], Derivatives]:
        inputs = self.inputs()
        return self.framework.push_forward(
            lambda leaves: self.pure.outputs(self.pure.replaced(inputs, leaves)),
            [inputs[i] for i in self.wrt],
            directions,
        )

    def forward(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        self.remember(inputs)
        return self._pushed([self.framework.filled(inputs[i], 0) for i in self.wrt])[0]

    def backward(self, upstream: Sequence[Tensor]) -> Derivatives:
        """Only finite differences read it, and a function may have forward mode alone."""
        try:
            return self.plain().backward(upstream)
        except Exception:
            return [self.framework.filled(self._inputs[i], math.nan) for i in self.wrt]

    def double_backward(
        self, upstream: Sequence[Tensor], directions: Sequence[Tensor]
    ) -> tuple[Derivatives, Derivatives]:
        tangents = self._pushed(directions)[1]
        return [None] * len(self.wrt), [tangents[i] for i in self.weighted]


class _ForwardOverReverse(_Transformed):
    def forward(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        self.remember(inputs)
        return self.pure.outputs(self.inputs())

    def backward(self, upstream: Sequence[Tensor]) -> Derivatives:
        return self.plain().backward(upstream)

    def double_backward(
        self, upstream: Sequence[Tensor], directions: Sequence[Tensor]
    ) -> tuple[Derivatives, Derivatives]:
        # With a tangent on the upstream gradients too, every gradient that was followed has one.
        inputs = self.inputs()
        grads, tangents = self.framework.push_forward(
            self.pure.grads_of(inputs),
            [*(inputs[i] for i in self.wrt), *upstream],
            [*directions, *(self.framework.filled(one, 0) for one in upstream)],
        )
        if any(t is None and bool(g.any()) for g, t in zip(grads, tangents, strict=True)):
            raise Unsupported("its backward cannot be differentiated")
        return tangents, [None] * len(upstream)


class _Batched(_Transformed):
    def _batch(self, tensor: Tensor, axis: int) -> Tensor:
        framework = self.framework
        wide = tensor
        if framework.dtype_of(tensor) != "fp64":
            wide = framework.cast(tensor, framework.native_dtype("fp32"))
        # Scaling keeps signs, order, symmetry and most domains.
        pair = [tensor, framework.cast(wide * 0.75, tensor.dtype)]
        return framework.stack(pair[::-1] if self.call.batching["last"] else pair, axis)

    def _batched_inputs(self) -> tuple[list[Tensor], list[int | None]]:
        """With the batch's axis in each."""
        inputs, batched = self.inputs(), self.call.batching["inputs"]
        axis = -1 if self.call.batching["last"] else 0
        return (
            [self._batch(one, axis) if i in batched else one for i, one in enumerate(inputs)],
            [axis if i in batched else None for i in range(len(inputs))],
        )

    def _entry(self, function: Function, weights: Sequence[Tensor]) -> list[Tensor]:
        """The call's own entry of `function(inputs + weights)` over the batch."""
        inputs, axes = self._batched_inputs()
        tensors = [*inputs, *(self._batch(one, 0) for one in weights)]
        results = self.framework.batched(function, tensors, [*axes, *[0] * len(weights)])
        return [one[-1 if self.call.batching["last"] else 0] for one in results]

    def _grads_of_batch(self, upstream: Sequence[Tensor]) -> Derivatives:
        """The derivative of the batching rule itself, as training a batched function has it."""
        inputs, axes = self._batched_inputs()
        autograd = self.framework.autograd(
            lambda tensors: self.framework.batched(self.pure.outputs, tensors, axes), self.call
        )
        autograd.forward(inputs)
        grads = autograd.backward([self._batch(one, 0) for one in upstream])
        return [None if one is None else one[..., -1] for one in grads]

    def forward(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        self.remember(inputs)
        if self.call.batching["inputs"]:
            return self._entry(self.pure.outputs, [])
        return self.pure.outputs(self.inputs())

    def backward(self, upstream: Sequence[Tensor]) -> Derivatives:
        count = len(self._inputs)
        if self.call.batching["last"]:
            return self._grads_of_batch(upstream)
        if self.call.batching["inputs"]:
            return self._entry(lambda all_: self.pure.grads(all_[:count], all_[count:]), upstream)
        # One graph, as `is_grads_batched` and `jacrev` have it.
        plain, zeros = self.plain(), [self.framework.filled(self._inputs[i], 0) for i in self.wrt]

        def grads(all_: Sequence[Tensor]) -> list[Tensor]:
            pairs = zip(plain.backward(all_[count:]), zeros, strict=True)
            return [zero if grad is None else grad for grad, zero in pairs]

        return self._entry(grads, upstream)

    def double_backward(
        self, upstream: Sequence[Tensor], directions: Sequence[Tensor]
    ) -> tuple[Derivatives, Derivatives]:
        count, weights = len(self._inputs), len(self._inputs) + len(upstream)

        def second(all_: Sequence[Tensor]) -> list[Tensor]:
            both = [*(all_[i] for i in self.wrt), *all_[count:weights]]
            return self.framework.pull_back(self.pure.grads_of(all_[:count]), both, all_[weights:])

        results = self._entry(second, [*upstream, *directions])
        return results[: len(self.wrt)], results[len(self.wrt) :]


_KINDS: dict[str, Callable[[Framework, Function, Call], Autograd]] = {
    "fwd": _ForwardMode,
    "fwd_over_rev": _ForwardOverReverse,
    "vmap": _Batched,
}


def autograd_for(framework: Framework, function: Function, call: Call, how: str = "") -> Autograd:
    """`function` is that of `op_of(call)`. `how` is for `Framework.autograd`."""
    plain = framework.autograd(function_for(framework, function, call), call, how)
    return _KINDS[call.mode](framework, function, call) if call.mode in _KINDS else plain
