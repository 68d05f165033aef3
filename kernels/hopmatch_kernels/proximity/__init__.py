"""Compares sets of points by brute force, for geometric hypotheses. All numbers are finite float32."""

from torch import Tensor

from hopmatch_kernels.backends import dispatch

FEW = 16  # The float32 lanes of a 512-bit vector.
SHARPER = 64.0  # A second peak, an eighth as wide, lets exact agreement outrank many rough ones. A rough choice.


def nearest(queries: Tensor, sites: Tensor) -> Tensor:
    """(B, N) int32: the first of the `sites` (B, M, D) that are nearest to each of the `queries` (B, N, D)."""
    return dispatch(__name__, "nearest", queries.device, queries.contiguous(), sites.contiguous())


def nearest_few(queries: Tensor, sites: Tensor) -> tuple[Tensor, Tensor]:
    """(B, N, FEW) each: as `nearest`, and then the next ones in order, and their distances.

    Past the last site, the index is 0 and the distance infinite.
    """
    return dispatch(__name__, "nearest_few", queries.device, queries.contiguous(), sites.mT.contiguous())


def smallest(values: Tensor) -> tuple[Tensor, Tensor]:
    """(N, FEW) each: the int32 places of the smallest in each row of (N, M), in order, and those values.

    Past the last value, the place is 0 and the value infinite.
    """
    return dispatch(__name__, "smallest", values.device, values.contiguous())


def overlap(probes: Tensor, sharpness: Tensor, targets: Tensor) -> Tensor:
    """Score every small set of probes against every small set of targets.

    With e a probe's squared distance to its nearest target, each axis weighted by the probe's sharpness there, the
    probe adds 1 / (1 + e) + 1 / (1 + SHARPER * e).

    Args:
        probes: (B, P, c, D).
        sharpness: (B, P, c, D).
        targets: (B, Q, b, D).

    Returns:
        (B, P, Q) scores.
    """
    columns = targets.permute(0, 2, 3, 1).contiguous()
    return dispatch(__name__, "overlap", probes.device, probes.contiguous(), sharpness.contiguous(), columns)
