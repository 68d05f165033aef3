"""Answers for two small sets that show the same thing as a whole, however it is deformed, such as landmarks.

No neighbourhood need keep its look. Instead the whole first set is laid on the second at each of many turns. From each,
graded outputs for all pairs are annealed while a Gaussian process follows them, as in robust point matching (Chui and
Rangarajan, 2003). The constants were chosen on half of the pairs of cars. Lengths are in radii.
"""

import numpy as np
import torch
from torch import Tensor

from hopmatch._arrays import Floats
from hopmatch.solvers.loop import settle
from hopmatch.spatial.answers import Answers
from hopmatch.spatial.growth import energy_of
from hopmatch.spatial.items import Items, download, quantile, upload
from hopmatch.spatial.motions import MOTIONS
from hopmatch.spatial.problem import Problem
from hopmatch.spatial.search import Search
from hopmatch_kernels import nearby

_LEAST_POINTS = 10
_MOST_POINTS = 80
_MOST_RATIO = 1.6  # Of the two counts.

_TURNS = 12
_CORES = 1.0, 0.7  # The shares of each set by which it is centred and scaled. The second leaves out outliers.
_WHITENING = 0.85  # The power of a set's elongation that is undone.
_TRIMMINGS = 3

_HOT = 0.25  # The deviation of a pair at first ...
_COLD = 0.14  # ... and at last, in rooms.
_STEPS = 20
_BALANCINGS = 8  # Of Sinkhorn's iteration, per step.
_BEST_ODDS = 770.0  # For a pair that lies exactly in its place, beside NULL.
_BEND = 0.2  # Of the Gaussian process: the size of its bends ...
_WIDTH = 0.7  # ... their reach ...
_LINEAR = 0.16  # ... the deviation of its linear part ...
_SHIFT = 0.4  # ... and that of its shift.

# So flexible a motion pairs nearly all points of any two sets. The best log posterior per point that scattered sets of
# n points reach is about 4 - 0.55 log n, and only what lies above that is gain.
_CHANCE = 3.95
_CHANCE_SLOPE = 0.55
_STRAIN = 12.0  # What the verdict is told. With it, the best of 460 unrelated sets has an evidence of 0.4.
_STRAIN_ALLOWANCE = 6.0  # That level includes what the verdict then charges for strain against clutter.
_ODDS = nearby.Odds(tail=30, reach=25, dimensions=2, toll=-4)


def suits(rows: int, columns: int) -> bool:
    """Whether two sets in the plane with so many points can be matched as wholes."""
    fewer, more = sorted((rows, columns))
    return fewer >= _LEAST_POINTS and more <= min(_MOST_POINTS, _MOST_RATIO * fewer)


def answer(search: Search) -> None:
    """Give a search one answer for each start."""
    problem = search.problem
    options = search.options
    starts = _starts(problem, options.allow_mirror)
    landed, log_posterior = _annealed(problem, upload(starts, problem.room.device))
    noise = (_COLD * problem.grain)[:, None].repeat(1, starts.shape[1])
    rows = nearby.Rows(landed[:, :, :, None], torch.zeros_like(landed[..., 0]), problem.doubt, noise)
    room = problem.grain[:, None, None].expand_as(rows.leverage).contiguous()
    looks = problem.shapes, problem.alike, problem.worth
    column, cost, remoteness = nearby.candidates(rows, room, problem.columns, *looks, _ODDS)
    run = settle(energy_of(problem, rows, column, cost), None, options.solver, trace=options.trace)

    of_rows = run.state.view_as(room), remoteness, landed, room, column[..., 0]
    total, state, remote, places, rooms, nearest = download(log_posterior, *of_rows)
    fewer = np.minimum(problem.first.counts, problem.second.counts)[:, None]
    chance_level = fewer * (_CHANCE - _CHANCE_SLOPE * np.log(fewer))
    total = total - chance_level + _STRAIN_ALLOWANCE
    is_paired = (state >= 0).astype(np.float32)
    per_pair = total / np.maximum(is_paired.sum(2), 1)
    gain = is_paired * per_pair.astype(np.float32)[..., None]
    zeros = np.zeros(total.shape)
    answers = Answers(
        state=state,
        gain=gain,
        remoteness=np.where(state >= 0, remote, np.inf),  # The log posterior has paid for the others.
        landed=places,
        room=rooms,
        weight=is_paired,
        nearest=nearest,
        matrix=starts,
        strain=zeros + _STRAIN,
        fitted=zeros,
        tries=zeros + starts.shape[1],
        is_shifted=zeros > 0,
        is_mirrored=np.linalg.det(starts) < 0,
        distance=zeros,
        has_colours=zeros > 0,
    )
    search.record(answers, run)


def _frame(items: Items, share: float) -> Floats:
    """(B, 3, 3) from a round set at the origin to the most compact `share` of each set, partly whitened."""
    is_present = np.arange(items.points.shape[1]) < items.counts[:, None]
    distance = np.where(is_present, np.square(items.points).sum(2), np.nan)
    for _ in range(_TRIMMINGS):
        weight = distance <= quantile(distance, items.counts, share)[:, None]
        weight = (weight / weight.sum(1, keepdims=True))[..., None]
        centre = (items.points * weight).sum(1)
        offset = items.points - centre[:, None]
        values, vectors = np.linalg.eigh(offset.mT @ (offset * weight))
        values = values.clip(values[:, 1:] / 100 + 1e-12)  # No set is taken as over ten times as long as wide.
        distance = np.where(is_present, (np.square(offset @ vectors) / values[:, None]).sum(2), np.nan)
    size = values.prod(1, keepdims=True) ** 0.5
    frame = np.tile(np.eye(3), (len(centre), 1, 1))
    lengths = np.sqrt(size * (values / size) ** _WHITENING)
    frame[:, :2, :2] = (vectors * lengths[:, None]) @ vectors.mT
    frame[:, :2, 2] = centre
    return frame


def _starts(problem: Problem, allow_mirror: bool) -> Floats:
    """(B, H, 3, 3) affine maps that lay the first sets on the second, at each turn."""
    angle = 2 * np.pi * np.arange(_TURNS) / _TURNS
    turns = np.tile(np.eye(3), (_TURNS, 1, 1))
    cosine, sine = np.cos(angle), np.sin(angle)
    turns[:, :2, :2] = np.stack([cosine, -sine, sine, cosine], 1).reshape(-1, 2, 2)
    if allow_mirror:
        turns = np.concatenate([turns, turns * [1, -1, 1]])
    starts = []
    for share in _CORES:
        from_first = np.linalg.inv(_frame(problem.first, share))
        to_second = _frame(problem.second, share)
        starts.append(to_second[:, None] @ turns @ from_first[:, None])
    return np.concatenate(starts, 1)


def _annealed(problem: Problem, starts: Tensor) -> tuple[Tensor, Tensor]:
    """(B, H, n, 2) where the rows end up, and (B, H) the log posterior with the motion integrated out."""
    first, second = problem.first, problem.second
    source = problem.probes[:, :, 0]
    target = (second.position * second.present[..., None])[:, None]
    best_odds = _BEST_ODDS * (first.present[..., None] & second.present[:, None])[:, None]
    bends = (torch.cdist(source, source).square() / (-2 * _WIDTH**2)).exp()
    kernel = (_BEND**2 * bends + _LINEAR**2 * source @ source.mT + _SHIFT**2)[:, None]
    landed = start = MOTIONS["affine"].apply(starts, MOTIONS["affine"].lift(source))
    for step in np.linspace(0, 1, _STEPS):
        deviation = _HOT ** (1 - step) * (_COLD * problem.grain) ** step
        variance = deviation.square()[:, None, None, None]
        misfit = (torch.cdist(landed, target).square_() / (2 * variance)).clamp_(max=30)
        output = _balanced(best_odds * (-misfit).exp_())

        # The mean of the Gaussian process, given each row's expected partner.
        weight = output.sum(3, keepdim=True)
        system = weight * kernel / variance
        system.diagonal(0, 2, 3).add_(1)
        coefficients = torch.linalg.solve_ex(system, (output @ target - weight * start) / variance).result
        landed = start + kernel @ coefficients
    of_pairs = (output * (np.log(_BEST_ODDS) - misfit)).sum((2, 3))
    of_motion = (coefficients * (landed - start)).sum((2, 3)) / 2 + torch.linalg.slogdet(system).logabsdet
    return landed, of_pairs - of_motion


def _balanced(odds: Tensor) -> Tensor:
    """The graded outputs (..., n, m), which with NULL add up to 1 in each row and column."""
    of_columns = torch.ones_like(odds[..., :1, :]).mT
    for _ in range(_BALANCINGS):
        of_rows = (odds @ of_columns).add_(1).reciprocal_()
        of_columns = (odds.mT @ of_rows).add_(1).reciprocal_()
    return odds * of_rows * of_columns.mT
