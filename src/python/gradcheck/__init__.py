"""Checks kernels' outputs and their first and second derivatives, with no tolerance to choose."""

from . import _native
from ._check import assert_correct, check
from ._device import JaxDevice, PaddleDevice, TorchDevice
from ._explore import Exploration, explore
from ._native import Error
from ._result import Element, Result, TensorResult
from ._tensor_cores import tensor_core_matmul
from ._triton import emulate_triton

__all__ = [
    "Element",
    "Error",
    "Exploration",
    "JaxDevice",
    "PaddleDevice",
    "Result",
    "TensorResult",
    "TorchDevice",
    "assert_correct",
    "check",
    "emulate_triton",
    "explore",
    "tensor_core_matmul",
]

__version__: str = _native.call("version")
