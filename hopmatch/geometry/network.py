"""The matching energy of two sets of points, given their relative scale and rotation."""

from functools import cached_property

import torch
from torch import Tensor

from hopmatch._statistics import median
from hopmatch.energies.shortlist import ShortlistEnergy
from hopmatch.geometry.chance import log_false_alarms, within
from hopmatch.geometry.sites import Sites, take
from hopmatch.geometry.transform import apply, fit, scale_of
from hopmatch_kernels import proximity
from hopmatch_kernels.shortlist import Shortlists

_LINK_TOLL = 1.0  # A link earns up to 1. Every pair pays this, since some of its links will agree by chance.
_LEAST_PLACE, _LEAST_LINK, _MOST_LINK = 0.04, 0.1, 0.4  # Tolerances, in spacings.
_CHANCE_PLACE = 0.4  # In spacings: the noise at which a true pair lies no closer than a chance one.
_TAIL = 4.0  # The degrees of freedom of Student's t.


class Placed:
    """The one set `first`, carried onto each of the B sets of `second` by a transform.

    `sizes` (1, n) and (B, m) are the logarithms of the items' extents, if they have any.
    """

    def __init__(
        self,
        first: Sites,
        second: Sites,
        matrix: Tensor,
        rigid: bool = False,
        sizes: tuple[Tensor, Tensor] | None = None,
    ) -> None:
        self.first, self.second, self.matrix, self.rigid, self.sizes = first, second, matrix, rigid, sizes
        self.position = apply(matrix, first.position)  # (B, n, D)
        self.spacing = first.spacing * scale_of(matrix)[:, None]

    def refitted(self, state: Tensor) -> "Placed":
        """The same sets under the transforms that fit the pairs of `state`, with little weight on outliers."""
        misfit = self.misfit(state).norm(dim=-1)
        weight = (1 + (misfit / (3 * typical(misfit)[:, None] + 1e-6)) ** 2).reciprocal().square().nan_to_num(0)
        matrix = fit(self.first.position, take(self.second.position, state), weight, self.matrix, self.rigid)
        return Placed(self.first, self.second, matrix, self.rigid, self.sizes)

    @cached_property
    def near(self) -> Tensor:
        """(B, n, LENGTH) int32: the sites that each point may take. Size counts a little, for nested regions."""
        own, other = self.position, self.second.position
        if self.sizes:
            weight = self.second.present.sum(1, keepdim=True) ** -0.5  # About 0.4 spacings.
            own = torch.cat([own, ((self.sizes[0] + scale_of(self.matrix).log()[:, None]) * weight)[..., None]], 2)
            other = torch.cat([other, (self.sizes[1] * weight)[..., None]], 2)
        return proximity.nearest_few(own.float(), other.float())

    @cached_property
    def apart(self) -> Tensor:
        """(B, n, LENGTH) the distances to them."""
        return (take(self.second.position, self.near) - self.position[:, :, None]).norm(dim=-1)

    @cached_property
    def mutual_nearest(self) -> Tensor:
        """(B, n) the pairs in which each point is the other's nearest, else -1."""
        least, place = self.apart.min(2, keepdim=True)
        partner, order = self.near.gather(2, place)[..., 0].long(), least[..., 0].argsort(dim=1, stable=True)
        rank = torch.empty_like(order).scatter_(
            1, order, torch.arange(order.shape[1], device=order.device).expand_as(order)
        )
        first_claim = order.new_empty(self.second.spacing.shape).scatter_reduce_(
            1, partner, rank, "amin", include_self=False
        )
        return partner.masked_fill(first_claim.gather(1, partner) != rank, -1)

    def misfit(self, state: Tensor) -> Tensor:
        """(B, n, D) from each point to its partner, in spacings. NaN where it has none."""
        spacing = torch.minimum(self.spacing, take(self.second.spacing, state))
        offset = (take(self.second.position, state) - self.position) / spacing[..., None]
        return offset.masked_fill((state < 0)[..., None], torch.nan)

    def energy(self, state: Tensor, unary: Tensor | float, noise: Tensor | None) -> ShortlistEnergy:
        """Add the costs of place to those of the points' own attributes, `unary`, for the pairs in `near`.

        Costs are log odds against a chance pair, with tolerances measured on the pairs in `state`. A pair is rewarded
        for lying where the transform puts it, and for lying where each of its neighbours' pairs puts it. The latter
        holds however the whole is bent. Errors of place are taken as a share of the spacing, unless their standard
        deviation `noise` (B,) is known.
        """
        axes, second = self.position.shape[2], self.second
        spacing = torch.minimum(self.spacing[..., None], take(second.spacing, self.near))
        if noise is None:
            share = typical(self.misfit(self.mutual_nearest).norm(dim=-1)).clamp(min=_LEAST_PLACE)
            cost = odds_against(self.apart / spacing, share, _CHANCE_PLACE, axes)
        else:
            noise = noise[:, None, None]
            cost = (self.apart / noise).square_().div_(2).sub_(spacing.mul_(_CHANCE_PLACE / noise).log_().mul_(axes))
        cost += unary
        cost += (_LINK_TOLL + self._odds_against_pairing(state))[:, None, None]
        absent = torch.arange(cost.shape[2], device=cost.device) >= second.present.sum(1)[:, None, None]
        links = self.first.links, *self._links(state), second.position
        return ShortlistEnergy(Shortlists(self.near, cost.masked_fill_(absent, torch.inf), *links))

    def chance(self, state: Tensor) -> Tensor:
        """(B, n) the probability that a random point comes as close to a site. NaN or 1 where it has none."""
        radius = self.misfit(state).norm(dim=-1).clamp(min=1e-3)
        return within(radius, self.second.dimension(state))

    def false_alarms(self, chance: Tensor) -> Tensor:
        """(B,) the logarithm of how many such matches luck would give, from each pair's `chance` (B, n) or NaN."""
        (rows, axes), columns = self.position.shape[1:], self.second.present.sum(1)
        hypotheses = (30 if axes == 2 else 500) * rows * columns
        return log_false_alarms(chance.nan_to_num(1), columns.clamp(max=rows), hypotheses, fitted=axes)

    def _odds_against_pairing(self, state: Tensor) -> Tensor:
        """(B,) where nearly every point has a partner, two that are left over probably belong together."""
        pairs = (state >= 0).sum(1)
        rows, columns = state.shape[1] + 2, self.second.present.sum(1) + 2
        return ((rows - pairs) * (columns - pairs) / (rows * columns)).log() * 0.6

    def _links(self, state: Tensor) -> tuple[Tensor, Tensor]:
        """Each link's offset and sharpness."""
        linked = self.first.links.expand(len(state), -1, -1)
        offset = take(self.position, linked) - self.position[:, :, None]
        length = (offset.norm(dim=-1) + (self.spacing[..., None] + take(self.spacing, linked)) / 2) / 2

        target = take(self.second.position, state).masked_fill((state < 0)[..., None], torch.nan)
        strain = (take(target, linked) - target[:, :, None] - offset).norm(dim=-1) / length
        tolerance = (2.5 * typical(strain.masked_fill(linked < 0, torch.nan))).clamp(_LEAST_LINK, _MOST_LINK)
        return offset, (length * tolerance[:, None, None]) ** -2


def typical(errors: Tensor) -> Tensor:
    """(B,) the median of the errors (B, ...) that are not NaN, or 0."""
    return median(torch.nn.functional.pad(errors.flatten(1), (0, 1), value=torch.nan), 1).nan_to_num(0)


def odds_against(error: Tensor, noise: Tensor, spread: Tensor | float, axes: int) -> Tensor:
    """The log odds that `error` (B, n, k), over `axes` dimensions, comes from chance and not from a true pair.

    True errors follow Student's t with the scale `noise` (B,), and chance ones lie evenly over `spread`. It
    overwrites `error`.
    """
    noise, head_start = noise[:, None, None], axes * (spread / noise).log().clamp(min=0)[:, None, None]
    return error.div_(noise * _TAIL**0.5).square_().log1p_().mul_((_TAIL + axes) / 2).sub_(head_start)
