"""Reads sub-pixel disparity, validity and confidence off a map of winners."""

from typing import NamedTuple

from torch import Tensor

from hopmatch_kernels.backends import dispatch


class Evidence(NamedTuple):
    """What was measured in each `cell` x `cell` square of pixels."""

    position: Tensor  # (B, h, w) float32, in labels
    support: Tensor  # (B, h, w) uint8, 0 where nothing was measured
    cell: int
    full_support: int  # More than this counts no more.
    reach: float  # A cell whose position is this near to a pixel's winner lies on that pixel's surface.


def refine(
    state: Tensor, evidence: Evidence, left_codes: Tensor, right_codes: Tensor, low: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Average, for each pixel, the positions of the 3 x 3 cells around it that lie on its surface, by their support.

    Returns:
        Disparity (float32, NaN on holes), validity (bool) and confidence (float32), each (B, H, W). A pixel is valid
        if its own cell supports it and both views have data for it. Confidence is its share of full support.
    """
    return dispatch(__name__, "refine", state.device, state, evidence, left_codes, right_codes, low)
