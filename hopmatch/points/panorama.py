"""Finds a camera's heading from the objects that it sees in a panorama."""

import math
from collections.abc import Iterator
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from hopmatch._arrays import Array, Device
from hopmatch._calls import public
from hopmatch._checks import positive_number, require_one_of
from hopmatch.geometry.chance import log_false_alarms
from hopmatch.geometry.labels import GATE, chance_of, label
from hopmatch.geometry.rivals import distinct
from hopmatch.geometry.transform import fit, nearest_rotation
from hopmatch.points.locate import take_both
from hopmatch.points.location import Location
from hopmatch.points.sectors import Circle, search_sectors
from hopmatch_kernels import proximity

MOST_OBJECTS = 3000
_MOST_TILT = math.radians(25)
_BASELINES, _PROBES, _KEPT = 24, 32, 12
# These bound memory to a few hundred MB.
_MOST_ENDS = 1000  # Rays among which baselines are chosen.
_PAIRS_AT_ONCE = 2**22  # Of a ray and a bearing, each with about 40 bytes while it is labelled.
_ROWS_AT_ONCE = _PAIRS_AT_ONCE // MOST_OBJECTS
_SCORED_AT_ONCE = 2**14  # Rotations, each with about 3 kB for its probes.
_SHORTLIST = 2**14  # Rotations from which the `_KEPT` are chosen.


@public
def locate_in_panorama(
    query: Array,
    panorama: Array,
    field_of_view: float,
    image_size: tuple[float, float],
    panorama_size: tuple[float, float],
    noise: float = 1.0,
    *,
    projection: Literal["cylindrical", "equirectangular"] = "cylindrical",
    preset: Literal["default", "classic"] = "default",
    device: Device = None,
) -> Location:
    """Find the objects of an image among those of a full panorama that was taken from the same place.

    Args:
        query: (n, 2) pixels of a pinhole camera, which may be tilted by up to 25 degrees. Some may be spurious.
        panorama: (m, 2) pixels. Its width spans 360 degrees, and the horizon is its middle row.
        field_of_view: Of the camera, in degrees across the image's width.
        image_size: (width, height) in pixels.
        panorama_size: (width, height) in pixels.
        noise: The standard deviation of the points, in pixels of each image.
        projection: How the panorama's rows map to elevations.
        preset: "classic" is the published search of sectors, in pixels.
        device: Where to compute.
    """
    boundary, own, other = take_both(query, panorama, "panorama", preset, device)
    require_one_of(projection, "projection", ("cylindrical", "equirectangular"))
    if positive_number(field_of_view, "field_of_view") >= 180 or len(other) > MOST_OBJECTS:
        raise ValueError(
            f"The limits are below 180 degrees and {MOST_OBJECTS} objects, got {field_of_view} and {len(other)}."
        )
    centre, size = _size(image_size, "image_size", own) / 2, _size(panorama_size, "panorama_size", other)
    width, focal = float(size[0]), float(centre[0]) / math.tan(math.radians(field_of_view) / 2)
    if preset == "classic":
        return search_sectors(boundary, own, other, Circle(width, width * field_of_view / 360, centre))

    rays = normalize(pad(own - centre, (0, 1), value=focal), dim=1)
    heading, down = ((other - size * size.new_tensor([0, 0.5])) * (2 * math.pi / width)).T
    down = down.tan() if projection == "equirectangular" else down
    bearings = normalize(torch.stack([heading.sin(), down, heading.cos()], 1), dim=1)
    deviation = positive_number(noise, "noise") * math.hypot(1 / focal, 2 * math.pi / width)
    # Objects line the horizon, so clutter is taken to fill only their band.
    band = max(float(bearings[:, 1].std()) * 12**0.5, 4 * deviation)
    area = torch.full_like(heading, 2 * math.pi * band / len(other))

    apart = _distances(bearings.float(), bearings.float())
    dimension = 2 * ~(apart < 4 * deviation).tril_(-1).any(1)  # A double counts once.

    rotations, tried = _hypotheses(rays, bearings, apart.fill_diagonal_(math.inf), deviation)
    start = state = _label(rays @ rotations.mT, bearings, 2 * deviation, area)
    for _ in range(2):
        rotations = nearest_rotation((bearings[state] * (state >= 0)[..., None]).mT @ rays + 1e-9 * rotations)
        state = _label(rays @ rotations.mT, bearings, deviation, area)
    chance = chance_of(rays @ rotations.mT, bearings, state, deviation, area, dimension)
    ones = area.new_ones(len(state))
    alarms, places = log_false_alarms(chance, ones * len(own), ones * tried, fitted=2), []
    for at in distinct(state, alarms.argsort(stable=True).tolist(), 3):
        azimuth, partners = math.degrees(math.atan2(*rotations[at, ::2, 2].tolist())) % 360 % 360, other[state[at]]
        partners[:, 0] -= ((partners[:, 0] / width - azimuth / 360).round()) * width  # Unwrapped around the camera.
        matrix = fit(own, partners, (state[at] >= 0).double(), torch.eye(3).to(own))
        places.append(place(boundary, own, partners, state[at], matrix, float(alarms[at]), azimuth))
    return judged(boundary, places, start[0])


def _size(size: tuple[float, float], name: str, points: Tensor) -> Tensor:
    if not hasattr(size, "__len__") or len(size) != 2:
        raise ValueError(f"`{name}` must be (width, height), got {size!r}.")
    extent = points.new_tensor([positive_number(float(value), name) for value in size])
    if ((points - extent / 2).abs() > 0.55 * extent + 10).any():
        raise ValueError(
            f"Some points lie outside `{name}` = {tuple(size)}. It is (width, height), and points are (x, y)."
        )
    return extent


def _label(landed: Tensor, bearings: Tensor, deviation: float, area: Tensor) -> Tensor:
    """(H, n) the bearing of each of the turned rays (H, n, 3), or -1."""
    if landed.shape[:2].numel() * len(bearings) <= _PAIRS_AT_ONCE:
        return label(landed, bearings, deviation, area).state.long()
    states = torch.full_like(landed[..., 0], -1, dtype=torch.long)
    for state, rays in zip(states, landed, strict=True):  # Each by itself, and only the points that can be paired.
        near = torch.cat([_distances(part, bearings) < GATE * deviation for part in rays.split(_ROWS_AT_ONCE)])
        rows = near.any(1).nonzero()[:, 0]
        columns = near.any(0).nonzero()[:, 0]
        if len(rows):
            labels = label(rays[None, rows], bearings[columns], deviation, area[columns]).state[0]
            state[rows] = columns[labels].where(labels >= 0, -1)
    return states


def _distances(first: Tensor, second: Tensor) -> Tensor:
    return torch.cdist(first, second, compute_mode="donot_use_mm_for_euclid_dist")


def _hypotheses(rays: Tensor, bearings: Tensor, apart: Tensor, deviation: float) -> tuple[Tensor, int]:
    """The best distinct rotations, and how many there were."""
    probes = rays[:: len(rays) // _PROBES + 1]
    shortlist = torch.eye(3).to(rays)[None]
    score, nearest = _score(probes @ shortlist.mT, bearings, deviation)
    tried = 1
    for rotations in _rotations(rays, bearings, apart, deviation):
        tried += len(rotations)
        new_score, new_nearest = _score(probes @ rotations.mT, bearings, deviation)
        score = torch.cat([score, new_score])
        best = score.argsort(descending=True, stable=True)[:_SHORTLIST]
        score = score[best]
        nearest = torch.cat([nearest, new_nearest])[best]
        shortlist = torch.cat([shortlist, rotations])[best]
    kept = []
    for _ in range(_KEPT):  # Many baselines give the same rotation, so each choice sets its likes aside.
        kept.append(int(score.argmax()))
        score = score.masked_fill((nearest == nearest[kept[-1]]).double().mean(1) > 0.7, -1)
    return shortlist[kept], tried


def _rotations(rays: Tensor, bearings: Tensor, apart: Tensor, deviation: float) -> Iterator[Tensor]:
    """In batches, the upright rotations that lay two rays on two bearings which are as far `apart` (m, m)."""
    rays = rays[:: math.ceil(len(rays) / _MOST_ENDS)]
    baselines = torch.triu_indices(len(rays), len(rays), 1, device=rays.device).T
    longest = (rays[baselines[:, 0]] - rays[baselines[:, 1]]).norm(dim=1).argsort(descending=True)
    batch: list[Tensor] = []
    for pair in rays[baselines[longest[:: max(1, len(longest) // (2 * _BASELINES))][:_BASELINES]]]:
        length = (pair[0] - pair[1]).norm()
        fitting = (apart > length - 5 * deviation) & (apart < length + 5 * deviation)
        for ends in fitting.nonzero().split(_SCORED_AT_ONCE):
            rotations = _frame(bearings[ends]) @ _frame(pair).T
            batch.append(rotations[rotations[:, 1, 1] > math.cos(_MOST_TILT)])
            if sum(map(len, batch)) >= _SCORED_AT_ONCE:
                yield torch.cat(batch)
                batch = []
    if any(map(len, batch)):
        yield torch.cat(batch)


def _score(landed: Tensor, bearings: Tensor, deviation: float) -> tuple[Tensor, Tensor]:
    """(H,) about how many of the turned probes (H, P, 3) meet a bearing, and (H, P) the nearest to each."""
    nearest = proximity.nearest(landed.float().view(1, -1, 3), bearings.float()[None]).view(landed.shape[:2])
    error = (landed - bearings[nearest]).square().sum(2) / (3 * deviation) ** 2
    return (1 + error).reciprocal().sum(1), nearest


def _frame(pairs: Tensor) -> Tensor:
    """(..., 3, 3) orthonormal columns for pairs of unit vectors (..., 2, 3)."""
    middle, along = normalize(pairs.sum(-2), dim=-1), normalize(pairs[..., 1, :] - pairs[..., 0, :], dim=-1)
    return torch.stack([middle, along, torch.linalg.cross(middle, along)], -1)
