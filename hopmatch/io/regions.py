"""Regions from label images and GeoJSON."""

import json
from pathlib import Path
from typing import Any

from hopmatch.io.files import reading
from hopmatch.io.images import read_image, read_labels
from hopmatch.surfaces.geometries import members, polygons_in
from hopmatch.surfaces.regions import Regions, of_polygons, warn_of_skipped


def read_regions(path: Path, image: Path | None = None) -> Regions:
    """The ids are an image's labels, or the places of a GeoJSON file's features. A warning names those with no area.

    `image` is the picture that was segmented, which gives the regions of a label image an appearance.
    """
    if path.suffix.lower() not in (".geojson", ".json"):
        return _read_label_image(path, image)
    if image:
        raise ValueError(f"{path} holds polygons, and only a label image can have a picture. Leave the pictures out.")
    features = _features(path)
    try:
        regions, skipped = of_polygons(features)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from error
    warn_of_skipped(skipped, f"{path}: ")
    return regions


def read_features(path: Path) -> dict[int, tuple[list[Any], dict[str, Any]]]:
    """The polygons and the properties of each feature that has polygons, by its place in the file."""
    features = _features(path)
    return {
        number: (parts, feature.get("properties") or {})
        for number, feature in enumerate(features)
        if (parts := polygons_in(feature))
    }


def _features(path: Path) -> list[Any]:
    with reading(path, "GeoJSON"):
        data = path.read_bytes()
        # Only geometry is used, so a name in a Windows code page must not stop the file.
        document = json.loads(data.decode(json.detect_encoding(data), "replace"))
        features = document["features"] if isinstance(document, dict) and "features" in document else members(document)
        if not all(feature is None or isinstance(feature, dict) for feature in features):
            raise ValueError("it holds neither features nor geometries")
        return features


def _read_label_image(path: Path, image: Path | None) -> Regions:
    labels = read_labels(path)
    pixels = read_image(image) if image else None
    if pixels is not None and pixels.shape[:2] != labels.shape:
        raise ValueError(
            f"{image} has {pixels.shape[1]} x {pixels.shape[0]} pixels, but its labels in {path} have "
            f"{labels.shape[1]} x {labels.shape[0]}. Give the pictures that were segmented, in the same order."
        )
    try:
        return Regions.from_labels(labels, image=pixels)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from error
