"""Puts the emulation in the place of Triton's compiler, for the rest of the process."""

from __future__ import annotations

import functools
import inspect
import sys
import types
from typing import Any

import triton
import triton.language as tl
from triton.language.extra import libdevice as portable_libdevice
from triton.language.extra.cuda import libdevice as cuda_libdevice
from triton.runtime import interpreter
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

from . import launch, reductions, statements
from .statements import BUILDER as BUILDER
from .statements import REPLACEMENTS, SEMANTIC

_FRONT_END = ("triton.language.core", "triton.language.semantic")


def _with_semantic(function: Any) -> Any:
    """The compiler gives each built-in function this argument."""

    def call(*args: Any, _semantic: Any = None, **kwargs: Any) -> Any:
        return function(*args, **kwargs, _semantic=SEMANTIC)

    return call


def _truth(tensor: Any) -> bool:
    if sys._getframe(1).f_globals.get("__name__") in _FRONT_END:
        return True  # It asks whether there is a tensor at all.
    if tensor.handle.data.size != 1:
        raise reductions.BlockAsConditionError("a tensor of several elements is not a condition")
    return bool(SEMANTIC.cast(tensor, tl.int1).handle.data.item())


def _static_assert(cond: Any, msg: str = "") -> None:
    if not cond:
        raise launch.StaticAssertionError(msg)


def _naming_types(extern_elementwise: Any) -> Any:
    """Triton's own error, which a GPU would give too, is a bare KeyError."""

    def call(name: str, path: str, args: Any, symbols: Any, *more: Any, **named: Any) -> Any:
        given = tuple(SEMANTIC.to_tensor(one).dtype for one in args)
        if given not in symbols:
            *taken, words = (f"({', '.join(map(str, one))})" for one in (*symbols, given))
            symbol = next(iter(symbols.values()))[0]
            raise TypeError(f"{symbol} takes {' or '.join(taken)}, not {words}")
        return extern_elementwise(name, path, args, symbols, *more, **named)

    return call


def _as_method(kernel: Any, instance: Any, owner: Any = None) -> Any:
    """For the likes of `x.sum()`."""
    return (
        types.MethodType(kernel, instance) if isinstance(instance, tl.core.base_value) else kernel
    )


@functools.cache
def _replace_compiler() -> None:
    owners = (tl, tl.core, tl.math, tl.tensor, tl.core.tensor_descriptor_base, cuda_libdevice)
    before = {owner: dict(vars(owner)) for owner in (*owners, portable_libdevice)}
    scope = interpreter._LangPatchScope()
    interpreter._patch_lang_tensor(tl.tensor, scope)
    for owner in (tl, tl.core):
        interpreter._patch_lang_core(owner, scope)
        owner.range, owner.static_assert = statements.counter, _static_assert
    for owner in owners:
        for name, member in inspect.getmembers(owner, tl.core.is_builtin):
            setattr(owner, name, _with_semantic(member))
    for owner in (tl, tl.core, tl.tensor):
        owner.reduce = _with_semantic(reductions.reduce)
        owner.associative_scan = _with_semantic(reductions.associative_scan)
    tl.core.extern_elementwise = _naming_types(tl.core.extern_elementwise)
    for name, _ in inspect.getmembers(portable_libdevice, inspect.isfunction):
        if hasattr(cuda_libdevice, name):
            setattr(portable_libdevice, name, getattr(cuda_libdevice, name))
        else:
            delattr(portable_libdevice, name)
    for owner, members in before.items():
        for name, old in members.items():
            is_callable = inspect.isfunction(old) or inspect.isclass(old)
            if is_callable and (new := vars(owner).get(name, old)) is not old:
                REPLACEMENTS[old] = new
    tl.tensor.__bool__ = _truth
    tl.tensor.__index__ = lambda scalar: int(scalar.handle.data.item())
    # A kernel that was defined before now, as Triton's own may have been, is of the first class.
    for kind in (JITFunction, interpreter.InterpretedFunction):
        kind.run, kind.__call__, kind.__get__ = launch.run, launch.call, _as_method
    Autotuner.run = launch.run_autotuned
    triton.knobs.runtime.interpret = True


def install(gpu: str, capability: int) -> None:
    _replace_compiler()
    BUILDER.become(gpu, capability)
