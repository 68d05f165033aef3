"""Pairs a batch of sets of points: by their descriptors where those are telling, and else by their layout."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from hopmatch._arrays import Boundary, Floats
from hopmatch.points import attempts
from hopmatch.points.descriptors import Descriptors
from hopmatch.spatial import completion, putative, wholes
from hopmatch.spatial.items import Items, upload
from hopmatch.spatial.lines import AlongLines
from hopmatch.spatial.listed import listed, options_for_lists
from hopmatch.spatial.match import Match, read_match
from hopmatch.spatial.outcome import Outcome
from hopmatch.spatial.problem import Problem, worth_of_ranks
from hopmatch.spatial.propose import Hypotheses
from hopmatch.spatial.search import Options, Search
from hopmatch.spatial.transform import Transform
from hopmatch.spatial.trimming import trimmed
from hopmatch_kernels.links import SLOTS

MOST_BY_LAYOUT = 6000  # Points a side.
LEAST_FEATURES = 8  # Of descriptors that can pair points by themselves.

# Rough choices.
_ATTEMPTS = 5  # With different points of the first set as anchors, until one gives a match.
_FIRST_MATCHES = 400  # In images, the matches with the best ratios are tried by themselves first.
_RANK_POWER = 1.5  # A true partner's rank r has a probability that falls as r to this power.
_FARTHEST = 1.3  # A descriptor that is further than so many times the nearest is left off the list.
_USUAL_RATIO = 0.7  # The log odds for a candidate rise as its distance falls below this share of the last one's ...
_RATIO_ODDS = 15.0  # ... so fast ...
_MOST_ODDS = 4.0  # ... and so far.
_TIGHT = 0.95  # Pairs that fit as well as this, on the scale of the similarity, leave no room for a deformation.
_COMPLETED = 0.6  # The share of a found answer's pairs that one as wholes must keep to replace it.
_WEAK = 0.3  # If this share of the pairs rank below second, many partners are not on the lists at all.
_RICH_FEATURES = 32  # Where descriptors as long as these find nothing, there is nothing.


@dataclass(frozen=True, eq=False)
class Pair:
    """Two checked sets."""

    first: Floats
    second: Floats
    prior: Transform | None
    descriptors: Descriptors | None = None

    @property
    def features(self) -> int:
        return 0 if self.descriptors is None else self.descriptors.first.shape[1]

    @property
    def kind(self) -> tuple[int, bool, bool, bool]:
        """What the pairs of one batch share."""
        return self.first.shape[1], self.features > 0, self.features >= LEAST_FEATURES, self.prior is not None

    @property
    def is_small(self) -> bool:
        return max(len(self.first), len(self.second)) <= MOST_BY_LAYOUT

    @cached_property
    def nearest(self) -> tuple[Tensor, Tensor]:
        assert self.descriptors is not None
        return self.descriptors.nearest()


def pair_up(pairs: Sequence[Pair], noise: float | None, options: Options, boundary: Boundary) -> list[Match]:
    """The matches of pairs of one kind."""
    if pairs[0].features < LEAST_FEATURES:
        return _by_layout(pairs, noise, options, boundary)
    matches = by_descriptors(pairs, noise, options, boundary)
    for at, (pair, match) in enumerate(zip(pairs, matches, strict=True)):
        if pair.is_small and _may_be_improved(pair, match):
            guided = replace(pair, prior=match.transform) if match.found else pair
            (other,) = _by_layout([guided], noise, options, boundary)
            if other.found >= match.found and other.similarity > match.similarity:
                matches[at] = other
    return matches


def _may_be_improved(pair: Pair, match: Match) -> bool:
    """Whether the descriptors are so weak that the layout may tell more."""
    if not match.found:
        return pair.features < _RICH_FEATURES or len(pair.first) <= _FIRST_MATCHES
    assignment = torch.as_tensor(match.assignment, device=pair.nearest[0].device)
    is_late = (pair.nearest[0][:, 2:] == assignment[:, None]).any(1) & (assignment >= 0)
    return pair.features < _RICH_FEATURES and bool(is_late.sum() > _WEAK * (assignment >= 0).sum())


def _items(pairs: Sequence[Pair], boundary: Boundary) -> tuple[Items, Items]:
    first = Items.of([pair.first for pair in pairs], boundary.device)
    return first, Items.of([pair.second for pair in pairs], boundary.device)


def _lists(pairs: Sequence[Pair]) -> Tensor:
    return pad_sequence([pair.nearest[0] for pair in pairs], batch_first=True, padding_value=-1)


def _by_layout(pairs: Sequence[Pair], noise: float | None, options: Options, boundary: Boundary) -> list[Match]:
    problem = Problem.of_points(*_items(pairs, boundary), noise)
    if pairs[0].features:
        worth = upload(worth_of_ranks(problem.second.counts, SLOTS), boundary.device)
        problem = replace(problem, alike=_lists(pairs)[:, None], worth=worth)
    search = Search(problem, options, [pair.prior for pair in pairs if pair.prior] or None)
    completion.complete(search.run(attempts.for_two_sets(search, _ATTEMPTS)))
    outcome = AlongLines(search, boundary)
    if completion.sharpen(search, outcome.fits.motion):
        outcome = AlongLines(search, boundary)
    matches = [read_match(Match, outcome, at) for at in range(len(pairs))]
    if options.motions[-1].is_flexible and problem.first.points.shape[2] == 2 and search.priors is None:
        for at, pair in enumerate(pairs):
            if wholes.suits(len(pair.first), len(pair.second)) and _may_be_deformed(outcome, at, matches[at]):
                matches[at] = _as_wholes(pair, options, boundary, outcome.state[at], matches[at])
    return matches


def _may_be_deformed(outcome: Outcome, at: int, match: Match) -> bool:
    """Whether neighbourhoods found nothing, or only a loose or a strained fit."""
    if match.verdict == "mirror image":
        return False
    if match.motion is None:
        return True
    is_loose = outcome.fitness[at] < _TIGHT * (outcome.state[at] >= 0).sum()
    is_strained = match.motion not in ("translation", "rigid", "similarity")
    return bool((is_loose and is_strained) if match.found else (is_loose or is_strained))


def _as_wholes(pair: Pair, options: Options, boundary: Boundary, state: NDArray[np.int64], match: Match) -> Match:
    """The answer as wholes, where that is beyond chance and completes the `match` so far, whose pairs are `state`."""
    search = Search(Problem.of_points(*_items([pair], boundary), None), options)
    wholes.answer(search)
    outcome = Outcome(search, boundary)
    if search.verdicts.verdict[0] == "not beyond chance":
        return match
    if match.found:
        state = state[: len(pair.first)]
        if (outcome.state[0] == state)[state >= 0].mean() < _COMPLETED:
            return match
        search.verdicts.verdict[0] = "found"
    whole = read_match(Match, outcome, 0)
    return replace(whole, evidence=max(whole.evidence, match.evidence)) if match.found else whole


def by_descriptors(pairs: Sequence[Pair], noise: float | None, options: Options, boundary: Boundary) -> list[Match]:
    """The matches among each point's nearest descriptors, whatever the layout might add."""
    worth = np.tile(-_RANK_POWER * np.log(np.arange(1, SLOTS + 1)), (len(pairs), 1))
    distance = pad_sequence([pair.nearest[1] for pair in pairs], batch_first=True, padding_value=torch.inf)
    lists = _lists(pairs).masked_fill_(distance > _FARTHEST * distance[..., :1], -1)
    problem = listed(*_items(pairs, boundary), noise, lists, upload(worth, boundary.device))
    options = options_for_lists(options, problem.first.points.shape[2])
    search = Search(problem, options, [pair.prior for pair in pairs if pair.prior] or None)
    order = (distance[..., 0] / distance[..., 1]).argsort(dim=1, stable=True)  # Lowe's ratio. Padding comes last.

    def by_rising_ratio() -> Iterator[Hypotheses]:
        if problem.first.points.shape[2] == 2 and order.shape[1] > 2 * _FIRST_MATCHES:
            yield from putative.hypotheses(search, order[:, :_FIRST_MATCHES])
        yield from putative.hypotheses(search, order[:, : putative.MOST_MATCHES])

    odds = ((_USUAL_RATIO - distance / distance[..., -1:]) * _RATIO_ODDS).clamp_(max=_MOST_ODDS)
    outcome = trimmed(search.run(by_rising_ratio()), boundary, noise, odds)
    return [read_match(Match, outcome, at) for at in range(len(pairs))]
