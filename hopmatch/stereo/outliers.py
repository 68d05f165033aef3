"""Finds surfaces that lie outside a range of disparities, and are too thin or small to show in a shrunk pair.

Small patches cover the left view. Those that match nothing within the range are sought far along their rows. Where
neighbours agree on a disparity, the matcher itself decides, in a window, between that one and the range.

The thresholds were set on 22 real pairs, and on 140 poles, bars and blobs of real texture before real walls.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from hopmatch.stereo import fast
from hopmatch.stereo.correction import corrected_views
from hopmatch.stereo.costs import CensusCosts
from hopmatch.stereo.pair import Pair
from hopmatch.stereo.shrinking import PIXELS_AT_ONCE, shrunk
from hopmatch.stereo.view import View
from hopmatch_kernels import patches
from hopmatch_kernels.features import gradients

REACH = 0.6  # The share of the width that is searched each way. Beyond it the views hardly overlap.
_BEYOND = 768  # Pixels past each end of the range. What lies further out is left to a coarser scale.
_STRIDE = 4  # Between patches. One then fits on any pole that is 8 pixels wide.
_LEAST_TEXTURE = 60  # Four steps of gradient per pixel. Noise alone gives nearly that.
_EXPLAINED = 0.5  # A patch matches if it costs less than this share of its texture ...
_BETTER = 0.75  # ... and otherwise prefers a match that costs less than this share of its best within the range.
_AROUND = 3  # Patches each way that vote on a disparity.
_VOTES = 4  # Fewer find no more objects, and double the tries.
_WINDOW = 32  # The rows in which a disparity is tried ...
_SIDE = 24  # ... and the columns beyond all that its patch could match.
_RIVALS = 8  # Labels that compete with it on each side.
_CONVINCING = 25 * fast.FULL_SUPPORT  # False matches reached 18 such cells, and poles of 8 pixels had 40 or more.
_ANCHORED = 10  # Mean support within the range. Misaligned carpet, which matches anywhere, had 8 at most.
_PATIENCE = 12  # Failed tries per strip of an item. Sound views have a few, and misaligned ones no end.


class _Matches(NamedTuple):
    """Patches of the left view, by their first pixel. All are (P,) int64."""

    item: Tensor
    row: Tensor
    column: Tensor
    disparity: Tensor


def outliers(pair: Pair, known: tuple[int, int], factor: int) -> list[int]:
    """Disparities outside `known` that the pair shows when it is shrunk by `factor`, with the farthest among them."""
    scaled = known[0] // factor, known[1] // factor
    return [disparity * factor for strip in _strips(pair, factor) for disparity in _in_strip(strip, scaled)]


def _strips(pair: Pair, factor: int) -> Iterator[Pair]:
    """They overlap, so that no small object is cut into two that are too small."""
    height, width = pair.left.shape[2:]
    overlap = _WINDOW * factor
    step = max(PIXELS_AT_ONCE // width, 2 * _WINDOW) * factor
    for top in range(0, max(height - overlap, 1), step):
        rows = slice(top, top + step + overlap)
        strip = replace(pair, left=pair.left[:, :, rows], right=pair.right[:, :, rows])
        yield strip if factor == 1 else shrunk(strip, factor)


def _in_strip(pair: Pair, known: tuple[int, int]) -> Iterator[int]:
    if pair.left.shape[2] < patches.HEIGHT or pair.left.shape[3] < _WINDOW:
        return
    left, right, _ = corrected_views(pair.over(known))
    failures = [0] * len(pair.left)
    for item, row, column, disparity in _best_supported(_patch_matches(left, right, known), left.codes.shape):
        if known[0] <= disparity <= known[1] or failures[item] == _PATIENCE:
            continue
        window = _window(item, row, column, disparity, known)
        if _wins(pair, _cut(left, window), _cut(right, window), disparity, known):
            known = min(known[0], disparity), max(known[1], disparity)
            yield disparity
        else:
            failures[item] += 1


def _patch_matches(left: View, right: View, known: tuple[int, int]) -> _Matches:
    """Those that are much better than any within `known`, and hold from right to left too."""
    _, height, width = left.codes.shape
    low, high = known
    lowest = max(low - _BEYOND, min(low, -int(REACH * width)))
    highest = min(high + _BEYOND, max(high, int(REACH * width)))
    first, second = (gradients(view.codes).flatten(0, 1) for view in (left, right))
    rows, columns = _lattice(left.codes)

    within = patches.search(first, second, rows, columns, -high, -low)
    unexplained = (within.texture >= _LEAST_TEXTURE) & (within.cost > _EXPLAINED * within.texture)
    chosen = unexplained.nonzero()[:, 0]

    far = patches.search(first, second, rows[chosen], columns[chosen], -highest, -lowest)
    better = far.cost < _BETTER * within.cost[chosen]
    chosen = chosen[better]
    disparity = -far.shift[better].long()

    back = patches.search(second, first, rows[chosen], columns[chosen] - disparity, lowest, highest)
    # A patch that the right view may not show at all is matched with whatever looks like it.
    in_view = (columns[chosen] >= high) & (columns[chosen] < width + low - patches.COLUMNS)
    mutual = in_view & ((back.shift - disparity).abs() <= 1)
    chosen = chosen[mutual]
    return _Matches(rows[chosen] // height, rows[chosen] % height, columns[chosen], disparity[mutual])


def _lattice(codes: Tensor) -> tuple[Tensor, Tensor]:
    """(P,) each: the first row and column of every patch, in the items of (B, H, W) stacked from top to bottom."""
    batch, height, width = codes.shape
    tops = torch.arange(0, height - patches.HEIGHT + 1, _STRIDE, device=codes.device)[:, None]
    sides = torch.arange(0, width - patches.COLUMNS - _STRIDE + 2, _STRIDE, device=codes.device)
    stagger = tops // _STRIDE % 2 * (_STRIDE // 2)  # A pole that straddles the patches of one row fits the next.
    items = torch.arange(batch, device=codes.device)[:, None, None]
    rows, columns = torch.broadcast_tensors(items * height + tops, sides + stagger)
    return rows.flatten(), columns.flatten()


def _best_supported(matches: _Matches, shape: torch.Size) -> list[list[int]]:
    """Per item and disparity, the match that most patches around it share, if enough do. The best come first."""
    batch, height, width = shape
    y, x = matches.row // _STRIDE, matches.column // _STRIDE
    side = 2 * _AROUND + 1
    lattice = torch.full((batch, height // _STRIDE + side, width // _STRIDE + side), torch.nan, device=y.device)
    lattice[matches.item, y + _AROUND, x + _AROUND] = matches.disparity.float()
    around = lattice.unfold(1, side, 1).unfold(2, side, 1)[matches.item, y, x]
    votes = ((around - matches.disparity[:, None, None]).abs() <= 1).sum((1, 2))

    order = votes.argsort(descending=True, stable=True)[: int((votes >= _VOTES).sum())]
    best: dict[tuple[int, int], list[int]] = {}
    for item, row, column, disparity in torch.stack(matches, 1)[order].tolist():
        best.setdefault((item, disparity), [item, row, column, disparity])
    return list(best.values())


def _window(item: int, row: int, column: int, disparity: int, known: tuple[int, int]) -> tuple[slice, slice, slice]:
    """The part of both views that holds the two patches of a match, and all that either could match instead."""
    landing = column - disparity
    ends = [column, landing] + [column - end for end in known] + [landing + end for end in known]
    top = row + (patches.HEIGHT - _WINDOW) // 2
    rows = slice(max(0, top), top + _WINDOW)
    columns = slice(max(0, min(ends) - _SIDE), max(ends) + patches.COLUMNS + _SIDE)
    return slice(item, item + 1), rows, columns


def _cut(view: View, window: tuple[slice, slice, slice]) -> View:
    """Only what the fast preset reads is cut."""
    items, rows, columns = window
    guide = view.guide[items, :, rows, columns]
    return replace(view, codes=view.codes[window].contiguous(), guide=guide.contiguous())


def _wins(pair: Pair, left: View, right: View, disparity: int, known: tuple[int, int]) -> bool:
    """Whether the fast preset's start gives a surface that disparity, when it may choose the `known` ones too."""
    low = min(known[0], disparity - _RIVALS)
    high = max(known[1], disparity + _RIVALS)
    pair = pair.over((low, high))
    start = fast.begin(pair, left, right, CensusCosts(pair, left, right))
    chosen = start.peaks.label.numpy(force=True) + low
    support = start.checked.support.numpy(force=True).clip(max=fast.FULL_SUPPORT)

    inside = (known[0] <= chosen) & (chosen <= known[1])
    agreeing = abs(chosen - disparity) <= 1
    evidence = support[agreeing & ~inside].sum()
    scattered = support[~agreeing & ~inside].sum()
    is_anchored = support[inside].sum() > _ANCHORED * support.size
    return bool(evidence >= _CONVINCING and (is_anchored or scattered < evidence / 3))
