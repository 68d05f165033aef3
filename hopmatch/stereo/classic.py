"""The network of Nagura, Matsui and Ogiyama (1998): correlation costs, and potentials that start from them alone."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, pad

from hopmatch.energies.grid.energy import GridEnergy
from hopmatch.energies.grid.terms import GridTerms
from hopmatch.solvers.hopfield import Hopfield
from hopmatch.solvers.loop import Run
from hopmatch.stereo.costs import Costs
from hopmatch.stereo.fast import PRICES
from hopmatch.stereo.learned import FeatureCosts
from hopmatch.stereo.pair import Pair
from hopmatch.stereo.preset import Settle, Settled
from hopmatch.stereo.view import View
from hopmatch_kernels.cross_check import Demands, cross_check
from hopmatch_kernels.features import brightness
from hopmatch_kernels.gaps import fill_gaps
from hopmatch_kernels.paths import Peaks
from hopmatch_kernels.refine import Evidence

SOLVER = Hopfield(iterations=40)

_PATCH = 5  # Over which the correlation is taken.
_WINDOW = 5  # Over which heights are compared.
_SMOOTHNESS = 0.06  # The paper's W2 / W1. Its value was not available, so this and the truncation are rough choices.
_TRUNCATION = 3
_FULL_SUPPORT = 100  # A correlation of 1.


def working_memory(pair: Pair) -> float:
    """Bytes, at most."""
    return pair.pixels * (100 + 16 * pair.labels)


def run(pair: Pair, left: View, right: View, costs: Costs, settle: Settle) -> Settled:
    """Settle a network on correlations for each view. The right one only serves to find occlusions."""
    grey = [brightness(left.image), brightness(right.image)]

    def cost_of(sign: int) -> Tensor:
        """For the left view (-1) or the right."""
        if isinstance(costs, FeatureCosts):
            cost = costs.cosines(sign).neg_()
        else:
            view, other = grey[::-sign]
            cost = correlation(view, other, [sign * (pair.low + label) for label in range(pair.labels)]).neg_()
        return cost

    right_labels = _settle_view(pair, cost_of(1), settle).state
    settled, peaks = _settle_left(pair, cost_of(-1), settle)
    checked = cross_check(peaks, right_labels, left.codes, right.codes, pair.low, 1, Demands(0, 0, 0))
    labels = fill_gaps(checked, peaks.label, right_labels, left.guide, pair.low, 1, PRICES)
    return Settled(settled, labels, Evidence(peaks.position, checked.support, 1, _FULL_SUPPORT, 1.0))


def _settle_view(pair: Pair, cost: Tensor, settle: Settle) -> Run:
    terms = GridTerms.take(pair.boundary, cost, _SMOOTHNESS, _TRUNCATION, _WINDOW)
    return settle(GridEnergy.of(terms, pair.boundary, pair.batch_shape), cost.argmin(-1).short())


def _settle_left(pair: Pair, cost: Tensor, settle: Settle) -> tuple[Run, Peaks]:
    settled = _settle_view(pair, cost, settle)
    label = settled.state.long()[..., None]
    before, best, after = (cost.gather(-1, (label + z).clamp(0, pair.labels - 1))[..., 0] for z in (-1, 0, 1))
    vertex = ((before - after) / (2 * (before - 2 * best + after)).clamp(min=1e-6)).clamp(-0.5, 0.5)
    inner = (settled.state > 0) & (settled.state < pair.labels - 1)
    support = (-best * _FULL_SUPPORT).clamp(min=0).to(torch.uint8)
    return settled, Peaks(settled.state, settled.state + vertex * inner, support)


def correlation(view: Tensor, other: Tensor, shifts: list[int]) -> Tensor:
    """(B, H, W, Z) the correlation coefficient of the patch at x in `view` with that at x + shift in `other`.

    It is 0 where either patch is flat, holds a hole or lies outside its image.
    """
    width = view.shape[2]
    reach = _PATCH // 2

    def mean(padded: Tensor) -> Tensor:
        return avg_pool2d(avg_pool2d(padded, (_PATCH, 1), 1), (1, _PATCH), 1)

    def moments(image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        padded = pad(image, (reach,) * 4, mode="replicate").double()  # Variances cancel too much for float32.
        centre, power = mean(padded), mean(padded * padded)
        variance = power - centre * centre
        return padded, centre, torch.where(variance > 1e-13 * power, variance.rsqrt(), 0)

    first, first_mean, first_gain = moments(view)
    second, second_mean, second_gain = moments(other)
    layers = view.new_zeros((len(view), len(shifts), *view.shape[1:]))
    for label, shift in enumerate(shifts):
        start, stop = max(0, -shift), min(width, width - shift)
        if start < stop:
            here, there = slice(start, stop), slice(start + shift, stop + shift)
            product = first[..., start : stop + 2 * reach] * second[..., there.start : there.stop + 2 * reach]
            covariance = mean(product) - first_mean[..., here] * second_mean[..., there]
            layers[:, label, :, here] = (covariance * first_gain[..., here] * second_gain[..., there]).nan_to_num(0)
    return layers.movedim(1, -1).contiguous()
