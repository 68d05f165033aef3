"""The last network for points in views with depth, in which a partner lies on its row's epipolar line.

The smooth motion under which the search ran misses the partners on thin things and beside steps in depth. A fundamental
matrix holds there too. So a candidate pays much for its distance from the line, and little for that along it.
"""

from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hopmatch._arrays import Boundary
from hopmatch.solvers.loop import Run, settle
from hopmatch.spatial.answers import Flags
from hopmatch.spatial.growth import energy_of
from hopmatch.spatial.items import take, upload
from hopmatch.spatial.motions import MOTIONS
from hopmatch.spatial.outcome import Outcome
from hopmatch.spatial.search import Search
from hopmatch_kernels import nearby, proximity
from hopmatch_kernels.links import SLOTS

# Chosen on SIFT points of nine stereo pairs.
_TAIL = 6.0  # The degrees of freedom of the distance from the line, whose scale is measured.
_ALONG = 0.03  # The scale of that from where the smooth motion puts the row, in radii of the second set.
_SPREAD = 20.0  # Times both scales, is the area over which a true partner is spread.
_MEDIANS = 2.0  # The first scale, in medians of the pairs' distances.
_LINK_NOISE = 0.5 * _ALONG


class AlongLines(Outcome):
    """An outcome for points whose pairs are settled once more, where the motion is epipolar."""

    def __init__(self, search: Search, boundary: Boundary, odds: Tensor | None = None) -> None:
        """`odds` (B, n, SLOTS) are the log odds for each listed candidate, if descriptors tell them."""
        super().__init__(search, boundary)
        self.odds = odds

    @cached_property
    def state(self) -> NDArray[np.int64]:
        state = self._settled_state()
        if not self._has_lines.any():
            return state
        return np.where(self._has_lines[:, None], self._run.state.numpy(force=True), state)

    def run_of(self, at: int) -> tuple[Run, int]:
        return (self._run, at) if self._has_lines[at] else super().run_of(at)

    @cached_property
    def _has_lines(self) -> Flags:
        """(B,). A caller's match has no other candidates, and is better judged by its neighbours."""
        has_choice = self.odds is not None or not self.search.problem.odds.is_listed
        return np.array([has_choice and not motion.maps_points for motion in self.fits.motion])

    @cached_property
    def _run(self) -> Run:
        problem = self.search.problem
        options = self.search.options
        device = problem.room.device
        expected = upload(self.search.answers.landed[self._at], device)
        line = MOTIONS["epipolar"].lift(problem.probes) @ upload(self.fits.matrix, device).mT[:, None]
        line /= line[..., :2].norm(dim=3, keepdim=True)

        def from_line(column: Tensor) -> Tensor:
            """(B, n, k) the distances of columns of that shape, or NaN for -1."""
            target = take(problem.second.position, column.clamp(min=0))
            return (target * line[..., :2]).sum(3).add_(line[..., 2]).abs_().where(column >= 0, torch.nan)

        partner = upload(self._settled_state(), device)[..., None]
        median_distance = problem.first.median(from_line(partner)[..., 0])
        across = (_MEDIANS * median_distance).maximum(problem.least_noise)[:, None, None]

        # The log odds against a pair: t distributions across the line and along it, beside clutter.
        column = self._candidates(expected)
        place = column.clamp(min=0)
        offset = take(problem.second.position, place) - expected[:, :, None]
        cost_along = offset.square_().sum(3).div_(_ALONG**2).log1p_()
        cost_across = (_TAIL + 1) / 2 * (from_line(column) / across).square_().div_(_TAIL).log1p_()
        clutter_area = take(problem.columns.room, place).square_()
        cost = cost_across + cost_along
        cost -= (clutter_area / (_SPREAD * _ALONG * across)).log_()
        if self.odds is not None:
            cost = cost - self.odds
        cost.nan_to_num_(torch.inf, torch.inf)

        noise = cost.new_full((len(cost), 1), _LINK_NOISE)
        leverage = torch.zeros_like(cost[:, None, :, 0])
        rows = nearby.Rows(expected[:, None, :, None], leverage, problem.doubt, noise)
        energy = energy_of(problem, rows, column[:, None], cost[:, None])
        return settle(energy, None, options.solver, trace=options.trace)

    def _candidates(self, expected: Tensor) -> Tensor:
        """(B, n, SLOTS) int32: the lists if there are any, or the columns nearest to where each row is expected."""
        problem = self.search.problem
        if problem.odds.is_listed:
            return problem.alike[:, 0]
        index, distance = (part[..., :SLOTS] for part in proximity.nearest_few(expected, problem.second.position))
        is_real = distance.isfinite() & take(problem.second.present, index) & problem.first.present[..., None]
        return index.where(is_real, -1)
