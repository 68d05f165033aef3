"""Keypoints of a picture: its strongest blobs, with their descriptors."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import grid_sample, interpolate

from hopmatch._arrays import Floats
from hopmatch.spatial.items import upload
from hopmatch.surfaces import sift
from hopmatch.surfaces.blobs import octaves

# Chosen on the even-numbered photographs.
_MOST_PIXELS = 2**18  # Larger pictures are shrunk. Twice as many give no more inliers.
_MOST_KEYPOINTS = 2000  # With 1,000, a strong zoom is missed.

# Rough choices.
_MESH = 65  # Points along a side, between which a transform is interpolated.
_FAR = 10.0  # Half sides of a picture. Near a homography's horizon, the mesh goes no further.


class Keypoints(NamedTuple):
    """(k, 2) places as (x, y) in the picture's pixels, and (k, 128) float32 descriptors."""

    points: Floats
    descriptors: Tensor

    def mirrored(self) -> "Keypoints":
        """In the same places, as they would be described in a mirror."""
        return Keypoints(self.points, sift.mirrored(self.descriptors))


def detect(image: NDArray[Any]) -> Keypoints:
    """The strongest keypoints of a picture (H, W, C). A blank or tiny one has none.

    Example:
        >>> from skimage.data import astronaut
        >>> points, descriptors = detect(astronaut())
        >>> len(points) > 500, descriptors.shape[1]
        (True, 128)
    """
    grey = _grey(image)
    points, descriptors = _in_grey(grey)
    zoom = np.divide(image.shape[:2], grey.shape)[::-1]
    return Keypoints((points.numpy() + 0.5) * zoom - 0.5, descriptors)


def detect_rectified(image: NDArray[Any], size: tuple[int, ...], transform: Callable[[Floats], Floats]) -> Keypoints:
    """Keypoints of the picture as another view shows it. Their places are still in the picture's own pixels.

    Args:
        image: (H, W, C).
        size: The height and the width of that view.
        transform: From that view's points (..., 2) to the picture's.
    """
    grey = _grey(image)
    ticks = (np.linspace(0, side - 1, _MESH) for side in size[::-1])
    half = np.array(image.shape[1::-1]) / 2
    mesh = (transform(np.stack(np.meshgrid(*ticks), 2)) + 0.5) / half - 1  # The picture runs from -1 to 1.
    mesh = np.nan_to_num(mesh, nan=_FAR).clip(-_FAR, _FAR)
    mesh = upload(mesh, grey.device).permute(2, 0, 1)[None]
    grid = interpolate(mesh, _shrunk(size), mode="bilinear", align_corners=True).permute(0, 2, 3, 1)
    rectified = grid_sample(grey[None, None], grid, "bicubic", "border", align_corners=False)[0, 0]
    points, descriptors = _in_grey(rectified)

    among_mesh = points * 2 / (points.new_tensor(rectified.shape[::-1]) - 1) - 1
    landed = grid_sample(mesh, among_mesh[None, None], align_corners=True)[0, :, 0].T
    is_inside = (landed.abs() < 1).all(1)
    return Keypoints((landed[is_inside].numpy() + 1) * half - 0.5, descriptors[is_inside])


def _in_grey(grey: Tensor) -> tuple[Tensor, Tensor]:
    """The fields of Keypoints, in the pixels of (h, w)."""
    pyramid = list(octaves(grey))
    responses = torch.cat([grey.new_empty(0), *(blobs.responses for _, blobs in pyramid)])
    least = responses.topk(_MOST_KEYPOINTS).values[-1] if len(responses) > _MOST_KEYPOINTS else 0

    points = [grey.new_empty((0, 2))]
    descriptors = [grey.new_empty((0, sift.LENGTH))]
    for octave, (picture, blobs) in enumerate(pyramid):
        is_strong = blobs.responses >= least
        if is_strong.any():
            places = blobs.places[is_strong]
            descriptors.append(sift.describe(picture, places, blobs.sigmas[is_strong]))
            points.append(places * 2**octave)
    return torch.cat(points), torch.cat(descriptors)


def _shrunk(size: Sequence[int]) -> list[int]:
    """The height and the width at which a picture of that size is searched."""
    factor = min(1, math.sqrt(_MOST_PIXELS / math.prod(size)))
    return [max(1, round(side * factor)) for side in size]


def _grey(image: NDArray[Any]) -> Tensor:
    """(h, w) with a mean of 0 and a standard deviation of 1. Pixels that are not finite get the mean."""
    grey = torch.zeros(image.shape[:2], dtype=torch.float32, device="cpu")
    for band in torch.from_numpy(image).unbind(2):
        grey += band
    grey = grey.nan_to_num_(nan=torch.nan, posinf=torch.nan, neginf=torch.nan)
    grey = (grey - _mean(grey)).nan_to_num_(0)
    if grey.numel() > _MOST_PIXELS:
        grey = interpolate(grey[None, None], _shrunk(grey.shape), mode="bilinear", antialias=True)[0, 0]
    return (grey / math.sqrt(_mean(grey.square()))).nan_to_num_(0)


def _mean(picture: Tensor) -> float:
    """Without the NaNs. It is NumPy's sum, since torch's rounds differently on each number of threads."""
    values = picture.numpy()
    known = values[~np.isnan(values)]
    return float(known.sum(dtype=np.float64)) / max(len(known), 1)
