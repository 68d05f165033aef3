"""The network of planes: its superpixels, links and start, and the planes that each round proposes.

Lengths are in cells of 2 x 2 pixels, colours in steps of the guide, and prices in census bits. The constants were
chosen by a coordinate search on the even half of the benchmark's scenes, clean and noisy, and on generated blank walls.
"""

from collections.abc import Iterator
from itertools import count

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, pad

from hopmatch.energies.grid.planes import PlaneEnergy
from hopmatch.solvers.loop import Run
from hopmatch.stereo.costs import CELL
from hopmatch.stereo.fast import Start
from hopmatch.stereo.pair import Pair
from hopmatch.stereo.preset import Settle
from hopmatch_kernels import planes
from hopmatch_kernels.cross_check import NONE
from hopmatch_kernels.plane_links import UNREACHED, Links, nearest_source
from hopmatch_kernels.planes import Measured, Pooling, Prices
from hopmatch_kernels.superpixels import AROUND, EMPTY, SIDE, Superpixels, superpixels

_FEATURE_WEIGHTS = 30.0, 30.0, 9.0, 1.0, 1.0, 1.0  # Of x, y, the starting label and three colours, in clustering.
_CLUSTERING_STEPS = 2
_FULL_WEIGHT = 60  # A cell's support counts up to this.
_INLIER = 4.0  # Labels from its superpixel's mean, within which a cell is fitted.

_PRICES = Prices(most=30, unseen=18, hiding=5, depth=1.5, anchor=4 / _FULL_WEIGHT, reach=3)
_LINK_WEIGHT = 6.0  # Per cell by which two centres are nearer than ...
_LINK_REACH = 9.0  # ... this, which stands for the length of their common border.
_LINK_CONTRAST = 15.0  # The difference in colour that halves a link, down to ...
_WEAKEST_LINK = 0.1  # ... this share.
_SPREAD, _TRUNCATION = 6.0, 3.0

_SOURCE_SHARE = 0.3  # A superpixel with a smaller share of full weight starts from another's plane.
_PATH_STEP = 15  # What a link adds to a path's length, besides its squared difference in colour.
_PATH_PER_LABEL = 5  # A nearer source starts with a handicap, since what is hidden is mostly background.
_PATH_IF_UNMEASURED = 600  # So does one that is weakly measured, as chance matches on a noisy wall are.
_PATH_LINKS = 16  # The most links of a path, beyond those that span the range of disparities.

_ALONE = Pooling(radius=0, stride=1, tolerance=9, widening=0, contrast=1, ridge=12 * _FULL_WEIGHT)
_NEAR = Pooling(radius=1, stride=1, tolerance=0.7, widening=0.3, contrast=40, ridge=_FULL_WEIGHT)
_LIKE_COLOUR = _NEAR._replace(radius=3, widening=2, contrast=8)
_LIKE_DEPTH = _NEAR._replace(radius=3)
_FIRST = _LIKE_DEPTH._replace(ridge=200 * _FULL_WEIGHT)  # A start's slope is carried far, so it must be steady.
_HAND_ON = 2, 4, 8  # Besides its neighbours' planes, a site tries those this far away, a distance per round.


class PlaneNetwork:
    """Superpixels of the left view, with all that stays the same while their planes change.

    Attributes:
        sites: The superpixels.
        measured: What semi-global matching found.
        links: Between the superpixels.
    """

    def __init__(self, pair: Pair, guide: Tensor, start: Start, cost: Tensor) -> None:
        labels = start.labels[:, ::CELL, ::CELL]
        weight = start.peaks.margin.clamp(max=_FULL_WEIGHT).masked_fill_(start.checked.labels == NONE, 0)
        right = _confirmed_right_labels(start, pair.low)
        self.measured = Measured(cost, start.peaks.position, weight, right, pair.low, pair.labels)
        self.sites = superpixels(_features(guide, labels), _FEATURE_WEIGHTS, _CLUSTERING_STEPS)
        self._pair = pair
        self._moments = planes.moments(self.sites, self.measured, _INLIER)
        border, self._contrast = _neighbourhood(self.sites)
        weakest = _WEAKEST_LINK * _LINK_WEIGHT
        strength = weakest + (_LINK_WEIGHT - weakest) * _LINK_CONTRAST**2 / (_LINK_CONTRAST**2 + self._contrast)
        self.links = Links(border * strength, self.sites.centres, _SPREAD, _TRUNCATION)
        self._fitted = self._refit(pad(self.sites.centres[:, 2:3], (0, 0, 0, 0, 2, 0)), _ALONE)

    def rounds(self, settle: Settle) -> Iterator[Run]:
        """Settle again and again among new planes. The winners stay among them, so the energy never rises."""
        present = self._start()
        for number in count():
            proposed = self._proposals(present, number)
            cost = planes.costs(proposed, self.sites.members, self.measured, _PRICES)
            energy = PlaneEnergy(proposed, cost, self.links, self._pair.boundary, self._pair.batch_shape)
            run = settle(energy, None)
            yield run
            present = energy.winners(run.state)

    def _start(self) -> Tensor:
        """Each superpixel's own plane or, if too little of it was measured, that of the nearest one along like colours.

        Single sites cannot turn a whole blank or hidden region round, so it matters where such a region starts.
        """
        full = _FULL_WEIGHT * SIDE**2
        missing = (full - self._moments[:, 0]).clamp(min=0)
        handicap = self.sites.centres[:, 2] * _PATH_PER_LABEL + missing * (_PATH_IF_UNMEASURED / full)
        handicap = handicap.int().where(missing < (1 - _SOURCE_SHARE) * full, UNREACHED)
        length = (self._contrast + _PATH_STEP).int().where(self.links.weight > 0, UNREACHED)
        source = nearest_source(handicap, length, _PATH_LINKS + self.measured.labels // (CELL * SIDE))
        index = source.flatten(1)[:, None].expand(-1, 3, -1)
        handed_on = self._refit(self._fitted, _FIRST)
        return handed_on.flatten(2).gather(2, index).view_as(handed_on)

    def _proposals(self, present: Tensor, number: int) -> Tensor:
        """(B, 3, H, W, NEURONS): the present plane first, twelve other sites' planes, and three fits."""
        wide = (_LIKE_DEPTH if number % 2 else _LIKE_COLOUR)._replace(stride=1 + number % 3)
        far = _HAND_ON[number % len(_HAND_ON)]
        rows, columns = present.shape[2:]
        padded = pad(present, (far,) * 4, mode="replicate")
        offsets = (0, 0), *AROUND, (0, far), (0, -far), (far, 0), (-far, 0)
        handed_on = [padded[..., far + dy : far + dy + rows, far + dx : far + dx + columns] for dy, dx in offsets]
        return torch.stack([*handed_on, self._refit(present, _NEAR), self._refit(present, wide), self._fitted], 4)

    def _refit(self, present: Tensor, pooling: Pooling) -> Tensor:
        return planes.refit(present, self._moments, self.sites.centres, pooling)


def _features(guide: Tensor, labels: Tensor) -> Tensor:
    """(B, 6, h, w) what cells are clustered by. Grey counts as three equal colours."""
    features = labels.new_empty((len(labels), 6, *labels.shape[1:]), dtype=torch.float32)
    features[:, 0] = torch.arange(labels.shape[2], device=labels.device)
    features[:, 1] = torch.arange(labels.shape[1], device=labels.device)[:, None]
    features[:, 2] = labels
    features[:, 3:] = avg_pool2d(guide.float(), CELL, ceil_mode=True)
    return features


def _confirmed_right_labels(start: Start, low: int) -> Tensor:
    """(B, h, w) the right view's labels where the left view measured the same, else -1."""
    right = start.right_labels
    width = right.shape[2]
    landing = (torch.arange(0, CELL * width, CELL, device=right.device) + low + right) >> 1
    measured = pad(start.checked.labels, (1, 1), value=NONE)
    is_confirmed = (measured.gather(2, landing.clamp_(-1, width).add_(1)) - right).abs() <= 1
    return right.float().where(is_confirmed, -1)


def _neighbourhood(sites: Superpixels) -> tuple[Tensor, Tensor]:
    """(B, 8, H, W) each: about how long the border with each neighbour is, and their squared difference in colour."""
    rows, columns = sites.centres.shape[2:]
    padded = pad(sites.centres, (1, 1, 1, 1), value=EMPTY)
    around = torch.stack([padded[..., 1 + dy : 1 + dy + rows, 1 + dx : 1 + dx + columns] for dy, dx in AROUND], 2)
    squares = (around - sites.centres[:, :, None]).square_()
    distance = (squares[:, 0] + squares[:, 1]).sqrt_()
    border = (_LINK_REACH - distance).clamp_(min=0).masked_fill_(around[:, 0] == EMPTY, 0)
    return border, squares[:, 3:].amax(1).clamp_(max=255**2)
