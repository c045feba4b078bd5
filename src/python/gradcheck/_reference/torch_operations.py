"""What each of PyTorch's operators is, as far as rounding is concerned."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from . import gauges
from .torch_arrays import ARRAYS, in_dtype, name_of
from .trace import Gauge, Run

_BY_OPERATION = {
    "move": """
        clone copy _to_copy convert_element_type copy_strided lift_fresh_copy cat stack flip rev
        roll rot90 repeat repeat_interleave index _unsafe_index index_select gather take embedding
        scatter masked_fill masked_scatter masked_scatter_backward masked_select where fill neg abs
        max min amax amin aminmax maximum minimum fmax fmin clamp_min clamp_max relu sort topk
        kthvalue median nanmedian mode cummax cummin tril triu diag_embed block_diag constant_pad_nd
        reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d
        replication_pad3d im2col max_pool2d_with_indices max_pool3d_with_indices adaptive_max_pool2d
        adaptive_max_pool3d fractional_max_pool2d fractional_max_pool3d max_unpool2d max_unpool3d
        upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d
        _upsample_nearest_exact2d _upsample_nearest_exact3d pixel_shuffle pixel_unshuffle
        channel_shuffle slice_backward select_backward diagonal_backward slice_scatter
        select_scatter diagonal_scatter as_strided_scatter index_copy index_fill complex
        _conj_physical conj_physical copysign
        """,
    "made": "arange linspace eye full scalar_tensor iota",
    "add": "add sub rsub",
    "multiply": "mul",
    "arithmetic": "div true_divide sqrt reciprocal square",
    "library": "rsqrt log1p tan asin acos atan atan2 hypot",
    "logarithm": "log log2 log10",
    "wave": "sin cos",
    "exponential": "exp exp2 expm1 sigmoid pow erfc sinh cosh",
    "saturating": "erf",
    "tanh": "tanh",
    "sum": "sum mean nansum cumsum trace",
    "accumulating": """
        prod cumprod index_add scatter_add index_put _index_put_impl _unsafe_index_put put
        embedding_dense_backward col2im unfold_backward
        """,
    "product": "mm bmm mv dot vdot convolution convolution_backward",
    "choice": "floor ceil round trunc sign sgn floor_divide heaviside",
}
_OPERATIONS = {name: kind for kind, names in _BY_OPERATION.items() for name in names.split()}

#: Linear in their first operand, with weights that are alike.
_WEIGHTED_SUMS = frozenset(
    """
    avg_pool2d avg_pool3d _adaptive_avg_pool2d _adaptive_avg_pool3d avg_pool2d_backward
    avg_pool3d_backward _adaptive_avg_pool2d_backward _adaptive_avg_pool3d_backward
    max_pool2d_with_indices_backward max_pool3d_with_indices_backward adaptive_max_pool2d_backward
    adaptive_max_pool3d_backward fractional_max_pool2d_backward fractional_max_pool3d_backward
    upsample_nearest1d_backward upsample_nearest2d_backward upsample_nearest3d_backward
    _upsample_nearest_exact1d_backward _upsample_nearest_exact2d_backward
    _upsample_nearest_exact3d_backward reflection_pad1d_backward reflection_pad2d_backward
    reflection_pad3d_backward replication_pad1d_backward replication_pad2d_backward
    replication_pad3d_backward
    """.split()
)
#: The position of the flag without which they only move.
_ACCUMULATE = {"index_put": 3, "_index_put_impl": 3, "_unsafe_index_put": 3, "put": 3}


def classify(
    func: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    operands: Sequence[torch.Tensor],
    results: Sequence[torch.Tensor],
    run_in: Callable[[str], Run],
) -> tuple[str, Gauge | None]:
    """The step's Operation, and its gauge."""
    name, overload = func.overloadpacket.__name__, func._overloadname
    operation = "move" if torch.Tag.view_copy in func.tags else _OPERATIONS.get(name, "opaque")
    floating = [one.dtype for one in results if ARRAYS.is_inexact(one)]
    is_complex = any(one.is_complex() for one in (*operands, *results))
    if not floating:
        return "move", None
    if name in _ACCUMULATE and not (*args, False)[_ACCUMULATE[name]]:
        operation = "move"
    elif name == "scatter" and "reduce" in overload:
        operation = "opaque"
    elif name == "div" and kwargs.get("rounding_mode"):
        operation = "choice"
    elif name == "pow" and isinstance(args[1], (int, float)) and args[1] in (0, 1, 2, 0.5, -1):
        operation = "arithmetic"
    is_running_product = name in ("prod", "cumprod")
    if (
        is_complex
        and not is_running_product
        and (operation not in ("move", "add") or name == "abs")
    ):
        operation = "opaque"
    elif name in _WEIGHTED_SUMS:
        return "accumulating", gauges.of_weighted_sum(ARRAYS, run_in("fp64"))
    if operation == "move" and not any(map(ARRAYS.is_inexact, operands)):
        return "made", None
    if operation == "opaque":
        return operation, gauges.of_opaque(ARRAYS, run_in, name_of(floating[0]))
    if operation == "wave":
        return operation, gauges.of_argument
    if operation not in ("sum", "accumulating", "product"):
        return operation, None
    terms = None
    if name in ("sum", "mean", "nansum", "prod"):
        terms = operands[0].numel() // max(results[0].numel(), 1)
    elif name in ("mm", "bmm", "mv", "dot", "vdot"):
        terms = operands[0].shape[-1]
    elif name == "cumprod":
        terms = operands[0].shape[args[1]] if operands[0].ndim else 1
    if is_running_product:
        # Each part of a complex product takes three roundings.
        return operation, gauges.of_running_product((terms or 1) * (3 if is_complex else 1))
    if operation == "product":
        return operation, gauges.of_product(ARRAYS, run_in("fp64"), terms, -1 if terms else None)
    return operation, gauges.of_sum(ARRAYS, run_in("fp64"), terms, name == "mean")


def scratch_of(name: str, args: Sequence[Any], results: Sequence[torch.Tensor]) -> int:
    """In fp64 a convolution unfolds its whole batch, with a copy of each window."""
    if name == "convolution":
        y, x, weight, transposed = results[0], *args[:2], args[6]
    elif name == "convolution_backward":
        y, x, weight, transposed = *args[:3], args[7]
    else:
        return 0
    batch, _, *sizes = (x if transposed else y).shape
    return int(math.prod((batch, *sizes, *weight.shape[1:])))


@functools.cache
def as_asked(func: Any) -> Any:
    """The operator, without the results that only some of its kernels add to those asked for."""
    last = [(one.name, one.kwarg_only) for one in func._schema.arguments[-1:]]
    if func.namespace != "aten" or last != [("output_mask", False)]:
        return func
    return lambda *args: tuple(
        one if asked else None for one, asked in zip(func(*args), args[-1], strict=True)
    )


def tensors_in(values: Any) -> list[torch.Tensor]:
    """Of an operator's arguments or results, in order."""
    if isinstance(values, torch.Tensor):
        return [values]
    found = []
    for value in values if isinstance(values, (list, tuple)) else ():
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)):
            found += tensors_in(value)
    return found


_OPERAND = object()


def _blank(value: Any) -> Any:
    """Without its tensors, which a step must not keep alive."""
    if isinstance(value, (list, tuple)):
        return [_blank(item) for item in value]
    return _OPERAND if isinstance(value, torch.Tensor) else value


def _filled(value: Any, operands: Any, working: str) -> Any:
    if isinstance(value, list):
        return [_filled(item, operands, working) for item in value]
    if isinstance(value, torch.dtype):
        return in_dtype(value, working)
    if isinstance(value, torch.device):
        return torch.device("cpu")
    return next(operands) if value is _OPERAND else value


def runner(
    func: Any, args: Sequence[Any], kwargs: dict[str, Any], makes_floats: bool
) -> Callable[[str], Run]:
    """For a working dtype, the operator as a function of its tensors.

    `makes_floats` says that it makes them from none, as `arange(4) / 3` does, in the default dtype.
    """
    takes_dtype = makes_floats and any(
        one.name == "dtype" and one.kwarg_only for one in func._schema.arguments
    )
    if takes_dtype and kwargs.get("dtype") is None:
        kwargs = {**kwargs, "dtype": torch.float32}
    widens = makes_floats and not takes_dtype
    template, named = _blank(args), {key: _blank(value) for key, value in kwargs.items()}
    count = sum(one is _OPERAND for one in template)
    rest = template[count:]
    is_plain = not (named or widens) and all(isinstance(one, (int, float)) for one in rest)
    func = as_asked(func)

    def run_in(working: str) -> Run:
        def plain(*operands: torch.Tensor) -> list[torch.Tensor]:
            return tensors_in(func(*operands, *rest))

        def general(*operands: torch.Tensor) -> list[torch.Tensor]:
            left = iter(
                [one.to(in_dtype(torch.float32, working)) for one in operands]
                if widens
                else operands
            )
            filled = _filled(template, left, working)
            keywords = {key: _filled(value, left, working) for key, value in named.items()}
            return tensors_in(func(*filled, **keywords))

        return plain if is_plain else general

    return run_in
