"""The arguments and parameters of a function under `check`, as the named inputs of a case."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from . import _frameworks, _native, _trees
from ._calls import FLOATING
from ._frameworks import Framework, Tensor
from ._modules import Module, module_of, require_same_parameters
from ._records import Record
from ._trees import Key, Path

#: An op's inputs: the name of each, and whether it is a list.
Ports = Sequence[tuple[str, bool]]

_POSITIONAL, _KEYWORDS = Key(0), Key(1)
#: The largest sparse operand of which the reference gets a dense copy.
_MOST_DENSE_ELEMENTS = 2**24


@dataclass
class Input:
    """One tensor that the library holds. A complex one is real there, with a last axis of 2."""

    name: str
    given: Tensor
    record: Record
    #: The argument that holds it, by position or keyword. None for the function's own parameter.
    argument: int | str | None
    #: Its place in the pair of positional and keyword arguments. None for any module's parameter.
    path: Path | None
    #: The name of the flat list of tensors that it is in, if any.
    list_name: str | None = None

    @property
    def is_floating(self) -> bool:
        return self.record.dtype in FLOATING


class Bound(NamedTuple):
    """A function, ready to be called."""

    function: Callable[..., Any]
    positional: list[Any]
    keywords: dict[str, Any]
    #: By input, what it was given.
    tensors: list[Tensor]


def _parameter_names(function: Callable[..., Any], count: int) -> list[str]:
    # A module, and the class behind an autograd.Function's `apply`, name theirs in `forward`.
    owner = getattr(function, "__self__", None)
    forward = getattr(owner if isinstance(owner, type) else function, "forward", function)
    try:
        parameters = inspect.signature(forward).parameters.values()
    except (TypeError, ValueError):  # As for most of PyTorch's built-in functions.
        parameters = {}.values()
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    names = [parameter.name for parameter in parameters if parameter.kind in positional]
    names = names[1:] if names[:1] == ["ctx"] else names
    if len(names) >= count:
        return names
    return ["x"] if count == 1 else [f"x{position}" for position in range(count)]


class Arguments:
    """Takes the caller's arguments apart into tensors, and puts others together in their place."""

    def __init__(
        self,
        function: Callable[..., Any],
        reference: Callable[..., Any] | None,
        inputs: Any,
        kwargs: Mapping[str, Any],
        ports: Ports | None,
    ) -> None:
        self.function, self.reference, self._ports = function, reference, ports
        positional = list(inputs) if isinstance(inputs, (tuple, list)) else [inputs]
        self.given = positional, dict(kwargs)
        self.framework: Framework = _frameworks.of(self.given, function)
        self.inputs: list[Input] = []
        #: By path, the sparse operands: each one's name, the caller's, a copy and a dense copy.
        self.sparse: dict[Path, tuple[str, Tensor, Tensor, Tensor]] = {}
        #: With each module, which input each of its parameters is.
        self._modules: list[tuple[Module, dict[str, int]]] = []
        #: Each random generator among the arguments, with its state.
        self._generators = [
            (one, one.get_state())
            for one in _trees.leaves(self.given)
            if self.framework.is_generator(one)
        ]
        self._own = module_of(self.framework, function)
        self._of_reference = module_of(self.framework, reference)
        if self._own and self._of_reference:
            require_same_parameters(self._own, self._of_reference)
        modules = self._add_arguments()
        for name, argument, module in modules:
            self._modules.append((module, self._add_parameters(name, argument, module)))
        self._first_own = len(self.inputs)
        self._own_inputs = self._add_parameters("", None, self._own) if self._own else {}
        if ports is not None:
            self._sort_by_port([name for name, _ in ports])
        if not any(one.is_floating for one in self.inputs):
            raise TypeError("no input is a floating-point tensor")

    def _add(self, name: str, given: Tensor, *where: Any) -> None:
        framework = self.framework
        is_complex = framework.is_complex(given)
        if is_complex and self._ports is not None:
            raise TypeError(f"{name} is complex, but no op of the catalogue is; give reference=")
        if (elements := math.prod(given.shape)) > 1 << 20:
            _native.call("admit", name=name, elements=elements)
        try:
            record = Record(framework, framework.parts(given) if is_complex else given)
        except TypeError as error:
            raise TypeError(f"{name}: {error}") from None
        while any(name in (one.name, one.list_name) for one in self.inputs):
            name = f"kwargs.{name}" if where[1] else f"self.{name}"
        self.inputs.append(Input(name, given, record, *where))

    def _add_arguments(self) -> list[tuple[str, int | str, Module]]:
        """Returns the modules among them."""
        framework, ports = self.framework, self._ports
        positional, keywords = self.given
        if ports and len(ports) == 1 and ports[0][1] and all(map(framework.is_tensor, positional)):
            for n, tensor in enumerate(positional):
                self._add(f"{ports[0][0]}[{n}]", tensor, n, (_POSITIONAL, Key(n)), ports[0][0])
            return []
        names = _parameter_names(self.function, len(positional))
        if ports is not None:
            names = self._names_in_op([name for name, _ in ports])
        modules: list[tuple[str, Any, Module]] = []
        for name, argument, value, root in (
            *((names[n], n, one, (_POSITIONAL, Key(n))) for n, one in enumerate(positional)),
            *((key, key, one, (_KEYWORDS, Key(key, True))) for key, one in keywords.items()),
        ):
            is_list = self._is_flat_list(value)
            for n, (path, leaf) in enumerate(_trees.walk(value)):
                own = f"{name}[{n}]" if is_list else _trees.spelled(name, path)
                if framework.is_module(leaf) and (module := module_of(framework, leaf)):
                    modules.append((own, argument, module))
                elif framework.is_tensor(leaf) and framework.is_sparse(leaf):
                    copy = leaf.detach().clone()
                    fits = self.reference and math.prod(leaf.shape) <= _MOST_DENSE_ELEMENTS
                    self.sparse[root + path] = own, leaf, copy, copy.to_dense() if fits else copy
                elif self._is_input(leaf):
                    self._add(own, leaf, argument, root + path, name if is_list else None)
        return modules

    def _is_input(self, value: Any) -> bool:
        framework = self.framework
        if not framework.is_tensor(value) or framework.is_sparse(value):
            return False
        return not framework.is_key(value)

    def _is_flat_list(self, value: Any) -> bool:
        return isinstance(value, (list, tuple)) and bool(value) and all(map(self._is_input, value))

    def _names_in_op(self, ports: list[str]) -> list[str]:
        positional = self.given[0]
        if len(positional) > len(ports):
            raise TypeError(
                f"{len(positional)} inputs were given, but the op takes {', '.join(ports)}; "
                "its attributes go in attrs="
            )
        for port, value in zip(ports, positional, strict=False):
            if not (value is None or self._is_input(value) or self._is_flat_list(value)):
                raise TypeError(
                    f"{port}: with op=, each input must be a tensor, a list of tensors or None; "
                    "for anything else give reference="
                )
        return ports

    def _add_parameters(
        self, prefix: str, argument: int | str | None, module: Module
    ) -> dict[str, int]:
        found = {}
        # An op of the catalogue takes only those that are named as its other inputs are.
        free = {name for name, _ in self._ports or ()} - {one.name for one in self.inputs}
        known = {id(one.given): n for n, one in enumerate(self.inputs) if one.path is None}
        for key, tensor in module.parameters.items():
            name = f"{prefix}.{key}" if prefix else key
            if self._ports is not None and name not in free:
                continue
            # In JAX, one array in two places is still two parameters.
            if id(tensor) not in known or self.framework.name == "jax":
                known[id(tensor)] = len(self.inputs)
                self._add(name, tensor, argument, None)
            found[key] = known[id(tensor)]
        return found

    def _sort_by_port(self, ports: list[str]) -> None:
        def rank(one: Input) -> int:
            port = one.list_name or one.name
            return ports.index(port) if port in ports else len(ports)

        before = [id(one) for one in self.inputs]
        self.inputs.sort(key=rank)
        after = [id(one) for one in self.inputs]
        self._own_inputs = {key: after.index(before[n]) for key, n in self._own_inputs.items()}

    def parameters_for_plain_reference(self) -> list[int]:
        """The function's own, if the reference is no module and so is not handed them."""
        is_plain = self.reference is not None and self._of_reference is None
        return list(range(self._first_own, len(self.inputs))) if is_plain else []

    def leave_own_parameters(self) -> list[Input]:
        """Returns them, as they are inputs no longer."""
        left = self.inputs[self._first_own :]
        del self.inputs[self._first_own :]
        self._own_inputs = {}
        return left

    def select(self, selector: Any, option: str) -> list[int]:
        """The inputs that a name, a position or a tensor stands for, or that it holds."""

        def matches(name: str, given: Tensor, argument: Any) -> bool:
            if isinstance(selector, str):
                return name == selector or name.startswith((f"{selector}.", f"{selector}["))
            return given is selector or (isinstance(selector, int) and selector == argument)

        inputs = enumerate(self.inputs)
        found = [n for n, one in inputs if matches(one.name, one.given, one.argument)]
        for path, (name, given, *_) in self.sparse.items():
            if not found and matches(name, given, path[1].value):
                raise TypeError(
                    f"{option}: {name} is sparse, and only passes through; make its values an "
                    "input, and build it from them inside the function"
                )
        if not found and not isinstance(selector, str):
            raise ValueError(f"{option}: {selector!r} is not a tensor among the inputs")
        # One tensor may be given twice, and then stands for the first.
        return found[:1] if self.framework.is_tensor(selector) else found

    def records(self) -> list[dict[str, Any]]:
        """For the library. They point into this object."""
        groups = itertools.groupby(
            self.inputs, lambda one: (one.list_name, one.list_name or one.name)
        )
        return [
            {"name": name, "is_list": bool(listed), "tensors": [one.record.json() for one in group]}
            for (listed, name), group in groups
        ]

    def bind(
        self, tensors: Sequence[Tensor], of_reference: bool, writable: Collection[int], dense: bool
    ) -> Bound:
        """The function or its reference, with these tensors of the library's for the caller's."""
        framework = self.framework
        own, dtypes = [], {}
        for n, (tensor, one) in enumerate(zip(tensors, self.inputs, strict=False)):
            if n in writable:
                tensor = framework.copy(tensor) if of_reference else framework.writable(tensor)
            if not one.is_floating:
                tensor = framework.cast(tensor, one.given.dtype)
            elif framework.is_complex(one.given):
                tensor = framework.from_parts(tensor, one.given)
            dtypes[one.given.dtype] = tensor.dtype
            own.append(tensor)

        def copy(buffer: Tensor) -> Tensor:
            """A run in a wider dtype widens the buffers with the inputs."""
            return framework.cast(framework.copy(buffer), dtypes.get(buffer.dtype, buffer.dtype))

        self.restore()
        for module, inputs in self._modules:
            module.bind({key: own[n] for key, n in inputs.items()}, copy)
        parameters = {key: own[n] for key, n in self._own_inputs.items()}
        # A plain reference may read the parameters from the function's module.
        function = self._own.bind(parameters, copy) if self._own else self.function
        if of_reference and (module_too := self._of_reference):
            for key, buffer in self._own.state.items() if self._own else ():
                if key in module_too.state and module_too.state[key].shape == buffer.shape:
                    parameters[key] = buffer
            function = module_too.bind(parameters, copy)
        elif of_reference:
            function = self.reference
        others = {one.path: own[n] for n, one in enumerate(self.inputs) if one.path}
        others |= {path: copies[-1 if dense else -2] for path, copies in self.sparse.items()}
        positional, keywords = _trees.replaced(self.given, others)
        return Bound(function, positional, keywords, own)

    def final_value(self, bound: Bound, position: int) -> Tensor:
        """Of an input, after the call: what its container holds by then."""
        path = self.inputs[position].path
        held = dict(_trees.walk((bound.positional, bound.keywords)))
        value = held.get(path) if path else None
        return value if self.framework.is_tensor(value) else bound.tensors[position]

    def restore(self) -> None:
        """Puts every module and generator back as it was found."""
        for generator, state in self._generators:
            generator.set_state(state)
        for module in (self._of_reference, self._own, *(one for one, _ in self._modules)):
            if module:
                module.restore()

    @contextlib.contextmanager
    def lent(self) -> Iterator[None]:
        """One check's turn with the framework and the modules."""
        with _frameworks.borrowed(self.framework):
            try:
                yield
            finally:
                self.restore()
