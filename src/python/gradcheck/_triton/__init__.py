"""Triton's kernels on a CPU, with a GPU's arithmetic. Only `emulate_triton` imports Triton."""

from __future__ import annotations

import importlib
from typing import Literal

from .._native import Error
from . import configurations

TESTED_VERSIONS = ("3.6.0", "3.7.1", "3.8.0", "3.9.0")
#: By GPU, its compute capability.
CAPABILITIES = {"v100": 70, "a100": 80, "ada": 89, "h100": 90, "b200": 100}


def emulate_triton(
    gpu: str = "h100",
    *,
    autotune: Literal["all"] | int = "all",
    undefined: Literal["poison", "zero"] = "poison",
) -> None:
    """From now on, this process runs Triton's kernels on CPU tensors, and rounds as `gpu` does.

    `gpu` is "v100", "a100", "ada", "h100" or "b200". An access out of bounds fails a check, and
    raises IndexError outside one. A later call changes the settings.

    `check` tries all the configurations of an autotuned kernel, and anything else runs the first.
    With a number for `autotune`, everything runs only the configuration at that position.

    `undefined` is what a masked load without `other` gives: "poison", which is NaN or a large
    integer, or the "zero" that Triton happens to give on NVIDIA's GPUs.
    """
    if not isinstance(gpu, str) or gpu.lower() not in CAPABILITIES:
        raise Error(f"the GPU {gpu!r} is not one of {', '.join(CAPABILITIES)}")
    if autotune != "all" and not (type(autotune) is int and autotune >= 0):
        raise Error(f"autotune must be 'all' or a configuration's position, not {autotune!r}")
    if undefined not in ("poison", "zero"):
        raise Error(f"undefined must be 'poison' or 'zero', not {undefined!r}")
    try:
        version = importlib.import_module("triton").__version__
        importlib.import_module("numpy")
        importlib.import_module("torch")
    except ModuleNotFoundError as error:
        raise Error(
            f"emulate_triton needs Triton, PyTorch and NumPy, and there is no module '{error.name}'"
        ) from error
    try:
        from . import known_answers, language

        language.install(gpu.lower(), CAPABILITIES[gpu.lower()])
        wrong = known_answers.first_wrong()
    except Exception as error:
        raise Error(_refusal(version, f"{type(error).__name__}: {error}")) from error
    if wrong:
        raise Error(_refusal(version, wrong))
    language.BUILDER.memory.poisons = undefined == "poison"
    configurations.choose(None if autotune == "all" else autotune)


def _refusal(version: str, cause: str) -> str:
    return (
        f"Triton {version} cannot be emulated ({cause}); the emulation leans on its internals, "
        f"and was tested with {', '.join(TESTED_VERSIONS)}"
    )
