"""A calibrated pair of cameras: from raw views to rectified ones, and from their disparity to points."""

from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from hopmatch._arrays import ArrayT, Boundary, Floats, as_tensor
from hopmatch._calls import public
from hopmatch._checks import positive_number
from hopmatch.cameras.camera import Camera, Size, checked_size, finite
from hopmatch.cameras.depth import LEAST_CONFIDENCE, coordinates, facing, measured, q_matrix
from hopmatch.cameras.rectification import (
    Rectification,
    checked_rotation,
    framing,
    is_quarter_turn,
    rectifying_rotations,
)
from hopmatch.stereo.match import StereoMatch
from hopmatch.stereo.pair import Pair


@dataclass(frozen=True, eq=False)
class StereoRig:
    """A calibrated pair of cameras. Lengths are in the baseline's units.

    `StereoRig(Q)` and `from_focal` describe views that are rectified already. `from_cameras` and `read_rig` also
    take raw ones.

    Attributes:
        matrix: (4, 4) Q, as from OpenCV's `stereoRectify`. It takes (x, y, disparity, 1) of the rectified left view
            to a homogeneous point in that view's frame.
        rotation: (3, 3), from that frame to the one of `points`. It is the identity unless hopmatch chose the
            rectification, and then it leads back to the raw left camera's frame.

    Example:
        >>> import hopmatch as hm, numpy as np
        >>> rig = hm.StereoRig.from_focal(500, baseline=0.1, centre=(320, 240))
        >>> rig.depth(np.array([[10.0, 25.0]])).tolist()
        [[5.0, 2.0]]
    """

    matrix: Floats
    rotation: Floats = field(default_factory=lambda: np.eye(3), init=False)
    _views: tuple[Rectification, ...] = field(default=(), init=False, repr=False)
    _size: Size | None = field(default=None, init=False, repr=False)  # Rectified. If None, the raw left view's.

    def __post_init__(self) -> None:
        matrix = as_tensor(self.matrix, "matrix").double().numpy(force=True).copy()
        if matrix.shape != (4, 4) or not np.isfinite(matrix).all() or matrix[3, 2] == 0:
            raise ValueError("A Q matrix must be finite and 4 x 4, with 1 / baseline in row 3, column 2.")
        object.__setattr__(self, "matrix", matrix)

    @staticmethod
    def from_focal(focal: float, baseline: float, centre: tuple[float, float], offset: float = 0.0) -> "StereoRig":
        """Rectified cameras whose depth is focal * baseline / (disparity + offset).

        Args:
            focal: In pixels.
            baseline: The distance between the cameras.
            centre: The left view's principal point (x, y), in pixels.
            offset: The right view's principal x less the left one's, which Middlebury calls doffs.

        Returns:
            The rig.

        Raises:
            ValueError: `focal` or `baseline` is not above 0.

        Example:
            >>> import hopmatch as hm, numpy as np
            >>> float(hm.StereoRig.from_focal(500, 0.1, (320, 240), offset=5).depth(np.array([[20.0]]))[0, 0])
            2.0
        """
        focal = positive_number(focal, "focal")
        baseline = positive_number(baseline, "baseline")
        return StereoRig(q_matrix(focal, baseline, centre, offset))

    @staticmethod
    def from_cameras(
        K1: ArrayLike,
        D1: ArrayLike | None,
        K2: ArrayLike,
        D2: ArrayLike | None,
        R: ArrayLike,
        T: ArrayLike,
        size: Size,
        *,
        fisheye: bool = False,
    ) -> "StereoRig":
        """Raw cameras, as OpenCV's `stereoCalibrate` gives them.

        Args:
            K1: (3, 3), the left camera's matrix.
            D1: Its 4, 5, 8, 12 or 14 distortion coefficients in OpenCV's order, or None.
            K2: The right camera's matrix.
            D2: Its distortion.
            R: (3, 3), or a rotation vector. A point X of the left camera is R X + T in the right one.
            T: (3,). The second camera may also be above, below or to the left: the views are then turned.
            size: The raw images' (width, height).
            fisheye: D1 and D2 are k1 to k4 of `cv2.fisheye`.

        Returns:
            A rig whose `rectify` keeps the left view's focal length and size, and whose `points` are in the raw left
            camera's frame.

        Raises:
            ValueError: An argument is malformed, the baseline is 0, or one camera is in front of the other.

        Example:
            >>> import hopmatch as hm, numpy as np
            >>> K = [[500, 0, 320], [0, 500, 240], [0, 0, 1]]
            >>> rig = hm.StereoRig.from_cameras(K, None, K, None, np.eye(3), [-0.1, 0, 0], (640, 480))
            >>> float(rig.depth(np.full((480, 640), 25.0))[0, 0])
            2.0
        """
        size = checked_size(size)
        left = Camera.of(K1, D1, fisheye, size, ("K1", "D1"))
        right = Camera.of(K2, D2, fisheye, size, ("K2", "D2"))
        return rig_of_cameras((left, right), checked_rotation(R, "R"), finite(T, "T", (3,)))

    @public
    def rectify(self, left: ArrayT, right: ArrayT, *, nodata: float | None = None) -> tuple[ArrayT, ArrayT]:
        """Undistort and rectify raw views, bilinearly and on their own device. The maps are made on first use.

        Args:
            left: A NumPy image (H, W), (H, W, C) or (B, H, W, C), or a tensor (H, W), (C, H, W) or (B, C, H, W).
            right: The other view.
            nodata: A pixel with this value in every band is a hole, as are NaN and masked pixels.

        Returns:
            Both views in the same layout and range of values, as float32. What lies outside a raw view or touches a
            hole is NaN, which `match_stereo` takes as a hole. A rig with no raw cameras gives the views unchanged.

        Raises:
            ValueError: The images are not of the calibrated size.
            ImportError: The lenses distort, and OpenCV is not installed.

        Example:
            >>> import hopmatch as hm, numpy as np
            >>> K = [[500, 0, 320], [0, 500, 240], [0, 0, 1]]
            >>> above_each_other = hm.StereoRig.from_cameras(K, None, K, None, np.eye(3), [0, -0.1, 0], (640, 480))
            >>> above_each_other.rectify(np.zeros((480, 640)), np.zeros((480, 640)))[0].shape
            (640, 480)
        """
        if not self._views:
            return left, right
        size = self._size
        rectified = []
        for view, image in zip(self._views, (left, right), strict=True):
            images = Pair.of(image, image, (0, 0), None).with_holes(None, nodata).left
            height, width = images.shape[2:]
            if size is None:
                size = (height, width) if is_quarter_turn(self.rotation.T) else (width, height)
            rectified.append(_laid_out_like(image, view.apply(images, size)))
        return rectified[0], rectified[1]

    @public
    def points(self, disparity: ArrayT | StereoMatch[ArrayT], *, min_confidence: float = LEAST_CONFIDENCE) -> ArrayT:
        """The point in space of each pixel of the rectified left view.

        Args:
            disparity: A `StereoMatch`, or any map (..., H, W). Of a match, only pixels that are valid, confident and
                at least a pixel of disparity short of infinity count.
            min_confidence: The confidence that a valid pixel of a `StereoMatch` needs, from 0 to 1.

        Returns:
            (..., H, W, 3) float32 in the left camera's frame: x to the right, y down and z forward. NaN where nothing
            was measured, or there is no point in front at a finite depth.

        Raises:
            ValueError: Q's baseline has the other sign than the disparities, and it is not clear what was meant.

        Example:
            >>> import hopmatch as hm, numpy as np
            >>> hm.StereoRig.from_focal(500, 0.1, (0, 0)).points(np.array([[25.0]])).tolist()
            [[[0.0, 0.0, 2.0]]]
        """
        boundary, axes = self._coordinates(disparity, min_confidence, (0, 1, 2))
        return boundary.give(torch.stack(axes, -1))

    @public
    def depth(self, disparity: ArrayT | StereoMatch[ArrayT], *, min_confidence: float = LEAST_CONFIDENCE) -> ArrayT:
        """The depth of each pixel of the rectified left view: the third coordinate of `points`.

        Args:
            disparity: A `StereoMatch`, or any map (..., H, W), as for `points`.
            min_confidence: The confidence that a valid pixel of a `StereoMatch` needs, from 0 to 1.

        Returns:
            (..., H, W) float32 in the baseline's units, with NaN where `points` has it.

        Raises:
            ValueError: Q's baseline has the other sign than the disparities, and it is not clear what was meant.

        Example:
            >>> import hopmatch as hm, numpy as np
            >>> hm.StereoRig.from_focal(500, 0.1, (0, 0)).depth(np.array([[25.0, -1.0]])).tolist()
            [[2.0, nan]]
        """
        boundary, axes = self._coordinates(disparity, min_confidence, (2,))
        return boundary.give(axes[0])

    def _coordinates(
        self, given: ArrayT | StereoMatch[ArrayT], least: float, axes: tuple[int, ...]
    ) -> tuple[Boundary, list[Tensor]]:
        if isinstance(given, StereoMatch):
            given = measured(self.matrix, given.disparity, given.valid, given.confidence, least)
        boundary = Boundary.of(given, device=None, work=0)
        disparity = boundary.take(given, "disparity")
        if disparity.ndim < 2:
            raise ValueError(f"`disparity` must be (..., H, W), got the shape {tuple(disparity.shape)}.")
        matrix = self.matrix if self._views else facing(self.matrix, disparity)  # Raw cameras leave no doubt.
        turned = np.r_[self.rotation @ matrix[:3], matrix[3:]]
        return boundary, coordinates(turned, disparity, axes)


def rig_of_cameras(cameras: tuple[Camera, Camera], rotation: Floats, translation: Floats) -> StereoRig:
    """The rig with a rectification of our choice, whose points are in the first camera's frame."""
    rotations = rectifying_rotations(rotation, translation)
    focal, (x, y), offset = framing(cameras, rotations)
    matrix = q_matrix(focal, float(np.linalg.norm(translation)), (x, y), offset)
    rig = rig_of_rectification(matrix, cameras, rotations, None)
    object.__setattr__(rig, "rotation", rotations[0].T)
    return rig


def rig_of_rectification(
    matrix: Floats, cameras: tuple[Camera, Camera], rotations: tuple[Floats, Floats], size: Size | None
) -> StereoRig:
    """The rig whose cameras, turned by their `rotations`, give views of that `size` and Q `matrix`."""
    rig = StereoRig(matrix)
    left_rays = rig.matrix[:3, [0, 1, 3]] / rig.matrix[2, 3]
    offset = rig.matrix[3, 3] / rig.matrix[3, 2]
    right_rays = left_rays @ [[1, 0, -offset], [0, 1, 0], [0, 0, 1]]
    left = Rectification(cameras[0], rotations[0].T @ left_rays)
    right = Rectification(cameras[1], rotations[1].T @ right_rays)
    object.__setattr__(rig, "_views", (left, right))
    object.__setattr__(rig, "_size", size)
    return rig


def _laid_out_like(image: ArrayT, result: Tensor) -> ArrayT:
    """(B, C, H, W) with the axes of the caller's `image`, and of its kind."""
    axes = np.ndim(image)
    result = result[(0,) * (4 - axes)]
    if isinstance(image, Tensor):
        return result
    return (result.movedim(-3, -1) if axes > 2 else result).numpy()
