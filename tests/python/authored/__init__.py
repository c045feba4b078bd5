"""Right and faulty PyTorch kernels, as authors of Triton and CUDA kernels write them.

A model wrote and labelled them without reading the checker or its error model. `labels.py` holds
the labels to PyTorch in fp64, and `measure.py` counts the checker's verdicts.
"""

from . import attention, norms, pointwise, softmaxes, sums

KERNELS = [k for family in (attention, norms, pointwise, softmaxes, sums) for k in family.KERNELS]
