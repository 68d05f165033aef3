"""Finds, among putative matches that are mostly wrong, a few that agree with each of some anchors. In float32."""

from torch import Tensor

from hopmatch_kernels.backends import dispatch

PARTNERS = 16  # As many as `proximity.nearest_few` gives.
# Rough bounds that rule out degenerate maps.
LEAST_SINE = 0.2  # Of the angle between the two offsets that span a frame in the first view.
MOST_GROWTH = 50.0  # Of areas, either way.
LEAST_SQUARES = 8  # In squared tolerances: two distances of twice the tolerance. Shorter ones agree by chance.


def local_maps(before: Tensor, after: Tensor, tolerance: float) -> tuple[Tensor, Tensor]:
    """The linear maps of the plane that carry most of an anchor's neighbours to their matches.

    Each two neighbours j < k define the map that takes their offsets in the first view to those in the second. It is
    tried if the sine between the first two is above LEAST_SINE in size, and it changes areas by a factor of less than
    MOST_GROWTH. Each other neighbour, whose offset in the second view is y and is missed by e, supports it by

        t / (t + |e|^2),   where t = tolerance^2 * (|y|^2 + (|y_j|^2 + |y_k|^2) / 2)

    unless its offset is 0 in either view, or not a number.

    Args:
        before: (A, 2, PARTNERS) the neighbours' offsets from each anchor in the first view.
        after: The same in the second view.
        tolerance: A share of those offsets.

    Returns:
        For the maps that keep the handedness and then for those that mirror: (A, 2) the highest sum of supports, and
        (A, 2, 2, 2) the first map that has it, by j and then k. Where no map has any support, both are 0.
    """
    return dispatch(__name__, "local_maps", before.device, before.contiguous(), after.contiguous(), tolerance)


def rigid_partners(first: Tensor, second: Tensor, tolerance: Tensor, anchors: Tensor) -> tuple[Tensor, Tensor]:
    """The matches that keep their distance to an anchor, and to most others that do so too.

    Two matches agree if their distances in the two sets differ by less than the tolerance, and the squares of those
    add up to more than LEAST_SQUARES times its square. So none agrees with itself, a copy of itself, or padding.
    A partner agrees with the anchor, and its count, which is at least 1, is the number of matches that agree with both.

    Args:
        first: (B, N, 3), NaN on padding.
        second: (B, N, 3) their matches.
        tolerance: (B,).
        anchors: (B, A) int64, from 0 to N - 1.

    Returns:
        (B, A, PARTNERS) each: the int32 partners by falling count, the first among equals, and their float32
        counts. Past the last partner, both are 0.
    """
    by_axis = first.mT.contiguous(), second.mT.contiguous()
    return dispatch(__name__, "rigid_partners", first.device, *by_axis, tolerance.contiguous(), anchors.contiguous())
