"""Rigs and cameras from one or two calibration files."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from hopmatch.cameras.calibration import Calibration, Sensor
from hopmatch.cameras.camera import Camera, Size
from hopmatch.cameras.rig import StereoRig
from hopmatch.io.calibrations import formats
from hopmatch.io.calibrations.documents import Fields, fields_of, read_fields
from hopmatch.io.files import reading
from hopmatch.io.tables import GEOMETRY, read_table

Name = str | os.PathLike[str]
_KIND = "a calibration"


def read_rig(
    path: Name | Sequence[Name],
    size: Size | None = None,
    *,
    cameras: tuple[int, int] | None = None,
    fisheye: bool | None = None,
) -> StereoRig:
    """Read a stereo calibration as OpenCV, ROS, Kalibr, EuRoC, KITTI or Middlebury write it, or a table that is Q.

    Args:
        path: One file or a list of two: the left camera's and the right one's, or intrinsics and extrinsics.
        size: The images' (width, height). A file that states another is refused.
        cameras: The numbers of the left and the right one, from 0. Left out, they are the first two, or KITTI's
            colour pair (2, 3).
        fisheye: Whether the lenses are fisheyes, for a file that does not say.

    Returns:
        The rig. If the files state a rectification, as ROS's and KITTI's do, it is kept, and points are in its frame.

    Raises:
        FileNotFoundError: If there is no such file.
        ValueError: If a file is malformed or for another size, its lens model is not supported, or a part is missing.

    Example:
        >>> import hopmatch as hm, numpy as np, pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "calib.txt")
        ...     _ = path.write_text("cam0=[500 0 320; 0 500 240; 0 0 1]\\nbaseline=0.1\\ndoffs=0")
        ...     rig = hm.read_rig(path)
        >>> rig.depth(np.array([[25.0]])).tolist()
        [[2.0]]
    """
    paths = [Path(path)] if isinstance(path, str | os.PathLike) else [Path(name) for name in path]
    calibration = read_calibration(paths, cameras, fisheye)
    with naming(paths):
        if size is not None:
            calibration.check(size)
            if calibration.raw_sizes and tuple(size) not in calibration.raw_sizes:
                return calibration.rectified_rig()
        return calibration.rig()


def read_calibration(
    paths: Sequence[Path], cameras: Sequence[int] | None = None, fisheye: bool | None = None, grey: bool = False
) -> Calibration:
    """What the files say of the chosen `cameras`. `grey` images choose KITTI's grey pair."""
    if len(paths) not in (1, 2):
        raise ValueError(f"A calibration is one file or two, got {len(paths)}.")
    documents = [_document(path) for path in paths]
    if len(paths) == 2 and all(formats.format_of(fields) is formats.opencv for fields in documents):
        documents = [documents[0] | documents[1]]  # Intrinsics in one, and extrinsics in the other.
    if len(documents) == 1:
        with naming(paths):
            sensors = _sensors(documents[0], fisheye)
    else:
        sensors = {side: _only_sensor(paths[side], documents[side], fisheye) for side in (0, 1)}
    read = formats.format_of(documents[-1])
    if cameras is None:
        cameras = _usual_cameras(sensors, read is formats.kitti, grey)
    with naming(paths):
        if not set(cameras) <= sensors.keys():
            raise ValueError(f"it has the cameras {list(sensors)}, and {list(cameras)} were asked for")
        matrix = formats.q_of(documents[0]) if read is formats.opencv else None
        if matrix is not None and list(cameras) == [1, 0]:
            raise ValueError("its Q is for the cameras in their own order. Swap the views instead")
    return Calibration(tuple(sensors[number] for number in cameras), matrix)


def read_camera(path: Path, number: int | None, fisheye: bool | None, rectified: bool | None) -> Camera:
    """One camera of a calibration, by default the left one, or that of a table that is K.

    Unless it is said whether its images are `rectified`, they are raw, or for KITTI rectified, as it publishes them.
    """
    with reading(path, _KIND):
        fields = read_fields(path)
    if fields is None:
        return Camera(read_table(path, GEOMETRY).values, np.zeros(0), False, None)
    calibration = read_calibration([path], None if number is None else [number], fisheye)
    sensor = calibration.sensors[0]
    if rectified is None:
        rectified = sensor.camera is None or formats.format_of(fields) is formats.kitti
    with naming([path]):
        if rectified:
            return _rectified_camera(sensor, calibration, number or 0)
        if sensor.camera is None:
            raise ValueError("it has no raw camera, only a rectified one")
        return sensor.camera


@contextmanager
def naming(paths: Sequence[Path]) -> Iterator[None]:
    """Say of which files an error speaks."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{' and '.join(map(str, paths))}: {str(error).rstrip('.')}.") from error


def _sensors(fields: Fields, fisheye: bool | None) -> formats.Sensors:
    read = formats.format_of(fields)
    assert read
    return read(fields, fisheye)


def _only_sensor(path: Path, fields: Fields, fisheye: bool | None) -> Sensor:
    with naming([path]):
        sensors = _sensors(fields, fisheye)
        if len(sensors) != 1:
            raise ValueError("it is not of one camera, as the other file is. Give it alone")
    return sensors[0]


def _usual_cameras(sensors: formats.Sensors, is_kitti: bool, grey: bool) -> list[int]:
    """The first two. KITTI has a grey pair and then a colour one."""
    takes_grey = grey and {0, 1} <= sensors.keys()
    if is_kitti and not takes_grey and {2, 3} <= sensors.keys():
        return [2, 3]
    return list(sensors)[:2]


def _rectified_camera(sensor: Sensor, calibration: Calibration, number: int) -> Camera:
    if sensor.projection is not None:
        matrix = sensor.projection[:, :3]
    elif calibration.matrix is not None:
        q = StereoRig(calibration.matrix).matrix
        matrix = np.linalg.inv(q[:3, [0, 1, 3]] / q[2, 3])
        matrix[0, 2] += number * q[3, 3] / q[3, 2]
    else:
        raise ValueError("it has no rectified camera")
    return Camera(matrix, np.zeros(0), False, sensor.rectified_size)


def _document(path: Path) -> Fields:
    """Fields that one of the formats reads: the file's own, those of a section of it, or a table as Q."""
    with reading(path, _KIND):
        fields = read_fields(path)
    if fields is None:
        values = read_table(path, GEOMETRY).values
        if values.shape != (4, 4):
            raise ValueError(f"{path} is a table of the shape {values.shape}, and a Q matrix is 4 x 4.")
        return {"q": values}
    if formats.format_of(fields):
        return fields
    sections = [fields_of(value) for value in fields.values()]
    known = [section for section in sections if formats.format_of(section)]
    if len(known) != 1:
        raise ValueError(
            f"{path} is not a calibration of OpenCV, ROS, Kalibr, EuRoC, KITTI or Middlebury: it has the fields "
            f"{list(fields)[:8]}. OpenCV's are named M1, D1, M2, D2, R and T, or Q."
        )
    return fields | known[0]
