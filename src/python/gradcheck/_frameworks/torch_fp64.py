"""Gives a plain PyTorch function fp64 wherever it would get the default dtype.

`torch.set_default_dtype` would do that for every thread of the process, while modes hold for one.
"""

from __future__ import annotations

from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map


def _is_float(value: Any) -> bool:
    return bool(torch.is_tensor(value) and value.is_floating_point())


def _is_narrow(value: Any) -> bool:
    return _is_float(value) and value.dtype != torch.float64


def widened(value: Any) -> Any:
    if isinstance(value, torch.dtype) and value.is_floating_point:
        return torch.float64
    return value.double() if _is_float(value) else value


def in_fp64(operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """The operator's result, in fp64 also if it makes floats from none, as `arange(4) / 3` does."""
    result = operator(*args, **kwargs)
    if not _is_narrow(result) or any(map(_is_float, tree_leaves((args, kwargs)))):
        return result
    if torch.Tag.nondeterministic_seeded in operator.tags:
        return result.double()  # A second call would draw other values.
    if any(one.name == "dtype" and one.kwarg_only for one in operator._schema.arguments):
        return operator(*args, **{**kwargs, "dtype": torch.float64})
    return operator(*tree_map(lambda x: x.double() if torch.is_tensor(x) else x, args), **kwargs)


class WideLiterals(TorchFunctionMode):  # type: ignore[misc]
    """`torch.tensor(0.1)` rounds its numbers before any operator sees them."""

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        literal = func in (torch.tensor, torch.as_tensor, torch.asarray)
        if literal and _is_narrow(result) and len(args) < 2 and kwargs.get("dtype") is None:
            return func(*args, **{**kwargs, "dtype": torch.float64})
        return result
