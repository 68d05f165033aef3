"""The files that `hopmatch stereo` writes for one pair of views."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from hopmatch.cli.common import PICTURE_SUFFIXES
from hopmatch.io.files import check_outputs, writing
from hopmatch.io.images import DISPARITY_SUFFIXES, TIFF

_FLOATS = ".pfm", ".npy", *TIFF
_NAME = "{name}"
# For each output: its suffixes, and its name in a folder of frames.
_KINDS = {
    "out": (DISPARITY_SUFFIXES, "{name}.pfm"),
    "picture": (PICTURE_SUFFIXES, "{name}-picture.png"),
    "depth": (_FLOATS, "{name}-depth.tif"),
    "cloud": ((".ply",), "{name}.ply"),
    "valid": ((".png", *_FLOATS), "{name}-valid.png"),
    "confidence": (_FLOATS, "{name}-confidence.tif"),
    "left_view": ((".png",), "{name}-left.png"),
}


@dataclass(frozen=True)
class Outputs:
    """Each is named as its option is, and is None if it was not asked for."""

    out: Path | None
    picture: Path | None
    depth: Path | None
    cloud: Path | None
    valid: Path | None
    confidence: Path | None
    left_view: Path | None

    def __iter__(self) -> Iterator[tuple[str, Path]]:
        return ((kind, path) for kind, path in vars(self).items() if path)

    def check(self, inputs: list[Path]) -> None:
        check_outputs([(path, _KINDS[kind][0]) for kind, path in self], inputs)

    def of_frame(self, name: str) -> "Outputs":
        """The files of one frame among many. Each output is then a folder, or a file's name with {name} in it."""
        files: dict[str, Any] = dict.fromkeys(_KINDS)
        for kind, path in self:
            suffixes, default = _KINDS[kind]
            is_new_folder = not path.exists() and path.suffix.lower() not in suffixes and _NAME not in str(path)
            if _NAME in path.name:
                files[kind] = path.with_name(path.name.replace(_NAME, name))
            elif path.is_dir() or is_new_folder:
                files[kind] = path / default.replace(_NAME, name)
            else:
                example = f"{path.stem}-{_NAME}{path.suffix}"
                raise ValueError(f"{path} cannot hold many frames. Name a folder, or a pattern such as '{example}'.")
        return Outputs(**files)


def write_png(path: Path, pixels: NDArray[Any]) -> None:
    """Grey or RGB, of 8 or 16 bits."""
    with writing(path) as file:
        file.write(imagecodecs.png_encode(np.ascontiguousarray(pixels), level=1))
