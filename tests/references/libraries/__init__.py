"""Kernels of Liger-Kernel, flash-linear-attention (fla) and JAX, each beside a plain function.

The kernels are the libraries' own, run by an interpreter on the CPU. So are the references from
`fla.ops.*.naive`; a model wrote the others. `measure.py` counts the checker's verdicts.
"""

from . import interpreter

interpreter.install()  # Triton reads its mode when a kernel is defined.

from . import fla_layers, fla_sequences, liger, pallas  # noqa: E402

CASES = [case for family in (liger, fla_layers, fla_sequences, pallas) for case in family.CASES]
