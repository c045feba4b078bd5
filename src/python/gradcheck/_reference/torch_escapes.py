"""Sees numbers enter and leave PyTorch, which no operator shows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.autograd.graph import get_gradient_edge
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes

from .torch_cumprod import cumprod
from .trace import Lost

if TYPE_CHECKING:
    from .torch_recorder import Recorder

_EXITS = frozenset(
    (Tensor.numpy, Tensor.__array__, Tensor.tolist, Tensor.data_ptr, Tensor.__dlpack__)
)
#: And the position of their numbers.
_LITERALS = {torch.tensor: 0, torch.as_tensor: 0, torch.asarray: 0, Tensor.new_tensor: 1}


class Escapes(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, recorder: Recorder, differentiates: bool) -> None:
        super().__init__()
        self._recorder = recorder
        self._differentiates = differentiates

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in _EXITS and self._recorder.storages.varies(args[0]):
            raise Lost(f"takes a tensor out of PyTorch with {func.__name__}()")
        if func is torch.autograd.grad and self._differentiates:
            # A mode is off inside what it handles, and a call with no tensors is not handled.
            edges = ([get_gradient_edge(one) for one in tensors] for tensors in args[:2])
            with Escapes(self._recorder, False):
                return func(*edges, *args[2:], **kwargs)
        if func is torch.lstm:  # oneDNN's is one operator, which lacks fp64.
            with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
                return func(*args, **kwargs)
        if func in (torch.cumprod, Tensor.cumprod):
            return cumprod(*args, **kwargs)
        result = func(*args, **kwargs)
        numbers = args[_LITERALS[func]] if len(args) > _LITERALS.get(func, len(args)) else None
        if isinstance(numbers, (float, list, tuple)) and result.is_floating_point():
            # `torch.tensor(0.1)` rounds its numbers before any operator sees them.
            with _disable_current_modes():
                wide = torch.tensor(numbers, dtype=torch.float64, device="cpu")
                self._recorder.add("made", "tensor", lambda: [wide.clone()], [], [result])
        return result
