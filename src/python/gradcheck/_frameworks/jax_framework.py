"""JAX's arrays and transformations."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.experimental
import jax.extend.core
import jax.numpy as jnp
import numpy as np

from .._calls import FRAMEWORK_NAMES, Buffer, Call, Layout, contiguous_strides
from .._native import Unsupported
from .._policy import gpu_policy
from .._reference.trace import Trace
from . import Autograd, Derivatives, Framework, Function, Tensor, numpy_buffers, summary

_STAND_INS = {"bf16": jnp.bfloat16, "e4m3": jnp.float8_e4m3fn, "e5m2": jnp.float8_e5m2}

#: What each pass is run through, such as `jax.jit`.
Transform = Callable[[Callable[..., Any]], Callable[..., Any]]


def in_64_bits() -> Any:
    return (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64()


def _constants(closed: Any) -> Iterator[Any]:
    """Of a jaxpr and of those inside it."""
    yield from getattr(closed, "consts", ())
    for equation in getattr(closed, "jaxpr", closed).eqns:
        yield from (one.val for one in equation.invars if isinstance(one, jax.extend.core.Literal))
        for inner in jax.tree.leaves(equation.params):
            if isinstance(inner, (jax.extend.core.Jaxpr, jax.extend.core.ClosedJaxpr)):
                yield from _constants(inner)


class JaxAutograd(Autograd):
    """Each pass is a pure function of the inputs, so the later ones run the forward again."""

    def __init__(self, function: Function, call: Call, transform: Transform) -> None:
        super().__init__(function, call)
        self._passes = [transform(one) for one in (function, self._grads, self._second)]

    def _grads(self, inputs: Sequence[Tensor], upstream: Sequence[Tensor]) -> list[Tensor]:
        def weighted(leaves: Sequence[Tensor]) -> list[Tensor]:
            outputs = self.function(self._with(inputs, leaves))
            return [
                outputs[i].astype(weight.dtype)
                for i, weight in zip(self.weighted, upstream, strict=False)
            ]

        pull_back = jax.vjp(weighted, [inputs[i] for i in self.wrt])[1]
        return list(pull_back(list(upstream))[0])

    def _second(
        self, inputs: Sequence[Tensor], upstream: Sequence[Tensor], directions: Sequence[Tensor]
    ) -> Any:
        def grads(leaves: Sequence[Tensor], weights: Sequence[Tensor]) -> list[Tensor]:
            return self._grads(self._with(inputs, leaves), weights)

        return jax.vjp(grads, [inputs[i] for i in self.wrt], list(upstream))[1](list(directions))

    def _with(self, inputs: Sequence[Tensor], leaves: Sequence[Tensor]) -> list[Tensor]:
        replaced = dict(zip(self.wrt, leaves, strict=False))
        return [replaced.get(i, tensor) for i, tensor in enumerate(inputs)]

    def forward(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        self._inputs = list(inputs)
        return list(self._passes[0](self._inputs))

    def forward_of_backward(self) -> Sequence[Tensor]:
        """The forward rule of a `custom_vjp` or `custom_jvp` runs in place of the function."""
        inputs = self._inputs
        leaves = [inputs[i] for i in self.wrt]
        return list(jax.vjp(lambda own: self.function(self._with(inputs, own)), leaves)[0])

    def backward(self, upstream: Sequence[Tensor]) -> Derivatives:
        return list(self._passes[1](self._inputs, upstream))

    def double_backward(
        self, upstream: Sequence[Tensor], directions: Sequence[Tensor]
    ) -> tuple[Derivatives, Derivatives]:
        try:
            grads2, jvps = self._passes[2](self._inputs, upstream, directions)
        except (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError) as error:
            raise Unsupported(f"its backward cannot be differentiated: {summary(error)}") from error
        return grads2, jvps


class Jax(Framework):
    name = "jax"
    version = f"JAX {jax.__version__}"
    refusals = (
        "not implemented",
        "UNIMPLEMENTED",
        "do not support JVP",
        "cannot be differentiated",
        "can't apply forward-mode autodiff",
        "Linearization failed",
    )

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, jax.Array)

    def layout_of(self, tensor: Tensor) -> Layout:
        return Layout(contiguous_strides(tensor.shape))

    def place_of(self, tensor: Tensor) -> Any:
        return tensor.sharding if len(tensor.devices()) > 1 else next(iter(tensor.devices()))

    def place(self, wanted: Any) -> Any:
        return jax.devices(wanted)[0] if wanted is None or isinstance(wanted, str) else wanted

    def policy_of(self, place: Any) -> str | None:
        device = next(iter(getattr(place, "device_set", [place])))
        if device.platform != "gpu":
            return None
        # AMD's is a name, such as gfx942.
        numbers = re.fullmatch(r"(\d+)\.(\d+)", str(getattr(device, "compute_capability", "")))
        return gpu_policy([int(one) for one in numbers.groups()] if numbers else None)

    def load(self, buffer: Buffer, place: Any, layout: Layout) -> Tensor:
        return jax.device_put(numpy_buffers.view(buffer, _STAND_INS).copy(), place)

    def store(self, tensor: Tensor, buffer: Buffer) -> None:
        with np.errstate(all="ignore"):
            numpy_buffers.view(buffer, _STAND_INS)[...] = np.asarray(tensor)

    def native_dtype(self, dtype: str) -> Any:
        return jnp.dtype(FRAMEWORK_NAMES[dtype])

    def cast(self, tensor: Tensor, native_dtype: Any) -> Tensor:
        return tensor.astype(native_dtype)

    def copy(self, tensor: Tensor) -> Tensor:
        return jnp.copy(tensor)

    def stack(self, tensors: Sequence[Tensor], axis: int = -1) -> Tensor:
        return jnp.stack(list(tensors), axis)

    def detached(self, tensor: Tensor) -> Tensor:
        return tensor

    def filled(self, like: Tensor, value: float) -> Tensor:
        return jnp.full_like(like, value)

    def pull_back(
        self, function: Function, inputs: Sequence[Tensor], upstream: Sequence[Tensor]
    ) -> list[Tensor]:
        outputs, backward = jax.vjp(function, list(inputs))
        return list(
            backward([w.astype(y.dtype) for y, w in zip(outputs, upstream, strict=True)])[0]
        )

    def push_forward(
        self, function: Function, inputs: Sequence[Tensor], directions: Sequence[Tensor]
    ) -> tuple[list[Tensor], Derivatives]:
        outputs, tangents = jax.jvp(function, (list(inputs),), (list(directions),))
        return outputs, tangents

    def batched(
        self, function: Function, inputs: Sequence[Tensor], axes: Sequence[int | None]
    ) -> list[Tensor]:
        return list(jax.vmap(function, (list(axes),))(list(inputs)))

    def widest_integers(self, tensor: Tensor) -> Tensor:
        return tensor if tensor.dtype.itemsize > 2 else tensor.astype(jnp.int32)

    def parts(self, tensor: Tensor) -> Tensor:
        return self.stack([tensor.real, tensor.imag])

    def from_parts(self, parts: Tensor, like: Tensor) -> Tensor:
        real, imaginary = jnp.moveaxis(parts, -1, 0)
        return jax.lax.complex(real, imaginary)

    def upstream_parts(self, upstream: Tensor) -> Tensor:
        """JAX's cotangents are the conjugates of the other frameworks'."""
        return self.parts(upstream.conj())

    def is_key(self, tensor: Tensor) -> bool:
        return bool(jax.dtypes.issubdtype(tensor.dtype, jax.dtypes.prng_key))

    def trained_leaves(self, outputs: Sequence[Tensor]) -> list[Tensor]:
        return []  # Nothing tells a weight from any other constant.

    def uses(
        self, function: Function, inputs: Sequence[Tensor], others: Sequence[Tensor]
    ) -> list[bool]:
        try:
            constants = list(_constants(jax.make_jaxpr(function)(list(inputs))))
        except jax.errors.JAXTypeError:  # It needs the values of its inputs, so it reads those.
            constants = []
        arrays = [one for one in constants if not (self.is_tensor(one) and self.is_key(one))]
        # A trace may hold a copy. But any function may have a literal 0 or 1.
        return [
            any(one is other or np.array_equal(one, other) for one in arrays)
            and not (other.shape == () and other in (0, 1))
            for other in others
        ]

    @contextlib.contextmanager
    def working_on(self, call: Call) -> Iterator[None]:
        with in_64_bits() if "fp64" in call.dtypes else contextlib.nullcontext():
            yield

    def autograd(self, function: Function, call: Call, mode: str = "") -> Autograd:
        if mode:
            # The built-in device. On a GPU, JAX would use TF32 unasked.
            precision = "tensorfloat32" if call.operand_bits > 0 else "highest"
            jax.config.update("jax_default_matmul_precision", precision)
        return JaxAutograd(function, call, jax.jit if mode == "jit" else lambda same: same)

    def record(self, function: Function, call: Call, given: Sequence[Sequence[Tensor]]) -> Trace:
        from .._reference import jax_recorder

        return jax_recorder.record(function, call, given)


FRAMEWORK = Jax()
