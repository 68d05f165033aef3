"""The filter without a branch, so that torch, Numba and Triton all run this one text.

Annotations are quoted because Triton looks up every name in them.
"""

from typing import Any


def between(first: "Any", second: "Any", along: "Any", spacing: "Any") -> "Any":
    """`spacing` times the value `along` the way from one node to the next."""
    return first * (spacing - along) + second * along


def taps(t: "Any", blur: "Any") -> "Any":
    """For a place `t` past the nearest pixel: the weights of the pixel behind that one, and of the two ahead of it."""
    square = t * t
    cube = square * t
    behind = (2 * square - cube - t) * 0.5 + blur * (1 - 3 * square + 2 * cube)
    ahead = (4 * square - 3 * cube + t) * 0.5 + blur * (1 - 9 * square + 6 * cube)
    beyond = (cube - square) * 0.5 + blur * (3 * square - 2 * cube)
    return behind, ahead, beyond
