"""`cumprod` with the backward that PyTorch uses when nothing records it.

Under a recorder, PyTorch takes one step for each element, and so time in the square of the length.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes


class _Cumprod(torch.autograd.Function):  # type: ignore[misc]
    """grad.x_i = sum(grad.y_j y_j for j >= i) / x_i"""

    @staticmethod
    def forward(context: Any, x: Tensor, dim: int) -> Tensor:
        y = x.cumprod(dim)
        context.save_for_backward(x, y)
        context.dim = dim
        return y

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor, None]:
        (x, y), dim = context.saved_tensors, context.dim
        return (grad * y).flip(dim).cumsum(dim).flip(dim) / x, None


def _can_divide_by(x: Tensor) -> bool:
    if not x.is_floating_point() or torch._C._are_functorch_transforms_active():
        return False
    with _disable_current_modes():
        return bool((x.isfinite() & (x != 0)).all())


def cumprod(input: Tensor, dim: int, **options: Any) -> Tensor:
    if options or not input.requires_grad or not _can_divide_by(input):
        return torch.cumprod(input, dim, **options)
    return _Cumprod.apply(input, dim)
