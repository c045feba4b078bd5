"""Names for the tensors that a function can reach without being given them."""

from __future__ import annotations

import collections
import contextlib
import functools
import types
from collections.abc import Iterator
from typing import Any

from ._frameworks import Framework, Tensor
from ._modules import module_of

#: The search is breadth first, so these are the objects nearest to the function.
_MOST_OBJECTS = 2000


def _held_by(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, types.FunctionType):
        code = value.__code__
        for variable, cell in zip(code.co_freevars, value.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # It is not yet assigned.
                yield variable, cell.cell_contents
        yield from ((one, value.__globals__.get(one)) for one in code.co_names)
        parameters = reversed(code.co_varnames[: code.co_argcount])
        yield from zip(parameters, reversed(value.__defaults__ or ()), strict=False)
    elif isinstance(value, types.MethodType):
        yield from (("self", value.__self__), (name, value.__func__))
    elif isinstance(value, functools.partial):
        yield from ((name, value.func), ("args", value.args), *value.keywords.items())
    elif isinstance(value, (list, tuple, dict)):
        pairs = value.items() if isinstance(value, dict) else enumerate(value)
        yield from ((f"{name}[{key!r}]", one) for key, one in pairs)
    elif not isinstance(value, (type, types.ModuleType)) and type(value).__dictoffset__:
        yield from ((f"{name}.{key}".removeprefix("."), one) for key, one in vars(value).items())


def captured(framework: Framework, roots: list[tuple[str, Any]]) -> dict[int, tuple[str, Tensor]]:
    """By id, the tensors that these objects hold or refer to, as the source would name them."""
    found: dict[int, tuple[str, Tensor]] = {}
    seen: dict[int, Any] = {}
    pending = collections.deque(roots)
    while pending and len(seen) < _MOST_OBJECTS:
        name, value = pending.popleft()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if framework.is_tensor(value):
            found.setdefault(id(value), (name, value))
        elif framework.is_module(value) and (module := module_of(framework, value)):
            for path, tensor in module.parameters.items():
                found.setdefault(id(tensor), (f"{name}.{path}".removeprefix("."), tensor))
        else:
            pending.extend(_held_by(name, value))
    return found
