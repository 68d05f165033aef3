"""Resamples images bilinearly at fixed places."""

from torch import Tensor

from hopmatch_kernels.backends import dispatch


def remap(images: Tensor, corners: Tensor, fractions: Tensor) -> Tensor:
    """(B, h, w, C) float32: each place's blend of the four pixels around it, first along y and then along x.

    Args:
        images: (B, H, W, C) uint8, uint16 or float32, contiguous, with under 2**31 values each.
        corners: (h, w) int32, `y * W + x` of the upper left of the four, with x < W - 1 and y < H - 1.
        fractions: (2, h, w) float32, the offsets from that pixel along x and y. NaN gives NaN.
    """
    return dispatch(__name__, "remap", images.device, images, corners, fractions)
