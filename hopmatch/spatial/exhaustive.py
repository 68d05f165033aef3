"""A search whose hypotheses are the best of all that a few pairs give."""

from dataclasses import replace

import numpy as np

from hopmatch.spatial.evidence import Evidence
from hopmatch.spatial.search import Search
from hopmatch.spatial.verdict import Verdicts, judge

# Scores against clutter, in nats. Points on rows or in doubles reach _WEAK now and then, with runners-up near 0.
_WEAK = 18.0
_CHANCE_SHARE = 0.5  # A runner-up is taken for chance below this share of what the leader has beyond that ...
_MOST_CHANCE = 6.0  # ... and below this, which scattered clutter reaches in under one search of 400.


class ExhaustiveSearch(Search):
    """The best of millions of hypotheses pair a few rows in any clutter, which says nothing of repeating structure.

    So those that clutter explains are no rivals, if the leader is far ahead of them.
    """

    def judged(self) -> Verdicts:
        answers, columns = self.answers, self.problem.second.counts
        with np.errstate(invalid="ignore", over="ignore"):
            score = Evidence(answers, columns, answers.distance <= 1).against_clutter
        leading = score.max(1, keepdims=True)
        is_chance = (score < np.minimum(_CHANCE_SHARE * (leading - _WEAK), _MOST_CHANCE)) & (score < leading)
        gain = answers.gain * ~is_chance[..., None]
        return judge(replace(answers, gain=gain), columns, self.options.allow_mirror)
