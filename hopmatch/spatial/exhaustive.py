"""A search whose hypotheses are the best of all that a few pairs give."""

from dataclasses import replace

import numpy as np

from hopmatch.spatial.evidence import Evidence
from hopmatch.spatial.problem import Problem
from hopmatch.spatial.search import Options, Search
from hopmatch.spatial.verdict import Verdicts, judge

# A runner-up is taken for chance if its score against clutter is below this share of the leader's surplus ...
_CHANCE_SHARE = 0.5
_MOST_CHANCE = 6.0  # ... and below so many nats, which scattered clutter reaches in under one search of 400.


class ExhaustiveSearch(Search):
    """The best of millions of hypotheses pair a few rows in any clutter, which says nothing of repeating structure.

    So those that clutter explains are no rivals, if the leader is far ahead of them.

    Attributes:
        weak: The score, in nats, beyond which the leader has a surplus. Unrelated rows or doubles should not reach it.
    """

    def __init__(self, problem: Problem, options: Options, weak: float) -> None:
        super().__init__(problem, options)
        self.weak = weak

    def judged(self) -> Verdicts:
        answers = self.answers
        columns = self.problem.second.counts
        with np.errstate(invalid="ignore", over="ignore"):
            score = Evidence(answers, columns, answers.distance <= 1).against_clutter
        leading = score.max(1, keepdims=True)
        chance_level = np.minimum(_CHANCE_SHARE * (leading - self.weak), _MOST_CHANCE)
        is_chance = (score < chance_level) & (score < leading)
        gain = answers.gain * ~is_chance[..., None]
        return judge(replace(answers, gain=gain), columns, self.options.allow_mirror)
