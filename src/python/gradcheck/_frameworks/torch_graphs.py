"""Which tensors a PyTorch function reaches, and may write to."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .._trees import leaves

#: They read a tensor's values, and return no tensor.
_EXITS = frozenset(("data_ptr", "numpy", "item", "tolist", "__array__", "__float__", "__dlpack__"))


def nodes(tensors: Iterable[Tensor]) -> Iterator[Any]:
    """Of the graph behind them, each once."""
    pending = [tensor.grad_fn for tensor in tensors]
    seen = set()
    while pending:
        if (node := pending.pop()) is not None and node not in seen:
            seen.add(node)
            yield node
            pending.extend(following for following, _ in node.next_functions)


class Alias(torch.autograd.Function):  # type: ignore[misc]
    """The same memory and strides, as neither a leaf nor a view of one."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        return tensor.detach()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Tensor:
        return upstream


def _address(tensor: Tensor) -> int | None:
    is_plain = tensor.layout == torch.strided and torch._C._has_storage(tensor)
    return int(tensor.data_ptr()) if is_plain and tensor.numel() else None


class Watch(TorchFunctionMode):  # type: ignore[misc]
    """Notes which of some tensors are read, themselves or through a view that starts there."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        super().__init__()
        self._addresses = [_address(one) for one in tensors]
        self.used = [False] * len(tensors)

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if getattr(func, "__name__", "") in _EXITS or any(map(torch.is_tensor, leaves(result))):
            read = {_address(one) for one in leaves((args, kwargs)) if torch.is_tensor(one)}
            for n, address in enumerate(self._addresses):
                self.used[n] |= address is not None and address in read
        return result
