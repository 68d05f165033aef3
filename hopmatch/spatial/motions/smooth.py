import torch
from torch import Tensor

from hopmatch.spatial.motions.affine import Affine

# Rough choices.
_LEVEL = 2.5  # Radii from the centre, at which the terms level off so that they cannot explode.
_CUBES = 0.5  # Their size beside the squares.


class Smooth(Affine):
    """Any gentle deformation: an affine map, and polynomial terms that are kept small.

    It is also the motion under which the search runs when the true one is not known, or maps no point to a point.
    """

    name = "smooth"
    is_affine = False
    is_flexible = True

    def freedoms(self, axes: int) -> float:
        return 10 * axes

    def lift(self, points: Tensor) -> Tensor:
        """Ten features: all terms up to the third degree in the plane, and up to the second in space."""
        near = (points / _LEVEL).tanh_().mul_(_LEVEL)
        squares = near * near
        products = near * near.roll(1, -1)
        if points.shape[-1] == 3:
            return torch.cat([super().lift(points), squares, products], -1)
        cubes = (squares[..., None] * near[..., None, :]).flatten(-2).mul_(_CUBES)
        return torch.cat([super().lift(points), squares, products[..., :1], cubes], -1)
