"""Finds a small configuration in a large map."""

from collections.abc import Iterator
from typing import Literal

import torch
from torch import Tensor

from hopmatch._arrays import Array, Boundary, Device
from hopmatch._calls import public
from hopmatch._checks import positive_number, require_one_of
from hopmatch.geometry.alignment import Settled
from hopmatch.geometry.hypotheses import Cues, anchors_for, follow_up, propose
from hopmatch.geometry.network import Placed
from hopmatch.geometry.points import take_points
from hopmatch.geometry.raster import Raster
from hopmatch.geometry.rivals import distinct
from hopmatch.geometry.sites import Sites
from hopmatch.geometry.transform import homogeneous, scale_of, turning
from hopmatch.points.location import MOST_ALARMS, Location, judged, place
from hopmatch.points.sectors import search_sectors
from hopmatch.solvers.hopfield import Hopfield

MOST_POINTS, MOST_PAIRS = 200_000, 2**25
_MOST_FOR_ALL_BASELINES = 400  # Reference points.
_TRIED, _KEPT = 96, 4


@public
def locate(
    query: Array,
    reference: Array,
    noise: float = 1.0,
    *,
    preset: Literal["default", "classic"] = "default",
    device: Device = None,
) -> Location:
    """Find a patch of points among many, at any rotation and scale but not mirrored.

    Args:
        query: (n, 2). Some may be spurious, and some of the patch's points may be missing.
        reference: (m, 2).
        noise: The standard deviation of a pair's offset along each axis, in the units of `reference`.
        preset: "classic" tries every left-to-right combination, as published, with the whole map as one sector.
        device: Where to compute.
    """
    boundary, own, other = take_both(query, reference, "reference", preset, device)
    if preset == "classic":
        return search_sectors(boundary, own, other, None)
    first, second = Sites.of([own]), Sites.of([other])
    deviation = positive_number(noise, "noise") * scale_of(second.frame)
    for matrices in _attempts(first, second, float(deviation), _KEPT):
        placed = Placed(first, second[torch.zeros_like(matrices[:, 0, 0], dtype=torch.int64)], matrices)
        settled = Settled.of(placed, lambda *_: 0.0, deviation.expand(_KEPT), Hopfield(step=1), False)
        alarms = settled.placed.false_alarms(settled.placed.chance(settled.state))
        if alarms.min() < MOST_ALARMS:
            break
    matrices = first.into(second, settled.placed.matrix)
    places = [
        place(boundary, own, other[settled.state[at]], settled.state[at], matrices[at], float(alarms[at]))
        for at in distinct(settled.state, alarms.argsort(stable=True).tolist(), 3)
    ]
    return judged(boundary, places, settled.start[0])


def take_both(
    query: Array, reference: Array, name: str, preset: str, device: Device
) -> tuple[Boundary, Tensor, Tensor]:
    """Check what both ways to locate share."""
    require_one_of(preset, "preset", ("default", "classic"))
    boundary = Boundary.of(query, reference, device=device, work=0)
    own, other = (
        take_points(boundary, points, called, (2,), 3, MOST_POINTS)
        for points, called in [(query, "query"), (reference, name)]
    )
    if len(own) * max(len(own), len(other)) > MOST_PAIRS:
        raise ValueError(
            f"{len(own):,} points by {len(other):,} pass the limit of {MOST_PAIRS:,} pairs. Keep the strongest."
        )
    return boundary, own, other


def _attempts(first: Sites, second: Sites, noise: float, kept: int) -> Iterator[Tensor]:
    """Transforms from the frames of neighbours. Then, for a query that leaves out most points, from all baselines."""
    own, other = (torch.view_as_complex(sites.position[0]) for sites in (first, second))
    cues = Cues(None, torch.ones_like(own.real))
    central = own.abs().argsort()  # A point at the patch's rim has lost half of its neighbours.
    yield propose(first, second, cues, central[: anchors_for(len(other), 2)], _TRIED, kept)[0]
    if len(other) > _MOST_FOR_ALL_BASELINES:
        return
    raster, matrices = Raster.of(second.position[0], second.spacing[0], noise), []
    origin, probes = other.repeat_interleave(len(other)), own[central[:: len(own) // 16 + 1]]
    for count, start in enumerate(central.flip(0)[:6]):  # Long baselines, from the rim to one of the farthest points.
        end = (own - own[start]).abs().topk(2).indices[count % 2]
        turn = ((other - other[:, None]) / (own[end] - own[start])).flatten().nan_to_num(0, 0, 0)
        landed = origin[:, None] + turn[:, None] * (probes - own[start])
        score = raster.at(torch.view_as_real(landed)).sum(1) * (turn.abs() * first.spacing.median() > 3 * raster.blur)
        best = score.topk(min(8, len(score))).indices
        matrices.append(
            homogeneous(turning(turn[best] + 1e-9), first.position[0, start], torch.view_as_real(origin[best]))
        )
    yield follow_up(first, second, cues, torch.cat(matrices)[None], None, kept)[0]
