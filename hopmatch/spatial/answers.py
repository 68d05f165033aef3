"""What the networks found, on the host."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hopmatch._arrays import Floats

Flags = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Answers:
    """H hypotheses for each of B problems, at rest. Places are in the coordinates of the Items.

    Attributes:
        state: (B, H, n) int32: each row's column, or -1.
        gain: (B, H, n) the log odds for each of those pairs by itself.
        remoteness: (B, H, n) each row's squared distance to the nearest column, in that one's rooms.
        landed: (B, H, n, D) where the motions put the rows.
        room: (B, H, n) what each has to itself there.
        weight: (B, H, n) of each pair in a fit.
        nearest: (B, H, n) int32: each row's nearest column before the first round, or -1.
        matrix: (B, H, ...) the motions under which they settled, without any terms beyond the affine ones.
        strain: (B, H) how far each is from a similarity, in units of its noise.
        fitted: (B, H) the pairs that it fits whatever they are.
        tries: (B, H) among how many it was chosen.
        is_shifted: (B, H) whether it is another one moved by a neighbour, and was not searched for.
        is_mirrored: (B, H) whether it is a mirror image.
        distance: (B, H) from the prior, where 1 is the most that is allowed. 0 without one.
        has_colours: (B, H) whether its gains rest on the colours of two images too.
    """

    state: NDArray[np.int32]
    gain: NDArray[np.float32]
    remoteness: NDArray[np.float32]
    landed: NDArray[np.float32]
    room: NDArray[np.float32]
    weight: NDArray[np.float32]
    nearest: NDArray[np.int32]
    matrix: NDArray[Any]
    strain: Floats
    fitted: Floats
    tries: Floats
    is_shifted: Flags
    is_mirrored: Flags
    distance: Floats
    has_colours: Flags

    def __getitem__(self, hypotheses: Any) -> "Answers":
        """Those at an index into (B, H)."""
        return Answers(*(part[hypotheses] for part in vars(self).values()))

    def __add__(self, later: "Answers") -> "Answers":
        """The hypotheses of both."""
        parts = zip(vars(self).values(), vars(later).values(), strict=True)
        return Answers(*(np.concatenate(both, 1) for both in parts))
