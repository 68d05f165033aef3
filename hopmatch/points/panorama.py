"""Finds a camera's heading from the objects that it sees in a panorama."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch

from hopmatch._arrays import ArrayT, Device, Floats
from hopmatch._calls import public
from hopmatch._checks import positive_number, require_one_of
from hopmatch.points.baselines import best_rotations
from hopmatch.points.locate import take_both
from hopmatch.points.location import Located, Location, Place, measures
from hopmatch.points.sectors import Circle, search_sectors
from hopmatch.solvers.base import Solver
from hopmatch.spatial.exhaustive import ExhaustiveSearch
from hopmatch.spatial.items import Items, upload
from hopmatch.spatial.kinds import Nested
from hopmatch.spatial.motions.rotation import Rotation, as_matrix
from hopmatch.spatial.outcome import Outcome
from hopmatch.spatial.problem import Problem
from hopmatch.spatial.propose import Hypotheses
from hopmatch.spatial.rotations import nearest_rotation
from hopmatch.spatial.search import Options, Search
from hopmatch.spatial.selection import best_similarity
from hopmatch.spatial.transform import Transform

MOST_OBJECTS = 3000
_AREA_PER_ROOM = 0.64  # Of scattered points, over the square of the mean distance to four neighbours.
_WEAK = 10.0  # Nats against clutter. Five true objects score about 18, and unrelated rows or doubles under this.

# Rough choices.
_ROUGH = 2.0  # How far a rotation from two pairs is off, in deviations of the noise.
_ASSUMED_NOISE = 1.5  # Pixels, for proposing where the noise is yet to be measured.


@public
def locate_in_panorama(
    query: ArrayT | Nested,
    panorama: ArrayT | Nested,
    field_of_view: float,
    image_size: tuple[float, float],
    panorama_size: tuple[float, float],
    noise: float | None = 1.0,
    *,
    projection: Literal["cylindrical", "equirectangular"] = "cylindrical",
    preset: Literal["default", "classic"] = "default",
    solver: Solver | None = None,
    trace: bool = False,
    device: Device = None,
) -> Location[ArrayT]:
    """Find the objects of an image among those of a full panorama that was taken from the same place.

    Args:
        query: (n, 2) pixels of a pinhole camera, which may be tilted by up to 25 degrees. Some may be spurious.
        panorama: (m, 2) pixels. Its width spans 360 degrees, and the horizon is its middle row.
        field_of_view: Of the camera, in degrees across the image's width.
        image_size: (width, height) in pixels.
        panorama_size: (width, height) in pixels.
        noise: The standard deviation of the points, in pixels of each image. None measures it, up to about 4.
        projection: How the panorama's rows map to elevations.
        preset: "classic" is the published search of sectors, in pixels.
        solver: Replaces the dynamics of the networks.
        trace: Record each sweep in `.network.trace`.
        device: Where to compute.

    Returns:
        The best place, with its `azimuth`. Where there is none, its `found` is false.

    Raises:
        ValueError: For fewer than 3 points, points that are not finite or lie outside their image, a field of view of
            180 degrees or more, or over 3,000 objects in the panorama.

    Example:
        >>> import numpy as np
        >>> import hopmatch as hm
        >>> turn, down = np.random.default_rng(0).uniform([0, -0.2], [2 * np.pi, 0], (40, 2)).T
        >>> panorama = np.c_[turn, down] * 7200 / (2 * np.pi) + [0, 600]
        >>> image = (800 * np.c_[np.tan(turn - 1), down / np.cos(turn - 1)] + [800, 600])[abs(turn - 1) < 0.75]
        >>> round(hm.locate_in_panorama(image, panorama, 90, (1600, 1200), (7200, 1200)).azimuth, 1)
        57.3
    """
    boundary, seen, objects = take_both(query, panorama, "panorama", preset, device)
    require_one_of(projection, "projection", ("cylindrical", "equirectangular"))
    if positive_number(field_of_view, "field_of_view") >= 180 or len(objects) > MOST_OBJECTS:
        raise ValueError(
            f"The limits are below 180 degrees and {MOST_OBJECTS} objects, got {field_of_view} and {len(objects)}."
        )
    centre = _size(image_size, "image_size", seen) / 2
    width, height = _size(panorama_size, "panorama_size", objects).tolist()
    if preset == "classic":
        return search_sectors(boundary, seen, objects, Circle(width, width * field_of_view / 360, centre))

    focal = float(centre[0]) / math.tan(math.radians(field_of_view) / 2)
    rays = np.column_stack([seen - centre, np.full(len(seen), focal)])
    heading, down = ((objects - [0, height / 2]) * (2 * math.pi / width)).T
    down = np.tan(down) if projection == "equirectangular" else down
    bearings = np.column_stack([np.sin(heading), down, np.cos(heading)])
    pixel = math.hypot(1 / focal, 2 * math.pi / width)
    deviation = pixel * (_ASSUMED_NOISE if noise is None else positive_number(noise, "noise"))
    with torch.inference_mode():
        first, second = (_on_sphere(vectors, boundary.device) for vectors in (rays, bearings))
        options = Options.of(Rotation(), 3, solver=solver, trace=trace)
        outcome = Outcome(_search(first, second, deviation, noise is not None, options), boundary)
        return Located(outcome, _Pixels(seen, objects, width).place).location()


def _size(size: tuple[float, float], name: str, points: Floats) -> Floats:
    if not hasattr(size, "__len__") or len(size) != 2:
        raise ValueError(f"`{name}` must be (width, height), got {size!r}.")
    extent = np.array([positive_number(float(value), name) for value in size])
    if (np.abs(points - extent / 2) > 0.55 * extent + 10).any():
        raise ValueError(
            f"Some points lie outside `{name}` = {tuple(size)}. It is (width, height), and points are (x, y)."
        )
    return extent


def _on_sphere(vectors: Floats, device: torch.device) -> Items:
    points = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True))[None]
    present = upload(np.ones(points.shape[:2], bool), device)
    return Items(
        points=points,
        counts=np.array([len(vectors)]),
        centre=np.zeros((1, 3)),
        radius=np.ones(1),
        position=upload(points, device),
        present=present,
    )


def _search(first: Items, second: Items, deviation: float, is_noise_known: bool, options: Options) -> Search:
    # Objects line the horizon, so clutter is taken to fill only their band.
    height = float(second.points[0, :, 1].std()) * 12**0.5  # Of an even spread with that deviation.
    band = max(height, 4 * deviation)
    room = math.sqrt(2 * math.pi * band / int(second.counts[0]) / _AREA_PER_ROOM)
    noise = deviation if is_noise_known else None
    problem = Problem.of_points(first, second, noise, second.spacing.clamp(max=room))
    problem = replace(problem, odds=problem.odds._replace(dimensions=2))  # Bearings lie on a sphere.
    search = ExhaustiveSearch(problem, options, _WEAK)
    rotations, tried = best_rotations(first.position[0], second.position[0], deviation)
    spread = _ROUGH * deviation / float(problem.grain)
    matrix = as_matrix(rotations)[None]
    search.add(Hypotheses(Rotation(), matrix, spread=spread, rounds=1, tries=tried, keeps_all=True))
    return search


@dataclass(frozen=True, eq=False)
class _Pixels:
    query: Floats
    panorama: Floats
    width: float

    def place(self, outcome: Outcome) -> Place:
        state = outcome.state[0]
        is_paired = state >= 0
        rays = outcome.search.problem.first.points[0]
        rotation = nearest_rotation(torch.from_numpy(outcome.target[0, is_paired].T @ rays[is_paired]))
        right, _, ahead = rotation[:, 2].tolist()  # The camera's axis.
        azimuth = math.degrees(math.atan2(right, ahead)) % 360 % 360  # The first can round up to 360.

        # Across the seam, each partner is taken on the side that is nearer to the camera's axis.
        partners = self.panorama[state]
        laps = (partners[:, 0] / self.width - azimuth / 360).round()
        partners[:, 0] -= laps * self.width
        weight = torch.from_numpy(is_paired[None]).double()
        matrix = best_similarity(torch.from_numpy(self.query), torch.from_numpy(partners[None]), weight)[0]
        transform = Transform(outcome.give(matrix.numpy()))
        published = measures(self.query, partners, state)
        return Place(outcome.give(state.copy()), transform, outcome.evidence(0), *published, azimuth, Rotation.name)
