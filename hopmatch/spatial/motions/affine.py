import torch
from torch import Tensor

from hopmatch.spatial.motions.base import Motion, Pairs


class Affine(Motion):
    """A linear map and a shift."""

    name = "affine"

    def freedoms(self, axes: int) -> float:
        return axes * (axes + 1)

    def fit(self, pairs: Pairs, previous: Tensor) -> Tensor:
        """A ridge regression, which draws the affine part to its previous value and any further terms to 0."""
        axes, sources = pairs.target.shape[-1], pairs.sources
        error = (pairs.target - pairs.predicted).mul_(pairs.weight[..., None])
        pull = torch.bmm(error.mT.flatten(1, 2), sources.features).unflatten(1, (-1, axes))
        further = slice(axes + 1, None)
        pull[..., further].addcmul_(previous[:, :, :axes, further], sources.stiffness[:, :, None, further], value=-1)
        matrix = previous.clone()
        matrix[:, :, :axes].add_(pull @ pairs.covariance)
        return matrix
