"""Further growth for answers that were found, but may have stopped short."""

from collections.abc import Sequence

import numpy as np

from hopmatch._arrays import Floats
from hopmatch.spatial.answers import Answers, Flags
from hopmatch.spatial.items import upload
from hopmatch.spatial.motions import MOTIONS
from hopmatch.spatial.motions.base import Motion
from hopmatch.spatial.propose import Hypotheses
from hopmatch.spatial.search import Search

# Rough choices.
_COMPLETIONS = 2
_LOPSIDED = 2.5  # Standard errors, by which the mean of the paired rows may be off ...
_LEAST_OFFSET = 0.05  # ... beside so many standard deviations of the rows.


def complete(search: Search) -> None:
    """Let answers that were found grow on, while their pairs fill only a part of the overlap that they claim."""
    problem = search.problem
    for _ in range(_COMPLETIONS):
        if not (_is_found(search) & _is_lopsided(problem.first.points, _best(search))).any():
            return
        _regrow(search, search.options.searched, rounds=3)


def sharpen(search: Search, chosen: Sequence[Motion]) -> bool:
    """Grow the answers again if a homography was `chosen`, which no polynomial follows exactly. Say if so."""
    homography = MOTIONS["homography"]
    is_due = _is_found(search) & [motion is homography for motion in chosen]
    if not is_due.any() or search.options.searched is homography:
        return False
    _regrow(search, homography, rounds=1)
    return True


def loosen(search: Search, chosen: Sequence[Motion]) -> bool:
    """Grow the answers again if they were found under a simpler motion than was `chosen` for them. Say if so."""
    axes = search.problem.first.points.shape[2]
    bound = max(search.last_motion.freedoms(axes), MOTIONS["similarity"].freedoms(axes))
    if not (_is_found(search) & [motion.freedoms(axes) > bound for motion in chosen]).any():
        return False
    _regrow(search, search.options.searched, rounds=2)
    return True


def _is_found(search: Search) -> Flags:
    return np.array(search.verdicts.verdict) == "found"


def _best(search: Search) -> Answers:
    """(B, 1, ...)."""
    return search.answers[np.arange(len(search.verdicts.best))[:, None], search.verdicts.best[:, None]]


def _regrow(search: Search, motion: Motion, rounds: int) -> None:
    """From the better half of each answer's pairs, since those at the frontier may be wrong and hold it back."""
    best = _best(search)
    pairs = np.maximum((best.state >= 0).sum(2, keepdims=True), 1)
    usual = best.gain.sum(2, keepdims=True) / pairs
    matrix = upload(best.matrix, search.problem.room.device)
    state = upload(np.where(best.gain >= usual, best.state, -1), matrix.device)
    search.add(Hypotheses(motion, matrix, state, rounds=rounds, tries=best.tries[:, 0], keeps_all=True))


def _is_lopsided(points: Floats, best: Answers) -> Flags:
    """(B,) whether the paired rows have another mean than all rows in the overlap, by more than chance gives."""
    is_paired = best.gain > 0
    is_covered = is_paired | (best.remoteness < 1)
    features = np.concatenate([points, np.square(points).sum(2, keepdims=True)], 2)
    pairs = np.maximum(is_paired.sum(2), 1)
    covered = np.maximum(is_covered.sum(2), 1)
    mean = (is_covered @ features)[:, 0] / covered
    variance = (is_covered @ np.square(features))[:, 0] / covered - np.square(mean)
    offset = (is_paired @ features)[:, 0] / pairs - mean
    sampling_error = 1 / pairs - 1 / covered  # The variance of a mean of `pairs` drawn from `covered`, per unit.
    allowed = variance * (_LOPSIDED**2 * sampling_error + _LEAST_OFFSET**2)
    return (np.square(offset) > allowed).any(1)
