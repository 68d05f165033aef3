"""The one rule that says whether an answer is found, ambiguous, a mirror image, or not beyond chance."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from hopmatch._arrays import Floats
from hopmatch.spatial.answers import Answers, Flags
from hopmatch.spatial.evidence import Evidence

Verdict = Literal["found", "ambiguous", "mirror image", "not beyond chance", "not checked"]

LEAST_EVIDENCE = 3.0  # Powers of ten: one false alarm is expected in a thousand searches.
_MIRROR_HANDICAP = 0.02  # A share of its score. Flat sets fit as well either way round.
_GAIN_SHARE = 0.02  # It decides among answers of so few pairs that all are fitted, and none scores.
_NOTHING = -1e9  # In place of NaN.
_MOST_COMPARED = 24  # Hypotheses, the best by their scores. Comparing them takes quadratic time.


@dataclass(frozen=True, eq=False)
class Verdicts:
    """On B problems with H hypotheses each.

    Attributes:
        best: (B,) the hypothesis that is the answer.
        verdict: For each problem.
        score: (B, H) the odds against scattered clutter, in powers of ten, with all hypotheses counted.
        evidence: (B, H) the lesser of that and the same against the rivals.
        is_allowed: (B, H) whether it could be the answer.
    """

    best: NDArray[np.int64]
    verdict: list[Verdict]
    score: Floats
    evidence: Floats
    is_allowed: Flags

    @property
    def are_found(self) -> bool:
        """Whether every problem has its answer, be it a mirror image."""
        return all(verdict in ("found", "mirror image") for verdict in self.verdict)


def judge(answers: Answers, columns: NDArray[np.int64], allow_mirror: bool) -> Verdicts:
    """Choose the answer to each problem, which has so many `columns` (B,), and say how sure it is."""
    is_near = answers.distance <= 1
    is_allowed = is_near & (allow_mirror | ~answers.is_mirrored)
    with np.errstate(invalid="ignore", over="ignore"):  # A hypothesis may have run away.
        score, evidence = _weigh(Evidence(answers, columns, is_allowed))
    merit = score - answers.is_mirrored * (1 + _MIRROR_HANDICAP * np.abs(score))
    merit += _GAIN_SHARE * answers.gain.clip(min=0).sum(2)
    best = _choose(merit, evidence, is_allowed)

    problems = np.arange(len(best))
    chosen = problems, best
    either_way = problems, _choose(merit, evidence, is_near)
    is_mirror_image = is_near[either_way] & ~is_allowed[either_way] & (evidence[either_way] >= LEAST_EVIDENCE)
    is_chance = ~is_allowed[chosen] | (score[chosen] < LEAST_EVIDENCE)
    conditions = is_mirror_image, is_chance, evidence[chosen] < LEAST_EVIDENCE
    verdicts = np.select(conditions, ["mirror image", "not beyond chance", "ambiguous"], "found").tolist()
    return Verdicts(best, verdicts, score, evidence, is_allowed)


def _weigh(weights: Evidence) -> tuple[Floats, Floats]:
    """(B, H) each: the scores and the evidence."""
    score = weights.against_clutter
    if score.shape[1] <= _MOST_COMPARED:
        evidence = np.minimum(score, weights.against_rivals())
    else:
        at = np.arange(len(score))[:, None], np.argsort(-score, 1, kind="stable")[:, :_MOST_COMPARED]
        evidence = np.minimum(score, 0)
        compared = Evidence(weights.answers[at], weights.columns, weights.is_allowed[at])
        evidence[at] = np.minimum(score[at], compared.against_rivals())
    return np.fmax(score, _NOTHING) / math.log(10), np.fmax(evidence, _NOTHING) / math.log(10)


def _choose(merit: Floats, evidence: Floats, among: Flags) -> NDArray[np.int64]:
    """(B,) the best of those that stand clear or, if none does, of all."""
    is_clear = among & (evidence >= LEAST_EVIDENCE)
    is_eligible = np.where(is_clear.any(1, keepdims=True), is_clear, among)
    return np.where(is_eligible, merit, -np.inf).argmax(1)
