"""Looks at a pair as a whole: which disparities it has, and whether something is wrong with it."""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, avg_pool2d, pad

from hopmatch.stereo.pair import Pair, check_range
from hopmatch.stereo.view import narrowed
from hopmatch.stereo.pipeline import Maps, match_whole
from hopmatch_kernels.features import brightness

_WIDTH, _GLANCE = 400, 150  # To which a pair is shrunk to be searched over the whole range, and for a quick look.
_POOR, _DOUBTFUL = 0.4, 0.55  # Shares of sure pixels in a result.
_SURE = 0.5  # The confidence of a pixel that counts.
_STRAY = 0.001  # The share of such pixels that may lie beyond each end.
_MARGIN = 0.12  # Of the range, on each side, for what is too thin to show at that size.
_FEW = 0.02  # A share of the image.
_LEAST_SIZE = 48  # Smaller images say too little to be judged.


class StereoWarning(UserWarning):
    """The views look swapped or unrectified, or the range clips the scene."""


def surveyed(pair: Pair, given: bool) -> tuple[Pair, list[str]]:
    """The pair with its range found unless it was `given`, and what looks wrong with it."""
    sure = sure_disparities(pair)
    if not given:
        low, high = check_range(range_of(sure, pair.left.shape[3]))
        pair = replace(pair, low=low, labels=high - low + 1)
    return pair, diagnose(pair, sure, given)


def sure_disparities(pair: Pair, width: int = _WIDTH) -> Tensor:
    """In order, those of the pixels that match clearly when 60% of the width is searched each way. May be empty."""
    factor = math.ceil(max(pair.left.shape[3], pair.left.shape[2] / 1.5) / width)
    small = _shrunk(pair, factor)
    reach = max(1, int(0.6 * small.left.shape[3]))
    disparity, _, confidence = match_whole(replace(small, low=-reach, labels=2 * reach + 1))[0]
    # Repeated texture gives confident islands, so the surroundings must be confident too.
    around = avg_pool2d(avg_pool2d(pad(confidence, (3, 3, 3, 3)), (7, 1), 1), (1, 7), 1)
    sure = (confidence > _SURE) & (around > _SURE)
    return (disparity[sure] * factor).sort().values if sure.float().mean() > _FEW else disparity[:0].flatten()


def range_of(sure: Tensor, width: int) -> tuple[int, int]:
    """The range to search, given `sure_disparities` of an image this wide."""
    if not len(sure):
        raise ValueError("Too little of the views matches to find a range. Rectify them, or give the disparities.")
    least, most = float(sure[int(_STRAY * len(sure))]), float(sure[-1 - int(_STRAY * len(sure))])
    margin = _MARGIN * (most - least) + 2 + math.ceil(width / _WIDTH)
    return math.floor(max(least - margin, 0) if least > -0.5 else least - margin), math.ceil(most + margin)


def after_matching(pair: Pair, maps: Maps) -> list[str]:
    """What looks wrong, at a cost that suits how doubtful the result is: next to none for an ordinary one."""
    if min(pair.left.shape[2:]) < _LEAST_SIZE:
        return []
    disparity, confidence = (own.numpy(force=True)[:, 3::7, 3::7] for own in (maps[0], maps[2]))
    known, sure = (disparity == disparity).sum(), disparity[confidence > _SURE]
    at_ends = (sure > pair.low + pair.labels - 1.3).sum() + (pair.low != 0) * (sure < pair.low + 0.3).sum()
    if len(sure) < _POOR * known:
        return surveyed(pair, given=True)[1]
    if len(sure) < _DOUBTFUL * known or at_ends > 0.004 * known:
        middle = pair.left.shape[1] // 2
        band = replace(pair, left=pair.left[:, middle, None], right=pair.right[:, middle, None])
        return _about_range(pair, sure_disparities(band, _GLANCE), True, _GLANCE)
    return []


def diagnose(pair: Pair, sure: Tensor, given: bool) -> list[str]:
    """What is wrong with a pair, in words. `given` says that the caller chose the range."""
    unmatched = ["Hardly anything matches: the views look unrectified, or show different scenes."]
    if min(pair.left.shape[2:]) < _LEAST_SIZE:
        return []
    if not len(sure):
        steps = _shrunk(pair, math.ceil(pair.left.shape[3] / _WIDTH)).left.diff().nan_to_num(0)
        return unmatched if steps.ne(0).float().mean() > 0.1 else []
    low, high = range_of(sure, pair.left.shape[3])
    factor = math.ceil(max(pair.left.shape[2:]) / (2 * _WIDTH))
    small = replace(_shrunk(pair, factor), low=low // factor, labels=(high - low) // factor + 2)
    shifted = (replace(small, right=small.right.roll(rows, 2)) for rows in (0, -7, -4, -2, 2, 4, 7))
    quality = torch.stack([adaptive_avg_pool2d(match_whole(own)[0][2], 3) for own in shifted])
    if quality.amax(0).mean() > 1.25 * quality[0].mean():
        return ["The views look unrectified: they match better when one is moved up or down. Rectify them first."]
    if quality[0].mean() < 0.2 * small.left.diff().nan_to_num(0).ne(0).float().mean():
        return unmatched
    return _about_range(pair, sure, given, _WIDTH)


def _about_range(pair: Pair, sure: Tensor, given: bool, width: int) -> list[str]:
    if not len(sure):
        return []
    low, high, slack = pair.low, pair.low + pair.labels - 1, math.ceil(pair.left.shape[3] / width) / 2
    found = "{} to {}".format(*range_of(sure, pair.left.shape[3]))
    if (sure < -1).float().mean() > 0.95 and (not given or low >= 0):
        return [f"The views look swapped: nearly all disparities are negative, from about {found}."]
    if (outside := float(((sure < low - slack) | (sure > high + slack)).float().mean())) > _FEW:
        return [f"The range {low} to {high} clips {outside:.0%} of the scene. Try {found}, or leave it out."]
    return []


def _shrunk(pair: Pair, factor: int) -> Pair:
    """A few pairs of the batch in grey, `factor` times smaller. Bands of rows at a time keep the memory low."""

    def shrink(image: Tensor) -> Tensor:
        bands = image[:: len(image) // 8 + 1].split(factor * max(1, 2**24 // (factor * image.shape[3])), 2)
        return torch.cat([avg_pool2d(brightness(narrowed(band))[:, None], factor, ceil_mode=True) for band in bands], 2)

    left = shrink(pair.left)
    return replace(pair, left=left, right=shrink(pair.right), batch_shape=(len(left),))
