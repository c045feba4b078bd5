"""PyTorch's own database of operators, OpInfo, as kernels that are their own references.

Each should pass, and fail once a gradient is 0.1% too large. `measure.py` counts the verdicts.
"""
