"""The checks that authors use in place of gradcheck. Each says whether it accepts one tensor."""

import torch


def assert_close(t):
    """The default tolerances of the tensor's own dtype, against the truth rounded to it."""
    try:
        torch.testing.assert_close(t.got, t.truth.to(t.got.dtype))
    except AssertionError:
        return False
    return True


def flash_attention_rule(t):
    """The largest error is at most 2 times the plain reference's; for a gradient, 3 times.

    The absolute term is flash-attention's: twice what adding 0.3 and taking it off again loses.
    """
    rounded = t.truth.to(t.got.dtype)
    slack = 2 * (rounded + 0.3 - 0.3 - rounded).abs().max()
    factor = 3 if t.name.startswith("gradient") else 2
    error, plain_error = ((x.double() - t.truth).abs().max() for x in (t.got, t.plain))
    return bool(error <= factor * plain_error + slack)


PEERS = {"`assert_close`": assert_close, "flash-attention's rule": flash_attention_rule}
