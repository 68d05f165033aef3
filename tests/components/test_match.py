import json

import numpy as np
import pytest
from skimage import draw

import hopmatch as hm
from hopmatch import Component, Relation, SemanticNet


def net(parts, *relations):
    components = [Component(name, shapes, dict.fromkeys(shapes, size) if size else {}) for name, shapes, size in parts]
    return SemanticNet(components, [Relation(*relation) for relation in relations])


def test_the_reports_table():
    """The report gives its table but not all of its input, so these nets were made to give that table."""
    model = net(
        [("WB1", {"circle": 1}, 0), ("WB2", {"rectangle": 1}, 0), ("WB3", {"rectangle": 1}, 0)],
        ("WB1", "a", "WB2"), ("WB2", "b", "WB1"), ("WB3", "c", "WB1"),
    )  # fmt: skip
    found = net(
        [("ONE", {"circle": 1}, 0), ("TWO", {"rectangle": 1}, 0), ("THREE", {"circle": 1, "rectangle": 1}, 0)],
        ("ONE", "a", "TWO", 0.4), ("THREE", "a", "TWO"),
        *[(part, name, "ONE", certainty) for part in ("TWO", "THREE") for name, certainty in [("b", 0.4), ("c", 0.19)]],
    )  # fmt: skip
    match = hm.match_components(found, model)
    assert np.allclose(match.certainty_table, [[0.8, 0, 0], [0, 0.8, 0.73], [1.0, 0.8, 0.73]])
    assert match.assignment.tolist() in ([0, 1, 2], [0, 2, 1])
    assert 3 * match.certainty == pytest.approx(2.33)


CART = net([("wheel", {"circle": 1}, 0.3), ("body", {"rectangle": 1}, 4)], ("wheel", "below", "body"))
OTHERS = [("long", {"rectangle": 0.7}, 4.5), ("short", {"rectangle": 0.8}, 2), ("egg", {"ellipse": 1}, 2)]


@pytest.mark.parametrize(
    ("shapes", "size", "relations", "belief", "disbelief"),
    [
        ({"ellipse": 1}, 0.3, [("below", "egg")], 0, 0),  # The wrong shape.
        ({"circle": 0.9}, 0.3, [], (0.9 + 1) / 3, 0),  # The relation is absent.
        ({"circle": 0.9}, 0.375, [("above", "long")], (0.9 + 1) / 3, 0),  # Still so, at the edge of the tolerance.
        ({"circle": 0.9}, 0.38, [], (0.9 + 0.5) / 3, 0),  # The dimension differs.
        ({"circle": 0.9}, 0.3, [("below", "egg")], (0.9 + 1) / 3, 0.9),  # Present, to another type.
        ({"circle": 0.9}, 1, [("below", "egg")], (0.9 + 0.5) / 3, 0.5),
        ({"circle": 0.9}, 0.3, [("below", "long")], (0.9 + 1 + 0.7) / 3, 0),  # The other's certainty is the least.
        ({"circle": 0.9}, 0.3, [("below", "short")], (0.9 + 1 + 0.5) / 3, 0),  # The other's dimension is.
        ({"circle": 0.6}, 0.3, [("below", "long")], (0.6 + 1 + 0.6) / 3, 0),  # Its own certainty is.
        ({"circle": 0.9}, 0.3, [("below", "long", 0.2), ("below", "short"), ("below", "egg")], (1.9 + 0.35) / 3, 0),
    ],
)
def test_each_branch_by_hand(shapes, size, relations, belief, disbelief):
    match = hm.match_components(net([("it", shapes, size), *OTHERS], *[("it", *rest) for rest in relations]), CART)
    assert (match.belief_table[0, 0], match.disbelief_table[0, 0]) == pytest.approx((belief, disbelief))
    assert match.assignment[0] == (0 if belief > disbelief else -1)
    assert (match.belief_table[1, 1], match.disbelief_table[1, 1]) == (0.85, 0)  # The body has no relations.


@pytest.mark.parametrize(
    ("count", "belief", "disbelief"),
    [(1, 0.6 / 2, 0), (2, (0.6 + 1) / 2, 1 / 3 / 2), (4, (0.6 + 1) / 2, (1 / 3 + 2) / 4)],
)
def test_fewer_as_many_and_more_components(count, belief, disbelief):
    parts = [("a", {"circle": 1}, 0.3), ("b", {"rectangle": 1}, 4), ("c", {"ellipse": 1}, 2), ("d", {"ellipse": 1}, 2)]
    wanted = ("wheel", "in", "wheel"), ("wheel", "on", "body"), ("wheel", "by", "wheel")
    model = net([("wheel", {"circle": 1}, 0.3), ("body", {"rectangle": 1}, 4)], *wanted)
    relations = [("a", "in", "a"), ("a", "by", "b")][:count]  # The first gives the belief 3 / 5, the second disbelief.
    match = hm.match_components(net(parts[:count], *relations), model)
    assert (match.belief, match.disbelief, match.certainty) == pytest.approx((belief, disbelief, belief - disbelief))


def test_the_tolerance_is_an_argument():
    found = net([("it", {"rectangle": 1}, 2.2)])
    assert [hm.match_components(found, CART, tolerance=share).belief for share in (0.25, 0.5)] == [0.75 / 2, 1 / 2]


def cart_image():
    image = np.zeros((150, 260), int)
    image[60:100, 30:230] = 1
    image[draw.polygon([59, 59, 25, 25], [80, 190, 165, 105])] = 2
    image[draw.disk((120, 70), 20)], image[draw.disk((120, 190), 20)] = 3, 4
    image[draw.ellipse(80, 130, 9, 24)] = 5
    return image


def test_shapes_dimensions_and_relations_from_a_label_image():
    found = hm.describe_regions(hm.Regions.from_labels(cart_image()))
    assert [part.shape for part in found.components] == ["rectangle", "trapezoid", "circle", "circle", "ellipse"]
    assert [part.dimensions[part.shape] for part in found.components] == pytest.approx(
        [5, 2.45, 0.2, 0.2, 2.67], rel=0.1
    )
    relations = set(map(str, found.relations))
    assert {"3 below 1", "2 above 1", "2 parallel to 1", "5 inside 1", "1 contains 5", "4 adjacent to 1"} <= relations
    assert not {"3 above 1", "3 adjacent to 2", "1 inside 5"} & relations
    assert SemanticNet.from_dict(json.loads(json.dumps(found.to_dict()))) == found


@pytest.mark.parametrize("degrees", [0, 20, 45, 111])
def test_shapes_at_any_angle(degrees):
    turn = np.exp(1j * np.radians(degrees))
    circle = np.exp(1j * np.linspace(0, 2 * np.pi, 60, endpoint=False))
    outlines = {
        "rectangle": [0, 2, 2 + 2j, 2j],
        "trapezoid": [0, 4, 2.5 + 2j, 2j],
        "circle": circle,
        "ellipse": 2 * circle.real + 1j * circle.imag,
        "irregular": [0, 3, 3 + 1j, 1 + 1j, 1 + 3j, 3j],
    }
    rings = [(np.array(ring) * turn + 9 * at)[:, None].view(float) for at, ring in enumerate(outlines.values())]
    assert [part.shape for part in hm.describe_regions(hm.Regions.from_polygons(rings)).components] == list(outlines)


def test_models_are_ranked():
    image = cart_image()
    models = [
        hm.Regions.from_labels(labels) for labels in (image[::-1], image.repeat(2, 0).repeat(2, 1), image * (image > 2))
    ]
    ranked = hm.match_components(hm.Regions.from_labels(image), models)
    assert ranked[0].index == 1
    assert ranked[0].pairs == [(name, name) for name in "12345"]
    assert ranked[0].certainty > ranked[1].certainty + 0.2
    assert "below 1: confirmed" in ranked[0].explain()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[components.a]\nshape = {circle = 1.2}", "Component 'a', shape 'circle'.*from 0 to 1"),
        (
            'relations = [{from = "a", name = "on", to = "b"}]\n[components.a]\nshape = "x"',
            "Relation 1.*unknown component 'b'",
        ),
        ('relations = [{from = "a", name = "on", to = "a", certainty = -1}]\n[components.a]\nshape = "x"', "'a on a'"),
        ('[components.a]\nshape = "x"\ndimention = 2', "unknown key 'dimention'"),
        ('[components.a]\nshape = "x"\ndimension = 0', "above 0"),
        ("[components.a]\nshape = ", "line 2|end of document"),
        ("[components]", "from 1 to"),
    ],
)
def test_errors_say_where(tmp_path, text, message):
    (tmp_path / "net.toml").write_text(text)
    with pytest.raises(ValueError, match=f"net.toml.*({message})"):
        hm.read_net(tmp_path / "net.toml")
