"""`check` and `assert_correct`: one function, on the caller's tensors."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

from . import _native
from ._arguments import Arguments
from ._function import ask
from ._native import Error
from ._policy import Policy, policy_json
from ._result import Result


def _name_of(function: Callable[..., Any]) -> str:
    owner = getattr(function, "__self__", None)  # An autograd.Function's `apply` has its class.
    named = owner if isinstance(owner, type) else getattr(function, "func", function)
    name = getattr(named, "__name__", type(named).__name__)
    return re.sub(r"\W", "", name, flags=re.ASCII) or "function"


def _dtype_word(dtype: Any) -> str:
    """Of a name, or of a framework's own dtype such as `torch.bfloat16` or `jnp.bfloat16`."""
    return str(getattr(dtype, "__name__", dtype)).rpartition(".")[2]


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
    dtype: Any,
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
        "dtype": None if dtype is None else _dtype_word(dtype),
        "order": int(order),
        "seed": int(seed),
        "policy": policy_json(policy),
        "inputs": arguments.records(),
        "attrs": {key: _native.attribute_json(value) for key, value in (attrs or {}).items()},
        "wrt": None if wrt is None else [arguments.name_of(one) for one in wrt],
        "reference": reference is not None,
    }
    return arguments, request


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
    dtype: Any = None,
) -> Result:
    """Judges `function(*inputs)` and its derivatives, each tensor in its own dtype.

    With `op`, the truth is that op of the catalogue, with `attrs`; with `reference`, it is that
    plain function; with neither, it is the function's own finite differences.

    `order` is the highest derivative: 0, 1 or 2. `wrt` lists the inputs to differentiate, by name,
    by position or as the tensors themselves; the default is every floating one. `policy` says how
    the function may round, and `seed` picks the upstream gradients and directions.

    `dtype` is the working dtype, which the policy lets the function round to. By default it is that
    of an active autocast, or else the narrowest of 16 bits or more among inputs and outputs.
    """
    arguments, request = request_for(
        function, inputs, op, attrs, reference, order, wrt, policy, seed, dtype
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
    dtype: Any = None,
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
        dtype=dtype,
    )
    if not result.ok:
        verdict = "" if result.status in ("fail", "crash") else "not everything was verified\n"
        raise AssertionError(f"{verdict}{result}")
    return result
