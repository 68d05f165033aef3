"""The arithmetic that all back ends share. It works on numbers, vectors and tiles alike.

Annotations are quoted because Triton looks up every name in them.
"""

from typing import Any

Map = Any  # An affine map of the plane, as (xx, xy, x, yx, yy, y).


def applied(matrix: "Map", x: "Any", y: "Any") -> "Any":
    return x * matrix[0] + y * matrix[1] + matrix[2], x * matrix[3] + y * matrix[4] + matrix[5]


def composed(linear: "Any", matrix: "Map") -> "Map":
    """`matrix`, and then the linear map (xx, xy, yx, yy)."""
    return (
        linear[0] * matrix[0] + linear[1] * matrix[3],
        linear[0] * matrix[1] + linear[1] * matrix[4],
        linear[0] * matrix[2] + linear[1] * matrix[5],
        linear[2] * matrix[0] + linear[3] * matrix[3],
        linear[2] * matrix[1] + linear[3] * matrix[4],
        linear[2] * matrix[2] + linear[3] * matrix[5],
    )


def inverted(matrix: "Map") -> "Map":
    determinant = matrix[0] * matrix[4] - matrix[1] * matrix[3]
    return (
        matrix[4] / determinant,
        -matrix[1] / determinant,
        (matrix[1] * matrix[5] - matrix[4] * matrix[2]) / determinant,
        -matrix[3] / determinant,
        matrix[0] / determinant,
        (matrix[3] * matrix[2] - matrix[0] * matrix[5]) / determinant,
    )


def separation(distance: "Any", variance: "Any", extents: "Any", area: "Any", other_area: "Any") -> "Any":
    """How far apart two regions are in place and size. `distance` is squared.

    A distance of two standard deviations counts 1, as does one whose square is a tenth of both `extents` together.
    """
    unlike = area - other_area
    return distance / (variance * 4 + extents * 0.1) + unlike * unlike / (area * other_area) * 0.25


def intersection_over_union(share: "Any", other_share: "Any") -> "Any":
    """From the share of each region that lies in the other."""
    both = share * other_share
    return both / (share + other_share - both + 1e-9)


def place_cost(distance: "Any", variance: "Any", room: "Any", tail: "Any", dimensions: "Any", log: "Any") -> "Any":
    """The log odds against a true pair with this squared offset, beside clutter that has `room` per item.

    The 4 is 2 pi, of the normal density, times the 0.64 room^2 that the mean distance to four neighbours gives squared.
    """
    of_offset = (tail + dimensions) / 2 * log(1 + distance / (tail * variance))
    of_clutter = dimensions / 2 * log(room * room / (4 * variance))
    return of_offset - of_clutter
