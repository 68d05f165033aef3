"""The public pose call."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, overload

import numpy as np
import torch

from hopmatch._arrays import Array, ArrayT, Boundary, Device, Floats, as_tensor
from hopmatch._calls import public
from hopmatch._checks import positive_number, require_one_of
from hopmatch.pose import classic
from hopmatch.pose.prior import PosePrior, checked
from hopmatch.pose.reading import Reader
from hopmatch.pose.result import Pose, PoseMatch
from hopmatch.pose.scene import Scene
from hopmatch.pose.search import PoseSearch
from hopmatch.solvers.base import Solver
from hopmatch.spatial.inputs import is_list_of_sets, refuse_collinear, take_points
from hopmatch.spatial.kinds import Nested
from hopmatch.spatial.search import Options

__all__ = ["Pose", "PoseMatch", "match_pose"]

MOST_POINTS = 3000
MOST_BLIND_DETECTIONS = 400  # Without a prior, the work grows with up to their cube.
_LEAST_POINTS = 4  # Three fit up to four poses, whatever they are.


@overload
def match_pose(
    points_3d: ArrayT | Nested, points_2d: ArrayT | Nested, intrinsics: Array | Nested, noise: float | None = ..., *,
    prior: PosePrior | Sequence[PosePrior | None] | None = ..., pair_term: bool = ...,
    preset: Literal["default", "classic"] = ..., solver: Solver | None = ..., trace: bool = ...,
    device: Device = ...,
) -> PoseMatch[ArrayT]: ...  # fmt: skip


@overload
def match_pose(
    points_3d: Sequence[ArrayT], points_2d: ArrayT | Nested, intrinsics: Array | Nested, noise: float | None = ...,
    *, prior: PosePrior | Sequence[PosePrior | None] | None = ..., pair_term: bool = ...,
    preset: Literal["default", "classic"] = ..., solver: Solver | None = ..., trace: bool = ...,
    device: Device = ...,
) -> list[PoseMatch[ArrayT]]: ...  # fmt: skip


@public
def match_pose(
    points_3d: Array | Nested | Sequence[Array],
    points_2d: Array | Nested,
    intrinsics: Array | Nested,
    noise: float | None = 1.0,
    *,
    prior: PosePrior | Sequence[PosePrior | None] | None = None,
    pair_term: bool = False,
    preset: Literal["default", "classic"] = "default",
    solver: Solver | None = None,
    trace: bool = False,
    device: Device = None,
) -> PoseMatch | list[PoseMatch]:
    """Find a model's pose from detections whose correspondence is unknown.

    Args:
        points_3d: (n, 3). A list of several gives a list of results: what one leaves unmatched is tried on the next.
        points_2d: (m, 2) pixels, free of lens distortion, with any clutter.
        intrinsics: K (3, 3).
        noise: The detections' standard deviation along each axis, in pixels. None measures it.
        prior: What is known of the pose, or a list with one or None per model.
        pair_term: Link neighbouring points, so that those whose offset in the image is as projected support each other.
        preset: "classic" minimises the published posterior, which has its own pair term, and checks nothing.
        solver: Replaces the dynamics of the networks.
        trace: Record each sweep in `.network.trace`.
        device: Where to compute.

    Returns:
        A PoseMatch, or for a list of models a list of them. Where there is no clear pose, its `found` is false.

    Raises:
        TypeError: If a prior is no PosePrior.
        ValueError: For fewer than 4 points or more than 3,000, over 400 detections without a prior, points that are
            not finite, a model along one line, or a K that is singular or transposed. The classic preset also needs
            a `noise`, and models of up to 200 points.

    Example:
        >>> import numpy as np
        >>> import hopmatch as hm
        >>> model = np.random.default_rng(0).uniform(-1, 1, (20, 3))
        >>> pixels = 1000 * model[:, :2] / (model[:, 2:] + 5)
        >>> match = hm.match_pose(model, pixels[::-1], np.diag([1000, 1000, 1]))
        >>> match.inliers, round(float(match.translation[2]), 3)
        (20, 5.0)
    """
    is_list = is_list_of_sets(points_3d)
    given: list[Any] = list(points_3d) if is_list else [points_3d]
    priors = list(prior) if isinstance(prior, Sequence) else [prior] * len(given)
    if len(priors) != len(given):
        raise ValueError(f"There are {len(given)} models but {len(priors)} priors.")
    image = take_points(points_2d, "points_2d", (2,), _LEAST_POINTS, MOST_POINTS)
    boundary = Boundary.of(points_2d, *given, device=device, work=len(image) ** 3)
    camera = _take_intrinsics(intrinsics)
    if len(image) > MOST_BLIND_DETECTIONS and None in priors:
        raise ValueError(
            f"Without a `prior` the limit is {MOST_BLIND_DETECTIONS} detections, and there are {len(image)}. "
            "Give one, or keep the strongest."
        )
    models = [take_points(model, "points_3d", (3,), _LEAST_POINTS, MOST_POINTS) for model in given]
    for model, known in zip(models, priors, strict=True):
        refuse_collinear(model, "points_3d")
        if known is not None:
            checked(known)
    noise = None if noise is None else positive_number(noise, "noise")
    require_one_of(preset, "preset", ("default", "classic"))
    if preset == "classic" and (noise is None or max(map(len, models)) > classic.MOST_POINTS):
        raise ValueError(f"The classic preset needs a `noise`, and models of up to {classic.MOST_POINTS} points.")

    left = np.arange(len(image))
    matches = []
    for model, known in zip(models, priors, strict=True):
        reader = Reader(boundary, len(model), left, noise)
        if len(left) < _LEAST_POINTS:
            matches.append(reader.nothing())
            continue
        with torch.inference_mode():
            scene = Scene.of(model, image[left], camera, noise, known, boundary.device)
            if preset == "classic":
                matches.append(classic.match(scene, reader, solver, trace))
            else:
                scene = replace(scene, problem=replace(scene.problem, linking=float(bool(pair_term))))
                options = Options.of(scene.camera, 3, solver=solver, trace=trace)
                matches.append(reader.read(PoseSearch(scene, options).complete()))
        left = np.setdiff1d(left, as_tensor(matches[-1].assignment, "assignment").numpy(force=True))
    return matches if is_list else matches[0]


def _take_intrinsics(intrinsics: Array | Nested) -> Floats:
    given = as_tensor(intrinsics, "intrinsics").double().numpy(force=True)
    if given.shape != (3, 3) or not np.isfinite(given).all():
        raise ValueError(f"`intrinsics` must be a finite (3, 3) matrix K, got the shape {given.shape}.")
    if given[2, :2].any():
        raise ValueError("The last row of `intrinsics` must be (0, 0, 1). If K is transposed, pass `intrinsics.T`.")
    if given[2, 2] == 0 or abs(np.linalg.det(given[:2, :2])) <= 1e-12 * np.square(given[:2, :2]).sum():
        raise ValueError("`intrinsics` is singular. K is [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] with fx and fy not 0.")
    return given / given[2, 2]
