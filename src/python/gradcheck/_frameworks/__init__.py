"""What the package needs of a framework. Each is imported only when its tensors appear."""

from __future__ import annotations

import contextlib
import functools
import importlib
import random
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

from .._calls import FRAMEWORK_NAMES, Buffer, Call, Layout
from .._reference.trace import Trace
from .._trees import leaves as leaves

Tensor: TypeAlias = Any
#: From all of a call's inputs to its outputs.
Function: TypeAlias = Callable[[Sequence[Tensor]], list[Tensor]]
#: None stands for zeros.
Derivatives: TypeAlias = Sequence[Tensor | None]

_NAMES = ("torch", "jax", "paddle")
#: Reentrant, since a function under test may itself run a check.
_TURN = threading.RLock()


class Autograd(ABC):
    """One function's three passes. Derivatives cover the differentiated operands only."""

    def __init__(self, function: Function, call: Call) -> None:
        self.function = function
        self.call = call
        #: Whether the backward must leave the graph fit for another.
        self.keeps_graph = True
        self.wrt = [i for i, operand in enumerate(call.inputs) if operand.differentiated]
        self.weighted = [i for i, operand in enumerate(call.outputs) if operand.differentiated]

    @abstractmethod
    def forward(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]: ...

    def forward_of_backward(self) -> Sequence[Tensor] | None:
        """The outputs as a backward computes them, if it does not use those of `forward`."""
        return None

    @abstractmethod
    def backward(self, upstream: Sequence[Tensor]) -> Derivatives: ...

    @abstractmethod
    def double_backward(
        self, upstream: Sequence[Tensor], directions: Sequence[Tensor]
    ) -> tuple[Derivatives, Derivatives]:
        """The derivatives of <directions, grads> by the inputs, and by `upstream`."""


class Framework(ABC):
    name: ClassVar[str]
    version: str
    #: Its tensors can have strides, and can be written to.
    strided: ClassVar[bool] = False
    mutable: ClassVar[bool] = False
    #: Words of the errors by which it says that it has no such kernel or derivative.
    refusals: ClassVar[tuple[str, ...]]
    #: Beside "rev". It has `push_forward` and `batched` only if it lists their modes.
    modes: ClassVar[tuple[str, ...]] = ("fwd", "fwd_over_rev", "vmap", "gradient")

    @abstractmethod
    def is_tensor(self, value: Any) -> bool: ...

    @abstractmethod
    def layout_of(self, tensor: Tensor) -> Layout: ...

    @abstractmethod
    def place_of(self, tensor: Tensor) -> Any: ...

    @abstractmethod
    def place(self, wanted: Any) -> Any:
        """The place that the user named; for None, a GPU if there is one."""

    @abstractmethod
    def policy_of(self, place: Any) -> str | None:
        """The name of the policy for the GPU that the place is on, if it is on one."""

    @abstractmethod
    def load(self, buffer: Buffer, place: Any, layout: Layout) -> Tensor:
        """A copy of the buffer, laid out like that if the framework and the values allow it."""

    @abstractmethod
    def store(self, tensor: Tensor, buffer: Buffer) -> None:
        """Copies into the buffer, rounding to its dtype."""

    @abstractmethod
    def native_dtype(self, dtype: str) -> Any:
        """The framework's own object for a floating dtype."""

    @abstractmethod
    def cast(self, tensor: Tensor, native_dtype: Any) -> Tensor: ...

    @abstractmethod
    def working_on(self, call: Call) -> contextlib.AbstractContextManager[Any]:
        """Whatever settings a pass needs, restored afterwards."""

    @abstractmethod
    def autograd(self, function: Function, call: Call, mode: str = "") -> Autograd: ...

    @abstractmethod
    def record(self, function: Function, call: Call, given: Sequence[Sequence[Tensor]]) -> Trace:
        """Of a plain function's passes, given the inputs, upstream gradients and directions."""

    @abstractmethod
    def copy(self, tensor: Tensor) -> Tensor:
        """One that autograd follows."""

    @abstractmethod
    def stack(self, tensors: Sequence[Tensor], axis: int = -1) -> Tensor: ...

    @abstractmethod
    def detached(self, tensor: Tensor) -> Tensor: ...

    @abstractmethod
    def filled(self, like: Tensor, value: float) -> Tensor: ...

    @abstractmethod
    def pull_back(
        self, function: Function, inputs: Sequence[Tensor], upstream: Sequence[Tensor]
    ) -> list[Tensor]:
        """The gradients, which can be transformed in their turn."""

    def push_forward(
        self, function: Function, inputs: Sequence[Tensor], directions: Sequence[Tensor]
    ) -> tuple[list[Tensor], Derivatives]:
        """The outputs and their tangents, by forward mode."""
        raise NotImplementedError

    def batched(
        self, function: Function, inputs: Sequence[Tensor], axes: Sequence[int | None]
    ) -> list[Tensor]:
        """Over these axes of the inputs, with the batch first. Every entry draws the same."""
        raise NotImplementedError

    @abstractmethod
    def widest_integers(self, tensor: Tensor) -> Tensor:
        """In an integer dtype that holds 2^16 and has division."""

    @abstractmethod
    def parts(self, tensor: Tensor) -> Tensor:
        """A complex tensor as a real one with a last axis of 2, which autograd follows."""

    @abstractmethod
    def from_parts(self, parts: Tensor, like: Tensor) -> Tensor:
        """The reverse. `like` is the caller's own."""

    @abstractmethod
    def trained_leaves(self, outputs: Sequence[Tensor]) -> list[Tensor] | None:
        """The tensors that a backward from these would give a gradient; None if it cannot tell."""

    @abstractmethod
    def uses(
        self, function: Function, inputs: Sequence[Tensor], others: Sequence[Tensor]
    ) -> list[bool]:
        """For each of `others`, whether the function reads it when it is called with `inputs`."""

    def upstream_parts(self, upstream: Tensor) -> Tensor:
        """The upstream gradient of an output's parts, given that of the complex output."""
        return self.parts(upstream)

    def writable(self, tensor: Tensor) -> Tensor:
        """What autograd lets a function overwrite, as it does not a leaf."""
        return self.copy(tensor)

    def is_complex(self, tensor: Tensor) -> bool:
        return "complex" in str(tensor.dtype).lower()

    def is_sparse(self, tensor: Tensor) -> bool:
        return False

    def is_key(self, tensor: Tensor) -> bool:
        """Whether it is the key of a random generator."""
        return False

    def is_generator(self, value: Any) -> bool:
        """Whether it is a random generator with `get_state` and `set_state`."""
        return False

    def is_trained(self, tensor: Tensor) -> bool:
        """Whether it asks for a gradient."""
        return True

    def is_module(self, value: Any) -> bool:
        """Whether it is a module that keeps `_parameters` and `_buffers`."""
        return False

    def module_parts(self, module: Any) -> tuple[Mapping[str, Any], Collection[str]]:
        """Its children, and the names of its buffers that no checkpoint holds."""
        return {}, ()

    def autocast_dtype(self) -> str | None:
        """That of an autocast that is active in this thread."""
        return None

    def random_state(self) -> Any:
        return None

    def restore_random(self, state: Any) -> None:  # noqa: B027
        """Does nothing for a framework with no global state."""

    def seed_random(self, seed: int) -> None:  # noqa: B027
        """Does nothing for a framework with no global state."""

    def dtype_of(self, tensor: Tensor) -> str:
        return dtype_named(tensor.dtype)

    def refuses(self, error: Exception) -> bool:
        text = str(error)
        return isinstance(error, NotImplementedError) or any(one in text for one in self.refusals)


def dtype_named(dtype: Any) -> str:
    """This package's name for a framework's dtype."""
    name = str(dtype).rpartition(".")[2].lower()
    name = next((own for own, theirs in FRAMEWORK_NAMES.items() if theirs == name), name)
    if name not in FRAMEWORK_NAMES and not name.startswith(("int", "uint", "bool")):
        raise TypeError(
            f"{name} tensors cannot be checked; use one of {', '.join(FRAMEWORK_NAMES)}"
        )
    return name


@functools.cache
def load(name: str) -> Framework:
    framework: Framework = importlib.import_module(f"{__name__}.{name}_framework").FRAMEWORK
    return framework


def of(values: Any, function: Any = None) -> Framework:
    """The framework of the tensors and modules among the values, and of a function that is one."""
    held = [*leaves(values), function]
    found = [
        framework
        for framework in (load(name) for name in _NAMES if name in sys.modules)
        if any(framework.is_tensor(one) or framework.is_module(one) for one in held)
    ]
    if len(found) != 1:
        kinds = ", ".join(sorted({type(value).__name__ for value in leaves(values)})) or "nothing"
        raise TypeError(
            f"the inputs must be tensors of one of PyTorch, JAX and Paddle, not {kinds}"
        )
    return found[0]


def summary(error: Exception) -> str:
    """The first line of an error's message."""
    return next((line.strip() for line in str(error).splitlines() if line.strip()), "")[:300]


def random_state(framework: Framework) -> tuple[Any, Any, Any]:
    """Python's, NumPy's and the framework's."""
    numpy = sys.modules.get("numpy")
    return random.getstate(), numpy and numpy.random.get_state(), framework.random_state()


def restore_random(framework: Framework, state: tuple[Any, Any, Any]) -> None:
    random.setstate(state[0])
    if state[1] is not None:
        sys.modules["numpy"].random.set_state(state[1])
    framework.restore_random(state[2])


@contextlib.contextmanager
def borrowed(framework: Framework) -> Iterator[None]:
    """One check's turn with the framework, after which the random state is as it was.

    That state and settings such as the attention back end belong to the whole process. Checks that
    overlapped would disturb each other, and restore each other's values.
    """
    with _TURN:
        state = random_state(framework)
        try:
            yield
        finally:
            restore_random(framework, state)


def seed_random(framework: Framework, seed: int) -> None:
    random.seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed)
    framework.seed_random(seed)
