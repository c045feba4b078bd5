"""The `policy=` argument."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from . import _native

_Part = str | os.PathLike[str] | Mapping[str, Any]
#: A name such as "eager" or "h100", a policy file, a rule, or a list of those.
Policy = _Part | Sequence[_Part] | None


def policy_json(policy: Policy) -> Any:
    if isinstance(policy, (list, tuple)):
        return [policy_json(part) for part in policy]
    return os.fspath(policy) if isinstance(policy, os.PathLike) else policy


def gpu_policy(capability: Sequence[int] | None) -> str:
    """The name for a GPU with this compute capability of CUDA's; with None, for any GPU."""
    return str(_native.call("gpu_policy", capability=capability and list(capability)))
