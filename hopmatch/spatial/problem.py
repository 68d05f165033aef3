"""What a task tells the matcher."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hopmatch._arrays import Floats
from hopmatch.spatial.items import Items, upload
from hopmatch_kernels import nearby

# The tail and the reach of points' offsets. With a known noise they are nearly normal, and none beyond four standard
# deviations is paired. A measured one is the scale of a t distribution, which is less than the deviation.
_KNOWN = 30, 16
_MEASURED = 4, 40

# Rough choices.
_LEAST_NOISE = 0.002  # Of a measured noise, in spacings. Exact copies would otherwise be infinitely unlikely.
_RANKS_TELL = 0.8  # The share of true pairs whose looks rank near the top. The others rank anywhere.


@dataclass(frozen=True, eq=False)
class Problem:
    """B pairs of sets, in the coordinates of their Items. `hopmatch_kernels.nearby` describes the tensors.

    Attributes:
        first: The rows.
        second: The columns.
        probes: (B, n, P, D) the points of each row that a motion is applied to, or 0 on padding.
        doubt: (B, n) the variance of each row's place, relative to the others', or 0 on padding.
        room: (B, n) the side of the square that each row has to itself.
        columns: The same of the columns.
        shapes: Those of regions.
        odds: What makes a pair's cost.
        grain: (B,) a typical room of a column.
        least_noise: (B,) the noise that was given, or a floor to the one that is measured.
        is_noise_known: Whether it was given.
        alike: (B, S, n, A) the columns that look most like each row, for S sides: as it is, and mirrored.
        worth: (B, A) the log odds that each of those ranks gains.
        last_odds: Those of the last round, if they differ.
        independent: About the most pairs whose errors are independent, when motions are compared.
        discount: By how much the gain of a pair of regions overstates its log likelihood ratio.
        linking: A factor on the weight of the links between neighbours.
        has_colours: (B,) or one for all: whether both sets are regions with an image.
    """

    first: Items
    second: Items
    probes: Tensor
    doubt: Tensor
    room: Tensor
    columns: nearby.Columns
    shapes: nearby.Shapes
    odds: nearby.Odds
    grain: Tensor
    least_noise: Tensor
    is_noise_known: bool
    alike: Tensor
    worth: Tensor
    last_odds: nearby.Odds | None = None
    independent: int = 150
    discount: float = 0.0
    linking: float = 1.0
    has_colours: NDArray[np.bool_] | bool = False

    def evidence(self, gain: Tensor) -> Tensor:
        """What the gains (B, H, n) of pairs count in the verdict. Points in one place count as one."""
        is_regions = self.shapes.row_masks.numel() > 0
        return gain - self.discount if is_regions else gain / self.first.copies[:, None]

    @staticmethod
    def of_points(first: Items, second: Items, noise: float | None, room: Tensor | None = None) -> "Problem":
        """Bare points. `noise` is in the units of the second sets, and `room` replaces their spacing."""
        batch, count, _ = first.position.shape
        room = second.spacing if room is None else room
        grain = second.median(room)
        least = _LEAST_NOISE * grain if noise is None else upload(noise / second.radius, room.device)
        no_floats = room.new_empty((batch, 0, 0))
        no_words = room.new_empty((batch, 0, 0), dtype=torch.int32)
        tail, reach = _MEASURED if noise is None else _KNOWN
        return Problem(
            first=first,
            second=second,
            probes=(first.position * first.present[..., None])[:, :, None],
            doubt=first.present.float(),
            room=first.spacing,
            columns=nearby.Columns(second.position.mT.contiguous(), torch.ones_like(room), room, no_floats),
            shapes=nearby.Shapes(no_words, no_floats, no_words, no_floats),
            odds=nearby.Odds(tail, reach, dimensions=second.position.shape[2]),
            grain=grain,
            least_noise=least,
            is_noise_known=noise is not None,
            alike=no_words.new_empty((batch, 1, count, 0)),
            worth=room.new_empty((batch, 0)),
        )


def worth_of_ranks(columns: NDArray[Any], ranks: int) -> Floats:
    """(B, ranks) the log odds for a pair whose looks have each rank among so many columns, over one that has none.

    A true pair's rank r is taken to have a probability that falls as 1 / r.
    """
    count = columns[:, None]
    likelier = _RANKS_TELL * count / (np.arange(1, ranks + 1) * np.log(count + 1))
    beyond = _RANKS_TELL * 2 / np.log(count + 1)  # The same at the middle rank.
    return np.log((1 - _RANKS_TELL + likelier) / (1 - _RANKS_TELL + beyond)).clip(min=0)
