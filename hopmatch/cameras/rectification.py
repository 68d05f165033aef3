"""Turns two cameras so that their baseline lies along the rows, and resamples their images to suit."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from hopmatch._arrays import Floats
from hopmatch._memory import require_memory
from hopmatch.cameras.camera import Camera, Size, finite
from hopmatch_kernels.remap import remap

_ORTHOGONAL = 5e-3  # How far R R^T may be from the identity. Entries rounded to three decimals stay within it.
_STEEPEST = np.radians(60)  # By which a view may tilt. Its middle is then already stretched fourfold.
_CONVERGENT = 0.1  # Of the width, roughly chosen. Views whose middles lie further apart get a principal point each.
_OFF_CENTRE = 0.3  # Of a side. In an image of half the calibrated size, the principal point is off by 0.5.
_MOST_VALUES = 2**31 - 2**10  # Of one image. The kernels count them in 32 bits, a block at a time.


@dataclass(frozen=True, eq=False)
class Rectification:
    """How one raw view becomes a rectified one.

    Attributes:
        camera: The raw camera.
        rays: (3, 3), which takes a rectified pixel (x, y, 1) to its direction in that camera's frame.
    """

    camera: Camera
    rays: Floats
    _maps: dict[Any, tuple[Tensor, Tensor]] = field(default_factory=dict, repr=False)

    def apply(self, images: Tensor, size: Size) -> Tensor:
        """(B, C, h, w) float32 of that `size` from (B, C, H, W), NaN outside the raw view. The memory order is kept."""
        batch, bands, height, width = images.shape
        self._check((width, height))
        if bands * max(width * height, size[0] * size[1]) > _MOST_VALUES:
            raise ValueError(f"A view to rectify may have at most {_MOST_VALUES:,} values. Shrink it and its camera.")
        needed = (4 * batch * bands + 48) * size[0] * size[1]  # The result, and the maps while they are made.
        require_memory(needed, images.device, f"Rectifying {batch} views", "Pass fewer at a time.")
        key = width, height, size, images.device
        if key not in self._maps:
            corners, fractions = self._make_maps((width, height), size)
            self._maps[key] = corners.to(images.device), fractions.to(images.device)
        if images.dtype not in (torch.uint8, torch.uint16):
            images = images.float()
        if images.is_contiguous():
            planes = remap(images.view(-1, height, width, 1), *self._maps[key])
            return planes.view(batch, bands, size[1], size[0])
        return remap(images.movedim(1, -1).contiguous(), *self._maps[key]).movedim(-1, 1)

    def _check(self, size: Size) -> None:
        if self.camera.size is not None:
            require_size(size, [self.camera.size])
            return
        centre = self.camera.matrix[:2, 2]
        if min(size) < 2 or (abs(centre / size - 0.5) > _OFF_CENTRE).any():
            raise ValueError(
                f"The calibration's principal point ({centre[0]:.0f}, {centre[1]:.0f}) is far from the middle of "
                f"these images of {size[0]} x {size[1]}. Give images of the size that was calibrated, or state "
                "this size in the file as image_width and image_height."
            )

    def _make_maps(self, raw_size: Size, size: Size) -> tuple[Tensor, Tensor]:
        """The `corners` and `fractions` of `remap`."""
        places = self.camera.pixels_of(self.rays, size)
        last = np.array(raw_size, np.float32)[:, None, None] - 1
        inside = ((places >= -0.5) & (places <= last + 0.5)).all(0)
        if not inside.any():
            raise ValueError("Nothing of a raw view is left after rectifying. Check the calibration's R, T and K.")
        places = np.where(inside, places, 0).clip(0, last)
        corners = np.minimum(np.floor(places), last - 1)
        fractions = np.where(inside, places - corners, np.nan)
        x, y = corners.astype(np.int32)
        return torch.from_numpy(y * raw_size[0] + x), torch.from_numpy(fractions)


def require_size(size: Size, stated: list[Size]) -> None:
    """Refuse images that have none of the sizes that a calibration states."""
    if stated and tuple(size) not in stated:
        sizes = " or ".join(f"{width} x {height}" for width, height in dict.fromkeys(stated))
        raise ValueError(
            f"The calibration is for images of {sizes}, and these are {size[0]} x {size[1]}. "
            "Give images that were not resized or cropped, or their own calibration."
        )


def checked_rotation(value: ArrayLike, name: str) -> Floats:
    """The rotation matrix nearest to a 3 x 3 matrix, or that of a rotation vector."""
    from scipy.spatial.transform import Rotation  # Importing hopmatch does not pay for SciPy.

    if np.prod(np.shape(value)) == 3:
        return Rotation.from_rotvec(finite(value, name, (3,))).as_matrix()
    matrix = finite(value, name, (3, 3))
    if abs(matrix @ matrix.T - np.eye(3)).max() > _ORTHOGONAL or np.linalg.det(matrix) < 0:
        raise ValueError(f"`{name}` must be a rotation, got {matrix.round(4).tolist()}.")
    return Rotation.from_matrix(matrix).as_matrix()


def rectifying_rotations(rotation: Floats, translation: Floats) -> tuple[Floats, Floats]:
    """From each camera's frame to one in which the second lies on the first one's positive x axis.

    A point X of the first camera is `rotation @ X + translation` in the second. The new z axis is as near to both
    optical axes as it can be.
    """
    baseline = -rotation.T @ translation
    if not baseline.any():
        raise ValueError("The baseline is 0: both cameras are at one place. Give a stereo calibration of two cameras.")
    axes = np.array([[0, 0, 1], rotation[2]])
    x = baseline / np.linalg.norm(baseline)
    y = np.cross(axes.sum(0), x)
    z = np.cross(x, y)
    if (axes @ z <= np.cos(_STEEPEST) * np.linalg.norm(z)).any():
        raise ValueError(
            "These cameras cannot be rectified: one is in front of the other, or they look far apart. "
            "Check that R and T take a point from the left camera's frame to the right one's."
        )
    first = np.stack([x, y / np.linalg.norm(y), z / np.linalg.norm(z)])
    return first, first @ rotation.T


def is_quarter_turn(rotation: Floats) -> bool:
    """Whether a rectifying rotation makes rows of the image's columns."""
    return bool(abs(rotation[0, 1]) > abs(rotation[0, 0]))


def framing(cameras: tuple[Camera, Camera], rotations: tuple[Floats, Floats]) -> tuple[float, Floats, float]:
    """The rectified focal length, left principal point and disparity offset that keep the views' scale and middles."""
    focal = cameras[0].focal
    middle = cameras[0].centre[::-1] if is_quarter_turn(rotations[0]) else cameras[0].centre
    centres = []
    for camera, rotation in zip(cameras, rotations, strict=True):
        ray = rotation @ np.linalg.solve(camera.matrix, [*camera.centre, 1])
        centres.append(middle - focal * ray[:2] / ray[2])
    shared = np.mean(centres, 0)
    offset = centres[1][0] - centres[0][0]
    if offset > _CONVERGENT * 2 * middle[0]:
        return focal, np.array([centres[0][0], shared[1]]), offset
    return focal, shared, 0.0
