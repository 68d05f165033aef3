"""A patch's fractional shift without a branch, so that torch, Numba and Triton all run this one text.

Annotations are quoted because Triton looks up every name in them.
"""

from typing import Any

PRODUCTS = (0, 0), (0, 1), (1, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 2), (2, 3), (3, 3)  # See `fraction`.


def place(index: "Any", count: "Any", room: "Any") -> "Any":
    """The middle of one of `count` equal parts of `room` pixels."""
    return (2 * index + 1) * room // (2 * count)


def row_shift(rank: "Any") -> "Any":
    """0, -1, 1, -2, 2, ..."""
    return (rank + 1) // 2 * (1 - rank % 2 * 2)


def grey(first: "Any", middle: "Any", last: "Any") -> "Any":
    """From the bands of a guide, in half steps."""
    return middle + ((first + last) >> 1)


def haar(a: "Any", b: "Any", c: "Any", d: "Any") -> "Any":
    """Of a square with the rows (a, b) and (c, d): its sum, and its differences along x, y and the diagonals."""
    return a + b + c + d, b - a + d - c, c - a + d - b, a - b - c + d


def fraction(sums: "Any", products: "Any", noise: "Any", count: "Any", sqrt: "Any") -> "Any":
    """The vertical shift that is left between two patches, and its precision, whatever their gain and offset.

    Args:
        sums: Over `count` squares, float64: of x, y, l and r. Here l and r are the `haar` sums of each patch, and x and
            y are the differences of both together.
        products: Of xx, xy, yy, xl, xr, yl, yr, ll, lr and rr.
        noise: What noise adds to the product yy.
        count: The number of squares.
        sqrt: The back end's square root.
    """
    x, y, left, right = sums
    # Adding `count` stands for the rounding of the guide, and keeps every divisor above zero.
    xx = products[0] - x * x / count + count
    xy = products[1] - x * y / count
    yy = products[2] - y * y / count + count
    ll = products[7] - left * left / count + count
    lr = products[8] - left * right / count
    rr = products[9] - right * right / count + count

    # The right patch minus the left at equal contrast is t = -(shift . gradient) * scale.
    gain = sqrt(rr / ll)
    scale = 2 * gain / (1 + gain)
    xt = products[4] - x * right / count - gain * (products[3] - x * left / count)
    yt = products[6] - y * right / count - gain * (products[5] - y * left / count)
    tt = 2 * (rr - gain * lr)

    # Only what the horizontal shift cannot explain tells the vertical one.
    information = yy - xy * xy / xx
    pull = yt - xy * xt / xx
    residual = tt - xt * xt / xx - pull * pull / information
    # Noise in the gradients would pass for texture, and draw the shift towards a whole pixel.
    true = information * information / (information + noise)
    return -pull / (true * scale), count * true * scale * scale / residual
