"""Mends Triton 3.6's interpreter, so that kernels compute on a CPU what they would on a GPU.

It still differs from a GPU in being more accurate: `tl.dot` has no TF32, library functions are not
approximate, and `tl.sum` of 16-bit numbers rounds only once.
"""

import ast
import functools
import os

os.environ["TRITON_INTERPRET"] = "1"

import numpy as np  # noqa: E402
import triton.language as tl  # noqa: E402
from triton.language.extra import libdevice  # noqa: E402
from triton.runtime import interpreter  # noqa: E402
from triton.runtime.autotuner import Autotuner  # noqa: E402
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle  # noqa: E402


def replaces(owner, name):
    """Puts a function in the place of `owner.name`, which it gets as its first argument."""

    def replace(function):
        original = getattr(owner, name)
        setattr(owner, name, lambda *args, **kwargs: function(original, *args, **kwargs))

    return replace


def is_bf16(handle):
    return isinstance(handle, TensorHandle) and handle.dtype.scalar == tl.bfloat16


def widened(handle):
    """A bf16 handle, which holds bits in a uint16, as fp32. Anything else stays as it is."""
    if not is_bf16(handle):
        return handle
    return TensorHandle((handle.data.astype(np.uint32) << 16).view(np.float32), tl.float32)


def rounded_to_bf16(values):
    """To nearest, with ties to even."""
    values = np.array(values, np.float32, ndmin=1)
    bits = values.view(np.uint32)
    nearest = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return TensorHandle(np.where(np.isnan(values), 0x7FC0, nearest).astype(np.uint16), tl.bfloat16)


def mend_bf16_arithmetic():
    """The interpreter truncates to bf16, and computes on its bits as if they were integers."""

    def through_fp32(original, builder, *operands):
        result = original(builder, *map(widened, operands))
        if result.data.dtype == bool or not any(map(is_bf16, operands)):
            return result
        return rounded_to_bf16(result.data)

    for name in ("binary_op", "ternary_op", "unary_op", "create_fma"):
        replaces(InterpreterBuilder, name)(through_fp32)

    @replaces(InterpreterBuilder, "cast_impl")
    def cast(original, builder, source, target):
        if target.scalar == tl.bfloat16:
            return rounded_to_bf16(widened(source).data)
        return original(builder, widened(source), target)

    @replaces(InterpreterBuilder, "create_fp_to_fp")
    def convert(original, builder, source, target, rounding):
        if target.scalar == tl.bfloat16 and rounding != interpreter._ir.ROUNDING_MODE.RTZ:
            return rounded_to_bf16(source.data)
        return original(builder, source, target, rounding)

    @replaces(InterpreterBuilder, "create_dot")
    def dot(original, builder, a, b, *rest):
        return original(builder, widened(a), widened(b), *rest)

    @replaces(InterpreterBuilder, "create_atomic_rmw")
    def atomic(original, builder, operation, pointers, values, mask, *rest):
        if not is_bf16(values):
            return original(builder, operation, pointers, values, mask, *rest)
        # Triton has no other atomic operation for bf16. Programs run one at a time.
        assert operation == interpreter._ir.ATOMIC_OP.FADD
        addresses = pointers.data[mask.data]
        assert len(np.unique(addresses)) == len(addresses), "two lanes add to one address"
        old = builder.create_masked_load(pointers, mask, None, None, None, False)
        builder.create_masked_store(pointers, builder.create_fadd(old, values), mask, None, None)
        return old

    InterpreterBuilder.get_bf16 = lambda builder, value: rounded_to_bf16(value)


def mend_comparisons():
    """A comparison keeps its operands' type, so broadcasting one gives floats and not booleans."""

    @replaces(InterpreterBuilder, "binary_op")
    def binary(original, *args):
        result = original(*args)
        return TensorHandle(result.data, tl.int1) if result.data.dtype == bool else result


def mend_16_bit_reductions():
    """Besides the fault in bf16, NumPy adds fp16 rows one by one, where a GPU uses a tree."""

    def through_fp32(original, operation, operands):
        dtype = operands[0].dtype
        if len(operands) > 1 or dtype not in (tl.float16, tl.bfloat16):
            return original(operation, operands)
        results = original(operation, (operands[0].to(tl.float32),))
        return results[0].to(dtype) if isinstance(results, list) else results.to(dtype)

    replaces(interpreter.ReduceOps, "apply_impl")(through_fp32)
    replaces(interpreter.ScanOps, "apply_impl")(through_fp32)


def supply_libdevice():
    """Its functions have no interpreted form. These are computed in fp64, and rounded."""

    def apply(function, x):
        data = x.handle.data
        values = function(data.astype(np.float64)).astype(data.dtype)
        return tl.tensor(TensorHandle(values, x.handle.dtype), x.type)

    libdevice.tanh = functools.partial(apply, np.tanh)
    libdevice.rsqrt = functools.partial(apply, lambda x: 1 / np.sqrt(x))


def mend_scalars():
    """Compiled, float arguments and loop counters are tensors, with methods such as `to`."""

    @replaces(interpreter, "_implicit_cvt")
    def argument(original, value):
        if type(value) is float:
            return tl.tensor(interpreter.interpreter_builder.get_fp32(value), tl.float32)
        return original(value)

    def visit_loop(transformer, loop):
        transformer.generic_visit(loop)
        # The interpreter makes a tensor of whatever is assigned, so `i = i` does it for a counter.
        if ast.unparse(loop.iter).startswith(("range(", "tl.range(")):
            assignment = ast.parse(f"{loop.target.id} = {loop.target.id}").body[0]
            for node in ast.walk(assignment):
                ast.copy_location(node, loop.target)
            loop.body.insert(0, transformer.visit(assignment))
        return loop

    interpreter.ASTTransformer.visit_For = visit_loop

    @replaces(interpreter, "_patch_lang_tensor")
    def patch_tensor(original, tensor, scope):
        original(tensor, scope)
        # A scalar is an array of one element, which NumPy 2.5 no longer converts with `int`.
        scope.set_attr(tensor, "__index__", lambda scalar: int(scalar.handle.data.item()))


def skip_autotuning():
    """Timing needs a GPU, so every kernel runs in its first configuration."""

    @replaces(Autotuner, "__init__")
    def construct(original, tuner, *args, **kwargs):
        original(tuner, *args, **kwargs)
        tuner.configs = tuner.configs[:1]


@functools.cache
def install():
    mend_bf16_arithmetic()
    mend_comparisons()
    mend_16_bit_reductions()
    supply_libdevice()
    mend_scalars()
    skip_autotuning()
