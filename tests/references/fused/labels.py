"""Evidence for the labels that owes nothing to gradcheck: distances from the reference in fp64."""

import torch

from .truth import side_by_side


def errors(kernel, dtype, seed=0):
    """Each output's and gradient's relative error: in the 2-norm, and of the median element.

    Each is at least a typical rounding to that tensor's dtype, since a scalar may be lucky.
    """

    def error(t):
        off = t.got.double() - t.truth
        relative = torch.stack([off.norm() / t.truth.norm(), (off / t.truth).abs().nanmedian()])
        return relative.clamp(min=torch.finfo(t.got.dtype).eps / 5)

    return torch.stack([error(t) for t in side_by_side(kernel, dtype, seed)])
