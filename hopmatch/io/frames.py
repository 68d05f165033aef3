"""Sequences of stereo frames, from two folders or two lists of files."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from hopmatch.io.files import reading

_IMAGES = ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm", ".ppm", ".pnm", ".webp", ".jp2", ".pfm", ".npy"
_LISTS = ".txt", ".lst", ".list"


class Frame(NamedTuple):
    """A pair of views, and the name that its outputs get."""

    name: str
    left: Path
    right: Path


def is_sequence(path: Path) -> bool:
    """Whether `path` stands for many images: a folder, a list, or a pattern with `*` in its name."""
    return path.is_dir() or path.suffix.lower() in _LISTS or ("*" in path.name and not path.exists())


def read_frames(left: Path, right: Path) -> tuple[list[Frame], list[str]]:
    """The frames, and warnings about views without a partner.

    Lists pair line by line. Other images pair by name, or else by the last number in it, or else in order.
    """
    lefts = _images(left)
    rights = _images(right)
    is_listed = any(path.suffix.lower() in _LISTS for path in (left, right))
    pairs = []
    if not is_listed:
        pairs = _paired(lefts, rights, lambda path: path.stem) or _paired(lefts, rights, _number)
    notes = []
    if not pairs:
        if len(lefts) != len(rights):
            raise ValueError(
                f"{left} has {len(lefts)} images and {right} has {len(rights)}, which cannot be paired in order. "
                "Give a frame's views the same name, or give two lists of the same length."
            )
        pairs = list(zip(lefts, rights, strict=True))
        if not is_listed:
            notes.append("The views' names have nothing in common, so they are paired in order.")
    paired = {path for pair in pairs for path in pair}
    if alone := sorted({*lefts, *rights} - paired):
        notes.append(f"{len(alone)} image(s) have no partner and are left out, such as {alone[0]}.")
    names = [first.stem for first, _ in pairs]
    if len(set(names)) < len(names):
        names = [f"{count:06}-{name}" for count, name in enumerate(names)]
    return [Frame(name, *pair) for name, pair in zip(names, pairs, strict=True)], notes


def _images(path: Path) -> list[Path]:
    if not is_sequence(path):
        raise ValueError(f"{path} is not a folder or list of frames, as the other view is. Give two of a kind.")
    if path.suffix.lower() in _LISTS and not path.is_dir():
        images = _listed(path)
    else:
        found = path.iterdir() if path.is_dir() else path.parent.glob(path.name)
        images = [file for file in found if file.suffix.lower() in _IMAGES and not file.name.startswith(".")]
        images.sort(key=_natural_order)
    if not images:
        raise ValueError(f"{path} has no images. Name the folder that holds the files themselves.")
    return images


def _listed(path: Path) -> list[Path]:
    """A path a line, from the list's own folder or else from the current one."""
    with reading(path, "a list of images"):
        data = path.read_bytes()
        lines = [line.strip().strip('"') for line in data.decode(json.detect_encoding(data)).splitlines()]
    names = [line for line in lines if line and not line.startswith("#")]
    folder = path.parent if names and (path.parent / names[0]).exists() else Path()
    return [folder / name for name in names]


def _paired(lefts: list[Path], rights: list[Path], key: Callable[[Path], Any]) -> list[tuple[Path, Path]]:
    """Those with the same key. There are none if it does not tell a side's images apart."""
    partners = {key(path): path for path in rights}
    if len(partners) < len(rights) or len(set(map(key, lefts))) < len(lefts):
        return []
    return [(path, partners[key(path)]) for path in lefts if key(path) in partners]


def _number(path: Path) -> int | None:
    numbers = re.findall(r"\d+", path.stem)
    return int(numbers[-1]) if numbers else None


def _natural_order(path: Path) -> list[Any]:
    """So that frame9 comes before frame10."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", path.name))]
