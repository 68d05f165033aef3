"""Samples the shapes and the surroundings of regions. Regions live in NumPy on the host, and so does this.

A region's axes are the columns of a 2 x 2 matrix, which takes its own coordinates to offsets from its centroid.
"""

from collections.abc import Callable
from typing import Any, Literal

from hopmatch_kernels.backends import implementation

Name = Literal[
    "label_masks", "polygon_masks", "samples", "label_edges", "polygon_edges", "block_sums", "rings", "fill",
    "open_rings", "summed_area", "polygon_moments",
]  # fmt: skip


def for_numpy(name: Name) -> Callable[..., Any]:
    """The kernel of that name, which cpu.py describes."""
    return implementation(__name__, "cpu", name)
