"""What the frameworks' mappings share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .._device import Device
from .._frameworks import Tensor

Pairs = Sequence[Sequence[int]]


def declare(device: Device, **functions: Callable[..., Any]) -> None:
    for name, function in functions.items():
        device.op(name)(function)


def declare_unary(device: Device, module: Any, names: str) -> None:
    """The module's functions of these names, which take one tensor."""

    def wrapped(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda x: function(x)

    declare(device, **{name: wrapped(getattr(module, name)) for name in names.split()})


def declare_binary(device: Device, **functions: Callable[..., Any]) -> None:
    def wrapped(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda a, b: function(a, b)

    declare(device, **{name: wrapped(function) for name, function in functions.items()})


def channels_last(layout: str) -> bool:
    return layout.endswith("C")


def symmetric(padding: Pairs) -> bool:
    return all(before == after for before, after in padding)


def sliced(x: Tensor, axis: int, start: int, stop: int | None, step: int) -> Tensor:
    return x[(*[slice(None)] * axis, slice(start, stop, step))]


def reduced(losses: Tensor, reduction: str) -> Tensor:
    return losses if reduction == "none" else getattr(losses, reduction)()


def rotated(module: Any, x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    """Rotary embedding as models write it: no framework has it as one function on a CPU."""
    half = x.shape[-1] // 2
    a, b = (x[..., 0::2], x[..., 1::2]) if interleaved else (x[..., :half], x[..., half:])
    pairs = module.stack([a * cos - b * sin, a * sin + b * cos], -1 if interleaved else -2)
    return pairs.reshape(x.shape)
