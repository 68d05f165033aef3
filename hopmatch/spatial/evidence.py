"""How unlikely each answer is to be chance, in nats.

The first test is against scattered clutter. But rows, lattices and repeated parts beat that in many ways at once. So
the data is also its own null: the other hypotheses show how well rows fit where they do not belong, and the answer
must stand clear of that.

The constants were chosen together, on 3,900 pairs of unrelated sets of 29 kinds and 600 true pairs, so that few true
pairs are lost and about one unrelated pair in a thousand reaches an evidence of 3.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hopmatch._arrays import Floats
from hopmatch.spatial.answers import Answers, Flags

_MOST_GAIN = 60  # Its exponential still fits float32.
_CONFLICT = 0.5  # Rooms. Two hypotheses that put a row so far apart conflict on it.
_TILTS = np.array([0.05, 0.1, 0.2, 0.35, 0.55, 0.8, 0.99], np.float32)  # At which Chernoff's bound is tried.

# A motion that is bent or sheared to fit pays in proportion to log(strain), since chance answers nearly always are.
_STRAIN_SCALE = 0.37
_MOST_LOG_STRAIN = 3.0
_STRAIN_COST = 4.0
_STRAIN_COST_POOLED = 12.0

# A rival that the search found is the best of many tries. For this selection bias it loses ...
_SELECTION_BIAS = 1.3  # ... this times the logarithm of the tries ...
_FEW_TRIES = 1100.0  # ... over so many.
_POOLED_MARGIN = 6.0  # The pool is small, and may have missed the structure.
# Rows that share walls do not fit independently. So a rival that pairs all rows has its gains raised by this share ...
_MARGIN = 0.9
_CAP = 0.88  # ... up to this share of the leader's typical gain.
_NARROW = 2.5  # Each trial that a rival lacks beside the answer counts as so many failures.
_AS_GOOD = 0.9  # A rival with this share of the answer's total gain leaves it no evidence.
_FITS_ALIKE = 0.85  # The share of the answer's gain per pair that a shifted lattice keeps.
_MOST_ROWS = 0.7  # The share of the overlap that an answer must pair to ignore its decoys.
_SYMMETRIC = 0.8  # The share of its mirror image's gain from which an answer is taken to be symmetric.
_LOPSIDED = 1.2  # The same from which one with colours ignores it, however few rows it pairs.

# The credit for a whole answer: a logistic regression on 12,000 unrelated pairs and 1,200 small or regular true ones.
# Its offset and its floor keep as few unrelated pairs found as there are without it.
_PER_WHOLENESS = 16.4
_PER_LOG_PAIRS = 6.0
_PER_LOG_STRAIN = -9.9
_PER_RIVAL_SCORE = -0.21
_CREDIT_OFFSET = -20.0
_LEAST_CREDIT = -0.9
_LEAST_WHOLENESS = 0.62  # Four rows in five. Crops of a wall that lie some bricks off reach 0.6.
_CLOSE = 0.8  # A rival with this share of the gain forfeits it. A full lattice loses little when it is shifted.
_MOST_CREDITED = 20  # Pairs. With 30, large lattices gain too.
_MOST_RIVAL_SCORE = 10.0  # Nats, either way.


@dataclass(frozen=True, eq=False)
class Evidence:
    """Of H hypotheses for each of B problems. All that is not (B, H, n) is (B, H).

    Attributes:
        answers: What they found.
        columns: (B,) how many each problem has.
        is_allowed: Whether each could be the answer.
    """

    answers: Answers
    columns: NDArray[np.int64]
    is_allowed: Flags

    @cached_property
    def gain(self) -> NDArray[np.float32]:
        return self.answers.gain.clip(0, _MOST_GAIN)

    @cached_property
    def pairs(self) -> NDArray[np.int64]:
        return np.count_nonzero(self.gain, 2)

    @cached_property
    def rows(self) -> NDArray[np.int64]:
        return np.count_nonzero(np.isfinite(self.answers.remoteness), 2)

    @cached_property
    def is_covered(self) -> Flags:
        """(B, H, n) whether a row lies where the second set has items, and so was tried."""
        return (self.gain > 0) | (self.answers.remoteness < 1)

    @cached_property
    def overlap(self) -> NDArray[np.int64]:
        return np.minimum(np.count_nonzero(self.is_covered, 2), self.columns[:, None])

    @cached_property
    def unfitted(self) -> Floats:
        """The share of the pairs that are evidence."""
        return (self.pairs - self.answers.fitted).clip(min=0) / np.maximum(self.pairs, 1)

    @cached_property
    def log_strain(self) -> Floats:
        return np.fmin(np.log1p(np.square(_STRAIN_SCALE * self.answers.strain)) / 2, _MOST_LOG_STRAIN)

    @cached_property
    def against_clutter(self) -> Floats:
        """The log likelihood ratio if a share of the rows in the overlap have partners, less the cost of the search.

        So an answer pays for the overlap that it claims and does not explain.
        """
        share = ((self.pairs + 0.5) / (self.overlap + 1)).astype(np.float32)[..., None]
        of_pairs = np.log1p(share * np.expm1(self.gain)).sum(2)
        of_others = (self.overlap - self.pairs) * np.log1p(-share[..., 0])
        return of_pairs * self.unfitted + of_others - np.log(self.answers.tries) - _STRAIN_COST * self.log_strain

    def against_rivals(self) -> Floats:
        """Chernoff's bound on reaching the answer's total gain if its rows fitted as those of its rivals do.

        It is the lesser of two. The strongest rival was chosen by the same search as the answer. All rivals pooled
        give a steadier null, beside which the answer has to pay for the search. Both are cautious, so a whole answer
        gets a credit.
        """
        problems = np.arange(len(self.gain))
        leading = self.gain[problems, self.against_clutter.argmax(1)]
        cap = (_CAP * np.square(leading).sum(1) / (leading.sum(1) + 1e-6))[:, None, None]
        tilted = np.expm1(np.minimum(self._as_rivals(), cap)[..., None] * _TILTS)
        per_row = np.concatenate([tilted, self.gain[..., None], self.is_covered[..., None]], 3, dtype=np.float32)
        sums = (self._conflicts() @ per_row).swapaxes(1, 2)  # (B, answer, rival, ...)
        excess = sums[..., :-2]
        conflicting_gain = sums[..., -2]
        rival_overlap = sums[..., -1]

        is_ignored = self._is_ignored(conflicting_gain)
        excess[is_ignored] = 0
        is_rival = conflicting_gain > self.gain.sum(2)[:, None] / 2
        closeness = (conflicting_gain * ~is_ignored).max(2) / (self.gain.sum(2) + 1e-6)
        is_tied = (closeness > _AS_GOOD) | self._is_full_lattice(is_rival & ~is_ignored)

        fitted = self.answers.fitted
        trials = (self.overlap - fitted).clip(min=1e-3)[..., None]
        rival_trials = (np.minimum(rival_overlap, self.columns[:, None, None]) - fitted[:, None]).clip(min=0)
        strongest = (excess / (rival_trials + _NARROW * (trials - rival_trials).clip(min=0))[..., None]).max(2)
        pooled = excess.sum(2) / (rival_trials.sum(2, keepdims=True) + trials)

        total = (np.minimum(self.gain, cap).sum(2) * self.unfitted)[..., None]
        over_strongest = _chernoff(total, trials, strongest)
        over_pooled = _chernoff(total, trials, pooled)
        over_pooled -= _POOLED_MARGIN + np.log(self.answers.tries) + _STRAIN_COST_POOLED * self.log_strain
        bound = np.minimum(over_strongest * ~is_tied - _STRAIN_COST * self.log_strain, over_pooled)
        is_credited = ~is_tied & (closeness < _CLOSE)
        return bound + np.maximum(self._credit(is_rival) * is_credited, _LEAST_CREDIT)

    def _is_full_lattice(self, is_rival: Flags) -> Flags:
        """Whether it pairs all items, and a shift loses only a line of them. The search may miss such a symmetry."""
        usual = self.gain.sum(2) / np.maximum(self.pairs, 1)
        loses_a_line = self.pairs[:, None] >= (self.pairs - np.sqrt(self.pairs) - 0.5)[..., None]
        fits_alike = usual[:, None] > _FITS_ALIKE * usual[..., None]
        is_complete = self.pairs == np.maximum(self.rows, self.columns[:, None])
        return is_complete & (loses_a_line & fits_alike & is_rival & self.answers.is_shifted[:, None]).any(2)

    def _credit(self, is_rival: Flags) -> Floats:
        """For pairing nearly all rows without strain, which chance seldom does even where a layout repeats."""
        wholeness = self._paired_share * self.pairs / np.maximum(self.rows, 1)
        rival_score = np.where(is_rival, self.against_clutter[:, None], -np.inf).max(2)
        credit = (
            _PER_WHOLENESS * wholeness
            + _PER_LOG_PAIRS * np.log(self.pairs.clip(1, _MOST_CREDITED))
            + _PER_LOG_STRAIN * self.log_strain
            + _PER_RIVAL_SCORE * rival_score.clip(-_MOST_RIVAL_SCORE, _MOST_RIVAL_SCORE)
            + _CREDIT_OFFSET
        )
        return np.where(wholeness > _LEAST_WHOLENESS, credit, _LEAST_CREDIT)

    def _as_rivals(self) -> NDArray[np.float32]:
        """(B, H, n) the gains, without the best ones that fitting and searching would give on any data."""
        order = np.argsort(-self.gain, 2)
        ordered = np.take_along_axis(self.gain, order, 2)
        ordered *= np.arange(ordered.shape[2]) >= self.answers.fitted[..., None]
        bias = _SELECTION_BIAS * np.log(self.answers.tries / _FEW_TRIES).clip(min=0) + _STRAIN_COST * self.log_strain
        beyond_bias = ordered.cumsum(2) - (bias * ~self.answers.is_shifted).astype(np.float32)[..., None]
        gain = np.empty_like(ordered)
        np.put_along_axis(gain, order, beyond_bias.clip(0, ordered), 2)
        return gain * (1 + _MARGIN * np.square(self._paired_share)).astype(np.float32)[..., None]

    @property
    def _paired_share(self) -> Floats:
        return self.pairs / np.maximum(self.overlap, 1)

    def _conflicts(self) -> NDArray[np.float32]:
        """(B, rival, answer, n) 1 where two hypotheses put a row in different places."""
        state = self.answers.state
        apart: Any = 0
        for axis in np.moveaxis(self.answers.landed, 3, 0).copy():
            apart = apart + np.square(axis[:, :, None] - axis[:, None])
        is_shared = (state[:, :, None] == state[:, None]) & (state[:, None] >= 0)
        return ((apart > np.square(_CONFLICT * self.answers.room[:, None])) & ~is_shared).astype(np.float32)

    def _is_ignored(self, conflicting_gain: NDArray[np.float32]) -> Flags:
        """(B, answer, rival) the decoys of answers that pair most rows.

        A symmetric layout fits its own mirror image, and a prior exists to decide between places that fit alike.
        Photographs never pair most rows, but it is no chance if the colours of a car or a house fit its mirror image.
        """
        total = self.gain.sum(2)
        twin = np.arange(len(total)), np.where(self.is_allowed, -1, total).argmax(1)
        is_twin = ~self.is_allowed & (conflicting_gain[twin] < total / 2)
        is_symmetric = self.is_allowed & (total >= _SYMMETRIC * total[twin][:, None])
        is_farther = self.answers.distance[:, None] > 2 * self.answers.distance[..., None]
        is_decoy = is_farther | (is_symmetric[..., None] & is_twin[:, None])
        is_ahead = self.answers.has_colours & self.is_allowed & (total >= _LOPSIDED * total[twin][:, None])
        is_behind = is_ahead[..., None] & (is_twin & self.answers.is_mirrored)[:, None]
        return is_behind | (is_decoy & (self._paired_share[..., None] >= _MOST_ROWS))


def _chernoff(total: Floats, trials: Floats, excess: Floats) -> Floats:
    """Minus the logarithm of a bound on the chance that so many trials gain that total.

    `excess` is a trial's moment generating function less 1, at each of the tilts along the last axis.
    """
    return (_TILTS * total - trials * np.log1p(excess)).max(2)
