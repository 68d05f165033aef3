import torch
from torch import Tensor

from hopmatch.spatial.motions.base import Motion, Pairs, homogeneous, or_previous


class Translation(Motion):
    """A shift."""

    name = "translation"
    keeps_scale = True

    def freedoms(self, axes: int) -> float:
        return axes

    def fit(self, pairs: Pairs, previous: Tensor) -> Tensor:
        linear = self.nearest_frame(previous[..., :-1, :-1], pairs.sources.ratio[:, None, None, None])
        return or_previous(homogeneous(linear, pairs.moments.source, pairs.moments.target), previous)

    def nearest_frame(self, frame: Tensor, ratio: Tensor) -> Tensor:
        return (torch.eye(frame.shape[-1], dtype=frame.dtype, device=frame.device) * ratio).expand_as(frame)
