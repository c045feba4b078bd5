"""Products as a GPU's tensor cores compute them. The arithmetic is in the library."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeVar

from . import _frameworks, _native
from ._calls import FLOATING, ITEM_SIZE, Buffer, allocate, contiguous_strides

_Result = TypeVar("_Result")


def tensor_core_matmul(a: Any, b: Any, c: Any = None, *, gpu: str) -> Any:
    """`a @ b + c` in fp32, with the bits that the tensor cores of `gpu` give.

    `gpu` is "v100", "a100", "ada", "h100" or "b200". `a` is [..., m, k] and `b` is [..., k, n], in
    fp16, bf16, fp8 or fp32, which is cut to TF32. Their leading axes broadcast, and so does `c`.
    They are tensors of PyTorch, JAX or Paddle, or NumPy arrays. The result has no gradient.
    """
    given = [a, b] if c is None else [a, b, c]
    numpy = sys.modules.get("numpy")
    if numpy and all(isinstance(one, numpy.ndarray) for one in given):
        return multiply_arrays(*given, gpu=gpu)
    framework = _frameworks.of(given)
    if not all(framework.is_tensor(one) for one in given):
        kinds = ", ".join(type(one).__name__ for one in given)
        raise TypeError(f"the operands must be tensors of one framework, not {kinds}")
    copies = [allocate(_floating(one.dtype), list(one.shape)) for one in given]
    for tensor, (buffer, _) in zip(given, copies, strict=True):
        framework.store(tensor, buffer)
    return multiply_buffers(
        [buffer for buffer, _ in copies],
        gpu,
        lambda result: framework.load(
            result, framework.place_of(a), result.layout()._replace(offset=0)
        ),
    )


def multiply_arrays(*operands: Any, gpu: str, dtypes: tuple[str, ...] = ()) -> Any:
    """Likewise for the NumPy arrays a, b and perhaps c, with no framework.

    NumPy has no bf16 or fp8 of its own. `dtypes` names those of the first operands, if these hold
    their bits as integers.
    """
    import numpy

    from ._frameworks import numpy_buffers

    arrays = [numpy.asarray(one, one.dtype.newbyteorder("="), order="C") for one in operands]
    names = [*dtypes, *(_floating(one.dtype) for one in arrays[len(dtypes) :])]
    buffers = [
        Buffer(one.ctypes.data, name, one.shape, contiguous_strides(one.shape))
        for one, name in zip(arrays, names, strict=True)
    ]
    for array, buffer in zip(arrays, buffers, strict=True):
        if array.itemsize != ITEM_SIZE[buffer.dtype]:
            raise TypeError(f"an array of {array.dtype} cannot hold the bits of {buffer.dtype}")
    return multiply_buffers(buffers, gpu, lambda result: numpy_buffers.view(result, {}).copy())


def multiply_buffers(
    operands: list[Buffer], gpu: str, copy: Callable[[Buffer], _Result]
) -> _Result:
    """Likewise for contiguous buffers. The result's is only lent, to `copy`."""
    if not isinstance(gpu, str):
        raise TypeError(f"gpu must be a name, such as 'h100', not {gpu!r}")
    copies: list[_Result] = []
    server = SimpleNamespace(receive=lambda result: copies.append(copy(Buffer(*result))))
    a, b, c = [*operands, None][:3]
    _native.call("tensor_core_matmul", server, gpu=gpu, a=a, b=b, c=c)
    return copies[0]


def _floating(dtype: Any) -> str:
    name = _frameworks.dtype_named(dtype)
    if name not in FLOATING:
        raise TypeError(f"tensor cores multiply floating-point tensors, not {name}")
    return name
