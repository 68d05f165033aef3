"""PGM, PPM and PFM with their stored values. Pillow would rescale them, and cut 16-bit colour to 8 bits."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_CHANNELS = {b"P2": 1, b"P3": 3, b"P5": 1, b"P6": 3, b"Pf": 1, b"PF": 3}
_PLAIN = b"P2", b"P3"  # Their samples are decimal text.
_COMMENT = rb"#[^\r\n]*+"
_FIELD = rb"(?:\s|" + _COMMENT + rb")++([^\s#]+)"
_HEADER = re.compile(rb"(P.)" + 3 * _FIELD + rb"\s")  # The kind, width, height, and the largest value or a scale.


def is_netpbm(path: Path) -> bool:
    """By its content, whatever its name."""
    with path.open("rb") as file:
        return file.read(2) in _CHANNELS


def decode(data: bytes) -> NDArray[Any]:
    """(H, W, 1 or 3)"""
    header = _HEADER.match(data)
    if header is None:
        raise ValueError("its header is incomplete")
    kind, width, height, top = header.groups()
    shape = int(height), int(width), _CHANNELS[kind]
    if kind in (b"Pf", b"PF"):
        # The scale's sign is the byte order. Its size is not applied: Middlebury's own files carry a meaningless one.
        return _binary(data, header.end(), shape, np.dtype("<f4" if float(top) < 0 else ">f4"))[::-1]
    dtype = np.dtype(np.uint8 if int(top) < 256 else np.uint16)
    if kind in _PLAIN:
        return np.array(re.sub(_COMMENT, b"", data[header.end() :]).split(), dtype).reshape(shape)
    return _binary(data, header.end(), shape, dtype.newbyteorder(">"))


def _binary(data: bytes, start: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    count = math.prod(shape)
    spare = len(data) - start - count * dtype.itemsize
    if spare > 0 and data[start - 1 : start + 1] == b"\r\n":  # The header's lines end as on Windows.
        start += 1
    return np.frombuffer(data, dtype, count, start).reshape(shape).astype(dtype.newbyteorder("="))
