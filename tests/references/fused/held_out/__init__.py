"""Ops that measure the checker because it is not tuned on them. Tests check only their labels.

An op whose verdicts lead to a change in the checker moves to the developed set.
"""

from . import attention, losses, mlps, norms, optimisers, recurrences, routers

FAMILIES = (attention, losses, mlps, norms, optimisers, recurrences, routers)
