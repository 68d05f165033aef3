"""What calibration files say of a rig, whichever tool wrote them, and the rig that follows from it."""

from dataclasses import dataclass

import numpy as np

from hopmatch._arrays import Floats
from hopmatch.cameras.camera import Camera, Size
from hopmatch.cameras.depth import q_matrix
from hopmatch.cameras.rectification import is_quarter_turn, rectifying_rotations, require_size
from hopmatch.cameras.rig import StereoRig, rig_of_cameras, rig_of_rectification

_SAME_ROWS = 0.01  # Pixels by which rectified views may differ in focal length and principal y: rounding in a file.


@dataclass(frozen=True, eq=False)
class Sensor:
    """One camera of a rig. What its file does not say is None.

    Attributes:
        camera: Of its raw images.
        pose: (4, 4), from a frame that the rig's cameras share to this one's.
        rotation: (3, 3), from its own frame to its rectified one.
        projection: (3, 4) P of its rectified images.
        rectified_size: Of those.
    """

    camera: Camera | None = None
    pose: Floats | None = None
    rotation: Floats | None = None
    projection: Floats | None = None
    rectified_size: Size | None = None


@dataclass(frozen=True, eq=False)
class Calibration:
    """The chosen cameras of one or two files.

    Attributes:
        sensors: Left and right, or only one.
        matrix: Q, if the files state it.
    """

    sensors: tuple[Sensor, ...]
    matrix: Floats | None = None

    @property
    def raw_sizes(self) -> list[Size]:
        """The left camera's, in a list that is empty if it is not stated."""
        camera = self.sensors[0].camera
        return [camera.size] if camera and camera.size else []

    @property
    def rectified_sizes(self) -> list[Size]:
        size = self.sensors[0].rectified_size
        return [size] if size else []

    @property
    def takes_raw(self) -> bool:
        return len(self.sensors) == 2 and all(sensor.camera and sensor.pose is not None for sensor in self.sensors)

    @property
    def takes_rectified(self) -> bool:
        """Whether it states a rectification of its own, with the baseline along the rows."""
        return self._stated_matrix() is not None

    def check(self, size: Size, is_raw: bool | None = None) -> None:
        """Refuse images of another size than it states for their kind, or for either if that is not known."""
        sizes = {True: self.raw_sizes, False: self.rectified_sizes, None: self.raw_sizes + self.rectified_sizes}
        require_size(size, sizes[is_raw])

    def rectified_rig(self) -> StereoRig:
        """The rig for views that the calibration's own tool has rectified."""
        matrix = self._stated_matrix()
        if matrix is None:
            raise ValueError(
                "The calibration states no rectification with the baseline along the rows. Give the raw views."
            )
        return StereoRig(matrix)

    def rig(self) -> StereoRig:
        """The rig for raw views if the files allow it. It keeps their own rectification, if they have one."""
        matrix = self._stated_matrix()
        if not self.takes_raw:
            if matrix is None:
                raise ValueError(self._lack())
            return StereoRig(matrix)
        left, right = self.sensors
        assert left.camera
        assert right.camera
        cameras = left.camera, right.camera
        rotation, translation = self._relative_pose()
        if matrix is None:
            return rig_of_cameras(cameras, rotation, translation)
        if left.rotation is not None and right.rotation is not None:
            return rig_of_rectification(matrix, cameras, (left.rotation, right.rotation), left.rectified_size)
        first, second = rectifying_rotations(rotation, translation)
        upright = np.diag([1, 1, 1] if matrix[3, 2] * matrix[2, 3] > 0 else [-1, -1, 1])  # As Q's baseline points.
        return rig_of_rectification(matrix, cameras, (upright @ first, upright @ second), left.rectified_size)

    def _relative_pose(self) -> tuple[Floats, Floats]:
        left, right = (sensor.pose for sensor in self.sensors)
        assert left is not None
        assert right is not None
        translation = right[:3, :3] @ (centre_of(left) - centre_of(right))
        return right[:3, :3] @ left[:3, :3].T, translation

    def _stated_matrix(self) -> Floats | None:
        if self.takes_raw and is_quarter_turn(rectifying_rotations(*self._relative_pose())[0]):
            return None
        projections = [sensor.projection for sensor in self.sensors if sensor.projection is not None]
        if self.matrix is not None or len(projections) < 2:
            return self.matrix
        left, right = projections
        baseline = shift_of(left) - shift_of(right)
        if abs(baseline[0]) <= abs(baseline[1]):
            return None
        (fx, _, cx, _), (_, fy, cy, _), _ = left
        if abs(right[[0, 1, 1], [0, 1, 2]] - [fx, fy, cy]).max() > _SAME_ROWS:
            raise ValueError(
                "The two projection matrices differ in focal length or principal y, so they are not of one "
                "rectified pair. Give the two files of one stereo calibration."
            )
        return q_matrix(fx, baseline[0], (cx, cy), right[0, 2] - cx) * [[1], [fx / fy], [1], [1]]

    def _lack(self) -> str:
        if len(self.sensors) < 2:
            return "The calibration is of one camera, and a rig has two. Give the other camera's file too."
        if all(sensor.camera for sensor in self.sensors):
            return "The calibration does not say where the cameras are. Give the file with R and T too."
        return "The calibration has neither both cameras' matrices nor Q. Give the file with M1, D1, M2 and D2 too."


def pose_of(rotation: Floats, translation: Floats) -> Floats:
    """(4, 4), which takes X to `rotation @ X + translation`."""
    return np.r_[np.c_[rotation, translation], [[0, 0, 0, 1]]]


def centre_of(pose: Floats) -> Floats:
    """Where the camera of that pose is."""
    return -pose[:3, :3].T @ pose[:3, 3]


def shift_of(projection: Floats) -> Floats:
    """The t of a rectified camera's P = K [I | t]."""
    return np.asarray(np.linalg.solve(projection[:, :3], projection[:, 3]), np.float64)
