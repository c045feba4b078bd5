"""The caller's function and its reference, as functions from a case's inputs to its outputs."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

from . import _frameworks, _trees
from ._arguments import Arguments, Bound, Input
from ._calls import FLOATING, Buffer, Call, Operand
from ._closures import captured
from ._frameworks import Tensor
from ._outputs import Outputs, as_real, digits_for
from ._records import Record

_MOST_NAMES = 8


class StartAgain(BaseException):
    """The command assumed something of the function that its first run has disproved."""


def gradients_of(names: Sequence[str], why: str) -> str:
    """An entry of `not_checked`."""
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    plural = "s" if len(names) > 1 else ""
    return f"the gradient{plural} of {', '.join(names[:_MOST_NAMES])}{more} ({why})"


class Subject:
    def __init__(self, arguments: Arguments, op: str, catalogued: bool, grad_outputs: Any) -> None:
        self.arguments = arguments
        self.framework = arguments.framework
        self.op = op
        self.catalogued = catalogued
        self.outputs = Outputs(self.framework, op)
        #: What `mutates=` declares: these inputs, the upstream gradients, and what is saved.
        self.mutated: list[int] = []
        self.mutates_upstream = False
        self.mutates_saved = False
        #: False once it has refused to keep its graph for another backward.
        self.keeps_graph = True
        #: Those of the inputs that the reference changes too, and the digits of each.
        self.compared: dict[int, int] = {}
        #: What `grad_outputs=` gives, by floating output.
        self.upstream: list[Record | None] = []
        self._grad_outputs = grad_outputs
        #: The outputs that had the same bits in the first call, on other data.
        self.stale_outputs: list[str] = []
        self._first_bits: list[bytes] = []
        self.place = self.framework.place_of(
            next(x.given for x in arguments.inputs if x.is_floating)
        )
        self.random_state = _frameworks.random_state(self.framework)
        self._writes_undeclared = False
        self._unshared: list[Input] = []
        #: The trained tensors that it reaches on its own; None if the framework cannot tell.
        self._reached: list[Tensor] | None = []
        self._left_out: dict[str, None] = {}
        #: For runs that are not judged.
        widest = "fp64" if any(one.record.dtype == "fp64" for one in arguments.inputs) else "fp32"
        self.trial_call = Call(op, widest, 0, {}, [], [], [], 0)

    def leave_out(self, what: str) -> None:
        self._left_out[what] = None

    def left_out(self) -> list[str]:
        found = [*self.outputs.left_out, *self._left_out]
        if names := self._own_parameters():
            why = "not among the inputs: pass the tensors or their module"
            found.append(gradients_of(names, why))
        return found

    def spends_graph(self) -> bool:
        """Whether a backward may leave the graph unfit for another."""
        writes = self.mutates_saved or bool(self.mutated)
        return not self.keeps_graph or (writes and self.framework.strided)

    def take_upstream(self, shapes: Sequence[list[int]]) -> None:
        """Matches `grad_outputs=` with the outputs, which have these shapes if there is no op."""
        if self._grad_outputs is None:
            return
        self.upstream = self.outputs.upstream(self._grad_outputs, self.catalogued)
        for name, one, shape in zip(self.outputs.names(), self.upstream, shapes, strict=False):
            if one and one.buffer.shape != shape:
                raise ValueError(
                    f"grad_outputs has shape {one.buffer.shape} for {name}, which has shape {shape}"
                )

    def rewind(self) -> None:
        """Dropout and the like then draw the same in every run."""
        _frameworks.restore_random(self.framework, self.random_state)

    def load_input(self, position: int, buffer: Buffer, dense: bool = False) -> Tensor:
        """Where the caller's own is, and with its strides unless it is to be `dense`."""
        one = self.arguments.inputs[position]
        layout = buffer.layout() if dense and not one.record.is_dense else one.record.layout
        return self.framework.load(buffer, self.framework.place_of(one.given), layout)

    def copies(self) -> list[Tensor]:
        """Of the caller's tensors."""
        inputs = enumerate(self.arguments.inputs)
        return [self.load_input(n, one.record.buffer) for n, one in inputs]

    def _call(self, tensors: Sequence[Tensor], of_reference: bool) -> tuple[Any, Bound]:
        writable = range(len(tensors)) if self._writes_undeclared else self.mutated
        if of_reference and self.arguments.sparse:
            # No sparse operator can be followed, and most references take dense operands too.
            with contextlib.suppress(Exception):
                bound = self.arguments.bind(tensors, True, writable, dense=True)
                return bound.function(*bound.positional, **bound.keywords), bound
        bound = self.arguments.bind(tensors, of_reference, writable, dense=False)
        try:
            return bound.function(*bound.positional, **bound.keywords), bound
        except RuntimeError as error:
            is_write = "leaf Variable that requires grad" in str(error)
            may_be_ours = any(map(self.framework.is_trained, tensors))
            if self._writes_undeclared or not (is_write and may_be_ours):
                raise
            self._writes_undeclared = True  # Autograd refused the write, which the library judges.
            raise StartAgain from None

    def results(self, tensors: Sequence[Tensor], call: Call, of_reference: bool) -> list[Tensor]:
        """By output of the call."""
        returned, bound = self._call(tensors, of_reference)
        if self.catalogued:
            return self.outputs.of_op(returned, call)
        return self._own_results(returned, bound, of_reference)

    def _own_results(self, returned: Any, bound: Bound, of_reference: bool) -> list[Tensor]:
        return self.outputs.own(returned, "the reference" if of_reference else "a later call") + [
            as_real(self.framework, self.arguments.final_value(bound, n), digits)
            for n, digits in self.compared.items()
        ]

    def extra_names(self) -> list[str]:
        """Of the results after the floating outputs, which have no upstream gradient."""
        finals = (f"final.{self.arguments.inputs[n].name}" for n in self.compared)
        return [*self.outputs.discrete_names(), *finals]

    def _try_reference(self, load: Callable[[], list[Tensor]]) -> tuple[Any, Bound, list[bytes]]:
        """In the first dtypes that it takes. With the bits of each declared input beforehand."""
        framework = self.framework
        errors = []
        for dtype in (None, "fp32", "fp64"):
            tensors = [
                framework.cast(one, framework.native_dtype(dtype))
                if dtype and framework.dtype_of(one) in FLOATING
                else one
                for one in load()
            ]
            given = self.arguments.bind(tensors, True, (), dense=False).tensors
            before = [self._bits(given[n]) for n in self.mutated]
            self.rewind()
            try:
                return *self._call(tensors, True), before
            except Exception as error:
                errors.append(error)
        raise errors[0]

    def _bits(self, tensor: Tensor) -> bytes:
        framework = self.framework
        real = framework.parts(tensor) if framework.is_complex(tensor) else tensor
        return Record(framework, real).bits()

    def _reference_reads(self, parameters: Sequence[int]) -> bool:
        """Whether its outputs change once these inputs are NaN."""

        def spoiled() -> list[Tensor]:
            tensors = self.copies()
            for n in parameters:
                if self.arguments.inputs[n].is_floating:
                    record = self.arguments.inputs[n].record.filled(math.nan)
                    tensors[n] = self.load_input(n, record.buffer)
            return tensors

        def bits(load: Callable[[], list[Tensor]]) -> list[bytes]:
            returned = _trees.leaves(self._try_reference(load)[0])
            return [self._bits(one) for one in returned if self.framework.is_tensor(one)]

        plain = bits(self.copies)
        try:
            return bits(spoiled) != plain
        except Exception:
            return True

    def drop_unshared_parameters(self) -> None:
        """A plain reference that has weights of its own knows nothing of the module's."""
        parameters = self.arguments.parameters_for_plain_reference()
        with self.framework.working_on(self.trial_call):
            if parameters and not self._reference_reads(parameters):
                why = "the reference does not read them: give a module as reference="
                self._unshared = self.arguments.leave_own_parameters()
                self.leave_out(gradients_of([one.name for one in self._unshared], why))

    def try_out(self) -> list[Tensor]:
        """Runs the function on copies of the caller's tensors, to learn what it returns."""
        arguments = self.arguments
        with self.framework.working_on(self.trial_call):
            self.rewind()
            returned, bound = self._call(self.copies(), False)
            by_reference = None
            if arguments.reference and (self.mutated or self.outputs.has_discrete(returned)):
                by_reference, after, before = self._try_reference(self.copies)
                for n, bits in zip(self.mutated, before, strict=True):
                    if self._bits(final := arguments.final_value(after, n)) != bits:
                        self.compared[n] = digits_for(self.framework, final)
                    else:
                        name = arguments.inputs[n].name
                        self.leave_out(f"the final value of {name} (the reference leaves it alone)")
            self.outputs.plan(returned, by_reference, arguments.reference is not None)
            results = self._own_results(returned, bound, False)
            self.stale_outputs = [
                name
                for name, one, bits in zip(
                    self.outputs.names(), results, self._first_bits, strict=False
                )
                if self._bits(one) == bits and self._is_telling(one)
            ]
            return results

    def _is_telling(self, tensor: Tensor) -> bool:
        """Zeros and NaNs repeat themselves for many reasons."""
        wide = self.framework.cast(tensor, self.framework.native_dtype("fp32"))
        return bool(abs(wide).sum() > 0)

    def prime(self, wrt: Sequence[str] | None, order: int) -> None:
        """Runs the function on other data, so that whatever it caches is then wrong."""
        framework, inputs = self.framework, self.arguments.inputs
        varied = [one.is_floating and (wrt is None or one.name in wrt) for one in inputs]
        operands = [Operand("", "", False, "", [], "data", one, None) for one in varied]
        call = dataclasses.replace(self.trial_call, order=order, inputs=operands)

        def function(tensors: Sequence[Tensor]) -> list[Tensor]:
            return self.outputs.floating(self._call(tensors, False)[0])

        autograd = framework.autograd(function, call)
        try:
            with framework.working_on(call):
                # Scaling keeps signs, order, symmetry and most domains.
                pairs = zip(inputs, varied, strict=True)
                others = [x.record.times(0.75) if varies else x.record for x, varies in pairs]
                outputs = autograd.forward(
                    [self.load_input(n, x.buffer) for n, x in enumerate(others)]
                )
                records = [Record(framework, one) for one in outputs]
                self._first_bits = [one.bits() for one in records]
                autograd.weighted = list(range(len(outputs)))
                if order > 0 and outputs and any(varied):
                    buffers = [one.buffer for one in records]
                    autograd.backward([framework.load(x, self.place, x.layout()) for x in buffers])
        except StartAgain:
            self.prime(wrt, order)
        except Exception as error:
            if _frameworks.spoils_process(error):
                raise
            if "donated buffers" not in str(error):
                reason = f"{type(error).__name__}: {_frameworks.summary(error)}"
                self.leave_out(f"a first call on other data (the device refused it: {reason})")

    def survey(self, tensors: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        """Notes what training would differentiate these outputs by, beside the inputs."""
        reached = self.framework.trained_leaves(outputs)
        given = set(map(id, tensors))
        self._reached = reached and [one for one in reached if id(one) not in given]

    def _own_parameters(self) -> list[str]:
        """The names of what `survey` found."""
        arguments, reached = self.arguments, self._reached
        if reached is not None and not reached:
            return []
        arguments.restore()
        roots = [("", arguments.function), *zip(("inputs", "kwargs"), arguments.given, strict=True)]
        known = captured(self.framework, roots)
        if reached is None:
            reached = [one for _, one in known.values() if self.framework.is_trained(one)]
        listed = {id(one.given) for one in (*arguments.inputs, *self._unshared)}
        return sorted(
            known[id(one)][0] if id(one) in known else f"a tensor of shape {list(one.shape)}"
            for one in reached
            if id(one) not in listed
        )

    def bypassed(self, suspects: Sequence[int]) -> list[str]:
        """Of these inputs, whose gradients are zero, those of which it uses the caller's own."""
        inputs = [self.arguments.inputs[n] for n in suspects]
        if not inputs:
            return []

        def run(tensors: Sequence[Tensor]) -> list[Tensor]:
            returned = _trees.leaves(self._call(tensors, False)[0])
            return [one for one in returned if self.framework.is_tensor(one)]

        with self.framework.working_on(self.trial_call):
            used = self.framework.uses(run, self.copies(), [one.given for one in inputs])
        return [one.name for one, is_used in zip(inputs, used, strict=True) if is_used]
