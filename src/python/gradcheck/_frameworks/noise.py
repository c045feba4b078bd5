"""The size of the noise after one operation of a plain function, on any framework's fp64 arrays."""

from __future__ import annotations

from . import Injection, Tensor

#: Operations that round once. Any other that is not exact is taken for a library function.
ARITHMETIC = frozenset(
    "add sub rsub mul div true_divide sqrt reciprocal square integer_pow add_any".split()
)


def deviation(injection: Injection, name: str, value: Tensor, argument: Tensor) -> Tensor:
    """After the elementwise operation `name`, whose first operand was `argument`."""
    size = abs(value)
    if name in ARITHMETIC:
        library = 0.0
    elif name in ("exp", "exp2"):
        library = size * (injection.library + 2 * injection.accumulator * abs(argument))
    else:
        library = injection.library * (1.0 if name == "erf" else size)
    return (injection.storage * size + library) / 3**0.5 + injection.underflow


def sum_deviation(injection: Injection, total: Tensor, squares: Tensor, terms: Tensor) -> Tensor:
    """After adding up `terms` terms one by one, given their total and that of their squares."""
    steps = (terms - 1) * (terms > 1)
    accumulation = injection.accumulator * (steps * (total * total / 3 + 2 * squares) / 3) ** 0.5
    operands = injection.operands * (2 * squares / 3) ** 0.5
    return injection.storage * abs(total) / 3**0.5 + accumulation + operands + injection.underflow
