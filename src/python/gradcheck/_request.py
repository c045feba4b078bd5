"""The arguments of `check` and `explore`, as a subject and a request to the library."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from . import _native
from ._arguments import Arguments
from ._native import Error
from ._policy import Policy, policy_json
from ._subject import Subject, gradients_of


@dataclass(frozen=True, kw_only=True)
class Options:
    kwargs: Mapping[str, Any] | None
    op: str | None
    attrs: Mapping[str, Any] | None
    reference: Callable[..., Any] | None
    order: int
    modes: Any
    wrt: Any
    grad_outputs: Any
    mutates: Any
    policy: Policy
    seed: int
    dtype: Any
    name: str | None

    def __post_init__(self) -> None:
        op, reference = self.op, self.reference
        if op is not None and reference is not None:
            raise TypeError("give op= or reference=, not both")
        if self.attrs and op is None:
            raise TypeError("attrs= describes a function to the catalogue, so it needs op=")
        if self.order not in range(4) or (self.order == 0 and op is None and reference is None):
            raise ValueError("order must be 1, 2 or 3, or 0 with op= or reference=")
        if self.order == 3 and op is not None:
            raise ValueError("the catalogue ends at order 2: for order=3, give reference= for op=")
        modes = _listed(self.modes)
        if not modes or any(one not in ("rev", "fwd", "vmap") for one in modes):
            raise ValueError(f"modes must list some of 'rev', 'fwd' and 'vmap', not {self.modes!r}")
        if self.order == 0 and "fwd" in modes:
            raise ValueError("modes: 'fwd' gives a derivative, so it needs order=1 or more")
        if not 0 <= self.seed < 2**63:
            raise ValueError("seed must be an integer from 0 to 2**63 - 1")
        if self.kwargs is not None and not isinstance(self.kwargs, Mapping):
            raise TypeError("kwargs must be a dict of the function's keyword arguments")
        if self.name is not None and not (isinstance(self.name, str) and self.name):
            raise TypeError("name must be a string that is not empty")


def _name_of(function: Callable[..., Any]) -> str:
    owner = getattr(function, "__self__", None)  # An autograd.Function's `apply` has its class.
    named = owner if isinstance(owner, type) else getattr(function, "func", function)
    name = getattr(named, "__name__", type(named).__name__)
    return re.sub(r"\W", "", name, flags=re.ASCII) or "function"


def _dtype_word(dtype: Any) -> str:
    """Of a name, or of a framework's own dtype such as `torch.bfloat16` or `jnp.bfloat16`."""
    return str(getattr(dtype, "__name__", dtype)).rpartition(".")[2]


def _listed(selectors: Any) -> list[Any]:
    return list(selectors) if isinstance(selectors, (list, tuple, set)) else [selectors]


def _declare_writes(subject: Subject, mutates: Any) -> None:
    arguments = subject.arguments
    for selector in _listed(mutates):
        found = arguments.select(selector, "mutates")
        subject.mutated += [n for n in found if n not in subject.mutated]
        if not isinstance(selector, str) or found:
            continue
        if selector not in ("grad_outputs", "saved"):
            names = ", ".join(one.name for one in arguments.inputs)
            raise ValueError(
                f"mutates: {selector!r} is not among the inputs ({names}), "
                "nor 'grad_outputs' or 'saved'"
            )
        subject.mutates_upstream |= selector == "grad_outputs"
        subject.mutates_saved |= selector == "saved"


def _differentiated(subject: Subject, options: Options) -> list[str] | None:
    """The inputs' names, or None for every floating one. The library refuses an unknown name."""
    arguments, framework = subject.arguments, subject.framework
    if options.wrt is not None:
        names = []
        for selector in _listed(options.wrt):
            found = [arguments.inputs[n] for n in arguments.select(selector, "wrt")]
            floating = [one for one in found if one.is_floating] or found
            names += [one.name for one in floating] or [selector]
        return names
    floating = [one for one in arguments.inputs if one.is_floating]
    frozen = [one.name for one in floating if not one.path and not framework.is_trained(one.given)]
    sparse = [name for name, *_ in arguments.sparse.values()]
    for names, why in ((frozen, "frozen: wrt= can ask for it"), (sparse, "sparse")):
        if names and options.order > 0:
            subject.leave_out(gradients_of(names, why))
    return [one.name for one in floating if one.name not in frozen] if frozen else None


@contextlib.contextmanager
def prepared(
    function: Callable[..., Any], inputs: Any, options: Options, primes: bool
) -> Iterator[tuple[Subject, dict[str, Any]]]:
    """Borrows the framework and the modules. The request points into the subject.

    With `primes`, the function's first call is on other data than the caller's.
    """
    name, op = _name_of(function), options.op
    known = _native.call("op", op=op or name)
    if op is not None and known["ports"] is None:
        raise Error(f"unknown op {op!r}{known['suggestion']}")
    own_op = op or (name if known["ports"] is None and name != "graph" else f"my_{name}")
    ports = known["ports"] if op else None
    arguments = Arguments(function, options.reference, inputs, options.kwargs or {}, ports)
    attrs = (options.attrs or {}).items()
    with arguments.lent():
        subject = Subject(arguments, own_op, op is not None, options.grad_outputs)
        subject.drop_unshared_parameters()
        if options.mutates is not None:
            _declare_writes(subject, options.mutates)
        wrt = _differentiated(subject, options)
        if primes and op is None:
            subject.prime(wrt, min(options.order, 2) if "rev" in _listed(options.modes) else 0)
        request = {
            "id": f"check/{name}",
            "op": own_op,
            "dtype": None if options.dtype is None else _dtype_word(options.dtype),
            "order": int(options.order),
            "modes": _listed(options.modes),
            "seed": int(options.seed),
            "policy": policy_json(options.policy),
            "inputs": arguments.records(),
            "attrs": {key: _native.attribute_json(value) for key, value in attrs},
            "wrt": wrt,
            "reference": options.reference is not None,
        }
        yield subject, request
