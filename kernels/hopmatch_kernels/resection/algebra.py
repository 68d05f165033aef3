"""The three-point pose problem without a branch, so that torch, Numba's vectors and Triton all run this one text.

Points are tuples (x, y, z) of whatever the back end computes on. A root that does not exist gives NaN. Annotations are
quoted because Triton looks up every name in them.
"""

from typing import Any


def cosine(a: "Any", b: "Any") -> "Any":
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def quartic(first: "Any", second: "Any", third: "Any", sides: "Any", sqrt: "Any") -> "Any":
    """Grunert's quartic in y, the ratio of the second point's depth to the third's, taken apart by Ferrari's method."""
    m12 = first[0] * second[0] + first[1] * second[1] + first[2] * second[2]
    m13 = first[0] * third[0] + first[1] * third[1] + first[2] * third[2]
    m23 = second[0] * third[0] + second[1] * third[1] + second[2] * third[2]
    a = sides[0] / sides[2]
    b = sides[1] / sides[2]
    # The first point's ratio is x = N(y) / D(y), and x^2 - 2 m13 x + G(y) = 0. E is D squared.
    # A line holds one polynomial's coefficients, from the highest power down.
    n2, n1, n0 = 1 - a + b, m23 * (2 * (a - b)), b - a - 1
    d1, d0 = m12 * 2, m13 * -2
    g2, g1, g0 = 0 - b, m23 * (2 * b), 1 - b
    e2, e1, e0 = d1 * d1, d1 * d0 * 2, d0 * d0
    # The quartic is y^4 + c3 y^3 + c2 y^2 + c1 y + c0.
    lead = 1 / (e2 * g2 + n2 * n2)
    c3 = (n1 * (2 * n2) + d0 * d1 * n2 + e2 * g1 + e1 * g2) * lead
    c2 = (n1 * n1 + 2 * n2 * n0 + d0 * (d0 * n2 + d1 * n1) + e2 * g0 + e1 * g1 + e0 * g2) * lead
    c1 = (n1 * (2 * n0) + d0 * (d0 * n1 + d1 * n0) + e1 * g0 + e0 * g1) * lead
    c0 = (e0 * (n0 + g0) + n0 * n0) * lead
    # With y less `shift` as its unknown, it has no cubic term, and the other coefficients p, q and r.
    shift = c3 * -0.25
    p = c2 - shift * shift * 6
    q = c1 + shift * (c2 * 2 - shift * shift * 8)
    r = c0 + shift * (c1 + shift * (c2 - shift * shift * 3))
    # Newton's method finds the outermost root of the resolvent w^3 + u w + t from beyond it.
    u = p * p / -3 - r * 4
    t = p * (r * 8 / 3 - p * p * 2 / 27) - q * q
    size = sqrt(t * t)
    fourth = sqrt(sqrt(size))
    sixteenth = sqrt(sqrt(fourth))
    cube_root = fourth * sixteenth * sqrt(sqrt(sixteenth))  # Nearly: the power is 21 / 64.
    w = (cube_root + sqrt((sqrt(u * u) - u) / 2)) * (0 - t) / size
    for _ in range(7):
        w = w - (w * (w * w + u) + t) / (w * w * 3 + u)
    z = w - p * 2 / 3
    return shift, sqrt(z), z + p * 2, q, n2, n1, n0, d1, d0, m23


def placed(parts: "Any", root: "Any", first: "Any", second: "Any", third: "Any", sides: "Any", sqrt: "Any") -> "Any":
    """For a root from 0 to 3: the first point, the steps to the other two, and their cross product."""
    shift, s, rest, q, n2, n1, n0, d1, d0, m23 = parts
    s = s * (1 - root // 2 * 2)
    y = shift + (s + sqrt(0 - rest - q * 2 / s) * (1 - root % 2 * 2)) / 2
    x = (y * (y * n2 + n1) + n0) / (y * d1 + d0)
    far = sqrt(sides[2] / (y * (y - m23 * 2) + 1)) + sqrt(x) * sqrt(y) * 0  # A point behind the camera gives NaN.
    x, y = x * far, y * far
    origin = first[0] * x, first[1] * x, first[2] * x
    one = second[0] * y - origin[0], second[1] * y - origin[1], second[2] * y - origin[2]
    two = third[0] * far - origin[0], third[1] * far - origin[1], third[2] * far - origin[2]
    normal = one[1] * two[2] - one[2] * two[1], one[2] * two[0] - one[0] * two[2], one[0] * two[1] - one[1] * two[0]
    return origin, one, two, normal


def project(frame: "Any", probe: "Any", origin: "Any", cells: "Any") -> "Any":
    """The cell coordinates and the depth of the point that is `probe` times the three vectors from the first point."""
    start, one, two, normal = frame
    x = start[0] + one[0] * probe[0] + two[0] * probe[1] + normal[0] * probe[2]
    y = start[1] + one[1] * probe[0] + two[1] * probe[1] + normal[1] * probe[2]
    z = start[2] + one[2] * probe[0] + two[2] * probe[1] + normal[2] * probe[2]
    zoom = cells / z
    return x * zoom - origin[0] * cells, y * zoom - origin[1] * cells, z
