"""Nested containers: what they hold, and copies that hold something else."""

from __future__ import annotations

import copy
import dataclasses
import sys
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from typing import Any, NamedTuple, TypeAlias


class Key(NamedTuple):
    """One step into a container."""

    value: Any
    #: The step has no position that could stand for it, as in a dict but not a named tuple.
    unordered: bool = False


Path: TypeAlias = tuple[Key, ...]


class _Node(NamedTuple):
    keys: Sequence[Key]
    children: Sequence[Any]
    rebuild: Callable[[list[Any]], Any]


def _positions(count: int) -> list[Key]:
    return [Key(position) for position in range(count)]


def _sequence(value: Any) -> _Node:
    kind = type(value)
    if hasattr(value, "_fields"):
        return _Node([*map(Key, value._fields)], value, kind._make)
    # PyTorch's own results, such as that of `max`, have only these.
    fields = getattr(value, "__match_args__", ())
    keys = [*map(Key, fields)] if len(fields) == len(value) else _positions(len(value))
    return _Node(keys, value, kind)


def _mapping(value: Any) -> _Node:
    def rebuild(children: list[Any]) -> Any:
        pairs = dict(zip(value, children, strict=True))
        if not isinstance(value, MutableMapping):
            return type(value)(pairs)
        copied = copy.copy(value)
        for key, child in pairs.items():
            copied[key] = child
        return copied

    return _Node([Key(key, True) for key in value], list(value.values()), rebuild)


def _dataclass(value: Any) -> _Node:
    names = [field.name for field in dataclasses.fields(value) if hasattr(value, field.name)]

    def rebuild(children: list[Any]) -> Any:
        copied = copy.copy(value)
        for name, child in zip(names, children, strict=True):
            object.__setattr__(copied, name, child)  # It may be frozen.
        return copied

    return _Node([Key(one, True) for one in names], [getattr(value, one) for one in names], rebuild)


def _key(entry: Any, position: int) -> Key:
    """Of an entry of a key path of JAX's or PyTorch's."""
    name = getattr(entry, "name", getattr(entry, "key", None))
    return Key(name, True) if isinstance(name, str) else Key(position)


def is_jax_pytree(value: Any) -> bool:
    trees = sys.modules.get("jax.tree_util")
    return trees is not None and not trees.all_leaves([value])


def _registered(value: Any) -> _Node | None:
    if is_jax_pytree(value):
        pairs, structure = sys.modules["jax.tree_util"].tree_flatten_with_path(
            value, lambda one: one is not value
        )
        keys = [_key(path[0], n) for n, (path, _) in enumerate(pairs)]
        return _Node(keys, [child for _, child in pairs], structure.unflatten)
    registry = getattr(sys.modules.get("torch.utils._pytree"), "SUPPORTED_NODES", {})
    if (entry := registry.get(type(value))) is None or dataclasses.is_dataclass(value):
        return None
    children, context = entry.flatten_fn(value)
    keys = _positions(len(children))
    if entry.flatten_with_keys_fn:
        keys = [_key(key, n) for n, (key, _) in enumerate(entry.flatten_with_keys_fn(value)[0])]
    return _Node(keys, children, lambda others: entry.unflatten_fn(others, context))


def _node(value: Any) -> _Node | None:
    if isinstance(value, (list, tuple)):
        return _sequence(value)
    if isinstance(value, Mapping):
        return _mapping(value)
    if node := _registered(value):
        return node
    is_instance = dataclasses.is_dataclass(value) and not isinstance(value, type)
    # A module may be a dataclass too, and keeps its parameters elsewhere.
    return _dataclass(value) if is_instance and not hasattr(value, "_parameters") else None


def walk(value: Any, path: Path = (), inside: tuple[int, ...] = ()) -> Iterator[tuple[Path, Any]]:
    """Each leaf but None, with the way to it."""
    if value is None:
        return
    if (node := _node(value)) is None:
        yield path, value
    elif id(value) not in inside:
        for key, child in zip(node.keys, node.children, strict=True):
            yield from walk(child, (*path, key), (*inside, id(value)))


def leaves(value: Any) -> list[Any]:
    return [leaf for _, leaf in walk(value)]


def replaced(value: Any, others: Mapping[Path, Any]) -> Any:
    """With other leaves at these paths. Only the containers on the way to them are copied."""
    if () in others:
        return others[()]
    if not others or (node := _node(value)) is None:
        return value
    below: dict[Key, dict[Path, Any]] = {}
    for path, other in others.items():
        below.setdefault(path[0], {})[path[1:]] = other
    pairs = zip(node.keys, node.children, strict=True)
    return node.rebuild([replaced(child, below.get(key, {})) for key, child in pairs])


def spelled(root: str, path: Path) -> str:
    """As in `params.layers[0].w`."""
    steps = (f".{key.value}" if isinstance(key.value, str) else f"[{key.value}]" for key in path)
    return (root + "".join(steps)).removeprefix(".")
