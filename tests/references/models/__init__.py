"""Blocks of Hugging Face's models, with SDPA as the kernel and eager attention as the reference.

Each should pass, and fail under a parameter's name once its gradient is 1% too large.
"""
