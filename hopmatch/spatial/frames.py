"""Frames that a point spans with its neighbours.

One neighbour, or two in space, fix a turn and a scale. Under a shear or a slanted view, it takes two in the plane too.
"""

from dataclasses import dataclass
from itertools import combinations, permutations

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize

from hopmatch.spatial.items import Items, take, upload
from hopmatch.spatial.rotations import determinant

_LEAST_SINE = 0.2  # Of the angle between a frame's axes: 12 degrees, a rough bound on how much noise is magnified.
_LEAST_LENGTH = 1e-7  # Of its first, in radii: the rounding of float32.


@dataclass(frozen=True)
class Framing:
    """Which neighbours span frames. Missing points push those of the second set further out.

    Attributes:
        spanning: How many span one.
        in_first: Among so many of the nearest in the first set ...
        in_second: ... and in the second.
        tolerance: Of a neighbour's place, in the frame's units.
    """

    spanning: int
    in_first: int
    in_second: int
    tolerance: float

    @property
    def first_spans(self) -> NDArray[np.int64]:
        """(spans, spanning) places in a point's list of its nearest, which starts with the point itself."""
        return np.array(list(combinations(range(1, self.in_first + 1), self.spanning)))

    @property
    def second_spans(self) -> NDArray[np.int64]:
        """The same for the second set, in every order."""
        return np.array(list(permutations(range(1, self.in_second + 1), self.spanning)))


# Rough choices. The work grows with the product of the two numbers of spans.
SIMILAR = {  # For each number of axes.
    2: Framing(spanning=1, in_first=3, in_second=10, tolerance=0.2),
    3: Framing(spanning=2, in_first=3, in_second=8, tolerance=0.2),
}
SHEARED = Framing(spanning=2, in_first=4, in_second=8, tolerance=0.1)  # In the plane.


@dataclass(frozen=True, eq=False)
class Frames:
    """One for each of a origins and each span.

    Attributes:
        basis: (B, a, spans, D, D) their axes, as columns.
        inverse: The inverses of those.
        local: (B, a, spans, k, D) the places of the origin's nearest in each. NaN without such a point or frame.
    """

    basis: Tensor
    inverse: Tensor
    local: Tensor

    @staticmethod
    def of(items: Items, origins: Tensor, spans: NDArray[np.int64], seen: int) -> "Frames":
        """For the points `origins` (B, a), with the places of up to `seen` of their nearest."""
        index = take(items.nearest[0], origins)
        is_real = take(items.present, index) & take(items.present, origins)[..., None]
        offset = take(items.position, index) - take(items.position, origins)[:, :, None]
        offset.masked_fill_(~is_real[..., None], torch.nan)
        axes = offset.shape[3]

        spans = spans[(spans < index.shape[2]).all(1)]
        basis = _basis(offset[:, :, upload(spans, origins.device)].unbind(3))
        lengths = basis.square().sum(-2).sqrt_()
        is_open = determinant(basis).abs() > _LEAST_SINE * lengths.prod(-1)
        is_usable = (is_open & (lengths[..., 0] > _LEAST_LENGTH))[..., None, None]
        basis = basis.where(is_usable, torch.eye(axes, device=basis.device))
        if spans.shape[1] < axes:  # The axes are at right angles.
            inverse = basis.mT / basis[..., :1].square().sum(-2, keepdim=True)
        else:
            inverse = torch.linalg.inv_ex(basis).inverse
        local = offset[:, :, :seen] @ inverse.permute(0, 1, 4, 2, 3).flatten(3)
        local = local.unflatten(3, (-1, axes)).transpose(2, 3)
        return Frames(basis, inverse, local.masked_fill_(~is_usable, torch.nan))


def _basis(along: tuple[Tensor, ...]) -> Tensor:
    """(..., D, D) from the offsets (..., D) that span it. What they leave open is at right angles, and as long."""
    first = along[0]
    if first.shape[-1] == 2:
        second = along[1] if len(along) == 2 else torch.stack([-first[..., 1], first[..., 0]], -1)
        return torch.stack([first, second], -1)
    normal = normalize(torch.linalg.cross(*along), dim=-1)
    second = torch.linalg.cross(normal, first)
    return torch.stack([first, second, normal * first.norm(dim=-1, keepdim=True)], -1)
