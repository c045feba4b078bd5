"""For rewritten kernels: what Triton's compiler makes of Python's statements and functions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import triton.language as tl
from triton.language.semantic import TritonSemantic

from .builder import Builder

BUILDER = Builder()
SEMANTIC = TritonSemantic(BUILDER)
_plain = tl.core._unwrap_if_constexpr


def assigned(value: Any) -> Any:
    """A variable that is not a `constexpr` holds a number as a tensor, in 32 bits if it fits."""
    if isinstance(value, tl.tensor):
        return value
    if isinstance(value, (tuple, list, tl.tuple)):
        items = [assigned(item) for item in value]
        if isinstance(value, tl.tuple):
            return tl.tuple(items, value.type) if value.type.fields else tuple(items)
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    value = _plain(value)
    return SEMANTIC.to_tensor(value) if isinstance(value, (int, float)) else value


def _connected(decisive: bool, join: Any, operands: tuple[Callable[[], Any], ...]) -> Any:
    """Only a constant cuts the evaluation short. Tensors are joined element by element."""
    tensors = []
    for operand in operands:
        value = operand()
        if isinstance(value, tl.tensor):
            tensors.append(value)
        elif bool(value) is decisive:
            return value
    return functools.reduce(join, tensors) if tensors else value


def both(*operands: Callable[[], Any]) -> Any:
    return _connected(False, SEMANTIC.logical_and, operands)


def either(*operands: Callable[[], Any]) -> Any:
    return _connected(True, SEMANTIC.logical_or, operands)


def negated(value: Any) -> Any:
    if isinstance(value, tl.tensor):
        return SEMANTIC.not_(SEMANTIC.cast(value, tl.int1))
    return not value


def value_of(constant: Any) -> Any:
    """Here a `constexpr` argument is the bare value."""
    return getattr(constant, "value", constant)


def counter(arg1: Any, arg2: Any = None, step: Any = None, *_: Any, **__: Any) -> Iterator[Any]:
    """`range` and `tl.range` count in a tensor, of the widest type among their arguments."""
    bounds = (0, arg1) if _plain(arg2) is None else (arg1, arg2)
    tensors = [SEMANTIC.to_tensor(one) for one in (*bounds, 1 if _plain(step) is None else step)]
    dtype = functools.reduce(SEMANTIC.integer_promote_impl, (one.dtype for one in tensors))
    return (SEMANTIC.scalar_constant(n, dtype) for n in range(*tensors))


def _extreme(builtin: Any, name: str) -> Any:
    def function(*values: Any) -> Any:
        if not any(isinstance(one, tl.tensor) for one in values):
            return builtin(*values)
        return functools.reduce(getattr(tl, name), values)

    return function


#: For Python's functions, and those of Triton's that a module may have imported before the start.
REPLACEMENTS: dict[Any, Any] = {
    range: counter,
    min: _extreme(min, "minimum"),
    max: _extreme(max, "maximum"),
}


def callee(function: Any) -> Any:
    """What a bare name stands for."""
    function = function.value if isinstance(function, tl.constexpr) else function
    # Hashing a compiled kernel reads the source of all that it calls.
    return function if hasattr(function, "fn") else REPLACEMENTS.get(function, function)
