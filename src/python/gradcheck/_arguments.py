"""The arguments of a function under `check`, as the named inputs of a case."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from . import _frameworks
from ._calls import FLOATING, Layout, allocate, contiguous_strides
from ._frameworks import Framework, Tensor


@dataclass
class Argument:
    """One of the function's arguments that holds tensors."""

    name: str
    #: Where it stands among the arguments; a list that is spread over several starts there.
    position: int
    tensors: list[Tensor]
    is_list: bool = False
    spread: bool = False


def _parameter_names(function: Callable[..., Any], count: int) -> list[str]:
    # A module, and the class behind an autograd.Function's `apply`, name theirs in `forward`.
    owner = getattr(function, "__self__", None)
    forward = getattr(owner if isinstance(owner, type) else function, "forward", function)
    try:
        parameters = inspect.signature(forward).parameters.values()
    except (TypeError, ValueError):  # As for most of PyTorch's built-in functions.
        parameters = {}.values()
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    names = [parameter.name for parameter in parameters if parameter.kind in positional]
    names = names[1:] if names[:1] == ["ctx"] else names
    if len(names) >= count:
        return names
    return ["x"] if count == 1 else [f"x{position}" for position in range(count)]


def _memory(shape: Sequence[int], strides: Sequence[int]) -> str | list[int]:
    """The nearest layout that a spec can name."""
    sized = [axis for axis, size in enumerate(shape) if size > 1]
    if all(strides[axis] == contiguous_strides(shape)[axis] for axis in sized) or 0 in shape:
        return "contiguous"
    if sized[0] == 0 and strides[0] == 0:
        return "broadcast"
    axes = sorted(range(len(shape)), key=lambda axis: -strides[axis])
    dense = contiguous_strides([shape[axis] for axis in axes])
    if all(strides[axis] == step for axis, step in zip(axes, dense, strict=False) if axis in sized):
        return axes
    return "strided"


class Arguments:
    """Takes the caller's arguments apart into tensors, and puts others together in their place."""

    def __init__(
        self,
        function: Callable[..., Any],
        inputs: Any,
        ports: Sequence[tuple[str, bool]] | None,
    ) -> None:
        self._given = list(inputs) if isinstance(inputs, (tuple, list)) else [inputs]
        self.framework: Framework = _frameworks.of(self._given)
        names = _parameter_names(function, len(self._given))
        self.named = self._by_port(ports) if ports is not None else self._by_parameter(names)
        self.tensors = [tensor for argument in self.named for tensor in argument.tensors]
        self.dtypes = [self.framework.dtype_of(tensor) for tensor in self.tensors]
        self.layouts: list[Layout] = [self.framework.layout_of(one) for one in self.tensors]
        if not any(dtype in FLOATING for dtype in self.dtypes):
            raise TypeError("no input is a floating-point tensor")
        self._owners: list[object] = []

    def _argument(self, name: str, position: int) -> Argument | None:
        value = self._given[position]
        if self.framework.is_tensor(value):
            return Argument(name, position, [value])
        if isinstance(value, (list, tuple)) and value and all(map(self.framework.is_tensor, value)):
            return Argument(name, position, list(value), is_list=True)
        if any(map(self.framework.is_tensor, _frameworks.leaves(value))):
            raise TypeError(
                f"argument {position} hides tensors in a {type(value).__name__}; pass each tensor "
                "alone or in a flat list of tensors"
            )
        return None

    def _by_parameter(self, names: Sequence[str]) -> list[Argument]:
        found = (self._argument(names[i], i) for i in range(len(self._given)))
        return [argument for argument in found if argument]

    def _by_port(self, ports: Sequence[tuple[str, bool]]) -> list[Argument]:
        if len(ports) == 1 and ports[0][1] and all(map(self.framework.is_tensor, self._given)):
            return [Argument(ports[0][0], 0, self._given, is_list=True, spread=True)]
        names = [name for name, _ in ports]
        if len(self._given) > len(names):
            raise TypeError(
                f"{len(self._given)} inputs were given, but the op takes {', '.join(names)}; "
                "its attributes go in attrs="
            )
        named = self._by_parameter(names)
        if len(named) < sum(value is not None for value in self._given):
            raise TypeError("with op=, each input must be a tensor, a list of tensors or None")
        return named

    def name_of(self, selector: Any) -> str:
        """An input's name, given that, its position or the tensor itself."""
        if isinstance(selector, str):
            return selector
        for argument in self.named:
            for i, tensor in enumerate(argument.tensors):
                position = argument.position + (i if argument.spread else 0)
                if tensor is selector or (isinstance(selector, int) and selector == position):
                    whole = not argument.is_list or not (argument.spread or tensor is selector)
                    return argument.name if whole else f"{argument.name}[{i}]"
        raise ValueError(f"wrt: {selector!r} is not a tensor among the inputs")

    def replaced(self, tensors: Sequence[Tensor]) -> list[Any]:
        """The caller's arguments, with these tensors in place of the caller's."""
        values = list(self._given)
        remaining = iter(tensors)
        for argument in self.named:
            taken = [next(remaining) for _ in argument.tensors]
            if argument.spread:
                return taken
            kind = list if isinstance(values[argument.position], list) else tuple
            values[argument.position] = kind(taken) if argument.is_list else taken[0]
        return values

    def records(self) -> list[dict[str, Any]]:
        """Copies of the tensors for the library, which last as long as this object."""
        return [
            {
                "name": argument.name,
                "is_list": argument.is_list,
                "tensors": [self._record(tensor) for tensor in argument.tensors],
            }
            for argument in self.named
        ]

    def _record(self, tensor: Tensor) -> dict[str, Any]:
        dtype = self.framework.dtype_of(tensor)
        if dtype not in (*FLOATING, "int32", "bool"):
            dtype = "int64"
        buffer, owner = allocate(dtype, tensor.shape)
        self._owners.append(owner)
        self.framework.store(tensor, buffer)
        strides = self.framework.layout_of(tensor).strides
        return {"buffer": buffer, "memory": _memory(buffer.shape, strides)}
