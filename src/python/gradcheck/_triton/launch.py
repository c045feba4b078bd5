"""Runs a kernel's programs one after another."""

from __future__ import annotations

import functools
import inspect
import itertools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import TensorHandle
from triton.runtime.jit import _normalize_ty, mangle_type
from triton.tools.tensor_descriptor import TensorDescriptor

from .. import _observed
from .._frameworks import summary
from . import configurations, source, statements
from .statements import BUILDER, SEMANTIC

#: CUDA's limits, by axis.
_LARGEST_GRID = (2**31 - 1, 65535, 65535)
_TURN = threading.RLock()


class StaticAssertionError(AssertionError):
    """`tl.static_assert` has failed, for which the autotuner passes over a configuration."""


@functools.cache
def _body(function: Any) -> Callable[..., Any]:
    return source.rewritten(function, statements)


@functools.cache
def _signature(function: Any) -> tuple[inspect.Signature, dict[str, str]]:
    """With Triton's words for the annotations."""
    annotations = {name: _normalize_ty(one) for name, one in function.__annotations__.items()}
    return inspect.signature(function), annotations


def _argument(name: str, value: Any, annotation: str = "") -> Any:
    """As a compiled kernel has it."""
    if isinstance(value, tuple):
        items = [_argument(f"{name}[{n}]", item) for n, item in enumerate(value)]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    if isinstance(value, TensorDescriptor):
        return SEMANTIC.make_tensor_descriptor(
            _argument(name, value.base),
            [_argument(name, size) for size in value.shape],
            [*(_argument(name, step) for step in value.strides[:-1]), tl.constexpr(1)],
            [tl.constexpr(size) for size in value.block_shape],
            value.padding,
        )
    if hasattr(value, "data_ptr"):
        kind = tl.str_to_ty(mangle_type(value), None)
        BUILDER.require(kind.element_ty)
        address = np.array([BUILDER.memory.pointer_to(name, value)], np.uint64)
        return tl.tensor(TensorHandle(address, kind), kind)
    if isinstance(value, (int, float)):
        is_typed = annotation in tl.core.dtype.FP_TYPES or annotation[1:].isdigit()
        word = annotation if is_typed else mangle_type(value)
        return SEMANTIC.scalar_constant(value, tl.str_to_ty(word, None))
    return value


def call(kernel: Any, *args: Any, **kwargs: Any) -> Any:
    """From another kernel."""
    return _body(kernel.fn)(*args, **kwargs)


def run(kernel: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> None:
    if warmup:
        return
    signature, annotations = _signature(kernel.fn)
    # The others, such as num_warps, are for the compiler.
    kwargs = {name: value for name, value in kwargs.items() if name in signature.parameters}
    for hook in kernel.pre_run_hooks:
        hook(*args, **kwargs)
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    sizes = [int(size) for size in (grid(bound.arguments) if callable(grid) else grid)]
    if len(sizes) > 3 or any(n > most for n, most in zip(sizes, _LARGEST_GRID, strict=False)):
        raise ValueError(f"the grid {sizes} of {kernel.fn.__name__} exceeds {list(_LARGEST_GRID)}")
    sizes += [1] * (3 - len(sizes))
    with _TURN, np.errstate(all="ignore"):
        _observed.launch_on(BUILDER.gpu)
        BUILDER.memory.begin(kernel.fn.__name__)
        for name, value in bound.arguments.items():
            if (annotation := annotations.get(name, "")) != "constexpr":
                bound.arguments[name] = _argument(name, value, annotation)
        BUILDER.set_grid_dim(*sizes)
        body, positional, named = _body(kernel.fn), bound.args, bound.kwargs
        for program in itertools.product(*map(range, sizes)):
            BUILDER.set_grid_idx(*program)
            body(*positional, **named)


def run_autotuned(tuner: Any, *args: Any, **kwargs: Any) -> Any:
    """In one of the configurations that pruning leaves."""
    name = tuner.base_fn.__name__
    tuner.nargs = named = dict(zip(tuner.arg_names, args, strict=False))
    # Those that differ only in warps and stages compute alike here.
    distinct: dict[str, Any] = {}
    for config in tuner.prune_configs(kwargs) if len(tuner.configs) > 1 else tuner.configs:
        options = config.all_kwargs().items()
        own = (f"{key}={value}" for key, value in options if key in tuner.arg_names)
        distinct.setdefault(", ".join(own), config)
    configs = list(distinct.values())
    position = configurations.position_among(name, list(distinct))
    for config in configs[position:] + configs[:position]:
        tuner.best_config = config
        if config.pre_hook:
            config.pre_hook({**named, **kwargs, **config.all_kwargs()})
        try:
            return tuner.fn.run(*args, **kwargs, **config.all_kwargs())
        except StaticAssertionError as error:
            refusal = error
        except Exception as error:
            # On a GPU, tuning would have ended with it.
            if (words := configurations.this_round()) and not isinstance(
                error, NotImplementedError
            ):
                _observed.fault(f"only {words}: {type(error).__name__}: {summary(error)}")
            raise
    raise refusal
