"""One camera: its matrix K, and its lens in OpenCV's models."""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hopmatch._arrays import Floats, as_tensor
from hopmatch._checks import whole_number

Size: TypeAlias = tuple[int, int]  # Width and height.

_PINHOLE_COUNTS = 0, 4, 5, 8, 12, 14  # Of distortion coefficients, as OpenCV takes them.
_ANGLES = np.radians(np.arange(0, 89.5, 0.1))  # From the axis, at which a lens model is tried.
_ITERATIONS = 100  # OpenCV's default of 5 leaves the corners of a wide lens a pixel off.


@dataclass(frozen=True, eq=False)
class Camera:
    """A calibrated camera, with x to the right, y down and z forward.

    Attributes:
        matrix: (3, 3) K.
        distortion: k1, k2, p1, p2 and so on in OpenCV's order, or a fisheye's k1 to k4.
        fisheye: Whether the lens is equidistant (Kannala and Brandt), and not radial and tangential.
        size: That of its images, if it is known.
    """

    matrix: Floats
    distortion: Floats
    fisheye: bool
    size: Size | None

    @staticmethod
    def of(
        matrix: ArrayLike, distortion: ArrayLike | None, fisheye: bool, size: Size | None, names: tuple[str, str]
    ) -> "Camera":
        """A checked camera. `names` are what the caller calls the matrix and the distortion."""
        matrix = finite(matrix, names[0], (3, 3))
        is_triangular = matrix[1, 0] == 0 and matrix[2].tolist() == [0, 0, 1]
        if not is_triangular or min(matrix[0, 0], matrix[1, 1]) <= 0:
            raise ValueError(
                f"`{names[0]}` must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] with fx and fy above 0, "
                f"got {matrix.tolist()}. A matrix from MATLAB may need transposing."
            )
        distortion = np.zeros(0) if distortion is None else finite(distortion, names[1], (-1,))
        if fisheye and not distortion[4:].any():  # ROS pads to five.
            distortion = distortion[:4] if len(distortion) else np.zeros(4)
        if len(distortion) not in ((4,) if fisheye else _PINHOLE_COUNTS):
            needed = "a fisheye's 4" if fisheye else "4, 5, 8, 12 or 14"
            raise ValueError(f"`{names[1]}` must hold {needed} distortion coefficients, got {len(distortion)}.")
        return Camera(matrix, distortion, fisheye, None if size is None else checked_size(size))

    @property
    def distorts(self) -> bool:
        return self.fisheye or bool(self.distortion.any())

    @property
    def focal(self) -> float:
        return math.sqrt(self.matrix[0, 0] * self.matrix[1, 1])

    @property
    def centre(self) -> Floats:
        """The middle of the image. The principal point stands for it if the size is unknown."""
        return self.matrix[:2, 2] if self.size is None else (np.array(self.size) - 1) / 2

    def pixels_of(self, rays: Floats, size: Size) -> NDArray[np.float32]:
        """(2, H, W): where each pixel of an ideal view is imaged, or NaN if the lens model does not reach that far.

        `rays` (3, 3) takes a pixel (x, y, 1) of that view to its direction in this camera's frame.
        """
        columns = np.arange(size[0], dtype=np.float32)
        rows = np.arange(size[1], dtype=np.float32)[:, None]
        x, y, z = (a * columns + (b * rows + c) for a, b, c in rays.astype(np.float32))
        reached = np.hypot(x, y) < z * math.tan(self._widest_angle())
        if self.distorts:
            x, y = self._model().initUndistortRectifyMap(
                np.eye(3), self.distortion, np.eye(3), np.linalg.inv(rays), size, opencv().CV_32FC1
            )
        else:
            z = np.where(reached, z, 1)
            x, y = x / z, y / z
        (fx, skew, cx), (_, fy, cy), _ = self.matrix.tolist()
        x = np.where(reached, x, np.nan)
        y = np.where(reached, y, np.nan)
        return np.stack([fx * x + skew * y + cx, fy * y + cy])

    def undistort(self, pixels: Floats) -> Floats:
        """(N, 2): where a camera with the same K and no distortion would see these pixels."""
        if not self.distorts or not len(pixels):
            return pixels
        pixels = np.asarray(pixels, np.float64)
        if pixels.shape[1:] != (2,):
            raise ValueError(f"Detections must have the two columns x and y, got the shape {pixels.shape}.")
        cv2 = opencv()
        linear = self.matrix[:2, :2]
        centre = self.matrix[:2, 2]
        distorted = np.ascontiguousarray(np.linalg.solve(linear, (pixels - centre).T).T)
        criteria = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, _ITERATIONS, 1e-10
        # OpenCV 4 takes criteria for pinholes only under this other name.
        solve = getattr(self._model(), "undistortPointsIter", self._model().undistortPoints)
        ideal = solve(distorted[:, None], np.eye(3), self.distortion, R=np.eye(3), P=np.eye(3), criteria=criteria)
        return ideal[:, 0] @ linear.T + centre

    def _widest_angle(self) -> float:
        """Past its first maximum a lens polynomial turns back, and would show the image a second time."""
        if not self.distorts:
            return _ANGLES[-1]
        directions = np.stack([np.sin(_ANGLES), 0 * _ANGLES, np.cos(_ANGLES)], 1)[:, None]
        zero = np.zeros((3, 1))
        radii = self._model().projectPoints(directions, zero, zero, np.eye(3), self.distortion)[0][:, 0, 0]
        turns = np.flatnonzero(np.diff(radii) <= 0)
        return _ANGLES[turns[0] if len(turns) else -1]

    def _model(self) -> Any:
        return opencv().fisheye if self.fisheye else opencv()


def opencv() -> Any:
    """The module `cv2`, which is optional."""
    try:
        import cv2
    except ImportError as error:
        raise ImportError(
            "Lens distortion needs OpenCV. Install hopmatch's `rigs` extra, or opencv-python-headless."
        ) from error
    return cv2


def finite(value: ArrayLike, name: str, shape: tuple[int, ...]) -> Floats:
    """A float64 copy of `value` in `shape`. A flat list, a row or a column serves for any shape that it fills."""
    array = as_tensor(value, name).double().numpy(force=True).copy()
    is_flat = array.size in (0, max(array.shape, default=1))
    fills_it = shape == (-1,) or array.size == math.prod(shape)
    if array.shape != shape and not (is_flat and fills_it):
        needed = "a list of numbers" if shape == (-1,) else f"{' x '.join(map(str, shape))} numbers"
        raise ValueError(f"`{name}` must be {needed}, got the shape {array.shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"`{name}` must be finite, got {array.tolist()}.")
    return array.reshape(shape)


def checked_size(size: Any) -> Size:
    if np.shape(size) != (2,):
        raise ValueError(f"`size` must be the images' (width, height), got {size!r}.")
    width, height = (int(side) if isinstance(side, float) and side.is_integer() else side for side in size)
    return whole_number(width, "width", 2), whole_number(height, "height", 2)
