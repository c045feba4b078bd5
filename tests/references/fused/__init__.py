"""Fused ops, each with a plain reference and with right and faulty kernels.

A model wrote and labelled them without seeing a verdict of the checker. `labels.py` holds the
labels to the references in fp64, and `measure.py` counts the verdicts of the checker and its peers.
The checker is tuned on the ops of this folder, and not on those of `held_out`.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "python"))  # For `authored`.

from . import (  # noqa: E402
    attention,
    held_out,
    losses,
    mlps,
    norms,
    optimisers,
    recurrences,
    routers,
)

FAMILIES = (attention, losses, mlps, norms, optimisers, recurrences, routers)
SETS = {
    "developed": [kernel for family in FAMILIES for kernel in family.KERNELS],
    "held_out": [kernel for family in held_out.FAMILIES for kernel in family.KERNELS],
}
