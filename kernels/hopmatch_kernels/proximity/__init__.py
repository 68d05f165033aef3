"""Compares sets of points by brute force, for geometric hypotheses. All numbers are finite float32."""

from torch import Tensor

from hopmatch_kernels.backends import dispatch

FEW = 16
SHARPER = 64.0  # A second, narrower peak lets exact agreement outrank many rough ones.


def nearest(queries: Tensor, sites: Tensor) -> Tensor:
    """(B, N) int32: the first of the `sites` (B, M, D) that are nearest to each of the `queries` (B, N, D)."""
    return dispatch(__name__, "nearest", queries.device, queries.contiguous(), sites.contiguous())


def nearest_few(queries: Tensor, sites: Tensor) -> Tensor:
    """(B, N, FEW) int32: as `nearest`, and then the next ones in order. Past the last site, the index is 0."""
    return dispatch(__name__, "nearest_few", queries.device, queries.contiguous(), sites.mT.contiguous())


def overlap(probes: Tensor, sharpness: Tensor, targets: Tensor) -> Tensor:
    """Score every small set of probes against every small set of targets.

    With e a probe's squared distance to its nearest target, each axis weighted by the probe's sharpness there, the
    probe adds 1 / (1 + e) + 1 / (1 + SHARPER * e).

    Args:
        probes: (P, c, D).
        sharpness: (P, c, D).
        targets: (Q, b, D).

    Returns:
        (P, Q) scores.
    """
    columns = targets.permute(1, 2, 0).contiguous()
    return dispatch(__name__, "overlap", probes.device, probes.contiguous(), sharpness.contiguous(), columns)
