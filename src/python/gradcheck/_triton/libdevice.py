"""CUDA's mathematical library. Each function is computed in fp64, for its caller to round."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from . import poison
from .formats import Array

Function = Callable[..., Array]


def exp_by_exp2(x: Array) -> Array:
    """`tl.exp` and `__expf`, which round x log2(e) to fp32."""
    return np.exp2((x.astype(np.float32) * np.float32(math.log2(math.e))).astype(np.float64))


def _special(name: str) -> Function:
    """NumPy has none of these."""

    def function(x: Array) -> Array:
        import torch

        return getattr(torch.special, name)(torch.from_numpy(np.array(x))).numpy()

    return function


def _round_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _gamma(x: Array) -> Array:
    sign = np.where(x > 0, 1, np.where(x == np.floor(x), np.nan, 1 - 2 * (np.floor(x) % 2)))
    return np.where(x == 0, 1 / x, sign * np.exp(_special("gammaln")(x)))


def _sinpi(x: Array) -> Array:
    whole = np.rint(x)
    return np.sin(np.pi * (x - whole)) * (1 - 2 * (whole % 2))


def _of_bits(function: Callable[[str], Any]) -> Function:
    """From a function of an integer's binary digits, highest first."""

    def on_array(x: Array) -> Array:
        width = 8 * x.itemsize
        each = np.vectorize(lambda n: function(f"{n:0{width}b}"), otypes=[np.uint64])
        return each(x.view(f"u{x.itemsize}"))

    return on_array


def _norm(*values: Array) -> Array:
    return np.hypot.reduce(values)


_ROUNDINGS = {"rn": np.rint, "rz": np.trunc, "rd": np.floor, "ru": np.ceil}
_AS_IN_NUMPY = """abs fabs floor ceil trunc rint sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin
    cos tan sinh cosh tanh hypot fmod copysign signbit isnan isinf ldexp"""

#: By symbol, without `__nv_` and the letter for the type.
FUNCTIONS: dict[str, Function] = {
    **{name: getattr(np, name) for name in _AS_IN_NUMPY.split()},
    **{
        f"a{name}": getattr(np, f"arc{name}")
        for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
    },
    **{name: _special(name) for name in ("erf", "erfc", "erfcx", "erfinv")},
    **{name: _special(f"bessel_{name}") for name in ("j0", "j1", "y0", "y1")},
    **{f"cyl_bessel_{name}": _special(name) for name in ("i0", "i1")},
    **{f"fast_{name}": getattr(np, name) for name in ("sin", "cos", "tan", "log", "log2", "log10")},
    **{
        f"{source}2{target}_{mode}": function
        for source in ("float", "double")
        for target in ("int", "uint", "ll", "ull")
        for mode, function in _ROUNDINGS.items()
    },
    **{
        f"{source}2{target}_rn": np.positive
        for source in ("int", "uint", "ll", "ull", "double")
        for target in ("float", "double")
    },
    **{
        f"{letter}{name}_rn": function
        for letter in "fd"
        for name, function in (
            ("add", np.add),
            ("sub", np.subtract),
            ("mul", np.multiply),
            ("div", np.divide),
            ("rcp", np.reciprocal),
            ("sqrt", np.sqrt),
        )
    },
    **dict.fromkeys(("fma", "fma_rn", "fmaf_rn"), lambda x, y, z: x * y + z),
    **dict.fromkeys(("rsqrt", "frsqrt_rn"), lambda x: 1 / np.sqrt(x)),
    **dict.fromkeys(("pow", "powi", "fast_pow"), np.power),
    **dict.fromkeys(("exp10", "fast_exp10"), lambda x: 10.0**x),
    **dict.fromkeys(("nearbyint", "llrint"), np.rint),
    **dict.fromkeys(("round", "llround"), _round_away),
    **dict.fromkeys(("finite", "isfinite"), np.isfinite),
    **dict.fromkeys(("norm3d", "norm4d"), _norm),
    **dict.fromkeys(("rhypot", "rnorm3d", "rnorm4d"), lambda *values: 1 / _norm(*values)),
    **dict.fromkeys(("logb", "ilogb"), lambda x: np.floor(np.log2(np.abs(x)))),
    **dict.fromkeys(("popc", "popcll"), _of_bits(lambda bits: bits.count("1"))),
    **dict.fromkeys(("clz", "clzll"), _of_bits(lambda bits: len(bits) - len(bits.lstrip("0")))),
    **dict.fromkeys(("ffs", "ffsll"), _of_bits(lambda bits: bits[::-1].find("1") + 1)),
    **dict.fromkeys(("brev", "brevll"), _of_bits(lambda bits: int(bits[::-1], 2))),
    "fast_exp": exp_by_exp2,
    "fast_fdivide": np.divide,
    "llabs": np.abs,
    "scalbn": np.ldexp,
    "saturate": lambda x: np.fmin(np.fmax(x, 0), 1),
    "fdim": lambda x, y: np.maximum(x - y, 0),
    "remainder": lambda x, y: x - y * np.rint(x / y),
    "rcbrt": lambda x: 1 / np.cbrt(x),
    "sinpi": _sinpi,
    "cospi": lambda x: _sinpi(0.5 - np.abs(np.fmod(x, 2))),
    "erfcinv": lambda x: -_special("ndtri")(x / 2) / math.sqrt(2),
    "normcdf": lambda x: _special("erfc")(-x / math.sqrt(2)) / 2,
    "normcdfinv": _special("ndtri"),
    "lgamma": _special("gammaln"),
    "tgamma": _gamma,
}


def call(symbol: str, operands: list[Array], result: Any) -> Array:
    """`result` is the NumPy type that the caller will convert to."""
    name = symbol.removeprefix("__nv_")
    if "_as_" in name:
        return operands[0].view(result)
    if name.startswith("nextafter"):
        return np.nextafter(*operands)
    stem = name if name in FUNCTIONS else name[:-1] if name[-1] in "fd" else ""
    if stem not in FUNCTIONS:
        raise NotImplementedError(f"libdevice's {name} is not emulated")
    wide = (x.astype(np.float64) if x.dtype.kind == "f" else x for x in operands)
    return poison.spread(FUNCTIONS[stem])(*wide)
