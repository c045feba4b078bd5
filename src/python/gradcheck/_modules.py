"""Modules, called with other tensors in place of their parameters."""

from __future__ import annotations

import collections
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

from . import _trees
from ._frameworks import Framework, Tensor

_CONTAINERS = (list, set, dict, collections.OrderedDict)


class Module(ABC):
    def __init__(self) -> None:
        #: By path. One that is tied has several.
        self.parameters: dict[str, Tensor] = {}
        #: The buffers that a checkpoint would hold.
        self.state: dict[str, Tensor] = {}

    @abstractmethod
    def bind(self, tensors: Mapping[str, Tensor], copy: Callable[[Tensor], Tensor]) -> Any:
        """What to call, with these parameters and buffers. `copy` makes each buffer's copy."""

    def restore(self) -> None:  # noqa: B027
        """Does nothing for a module that is never changed."""


class _Pytree(Module):
    """As those of Equinox and Flax NNX are."""

    def __init__(self, framework: Framework, tree: Any) -> None:
        super().__init__()
        self._tree = tree
        self._paths: dict[str, _trees.Path] = {}
        for path, leaf in _trees.walk(tree):
            if framework.is_tensor(leaf) and not framework.is_key(leaf):
                name = _trees.spelled("", path)
                self._paths[name], self.parameters[name] = path, leaf

    def bind(self, tensors: Mapping[str, Tensor], copy: Callable[[Tensor], Tensor]) -> Any:
        return _trees.replaced(self._tree, {self._paths[key]: one for key, one in tensors.items()})


class _Stateful(Module):
    """PyTorch's or Paddle's. Hooks, patched methods and compiled code all refer to the module
    itself, so a copy of it would not do: it gets copies of its attributes instead. They stay until
    the next call, since a checkpointed backward reads them again.
    """

    def __init__(self, framework: Framework, module: Any, called: Any) -> None:
        super().__init__()
        self._framework = framework
        self._called = called
        self._attributes: list[tuple[Any, dict[str, Any]]] = []
        #: Each tensor's path, its owner, the owner's table, its key there, and itself.
        self._slots: list[tuple[str, Any, str, str, Tensor]] = []
        self._is_bound = False
        self._add(module, "")

    def _add(self, module: Any, prefix: str) -> None:
        self._attributes.append((module, dict(vars(module))))
        children, passing = self._framework.module_parts(module)
        for table in ("_parameters", "_buffers"):
            for key, tensor in getattr(module, table).items():
                if tensor is not None:
                    self._slots.append((prefix + key, module, table, key, tensor))
                    if table == "_parameters":
                        self.parameters[prefix + key] = tensor
                    elif key not in passing:
                        self.state[prefix + key] = tensor
        for key, child in children.items():
            if child is not None:  # torch.compile keeps the module that it wraps as _orig_mod.
                self._add(child, prefix if key == "_orig_mod" else f"{prefix}{key}.")

    def bind(self, tensors: Mapping[str, Tensor], copy: Callable[[Tensor], Tensor]) -> Any:
        framework = self._framework
        self.restore()
        self._is_bound = True
        for module, attributes in self._attributes:
            for key, value in attributes.items():
                if type(value) in _CONTAINERS:
                    vars(module)[key] = value.copy()
                elif framework.is_tensor(value) and not framework.is_trained(value):
                    vars(module)[key] = copy(value)
        for name, module, table, key, own in self._slots:
            tensor = tensors.get(name, own)
            getattr(module, table)[key] = tensor if table == "_parameters" else copy(tensor)
        return self._called

    def restore(self) -> None:
        if not self._is_bound:
            return
        for module, attributes in self._attributes:
            vars(module).clear()
            vars(module).update(attributes)
        for _, module, table, key, own in self._slots:  # A scripted module's tables are in C++.
            getattr(module, table)[key] = own
        self._is_bound = False


def module_of(framework: Framework, value: Any) -> Module | None:
    """Of a module, or of one of its methods."""
    for owner in (value, getattr(value, "__self__", None)):
        if framework.is_module(owner):
            return _Stateful(framework, owner, value)
    if framework.name == "jax" and callable(value) and _trees.is_jax_pytree(value):
        return _Pytree(framework, value)
    return None


def require_same_parameters(kernel: Module, reference: Module) -> None:
    ours, theirs = kernel.parameters, reference.parameters
    faults = [
        f"only the {side} has {', '.join(names)}"
        for side, has, lacks in (("function", ours, theirs), ("reference", theirs, ours))
        if (names := [name for name in has if name not in lacks])
    ]
    faults += [
        f"{name} has shape {list(one.shape)}, but {list(theirs[name].shape)} in the reference"
        for name, one in ours.items()
        if name in theirs and list(one.shape) != list(theirs[name].shape)
    ]
    if faults:
        raise TypeError(
            f"the reference gets the function's parameters by name, but {'; '.join(faults)}. "
            "Rename them, or give a reference function that reads them from the module under test"
        )
