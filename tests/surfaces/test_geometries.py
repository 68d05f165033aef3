import json
from types import SimpleNamespace

import numpy as np
import pytest

import hopmatch as hm
from benchmarks.problems import regions as problems
from hopmatch.io.regions import read_regions

shapely = pytest.importorskip("shapely")
geopandas = pytest.importorskip("geopandas")

FRAMED = shapely.box(0, 0, 4, 4) - shapely.box(1, 1, 2, 2)
SHAPES = [
    FRAMED,
    shapely.force_3d(shapely.Point(9, 9).buffer(2), 50),
    shapely.MultiPolygon([shapely.box(20, 0, 21, 3), FRAMED]),
]
COLLAPSED = shapely.Polygon([(500_000.1, 4e6 + 0.1), (500_000.2, 4e6 + 0.4), (500_000.4, 4e6 + 1.0)])
MIXED = [COLLAPSED, SHAPES[0], None, shapely.Polygon(), SHAPES[1], shapely.Point(1, 2), SHAPES[2]]
FORMS = {
    "list": list,
    "array": np.array,
    "series": geopandas.GeoSeries,
    "frame": lambda shapes: geopandas.GeoDataFrame(
        {"shape": shapes}, geometry="shape", index=range(9, 9 + len(shapes))
    ),
    "GeoJSON": lambda shapes: json.loads(geopandas.GeoSeries(shapes).to_json()),
    "mappings": lambda shapes: [shapely.geometry.mapping(shape) if shape else None for shape in shapes],
    "interface": lambda shapes: SimpleNamespace(__geo_interface__=geopandas.GeoSeries(shapes).__geo_interface__),
}


def check(regions):
    np.testing.assert_allclose(regions.areas, shapely.area(SHAPES))
    np.testing.assert_allclose(regions.centroids, shapely.get_coordinates(shapely.centroid(SHAPES)))
    assert [len(rings) for rings in regions.outlines] == [2, 1, 3]
    assert shapely.Polygon(regions.outer(1)).equals(SHAPES[1])


@pytest.mark.parametrize("form", FORMS)
def test_geometries_with_no_area_are_skipped_and_the_others_keep_their_numbers(form):
    check(hm.Regions.from_polygons(FORMS[form](SHAPES)))
    with pytest.warns(UserWarning, match="Skipped 4 features that have no area: 0, 2, 3, 5"):
        regions = hm.Regions.from_polygons(FORMS[form](MIXED))
    assert regions.ids.tolist() == [1, 4, 6]
    check(regions)


def test_single_geometries_collections_and_rings_with_a_z():
    check(hm.Regions.from_polygons(shapely.GeometryCollection(SHAPES)))
    assert hm.Regions.from_polygons(SHAPES[2]).areas.tolist() == [18]
    assert hm.Regions.from_polygons([shapely.GeometryCollection([FRAMED, shapely.Point(0, 0)])]).areas.tolist() == [15]
    ring = np.array([[0, 0, 5], [4, 0, 6], [0, 3, 7]])
    assert hm.Regions.from_polygons([ring, ring.tolist(), ring[:, :2], FRAMED]).areas.tolist() == [6, 6, 6, 15]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_with_a_collapsed_polygon_as_windows_saves_it(tmp_path, encoding):
    frame = geopandas.GeoDataFrame({"name": ["Zürich"] * len(MIXED)}, geometry=MIXED)
    (tmp_path / "a.geojson").write_text(frame.to_json(indent=1, ensure_ascii=False), encoding, newline="\r\n")
    with pytest.warns(UserWarning, match=r"a\.geojson: Skipped 4 features"):
        regions = read_regions(tmp_path / "a.geojson")
    assert regions.ids.tolist() == [1, 4, 6]
    check(regions)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[1, 2]", "neither features nor geometries"),
        ('{"type": "Point", "coordinates": [1, 2]}', "no geometry has an area"),
        ('{"type": "Polygon", "coordinates": [[1, 2, 3]]}', "Polygon 0 is not valid GeoJSON"),
        ('{"type": "FeatureCollection", "features": []}', "no regions"),
    ],
)
def test_a_bad_file_names_its_cause(tmp_path, text, message):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(ValueError, match=rf"a\.json.*{message}"):
        read_regions(tmp_path / "a.json")


def test_every_call_that_takes_regions_takes_geometries():
    shapes = [shapely.Polygon(parts[0][0]) for parts in problems.mosaic(14, np.random.default_rng(0))]
    model = geopandas.GeoDataFrame(geometry=shapes)
    scene = list(model.rotate(40, (0, 0)))[::-1]
    truth = list(range(len(shapes)))[::-1]
    match = hm.match_surfaces(scene, model)
    assert match.assignment.tolist() == truth
    assert [match.assignment.tolist() for match in hm.match_surfaces(scene, [model, shapes])] == [truth, truth]
    assert hm.recognize(scene, [SHAPES, model])[0].index == 1
    assert len(hm.match_vertices(scene, model, match)) == len(shapes)
    assert hm.describe_regions(model).to_dict() == hm.describe_regions(hm.Regions.from_polygons(shapes)).to_dict()
    assert hm.match_components(SHAPES[:2], SHAPES[:2]).assignment.tolist() == [0, 1]
    with pytest.raises(ValueError, match=r"no area: 0, 2, 3, 5\. Pass Regions\.from_polygons\(scene\)"):
        hm.match_surfaces(MIXED, model)
