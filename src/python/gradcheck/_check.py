"""`check` and `assert_correct`: one function, on the caller's tensors."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from . import _native, _test_run
from ._function import FunctionServer
from ._policy import Policy
from ._request import Options, prepared
from ._result import Result
from ._subject import Subject


def check(
    function: Callable[..., Any],
    inputs: Any,
    *,
    kwargs: Mapping[str, Any] | None = None,
    op: str | None = None,
    attrs: Mapping[str, Any] | None = None,
    reference: Callable[..., Any] | None = None,
    order: int = 1,
    modes: Sequence[str] = ("rev",),
    wrt: Any = None,
    grad_outputs: Any = None,
    mutates: Any = None,
    policy: Policy = None,
    seed: int = 0,
    dtype: Any = None,
    name: str | None = None,
) -> Result:
    """Judges `function(*inputs, **kwargs)` and its derivatives, each tensor in its own dtype.

    Arguments and results may be nested. A module's parameters are inputs too.

    With `op`, the truth is that op of the catalogue, with `attrs`; with `reference`, it is that
    plain function or module; with neither, it is the function's own finite differences.

    `order` is the highest derivative: 0 to 3, or to 2 with `op`. `modes` says how derivatives are
    obtained: "rev" by the backward, "fwd" by forward mode, and "vmap" as an entry of a batch.

    `wrt` lists the inputs to differentiate, by name, by position or as the tensors themselves; the
    default is every floating one. `policy` says how the function may round, and `seed` picks the
    directions, and the upstream gradients that `grad_outputs` does not give. `mutates` lists what
    the function may overwrite: inputs, as `wrt` does, "grad_outputs", and "saved" for what its
    forward keeps for its backward.

    `dtype` is the working dtype, which the policy lets the function round to. By default it is that
    of an active autocast, or else the narrowest of 16 bits or more among inputs and outputs.
    `name` is the result's id in reports.
    """
    options = Options(
        kwargs=kwargs,
        op=op,
        attrs=attrs,
        reference=reference,
        order=order,
        modes=modes,
        wrt=wrt,
        grad_outputs=grad_outputs,
        mutates=mutates,
        policy=policy,
        seed=seed,
        dtype=dtype,
        name=name,
    )
    with prepared(function, inputs, options, primes=True) as (subject, request):
        request["name"] = _test_run.result_id(name, request["id"])
        request["title"] = name or request["id"]  # pytest prints the test's id itself.
        answer = FunctionServer(subject).ask("check", request)
    _test_run.note(answer["report"])

    def spec(keeps_buffers_alive: Subject = subject) -> str:
        return str(_native.call("spec", **request, drawn=answer["drawn"]))

    return Result(answer, spec, subject.outputs.keys())


def assert_correct(
    function: Callable[..., Any],
    inputs: Any,
    *,
    kwargs: Mapping[str, Any] | None = None,
    op: str | None = None,
    attrs: Mapping[str, Any] | None = None,
    reference: Callable[..., Any] | None = None,
    order: int = 1,
    modes: Sequence[str] = ("rev",),
    wrt: Any = None,
    grad_outputs: Any = None,
    mutates: Any = None,
    policy: Policy = None,
    seed: int = 0,
    dtype: Any = None,
    name: str | None = None,
) -> Result:
    """As `check`, but raises AssertionError with the diagnosis unless the result is `ok`."""
    __tracebackhide__ = True  # pytest then points at the caller's line.
    result = check(
        function,
        inputs,
        kwargs=kwargs,
        op=op,
        attrs=attrs,
        reference=reference,
        order=order,
        modes=modes,
        wrt=wrt,
        grad_outputs=grad_outputs,
        mutates=mutates,
        policy=policy,
        seed=seed,
        dtype=dtype,
        name=name,
    )
    if not result.ok:
        verdict = "" if result.status in ("fail", "crash") else "not everything was verified\n"
        raise AssertionError(f"{verdict}{result}")
    return result
