"""The public point matching call."""

import math
from typing import Literal

import torch
from torch import Tensor

from hopmatch._arrays import Array, Boundary, Device
from hopmatch._calls import public
from hopmatch._checks import positive_number, require_one_of
from hopmatch.geometry.alignment import Settled
from hopmatch.geometry.hypotheses import Cues, anchors_for, propose
from hopmatch.geometry.match import Match, read_match
from hopmatch.geometry.network import Placed
from hopmatch.geometry.points import refuse_collinear, take_points
from hopmatch.geometry.sites import Sites
from hopmatch.geometry.transform import scale_of
from hopmatch.solvers.hopfield import Hopfield

MOST_POINTS = 6000
_ATTEMPTS = 6  # With different points of the first set as anchors, until one gives a match.
_TRIED, _REPLICAS = 128, 3
_MOST_ALARMS = math.log(0.01)


@public
def match_points(
    first: Array,
    second: Array,
    noise: float = 2.0,
    *,
    motion: Literal["similarity", "rigid"] = "similarity",
    descriptors: tuple[Array, Array] | None = None,
    device: Device = None,
) -> Match:
    """Pair two sets of points in the plane or in space, under any rotation, with outliers on both sides.

    Args:
        first: (n, 2) or (n, 3).
        second: (m, 2) or (m, 3).
        noise: The standard deviation, along each axis, of a pair's offset, in the units of `second`.
        motion: "rigid" keeps the scale at 1.
        descriptors: (n, F) and (m, F). Partners are expected to be near in Euclidean distance.
        device: Where to compute.
    """
    require_one_of(motion, "motion", ("similarity", "rigid"))
    noise, boundary = positive_number(noise, "noise"), Boundary.of(first, second, device=device, work=0)
    own = take_points(boundary, first, "first", (2, 3), 3, MOST_POINTS)
    other = take_points(boundary, second, "second", own.shape[1:], 3, MOST_POINTS)
    if own.shape[1] == 3:
        refuse_collinear(own, "first")
    sites, (n, axes), m, rigid = (Sites.of([own]), Sites.of([other])), own.shape, len(other), motion == "rigid"
    likeness = None if descriptors is None else _likeness(boundary, descriptors, n, m)
    units = [scale_of(part.frame).log()[:, None].expand_as(part.spacing) for part in sites]
    cues = Cues((units[0], units[1]) if rigid else None, torch.ones_like(own[:, 0]), rigid, likeness)

    rows = torch.arange(n, device=own.device)

    def costs(placed: Placed, state: Tensor) -> Tensor | float:
        return 0.0 if likeness is None else -likeness[rows[:, None], placed.near]

    attempts = {}
    for anchors in _by_promise(sites[0]).split(min(48, anchors_for(m, axes)))[:_ATTEMPTS]:
        matrix = propose(*sites, cues, anchors, _TRIED, _REPLICAS)[0]
        placed = Placed(sites[0], sites[1][anchors.new_zeros(len(matrix))], matrix, rigid)
        attempts[float(placed.false_alarms(placed.chance(placed.mutual_nearest)).min())] = placed
        if min(attempts) < 3 * _MOST_ALARMS:
            break
    placed = attempts[min(attempts)]
    settled = Settled.of(placed, costs, noise * scale_of(placed.second.frame), Hopfield(step=1), False)
    unlike = 0.0 if likeness is None else (-likeness[rows, settled.state]).clamp(min=0)
    return read_match(settled.judged(1, cues.rarity, unlike, None), 0, m, boundary, _MOST_ALARMS, likeness is not None)


def _likeness(boundary: Boundary, descriptors: tuple[Array, Array], n: int, m: int) -> Tensor:
    """(n, m) log odds for each pair: its descriptors' distance is ranked among its row's, whatever their units."""
    own, other = (boundary.take(part, "descriptors").detach().double() for part in descriptors)
    own, other = (part[:, None] if part.ndim == 1 else part for part in (own, other))
    if own.ndim != 2 or not own.numel() or (own.shape, other.shape) != ((n, own.shape[1]), (m, own.shape[1])):
        raise ValueError(
            f"`descriptors` must be ({n}, F) and ({m}, F) with F > 0, got {tuple(own.shape)} and {tuple(other.shape)}."
        )
    if not (own.isfinite().all() and other.isfinite().all()):
        raise ValueError("`descriptors` hold NaN or infinity. Leave those points out.")
    apart = torch.cdist(own, other).float()
    share = torch.searchsorted(apart.sort(1).values, apart, right=True, out_int32=True) / m
    # A mixture: partners rank near the top, or, where the descriptors say nothing, anywhere.
    return share.reciprocal_().mul_(0.8 / math.log(m + 1)).add_(0.2).log_()


def _by_promise(sites: Sites) -> Tensor:
    """The points in a fixed random order. Those in crowds, where noise blurs a neighbourhood, come later."""
    shuffle = torch.rand(sites.spacing.shape[1], generator=torch.Generator().manual_seed(0)).to(sites.spacing)
    return (shuffle + 0.3 * (sites.spacing[0] < sites.spacing.quantile(0.35))).argsort()
