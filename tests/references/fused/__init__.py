"""Fused ops, each with a plain reference and with right and faulty kernels.

A model wrote and labelled them without seeing a verdict of the checker. `labels.py` holds the
labels to the references in fp64, and `measure.py` counts the verdicts of the checker and its peers.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "python"))  # For `authored`.

from . import attention, losses, mlps, norms, optimisers, recurrences, routers  # noqa: E402

FAMILIES = (attention, losses, mlps, norms, optimisers, recurrences, routers)
KERNELS = [kernel for family in FAMILIES for kernel in family.KERNELS]
