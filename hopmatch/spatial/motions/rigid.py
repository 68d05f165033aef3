import torch
from torch import Tensor

from hopmatch.spatial.motions.base import Motion, Pairs, homogeneous, or_previous
from hopmatch.spatial.rotations import nearest_rotation


class Rigid(Motion):
    """A turn and a shift."""

    name = "rigid"
    keeps_scale = True

    def freedoms(self, axes: int) -> float:
        return axes * (axes + 1) / 2

    def fit(self, pairs: Pairs, previous: Tensor) -> Tensor:
        linear = best_turn(pairs, previous) * pairs.sources.ratio[:, None, None, None]
        return or_previous(homogeneous(linear, pairs.moments.source, pairs.moments.target), previous)

    def nearest_frame(self, frame: Tensor, ratio: Tensor) -> Tensor:
        scale = torch.linalg.vector_norm(frame, dim=(-2, -1), keepdim=True) * frame.shape[-1] ** -0.5
        return frame * (ratio / scale)


def best_turn(pairs: Pairs, previous: Tensor) -> Tensor:
    """(B, H, D, D) orthogonal, and mirrored if `previous` is. It is that of `previous` where the pairs say nothing."""
    linear = previous[..., :-1, :-1]
    return nearest_rotation(torch.add(pairs.moments.cross.nan_to_num(0), linear, alpha=1e-12), like=linear)
