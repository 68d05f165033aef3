"""Turns lists of regions into a problem for the matcher, with candidates that look alike."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from hopmatch._arrays import Floats
from hopmatch.spatial.items import Items, padded, quantile, take, upload
from hopmatch.spatial.problem import Problem, worth_of_ranks
from hopmatch.spatial.propose import Candidates, spread_rows
from hopmatch.surfaces.regions import Regions
from hopmatch_kernels import nearby, turns
from hopmatch_kernels.links import SLOTS

# All were chosen on half of the photographs, each with five segmenters. The odds began as a logistic regression of
# right against wrong pairs.
_ODDS = nearby.Odds(tail=4, reach=3, dimensions=2, toll=3, slack=1, overlap=8, most_place=1, tint=1.6)
# Slack helps to find pairs, but flatters chance ones. Without it at the end, two points more of the pairs are right.
_LAST_ODDS = _ODDS._replace(toll=4.6, slack=0.1, overlap=10)
_DISCOUNT = 0.8  # Without it, unrelated mosaics beat the odds of clutter.
_LEAST_NOISE = 0.005  # A share of a typical region's width.
_CUT_DOUBT = 2.0  # The variance of a centroid where the image's border cuts its region.
_ANCHORS = 256  # Rows that get look-alikes. Twice as many find no more.
_SHARPNESS = 15.0  # Nats per unit of correlation.
_SOFTENING = 0.15  # The power that turns the product of the two softmaxes into an output.
_STRAIN = 0.35


def size_of(rows: int, columns: int) -> int:
    """About the numbers in the largest tensor of a problem."""
    return max(2 * min(rows, _ANCHORS) * columns, 200 * rows)


def prepare(scenes: Sequence[Regions], models: Sequence[Regions], device: torch.device) -> tuple[Problem, Candidates]:
    """The problem of matching each scene with its model, and each row's look-alikes, as it is and mirrored."""
    first, second = _Side(scenes, device), _Side(models, device)
    both = zip(first.looks, second.looks, strict=True)
    has_image = np.array([scene.has_image and model.has_image for scene, model in both])
    candidates = _look_alikes(first, second, has_image)
    alike = candidates.column
    if alike.shape[2] < first.room.shape[1]:
        alike = alike.new_full((len(scenes), 2, first.room.shape[1], SLOTS), -1)
        alike.scatter_(2, candidates.rows[:, None, :, None].expand_as(candidates.column), candidates.column)
    problem = Problem(
        first=first.items,
        second=second.items,
        probes=first.probes(),
        doubt=first.send(first.doubt),
        room=first.room,
        columns=second.columns(),
        shapes=nearby.Shapes(*first.shapes(), *second.shapes()),
        odds=_ODDS,
        grain=second.items.median(second.room),
        least_noise=second.send(_LEAST_NOISE * second.typical(second.width)),
        is_noise_known=False,
        alike=alike,
        worth=upload(worth_of_ranks(second.items.counts, SLOTS), device),
        last_odds=_LAST_ODDS,
        discount=_DISCOUNT,
        has_colours=has_image,
    )
    return problem, candidates


class _Side:
    """The regions of one side of B problems, in the coordinates of their Items. Arrays are NaN on padding."""

    def __init__(self, sets: Sequence[Regions], device: torch.device) -> None:
        self.device = device
        self.looks = [regions.looks for regions in sets]
        self.counts = np.array([len(regions) for regions in sets])
        width = padded([regions.areas for regions in sets], np.nan) ** 0.5
        self.items = Items.of([regions.centroids for regions in sets], device, self.typical(width))
        self.width = width / self.items.radius[:, None]
        self.room = self.items.spacing.maximum(self.send(self.width))
        self.axes = self._lengths([looks.axes for looks in self.looks])
        self.frames = self._lengths([looks.frames for looks in self.looks])
        is_cut = padded([looks.is_cut for looks in self.looks])
        self.doubt = np.where(is_cut, _CUT_DOUBT, 1.0)
        self.doubt[np.isnan(width)] = np.nan

    def _lengths(self, matrices: list[Floats]) -> Floats:
        return padded(matrices, np.nan) / self.items.radius[:, None, None, None]

    def typical(self, values: Floats) -> Floats:
        """(B,) the medians of (B, n)."""
        return quantile(values, self.counts, 0.5)

    def send(self, array: NDArray[Any]) -> Tensor:
        """To the device, with 0 on padding."""
        return upload(np.where(np.isnan(array), 0, array), self.device)

    def probes(self) -> Tensor:
        """(B, n, 3, 2) each region's centroid, and the ends of its axes."""
        offsets = np.concatenate([0 * self.axes[:, :, :1], self.axes], 2)
        return self.send(self.items.points[:, :, None] + offsets)

    def columns(self) -> nearby.Columns:
        """The centroid of a large region is less certain, and so is that of one which the border cuts."""
        spread = np.square(self.axes).sum((2, 3))
        unit = np.sqrt(self.doubt * (1 + spread / self.typical(spread)[:, None]) / 2)
        extent = np.stack([spread, _determinant(self.axes)], 1)
        return nearby.Columns(self.items.position.mT.contiguous(), self.send(unit), self.room, self.send(extent))

    def shapes(self) -> tuple[Tensor, Tensor]:
        """The masks and the records."""
        records = padded([looks.records for looks in self.looks])
        records[..., nearby.INVERSE : nearby.TINT] = _inverse(self.axes).reshape(*records.shape[:2], 4)
        return upload(padded([looks.masks for looks in self.looks]), self.device), upload(records, self.device)

    def series(self, has_image: NDArray[np.bool_]) -> Tensor:
        """(B, n, HARMONICS, 2, rings). Colours count for the problems in which both sides have them."""
        if not has_image.any():
            return upload(padded([looks.outline for looks in self.looks]), self.device)
        width = max(looks.series.shape[3] for looks in self.looks)
        series = np.zeros((*self.width.shape, turns.HARMONICS, 2, width), np.float32)
        for of_problem, looks, has_both in zip(series, self.looks, has_image, strict=True):
            given = looks.series if has_both else looks.outline
            of_problem[: len(given), ..., : given.shape[3]] = given
        return upload(series, self.device)


def _determinant(matrix: Floats) -> Floats:
    return matrix[..., 0, 0] * matrix[..., 1, 1] - matrix[..., 0, 1] * matrix[..., 1, 0]


def _inverse(matrix: Floats) -> Floats:
    """Of symmetric matrices (..., 2, 2)."""
    return matrix[..., ::-1, ::-1] * np.array([[1, -1], [-1, 1]]) / _determinant(matrix)[..., None, None]


def _look_alikes(first: _Side, second: _Side, has_image: NDArray[np.bool_]) -> Candidates:
    """Each row's best columns by the correlation of their rings. The best turn gives the frame."""
    rows = spread_rows(first.items, _ANCHORS)
    score, turn = turns.correlate(take(first.series(has_image), rows), second.series(has_image))

    # A softmax over the row times one over the column, so that what looks like everything gains nothing.
    odds = score.mul_(_SHARPNESS).exp_()
    odds *= take(first.items.present, rows)[:, None, :, None] & second.items.present[:, None, None]
    totals = odds.sum((1, 3), keepdim=True) * odds.sum((1, 2), keepdim=True)
    dual = odds.square_().div_(totals.clamp_(min=1e-30))
    columns = dual.shape[3]
    if columns < SLOTS:
        dual = pad(dual, (0, SLOTS - columns))
    output, column = dual.topk(SLOTS)
    output = output.div_(output.amax((1, 2, 3), keepdim=True)).pow_(_SOFTENING)

    place = column.clamp(max=columns - 1)
    rotations, sides = _rotations(rows.device)
    rotation = rotations[turn.gather(3, place) + sides]
    inverse = take(first.send(_inverse(first.frames)), rows)[:, None, :, None]
    column_frame = take(second.send(second.frames), place)
    frame = _product(_product(column_frame, rotation), inverse)
    return Candidates(rows, column.int().masked_fill_(output == 0, -1), output, frame, _STRAIN)


def _product(first: Tensor, second: Tensor) -> Tensor:
    """Of matrices (..., 2, 2), which are too small for `@` to be quick."""
    return (first[..., :1] * second[..., :1, :]).addcmul_(first[..., 1:], second[..., 1:, :])


@cache
def _rotations(device: torch.device) -> tuple[Tensor, Tensor]:
    """(2 * TURNS, 2, 2) the turns and then the same after y is reversed, and (2, 1, 1) where each side starts."""
    cosine, sine = turns.COSINES[:, 1], turns.SINES[:, 1]
    proper = np.stack([cosine, -sine, sine, cosine], 1).reshape(-1, 2, 2)
    starts = np.array([0, turns.TURNS]).reshape(2, 1, 1)
    return upload(np.concatenate([proper, proper * [1, -1]]), device), upload(starts, device)
