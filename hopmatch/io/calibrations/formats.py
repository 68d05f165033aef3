"""The names and conventions of each tool's calibration files."""

import re
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from hopmatch._arrays import Floats
from hopmatch.cameras.calibration import Sensor, centre_of, pose_of, shift_of
from hopmatch.cameras.camera import Camera, Size, checked_size, finite
from hopmatch.cameras.rectification import checked_rotation
from hopmatch.io.calibrations.documents import Fields, fields_of, numbers, plain_name
from hopmatch.stereo.diagnosis import StereoWarning

Sensors = dict[int, Sensor]  # By the cameras' numbers in their file.
Format = Callable[[Fields, bool | None], Sensors]  # Also told whether the lenses are fisheyes, if the user said.

_FISHEYES = "equidistant", "equi", "fisheye", "kannalabrandt", "kannalabrandt8", "kb4"
_PINHOLES = "plumbbob", "rationalpolynomial", "radtan", "radialtangential", "none", "pinhole", "opencv", ""
_MOST_TANGENTIAL = 0.02  # The largest p1 or p2 in EuRoC's and KITTI's files is a tenth of it.
_MATRICES = "m", "k", "cm", "mtx", "cameramatrix", "intrinsics", "intrinsic", "intrinsicmatrix"
_DISTORTIONS = "d", "dist", "distcoeffs", "distcoeff", "distortion", "distortioncoefficients", "distortioncoeffs"
_SIDES = ("1", "l", "left"), ("2", "r", "right")
_ROTATIONS = "r", "rot", "rotation", "rotationmatrix"
_TRANSLATIONS = "t", "trans", "translation", "translationvector"


def format_of(fields: Fields) -> Format | None:
    """The reader for these fields, if there is one."""
    if "cam0" in fields and isinstance(fields["cam0"], dict):
        return kalibr
    if fields.keys() & {"cam0", "doffs", "ndisp"}:
        return middlebury
    if any(re.fullmatch(r"prect\d+|k0\d|p0", name) for name in fields):
        return kitti
    if _first(fields, ["q", *_of_side(_MATRICES, 0), *_of_side(_MATRICES, 1)]):
        return opencv
    if "intrinsics" in fields and "resolution" in fields:
        return euroc
    if _first(fields, _MATRICES):
        return one_camera
    if _first(fields, _TRANSLATIONS) or {"p1", "p2"} <= fields.keys():
        return opencv
    return None


def opencv(fields: Fields, fisheye: bool | None) -> Sensors:
    """M1, D1, M2, D2, R and T of `stereoCalibrate`, and R1, R2, P1 and P2 of `stereoRectify`. Any may be missing."""
    size = _size(fields)
    poses: list[Floats | None] = [None, None]
    rotation = _rotation(fields, _ROTATIONS)
    translation = _matrix(fields, _TRANSLATIONS, (3,))
    if rotation is not None and translation is not None:
        poses = [np.eye(4), pose_of(rotation, translation)]
    sensors = {}
    for side, pose in enumerate(poses):
        camera = _camera(fields, _of_side(_MATRICES, side), _of_side(_DISTORTIONS, side), fisheye)
        projection = _projection(fields, _of_side(["p"], side))
        sensors[side] = Sensor(camera, pose, _rotation(fields, _of_side(["r"], side)), projection, size)
    return sensors


def q_of(fields: Fields) -> Floats | None:
    return _matrix(fields, ["q"], (4, 4))


def one_camera(fields: Fields, fisheye: bool | None) -> Sensors:
    """ROS's camera_info, as a file or as an echoed message, or what OpenCV's `calibrateCamera` gives."""
    region = fields_of(fields.get("roi"))
    size = _size(fields)
    is_binned = any(_number(fields, name) > 1 for name in ("binningx", "binningy") if name in fields)
    is_cropped = "width" in region and _number(region, "width") and _size(region) != size
    if is_binned or is_cropped:
        raise ValueError("it has binning or a region of interest, where the images must be whole")
    camera = _camera(fields, _MATRICES, _DISTORTIONS, fisheye)
    projection = _projection(fields, ["projectionmatrix", "p"])
    if projection is None:
        return {0: Sensor(camera)}
    rotation = _rotation(fields, ["rectificationmatrix", "r"])
    rotation = np.eye(3) if rotation is None else rotation
    pose = pose_of(rotation.T, rotation.T @ shift_of(projection))
    return {0: Sensor(camera, pose, rotation, projection, size)}


def euroc(fields: Fields, fisheye: bool | None) -> Sensors:
    """A sensor.yaml. T_BS leads from the camera to the body."""
    return {0: Sensor(_kalibr_camera(fields, fisheye), _inverse(_pose(fields, "T_BS")))}


def kalibr(fields: Fields, fisheye: bool | None) -> Sensors:
    """A camchain. T_cn_cnm1 leads from the camera before to this one. Some chains have only poses to an IMU."""
    chain: list[Fields] = []
    while camera := fields_of(fields.get(f"cam{len(chain)}")):
        chain.append(camera)
    is_linked = all("tcncnm1" in camera for camera in chain[1:])
    sensors = {}
    pose: Floats | None = np.eye(4)
    for number, camera in enumerate(chain):
        if not is_linked:
            to_imu = _pose(camera, "T_imu_cam")
            pose = _pose(camera, "T_cam_imu") if to_imu is None else _inverse(to_imu)
        elif number and pose is not None:
            step = _pose(camera, "T_cn_cnm1")
            assert step is not None
            pose = step @ pose
        sensors[number] = Sensor(_kalibr_camera(camera, fisheye), pose)
    return sensors


def kitti(fields: Fields, fisheye: bool | None) -> Sensors:
    """calib_cam_to_cam.txt, or the calib.txt of the odometry and object benchmarks, which has only P0 to P3."""
    sensors = {}
    for number in range(4):
        camera = _camera(fields, [f"k0{number}"], [f"d0{number}"], fisheye)
        rotation = _rotation(fields, [f"r0{number}"])
        translation = _matrix(fields, [f"t0{number}"], (3,))
        projection = _projection(fields, [f"prect0{number}", f"p{number}"])
        if camera or projection is not None:
            sensors[number] = Sensor(
                camera and replace(camera, size=_named_size(fields, [f"s0{number}"])),
                None if rotation is None or translation is None else pose_of(rotation, translation),
                _rotation(fields, [f"rrect0{number}"]),
                projection,
                _named_size(fields, [f"srect0{number}"]),
            )
    return sensors


def middlebury(fields: Fields, fisheye: bool | None) -> Sensors:
    """A calib.txt, which is of rectified views."""
    matrix = _matrix(fields, ["cam0"], (3, 3))
    if matrix is None or not {"baseline", "doffs"} <= fields.keys():
        raise ValueError("it needs lines for cam0, baseline and doffs")
    baseline = _number(fields, "baseline")
    if min(baseline, matrix[0, 0], matrix[1, 1]) <= 0:
        raise ValueError("its baseline and focal length must be above 0")
    left = np.c_[matrix, np.zeros(3)]
    right = left.copy()
    right[0, 2] += _number(fields, "doffs")
    right[0, 3] = -matrix[0, 0] * baseline
    size = _size(fields)
    return {0: Sensor(projection=left, rectified_size=size), 1: Sensor(projection=right, rectified_size=size)}


def _camera(fields: Fields, matrices: Iterable[str], distortions: Iterable[str], fisheye: bool | None) -> Camera | None:
    name = _first(fields, matrices)
    if name is None:
        return None
    other = _first(fields, distortions)
    if other is None:
        doubt = f"No distortion was found for {name.upper()}, so it has none. The usual names are D1 and D2, or D."
        warnings.warn(doubt, StereoWarning, stacklevel=2)
    distortion = numbers(fields[other], other.upper()) if other else np.zeros(0)
    fisheye = _stated_lens(fields) if fisheye is None else fisheye
    if fisheye is None and len(distortion) == 4 and distortion.any():
        _doubt_lens(distortion)
    names = name.upper(), (other or "").upper()
    return Camera.of(numbers(fields[name], names[0]), distortion, bool(fisheye), _size(fields), names)


def _kalibr_camera(fields: Fields, fisheye: bool | None) -> Camera:
    model = fields.get("cameramodel", "pinhole")
    if plain_name(model) != "pinhole":
        raise ValueError(f"its camera model {model!r} is not supported, only pinhole-radtan and pinhole-equi")
    fx, fy, cx, cy = finite(numbers(fields.get("intrinsics", []), "intrinsics"), "intrinsics", (4,))
    name = _first(fields, _DISTORTIONS)
    if name is None and plain_name(fields.get("distortionmodel", "none")) != "none":
        raise ValueError("it names a distortion model, but has no distortion_coeffs")
    distortion = numbers(fields[name], "the distortion") if name else None
    fisheye = bool(_stated_lens(fields) if fisheye is None else fisheye)
    matrix = [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]
    return Camera.of(matrix, distortion, fisheye, _size(fields), ("intrinsics", "distortion_coeffs"))


def _stated_lens(fields: Fields) -> bool | None:
    """Whether the file says that the lens is a fisheye, or None if it does not say."""
    if flag := _first(fields, ["fisheye", "fisheyemodel", "usefisheye", "isfisheye"]):
        return plain_name(fields[flag]) in ("1", "10", "true", "yes")
    if "distortionmodel" in fields:
        model = fields["distortionmodel"]
        if plain_name(model) not in _FISHEYES + _PINHOLES:
            raise ValueError(f"its distortion model {model!r} is not supported, only radial-tangential and equidistant")
        return plain_name(model) in _FISHEYES
    for name in "model", "cameramodel", "modeltype", "lens":  # These may also name the product.
        if name in fields and plain_name(fields[name]) in _FISHEYES + _PINHOLES:
            return plain_name(fields[name]) in _FISHEYES
    return None


def _doubt_lens(distortion: Floats) -> None:
    """Four coefficients are what `cv2.fisheye` writes, but a pinhole may have four too."""
    remedy = "Say which with --fisheye or --pinhole, with `fisheye=`, or in the file as distortion_model"
    if abs(distortion[2:]).max() > _MOST_TANGENTIAL:
        raise ValueError(f"its 4 distortion coefficients look like a fisheye's, but may be a pinhole's. {remedy}")
    doubt = "The 4 distortion coefficients are read as a pinhole's, but may be a fisheye's"
    warnings.warn(f"{doubt}. {remedy}.", StereoWarning, stacklevel=2)


def _size(fields: Fields) -> Size | None:
    for prefix in "image", "img", "", "frame":
        if {f"{prefix}width", f"{prefix}height"} <= fields.keys():
            return checked_size((_number(fields, f"{prefix}width"), _number(fields, f"{prefix}height")))
    return _named_size(fields, ["imagesize", "imgsize", "framesize", "resolution", "size"])


def _named_size(fields: Fields, names: Iterable[str]) -> Size | None:
    name = _first(fields, names)
    if name is None:
        return None
    return _size(fields_of(fields[name])) or checked_size(numbers(fields[name], name).tolist())


def _pose(fields: Fields, name: str) -> Floats | None:
    matrix = _matrix(fields, [plain_name(name)], (4, 4))
    return None if matrix is None else pose_of(checked_rotation(matrix[:3, :3], name), matrix[:3, 3])


def _inverse(pose: Floats | None) -> Floats | None:
    return None if pose is None else pose_of(pose[:3, :3].T, centre_of(pose))


def _projection(fields: Fields, names: Iterable[str]) -> Floats | None:
    matrix = _matrix(fields, names, (3, 4))
    if matrix is not None:
        Camera.of(matrix[:, :3], None, False, None, ("P[:, :3]", ""))
    return matrix


def _rotation(fields: Fields, names: Iterable[str]) -> Floats | None:
    name = _first(fields, names)
    return checked_rotation(numbers(fields[name], name.upper()), name.upper()) if name else None


def _matrix(fields: Fields, names: Iterable[str], shape: tuple[int, ...]) -> Floats | None:
    name = _first(fields, names)
    return finite(numbers(fields[name], name.upper()), name.upper(), shape) if name else None


def _number(fields: Fields, name: str) -> float:
    return float(finite(numbers(fields[name], name), name, (1,))[0])


def _first(fields: Fields, names: Iterable[str]) -> str | None:
    return next((name for name in names if name in fields), None)


def _of_side(names: Iterable[str], side: int) -> list[str]:
    """Such as M1, mtxL, camera_matrix_left and LEFT.K."""
    return [spelling for name in names for mark in _SIDES[side] for spelling in (name + mark, mark + name)]
