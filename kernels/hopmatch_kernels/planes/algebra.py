"""The arithmetic of planes without a branch, so that torch, Numba's vectors and Triton all run this one text.

Each back end passes its own `low` (the smaller of two), `high`, `where` and `over` (a correctly rounded division).
Annotations are quoted because Triton looks up every name in them.
"""

from typing import Any


def about_means(sums: "Any", origin: "Any", high: "Any", over: "Any") -> "Any":
    """The moments, from the weighted sums of 1, x, y, z, xx, xy, yy, xz and yz counted from `origin`."""
    weight, x, y, z, xx, xy, yy, xz, yz = sums
    divisor = high(weight, 1e-6)
    mean_x, mean_y, mean_z = over(x, divisor), over(y, divisor), over(z, divisor)
    return (
        weight, origin[0] + mean_x, origin[1] + mean_y, origin[2] + mean_z,
        xx - x * mean_x, xy - x * mean_y, yy - y * mean_y, xz - x * mean_z, yz - y * mean_z,
    )  # fmt: skip


def say(
    site: "Any", plane: "Any", colour: "Any", other_colour: "Any", scales: "Any", high: "Any", over: "Any"
) -> "Any":
    """How much a site with these moments counts, from 0 to 1. `scales` are the tolerance and the contrast."""
    off = site[3] - (plane[0] * site[1] + plane[1] * site[2] + plane[2])
    off = over(off * off, scales[0] * scales[0])
    red, green, blue = colour[0] - other_colour[0], colour[1] - other_colour[1], colour[2] - other_colour[2]
    unlike = over(high(high(red * red, green * green), blue * blue), scales[1] * scales[1]) + 1
    return over(unlike * 0 + 1, (off * off + 1) * (unlike * unlike))


def pooled(sums: "Any", site: "Any", share: "Any", origin: "Any") -> "Any":
    """The sums that `about_means` takes, with a share of one more site."""
    weight = site[0] * share
    x, y, z = site[1] - origin[0], site[2] - origin[1], site[3] - origin[2]
    wx, wy = weight * x, weight * y
    return (
        sums[0] + weight, sums[1] + wx, sums[2] + wy, sums[3] + weight * z,
        sums[4] + (site[4] * share + wx * x), sums[5] + (site[5] * share + wx * y),
        sums[6] + (site[6] * share + wy * y), sums[7] + (site[7] * share + wx * z),
        sums[8] + (site[8] * share + wy * z),
    )  # fmt: skip


def fitted(moments: "Any", plane: "Any", ridge: "Any", where: "Any", over: "Any") -> "Any":
    """The least-squares plane, or `plane` where the moments have next to no weight."""
    weight, x, y, z, xx, xy, yy, xz, yz = moments
    xx, yy = xx + ridge, yy + ridge
    determinant = xx * yy - xy * xy
    a, b = over(yy * xz - xy * yz, determinant), over(xx * yz - xy * xz, determinant)
    is_known = (weight > 0.05) & (determinant > 0)
    return where(is_known, a, plane[0]), where(is_known, b, plane[1]), where(is_known, z - a * x - b * y, plane[2])


def price(
    label: "Any", inside: "Any", matching: "Any", cell: "Any", prices: "Any", low: "Any", high: "Any", where: "Any"
) -> "Any":
    """What a plane pays for a cell.

    Args:
        label: The plane's label there.
        inside: The nearest label within the range.
        matching: The matching cost there.
        cell: Its position, its weight, and the right view's label where it lands: -1 if unknown, and huge outside.
        prices: The fields of a Prices.
        low: The back end's minimum.
        high: Its maximum.
        where: Its choice by a mask.
    """
    position, weight, right = cell
    most, unseen, hiding, depth, anchor, reach = prices
    cost = low(matching, most)
    cost = where((right >= 0) & (right < inside - depth), cost + hiding, cost)
    cost = where(right > inside + depth, unseen, cost)
    beyond = low(high(label - inside, inside - label), most)
    return cost + beyond + low(high(label - position, position - label), reach) * (weight * anchor)
