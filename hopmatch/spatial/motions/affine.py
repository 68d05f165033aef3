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
        axes = pairs.target.shape[-1]
        sources = pairs.sources
        error = (pairs.target - pairs.predicted).mul_(pairs.weight[..., None])
        # Minus the gradient of the squared error and of the penalty. One Newton step reaches their minimum.
        descent = torch.bmm(error.mT.flatten(1, 2), sources.features).unflatten(1, (-1, axes))
        further = slice(axes + 1, None)
        descent[..., further].addcmul_(previous[:, :, :axes, further], sources.ridge[:, :, None, further], value=-1)
        matrix = previous.clone()
        matrix[:, :, :axes].add_(descent @ pairs.covariance)
        return matrix
