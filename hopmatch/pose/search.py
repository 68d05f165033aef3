"""Hands poses to the matcher, and decides when enough of them were tried."""

import math
from dataclasses import replace

import numpy as np
from torch import Tensor

from hopmatch.pose.hypotheses import Proposer
from hopmatch.pose.look_alikes import look_alikes
from hopmatch.pose.prior import Prior
from hopmatch.pose.scene import Scene
from hopmatch.spatial.answers import Answers
from hopmatch.spatial.exhaustive import ExhaustiveSearch
from hopmatch.spatial.items import download, upload_exactly
from hopmatch.spatial.propose import Hypotheses
from hopmatch.spatial.search import Options

# When to stop, by RANSAC's rule. Rough choices, which trade time for recall.
LEAST_SEEN = 0.55  # The search is thorough enough for a model that shows this share of its points ...
_MISS = 0.01  # ... to be missed this rarely.
_LOCAL_YIELD = 0.6  # The share of the small triples that are assumed to lead to the pose if all three are seen.
_FEWEST_SEEN = 0.17  # While nothing is found, it goes on to this share ...
_CHEAP = 2.5e6  # ... if that takes no more than so many triples of rays ...
_CHEAP_UNDER_PRIOR = 2e7  # ... or so many.
_CLEARLY_MORE = 1.25  # Only a pose that shows so many times the points could replace one that was found.
_NEARLY_ALL = 0.9  # If a better pose than the prior's would have to show this share, no triples are tried.
_SURE = 15.0  # Powers of ten against clutter. A weaker pose may be only partly right, or have rivals yet unmet.
_FEW_AT_ONCE = 24  # Triples, with which the search then goes on.
_FIRST_WORK = 1e5  # Triples of rays in the first batch, which then takes about as long as growing its poses.
_MOST_FIRST = 8  # Triples in that batch ...
_MOST_AT_ONCE = 256  # ... and in later ones, which double.

# Rough choices, unless a reason is given.
_ROUGH = 3.0  # How far a pose from three points is off, in deviations of the noise.
_ROUGH_PRIOR = 0.15  # The same of the prior's pose, in rooms.
_WEAK = 18.0  # Nats against clutter. Unrelated rows reach 15 now and then, with runners-up near 0.
_MOST_SURPRISE = 12.0  # Nats. A pose far from the prior pays no more than this beyond one that was found without any.
_NEAR_DEVIATIONS = 30.0  # No answer lies further from the prior.


class PoseSearch(ExhaustiveSearch):
    """A Search of one Scene.

    Attributes:
        starts: The poses (H, 3, 4) that were proposed.
    """

    def __init__(self, scene: Scene, options: Options) -> None:
        super().__init__(scene.problem, options, _WEAK)
        self.scene = scene
        self.starts: list[Tensor] = []

    @property
    def has_pose(self) -> bool:
        """Whether chance fails to explain the best so far."""
        return bool(self.starts) and self.verdicts.verdict[0] in ("found", "ambiguous")

    def complete(self) -> "PoseSearch":
        """Try the prior, then triples, and last the look-alikes of the best pose."""
        scene = self.scene
        blind = 4.0 * len(scene.image) ** 3  # The poses that one triple gives without a prior.
        if scene.prior:
            self._try(scene.prior.pose[None], blind, max(_ROUGH_PRIOR, self._rough), rounds=3)
        if self._seen < _NEARLY_ALL:
            self._try_triples(Proposer(scene), blind)
        if not self.has_pose:
            return self
        tries = blind if scene.prior else float(self.answers.tries[self._best])
        if self._seen < LEAST_SEEN:  # With so few pairs, it may not have grown to all of them yet.
            self._grow(self._best_pose[None], tries, self._rough, rounds=2, keeps_all=True)
        others = look_alikes(scene, self._best_pose, np.flatnonzero(self.answers.state[self._best] >= 0))
        self._try(others, tries, self._rough, rounds=2, keeps_all=True)
        return self

    def qualified(self, answers: Answers) -> Answers:
        """With what the prior says of them. A pose with most of the model behind it is not allowed."""
        if self.scene.prior:
            answers = self._under(self.scene.prior, answers)
        depth = answers.matrix[:, :, 2, :3] @ self.problem.first.points[0].T + answers.matrix[:, :, 2, 3:]
        return replace(answers, distance=np.where((depth > 0).mean(2) > 0.5, answers.distance, np.inf))

    @property
    def _best(self) -> tuple[int, int]:
        return 0, int(self.verdicts.best[0])

    @property
    def _best_pose(self) -> Tensor:
        return upload_exactly(self.answers.matrix[self._best], self.scene.model.device)

    @property
    def _rough(self) -> float:
        return _ROUGH * self.scene.camera.noise / self.scene.grain

    @property
    def _seen(self) -> float:
        """The share of the model that a better pose would show."""
        if not self.has_pose:
            return 0.0
        return _CLEARLY_MORE * float((self.answers.state[self._best] >= 0).mean())

    def _try(self, poses: Tensor, tries: float, spread: float, rounds: int, keeps_all: bool = False) -> None:
        if len(poses):
            self.starts.append(poses)
            self._grow(poses, tries, spread, rounds, keeps_all)

    def _grow(self, poses: Tensor, tries: float, spread: float, rounds: int, keeps_all: bool) -> None:
        camera = self.scene.camera
        self.add(Hypotheses(camera, poses[None], spread=spread, rounds=rounds, tries=tries, keeps_all=keeps_all))

    def _try_triples(self, proposer: Proposer, blind: float) -> None:
        if not proposer.is_able:
            return
        cheap = (_CHEAP_UNDER_PRIOR if self.scene.prior else _CHEAP) / proposer.work
        at_most = max(triples_for(LEAST_SEEN, proposer), min(cheap, triples_for(_FEWEST_SEEN, proposer)))
        at_most = min(at_most, 3 * math.comb(len(self.scene.model), 3))
        count = min(max(_FIRST_WORK / proposer.work, 1), _MOST_FIRST)
        needed = at_most
        while proposer.drawn < needed:
            poses = proposer.poses(math.ceil(min(count, needed - proposer.drawn)))
            tries = max(blind, proposer.tried) if self.scene.prior else proposer.tried
            self._try(poses, tries, self._rough, rounds=2 + proposer.is_local)
            count = min(proposer.drawn, _MOST_AT_ONCE)
            if self.has_pose:
                is_sure = self.verdicts.score[self._best] > _SURE
                seen = max(self._seen, LEAST_SEEN) if is_sure else min(self._seen, LEAST_SEEN)
                needed = min(at_most, triples_for(max(seen, _FEWEST_SEEN), proposer))
                count = count if is_sure else max(count, _FEW_AT_ONCE)

    def _under(self, prior: Prior, answers: Answers) -> Answers:
        """A prior shortens the search, and a narrow one leaves fewer than three pairs to be fitted.

        The fit costs the log of Occam's factor. That is paid with the gains of up to three pairs, and then as tries.
        """
        scene = self.scene
        poses = upload_exactly(answers.matrix[0], scene.model.device)
        is_paired = upload_exactly(answers.state[0] >= 0, poses.device)
        jacobian = scene.camera.linearised(poses, scene.model)[1] / scene.camera.noise
        paired = (jacobian * is_paired[..., None, None]).flatten(1, 2)
        occam, energy = download(prior.occam(poses, paired.mT @ paired), prior.energy(poses))

        gain = answers.gain.clip(min=0)
        typical = np.maximum(gain.sum(2) / np.maximum(np.count_nonzero(gain, 2), 1), 1e-3)
        without_prior = answers.fitted * typical + np.log(answers.tries)
        cost = np.fmin(occam, without_prior + np.fmin(energy, _MOST_SURPRISE))
        fitted = np.minimum(cost / typical, answers.fitted)
        distance = (1 + np.sqrt(2 * energy[None])) / _NEAR_DEVIATIONS
        return replace(answers, fitted=fitted, tries=np.exp(cost - fitted * typical), distance=distance)


def triples_for(seen: float, proposer: Proposer) -> float:
    """How many triples it takes to meet a pose that shows this share of the model."""
    if seen >= 1:
        return 0.0
    return math.log(_MISS) / math.log1p(-(seen**3) * (_LOCAL_YIELD if proposer.is_local else 1))
