"""Opens the device that `--device` names, in a worker."""

from __future__ import annotations

import importlib.util
import os
import sys
from pathlib import Path
from typing import Any

from . import _builtin, _native
from ._device import Device, DeviceServer, users_traceback
from ._native import Error


def _device_in(path: Path) -> Device:
    """Imports the file as Python would import it from its own folder."""
    sys.path.insert(0, str(path.resolve().parent))
    taken = path.stem in sys.modules or path.stem in ("torch", "jax", "paddle")
    spec = importlib.util.spec_from_file_location("_device" if taken else path.stem, path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    found = {id(value): value for value in vars(module).values() if isinstance(value, Device)}
    chosen = getattr(module, "device", None)
    if len(found) == 1:
        chosen = next(iter(found.values()))
    if not isinstance(chosen, Device):
        raise Error(
            "it has several devices; call the one to check `device`"
            if found
            else 'it has no device; add one such as `device = gradcheck.TorchDevice("mine")`'
        )
    return chosen


class _LateServer:
    """Opens the device on the first request, so that the cause of a failure reaches the user."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._server: DeviceServer | None = None

    def info(self) -> dict[str, Any]:
        try:
            if self._name.lower().endswith(".py"):
                self._server = DeviceServer(_device_in(Path(self._name)))
            else:
                self._server = _builtin.server(self._name)
        except Error as error:
            raise _native.Crash(str(error)) from error
        except ModuleNotFoundError as error:
            raise _native.Crash(
                f"{sys.executable} has no module '{error.name}': install it, or name another "
                "Python with --python"
            ) from error
        except Exception as error:
            raise _native.Crash(users_traceback(error).rstrip()) from error
        return self._server.info()

    def __getattr__(self, method: str) -> Any:
        return getattr(self._server, method)


def serve(name: str) -> int:
    # There is a worker for each core, and JAX would take 75% of the GPU's memory in every one.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    return int(_native.call("serve", _LateServer(name)))
