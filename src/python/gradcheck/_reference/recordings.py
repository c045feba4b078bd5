"""A device's recordings of its references."""

from __future__ import annotations

import contextlib
import dataclasses
import gc
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .. import _frameworks
from .._calls import FLOATING, Buffer, Call, Frame
from .._frameworks import Framework, Function, Tensor
from .._native import Crash, Error, Unsupported
from .blends import allow_for_blends
from .progress import Progress
from .replay import Replayer
from .softmaxes import allow_for_softmaxes
from .trace import Lost, Trace


@dataclasses.dataclass(frozen=True)
class Reference:
    """A plain function for one call."""

    framework: Framework
    function: Function
    #: From a position among the inputs and its buffer to a tensor; None for any other buffer.
    load: Callable[[int | None, Buffer], Tensor]
    #: Puts the random state as the kernel had it.
    rewind: Callable[[], None]
    #: An exception in it is the caller's to see, and does not just end the recording.
    raises: bool


@contextlib.contextmanager
def _without_collector() -> Iterator[None]:
    """A long trace is many small objects, and each full collection walks the whole framework."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _trace_in(reference: Reference, call: Call, frame: Frame, widest: str | None) -> Trace:
    framework = reference.framework

    def load(position: int | None, buffer: Buffer) -> Tensor:
        tensor = reference.load(position, buffer)
        if widest is None or buffer.dtype not in FLOATING:
            return tensor
        return framework.cast(tensor, framework.native_dtype(widest))

    def function(tensors: Sequence[Tensor]) -> list[Tensor]:
        outputs = reference.function(tensors)
        shapes = [list(output.shape) for output in outputs]
        if shapes != (wanted := [operand.shape for operand in call.outputs]):
            raise Error(f"the reference returns shapes {shapes}, but the function {wanted}")
        return outputs

    with framework.working_on(dataclasses.replace(call, dtype=widest or call.dtype)):
        given = [[load(i, one) for i, one in enumerate(frame.inputs) if one]]
        for buffers in (frame.grad_outputs, frame.directions)[: call.order]:
            given.append([load(None, one) for one in buffers if one])
        reference.rewind()
        trace = framework.record(function, call, given)
    trace.prune(len(call.outputs))
    allow_for_blends(trace)
    allow_for_softmaxes(trace)
    return trace


def _trace(reference: Reference, call: Call, frame: Frame) -> Trace:
    """In the call's own dtypes, so that casts show; else in a wider one that the function takes."""
    try:
        return _trace_in(reference, call, frame, None)
    except (Error, Lost, Unsupported):
        raise
    except Exception as error:
        for widest in ("fp64",) if "fp64" in call.dtypes else ("fp32", "fp64"):
            try:
                return _trace_in(reference, call, frame, widest)
            except Exception:  # noqa: S112
                continue
        raise error


class Recordings:
    """The methods that src/python/callback_recording.cpp calls."""

    def __init__(self) -> None:
        self._replayers: dict[int, tuple[str, Replayer]] = {}
        self._recordings = itertools.count()
        self._progress = Progress()

    def reference_for(self, call: Call) -> Reference | None:
        raise NotImplementedError

    def has_reference(self, call: dict[str, Any]) -> bool:
        return self.reference_for(Call.parse(call)) is not None

    @_without_collector()
    def record(self, call: dict[str, Any], lists: list[list[Any]]) -> dict[str, Any]:
        parsed, frame = Call.parse(call), Frame.parse(lists)
        reference = self.reference_for(parsed)
        reply = {"recording": next(self._recordings), "order": -1, "reason": "", "lost": False}
        if reference is None:
            return {**reply, "reason": "the device has no reference for this call"}
        for order in range(parsed.order, -1, -1):
            try:
                trace = _trace(reference, dataclasses.replace(parsed, order=order), frame)
            except Lost as what:
                reply.update(reason=f"the reference {what}, which cannot be followed", lost=True)
                continue
            except Exception as error:
                if _frameworks.spoils_process(error) and not reference.raises:
                    raise Crash(f"the reference: {_frameworks.spoilage(error)}") from error
                refuses = isinstance(error, Unsupported) or (
                    order == 2 and reference.framework.refuses(error)
                )
                if reference.raises and not refuses:
                    raise
                reply.update(
                    reason=f"the reference: {_frameworks.summary(error)}", lost=not refuses
                )
                continue
            self._replayers[reply["recording"]] = parsed.op, Replayer(trace)  # type: ignore[index]
            return {**reply, "order": order, "trace": trace.description()}
        return reply

    @_without_collector()
    def replay(self, recording: int, results: list[Any], **how: Any) -> dict[str, Any]:
        op, replayer = self._replayers[recording]
        self._progress.count_run(op)
        return replayer.run(results=[Buffer(*one) for one in results], **how)

    def forget(self, recording: int) -> None:
        self._replayers.pop(recording, None)
        self._progress.clear()
