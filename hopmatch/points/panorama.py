"""Finds a camera's heading from the objects that it sees in a panorama."""

import math
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from hopmatch._arrays import Array, Device
from hopmatch._checks import positive_number, require_one_of
from hopmatch.geometry.chance import log_false_alarms
from hopmatch.geometry.labels import chance_of, label
from hopmatch.geometry.rivals import distinct
from hopmatch.geometry.transform import fit, nearest_rotation
from hopmatch.points.locate import take_both
from hopmatch.points.location import Location, judged, place
from hopmatch.points.sectors import Circle, search_sectors
from hopmatch_kernels import proximity

MOST_OBJECTS = 3000
_MOST_TILT = math.radians(25)
_BASELINES, _PROBES, _KEPT = 24, 32, 12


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

    dimension = 2 * ~(torch.cdist(bearings, bearings) < 4 * deviation).tril(-1).any(1)  # A double counts once.

    rotations, tried = _hypotheses(rays, bearings, deviation)
    start = state = label(rays @ rotations.mT, bearings, 2 * deviation, area).state.long()
    for _ in range(2):
        rotations = nearest_rotation((bearings[state] * (state >= 0)[..., None]).mT @ rays + 1e-9 * rotations)
        state = label(rays @ rotations.mT, bearings, deviation, area).state.long()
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


def _hypotheses(rays: Tensor, bearings: Tensor, deviation: float) -> tuple[Tensor, int]:
    """The best rotations that lay two rays on two bearings the same angle apart, and how many there were."""
    apart, first, second = (
        torch.cdist(bearings, bearings).fill_diagonal_(math.inf),
        *torch.triu_indices(len(rays), len(rays), 1),
    )
    longest = (rays[first] - rays[second]).norm(dim=1).argsort(descending=True).cpu()
    rotations, probes = [torch.eye(3).to(rays)[None]], rays[:: len(rays) // _PROBES + 1]
    for at in longest[:: max(1, len(longest) // (2 * _BASELINES))][:_BASELINES]:
        pair = rays[torch.stack([first[at], second[at]])]
        ends = bearings[((apart - (pair[0] - pair[1]).norm()).abs() < 5 * deviation).nonzero()]
        rotation = _frame(ends) @ _frame(pair).T
        rotations.append(rotation[rotation[:, 1, 1] > math.cos(_MOST_TILT)])
    every = torch.cat(rotations)
    landed = probes @ every.mT
    nearest = proximity.nearest(landed.float().view(1, -1, 3), bearings.float()[None]).view(landed.shape[:2])
    score = (1 + (landed - bearings[nearest]).square().sum(2) / (3 * deviation) ** 2).reciprocal().sum(1)
    kept = []
    for _ in range(_KEPT):  # Many baselines give the same rotation, so each choice sets its likes aside.
        kept.append(int(score.argmax()))
        score = score.masked_fill((nearest == nearest[kept[-1]]).double().mean(1) > 0.7, -1)
    return every[kept], len(every)


def _frame(pairs: Tensor) -> Tensor:
    """(..., 3, 3) orthonormal columns for pairs of unit vectors (..., 2, 3)."""
    middle, along = normalize(pairs.sum(-2), dim=-1), normalize(pairs[..., 1, :] - pairs[..., 0, :], dim=-1)
    return torch.stack([middle, along, torch.linalg.cross(middle, along)], -1)
