"""Kernels of Liger-Kernel, flash-linear-attention (fla) and JAX, each beside a plain function.

The kernels are the libraries' own, as they ship, and so are the references from `fla.ops.*.naive`;
a model wrote the others. Triton's run on an emulated H100, and Pallas's in its interpreter.
`measure.py` counts the checker's verdicts.
"""

from . import fla_layers, fla_sequences, liger, pallas

CASES = [case for family in (liger, fla_layers, fla_sequences, pallas) for case in family.CASES]
