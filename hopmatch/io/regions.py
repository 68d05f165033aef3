"""Regions from label images and GeoJSON."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from hopmatch.io.files import reading
from hopmatch.io.images import read_image, read_labels
from hopmatch.surfaces.regions import Regions


def read_regions(path: Path, image: Path | None = None) -> Regions:
    """The ids are an image's labels, or the places of a GeoJSON file's features. Features with no area are skipped.

    `image` is the picture that was segmented, which gives the regions of a label image an appearance.
    """
    is_json = path.suffix.lower() in (".geojson", ".json")
    if image and is_json:
        raise ValueError(f"{path} holds polygons, and only a label image can have a picture. Leave the pictures out.")
    source: Any = read_features(path) if is_json else read_labels(path)
    pixels = read_image(image) if image else None
    if pixels is not None and pixels.shape[:2] != source.shape:
        raise ValueError(
            f"{image} has {pixels.shape[1]} x {pixels.shape[0]} pixels, but its labels in {path} have "
            f"{source.shape[1]} x {source.shape[0]}. Give the pictures that were segmented, in the same order."
        )
    try:
        if is_json:
            return Regions.from_polygons([parts for parts, _ in source.values()], ids=source)
        return Regions.from_labels(source, image=pixels)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from error


def read_features(path: Path) -> dict[int, tuple[list[Any], dict[str, Any]]]:
    """The polygons and the properties of each feature that has polygons, by its place in the file."""
    with reading(path, "GeoJSON"):
        document = json.loads(path.read_bytes())
        features = (
            document if isinstance(document, list) else document.get("features", document.get("geometries", [document]))
        )
        polygons = [_polygons(feature.get("geometry", feature)) for feature in features]
        return {
            number: (parts, feature.get("properties") or {})
            for number, (parts, feature) in enumerate(zip(polygons, features, strict=True))
            if parts
        }


def _polygons(geometry: dict[str, Any] | None) -> list[Any]:
    kind = str(geometry.get("type")).lower() if geometry else None
    if geometry and kind == "geometrycollection":
        return [polygon for member in geometry["geometries"] for polygon in _polygons(member)]
    if not geometry or kind not in ("polygon", "multipolygon"):
        return []
    parts = [geometry["coordinates"]] if kind == "polygon" else geometry["coordinates"] or []
    return [
        [np.array([vertex[:2] for vertex in ring], np.float64) for ring in rings if len(ring) > 2]
        for rings in parts
        if rings and len(rings[0]) > 2
    ]
