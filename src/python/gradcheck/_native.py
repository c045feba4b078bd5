"""Calls into libgradcheck. src/python/bridge.cpp is the other side."""

from __future__ import annotations

import ctypes
import functools
import json
import math
import os
from pathlib import Path
from typing import Any

_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)


class Error(ValueError):
    """The check cannot be made: a bad argument, spec or policy, or a device that will not load."""


class Unsupported(Exception):  # noqa: N818
    """The kernel cannot do this pass, and so none of a higher order."""


class Crash(Exception):  # noqa: N818
    """The kernel went wrong, which costs one result."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.output = output


def library_path() -> Path:
    """The library that started this worker; else a wheel's, a build's or an installed tree's."""
    if given := os.environ.get("GRADCHECK_LIBRARY"):
        return Path(given)
    package = Path(os.path.abspath(__file__)).parent
    for folder in (package / "lib", package.parent.parent, package.parent.parent.parent):
        if (folder / "libgradcheck.so").exists():
            return folder / "libgradcheck.so"
    raise ImportError(
        f"gradcheck's library is not beside {package}: run `pip install .`, or put a build's "
        "python folder on PYTHONPATH"
    )


@functools.cache
def _entry() -> Any:
    function = ctypes.CDLL(str(library_path())).gradcheck_python_call
    function.argtypes = [ctypes.c_char_p, _CALLBACK]
    function.restype = None
    return function


def attribute_json(value: Any) -> Any:
    """An attribute as JSON can hold it."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, (list, tuple)):
        return [attribute_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    return value


def _reply(server: Any, method: str, arguments: dict[str, Any]) -> dict[str, Any]:
    try:
        return {"value": getattr(server, method)(**arguments)}
    except Unsupported as refusal:
        return {"unsupported": str(refusal)}
    except Crash as crash:
        return {"crash": str(crash), "output": crash.output}


def _encode(message: dict[str, Any]) -> bytes:
    return json.dumps(message, ensure_ascii=False).encode(errors="backslashreplace")


def call(command: str, server: Any = None, /, **request: Any) -> Any:
    """Runs a command, during which the library may call the methods of `server`.

    An exception in one of them ends the command, and is raised here with its traceback.
    """
    outcome: dict[str, Any] = {}
    raised: list[BaseException] = []
    last_reply: list[Any] = []

    def callback(text: bytes) -> int | None:
        try:
            message = json.loads(text)
            if "method" not in message:
                outcome.update(message)
                return None
            reply = _encode(_reply(server, message["method"], message["arguments"]))
            last_reply[:] = [ctypes.create_string_buffer(reply)]
            return ctypes.addressof(last_reply[0])
        except BaseException as error:
            raised.append(error)
            return None

    _entry()(_encode({"command": command, **request}), _CALLBACK(callback))
    if raised:
        raise raised[0]
    if "error" in outcome:
        raise Error(outcome["error"])
    if "answer" not in outcome:
        raise KeyboardInterrupt  # It came before the callback's first line.
    return outcome["answer"]
