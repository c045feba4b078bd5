"""The devices `torch`, `jax` and `paddle`: each op of the catalogue as the framework's own."""

from __future__ import annotations

import importlib
from pathlib import Path

from .. import _frameworks
from .._device import DeviceServer
from .._native import Error
from .mixing import MixingServer

_MODES = {"torch": "compile", "jax": "jit", "paddle": "static"}


def server(name: str) -> DeviceServer:
    """For a name such as "torch", "jax:jit" or "torch:compile:cpu"."""
    framework, *words = name.split(":")
    compiled = _MODES[framework]
    for word in words:
        if word not in (compiled, "eager", "cpu"):
            raise Error(f"unknown mode '{word}'; use {framework}:{compiled} or {framework}:cpu")
    module = importlib.import_module(f"{__name__}.{framework}_ops")
    device = module.device
    device.name = name
    device._place = "cpu" if "cpu" in words else None
    names = [framework]
    loaded = _frameworks.load(framework)
    if framework == "torch" and loaded.policy_of(loaded.place(device._place)):
        names.insert(0, "torch_gpu")
    device._policy = [Path(__file__).with_name(f"{one}.json") for one in names]
    return MixingServer(device, module.casts, compiled if compiled in words else "eager")
