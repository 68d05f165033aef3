"""Polygons from GeoJSON, shapely, GeoPandas, and whatever else has a `__geo_interface__`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hopmatch._arrays import Floats

_COLLECTIONS = {"featurecollection": "features", "geometrycollection": "geometries"}


def is_geometry(value: Any) -> bool:
    """Whether it is a GeoJSON object or gives one. Its class is asked first, so that a frame is not converted."""
    if isinstance(value, Mapping):
        return "type" in value or "geometry" in value
    return hasattr(type(value), "__geo_interface__") or hasattr(value, "__geo_interface__")


def is_layer(value: Any) -> bool:
    """Whether it is one set of regions: a collection, a geometry, or a list of geometries and features."""
    if not isinstance(value, list | tuple | np.ndarray):
        return is_geometry(value)
    present = [member for member in value if member is not None]
    return bool(present) and all(is_geometry(member) and not _is_collection(member) for member in present)


def members(source: Any) -> list[Any]:
    """An entry for each region: a frame's rows, a collection's members, a list's entries, or one geometry."""
    if _is_frame(source):
        return list(np.asarray(source.geometry))
    if not is_geometry(source):
        return list(source)
    document = _geojson(source)
    return list(document[_COLLECTIONS[_kind(document)]]) if _kind(document) in _COLLECTIONS else [document]


def polygons_in(geometry: Any) -> list[list[Floats]]:
    """The polygons of a geometry or feature, each as its rings (K, 2). Rings of under three vertices are left out."""
    document = None if geometry is None else _geojson(geometry)
    if not document:
        return []
    kind = _kind(document)
    if "geometry" in document:
        return polygons_in(document["geometry"])
    if kind in _COLLECTIONS:
        return [polygon for member in document[_COLLECTIONS[kind]] for polygon in polygons_in(member)]
    if kind not in ("polygon", "multipolygon") or document.get("coordinates") is None:
        return []
    parts = [document["coordinates"]] if kind == "polygon" else document["coordinates"]
    outlined = [rings for rings in parts if len(rings) and len(rings[0]) > 2]
    return [[_planar(ring) for ring in rings if len(ring) > 2] for rings in outlined]


def shapely_rings(geometries: list[Any]) -> tuple[Floats, Any, Any, Any] | None:
    """The vertices, and each ring's length, region and whether it is a hole. None unless all are shapely's polygons.

    Their `__geo_interface__` would make a Python tuple of every vertex.
    """
    kinds = set(map(type, geometries)) - {type(None)}
    if {kind.__module__.partition(".")[0] for kind in kinds} != {"shapely"}:
        return None
    import shapely

    if (shapely.get_type_id(geometries) == shapely.GeometryType.GEOMETRYCOLLECTION).any():
        return None
    parts, owners = shapely.get_parts(geometries, return_index=True)
    rings, part = shapely.get_rings(parts, return_index=True)
    counts = shapely.get_num_coordinates(rings)
    is_hole = np.diff(part, prepend=-1) == 0
    kept = counts > 0
    return shapely.get_coordinates(rings), counts[kept], owners[part][kept], is_hole[kept]


def _is_frame(value: Any) -> bool:
    """A GeoDataFrame or a GeoSeries."""
    return hasattr(type(value), "iloc") and hasattr(type(value), "__geo_interface__")


def _is_collection(value: Any) -> bool:
    """A geometry collection in a list is one region, as it is in a feature."""
    if hasattr(type(value), "wkb"):
        return False
    return _is_frame(value) or _kind(_geojson(value)) == "featurecollection"


def _geojson(value: Any) -> Any:
    return getattr(value, "__geo_interface__", value)


def _kind(document: Any) -> str:
    return str(document.get("type")).lower()


def _planar(ring: Any) -> Floats:
    try:
        return np.array([(vertex[0], vertex[1]) for vertex in ring], np.float64)
    except (IndexError, KeyError, TypeError, ValueError):
        raise ValueError(f"A ring must be a list of vertices [x, y], but one begins with {ring[0]!r:.60}.") from None
