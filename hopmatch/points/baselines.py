"""The rotations from which a search of a panorama starts: pairs of rays, laid on pairs of bearings."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import normalize

from hopmatch_kernels import proximity

_MOST_TILT = math.radians(25)  # The limit that `locate_in_panorama` states.

# Rough choices.
_BASELINES = 24  # Pairs of rays, from the longer half.
_PROBES = 32  # Rays that score a rotation.
_KEPT = 12  # Rotations that go on to the networks.
_SLACK = 5.0  # Deviations of the noise, by which the lengths of two baselines may differ.
_ALIKE = 0.7  # Two rotations are one if they take this share of the probes to the same bearings.

# These bound memory to a few hundred MB.
_MOST_ENDS = 1000  # Rays among which baselines are chosen.
_COMPARED_AT_ONCE = 2**20  # Lengths.
_SCORED_AT_ONCE = 2**14  # Rotations, each with about 2 kB for its probes.
_SHORTLIST = 2**14  # Rotations from which the `_KEPT` are chosen.


def best_rotations(rays: Tensor, bearings: Tensor, deviation: float) -> tuple[Tensor, int]:
    """The best distinct rotations (H, 3, 3) from unit vectors (n, 3) to others (m, 3), and how many there were."""
    probes = rays[:: len(rays) // _PROBES + 1]
    shortlist = torch.eye(3).to(rays)[None]
    score, nearest = _score(probes @ shortlist.mT, bearings, deviation)
    tried = 1
    for rotations in _rotations(rays, bearings, deviation):
        tried += len(rotations)
        new_score, new_nearest = _score(probes @ rotations.mT, bearings, deviation)
        score = torch.cat([score, new_score])
        best = score.argsort(descending=True, stable=True)[:_SHORTLIST]
        score = score[best]
        nearest = torch.cat([nearest, new_nearest])[best]
        shortlist = torch.cat([shortlist, rotations])[best]
    partners = nearest.numpy(force=True)
    is_open = partners[:, 0] >= 0
    kept: list[int] = []
    while len(kept) < _KEPT and is_open.any():  # Many baselines give one rotation, so each sets its likes aside.
        kept.append(int(is_open.argmax()))
        is_open &= (partners == partners[kept[-1]]).sum(1) <= _ALIKE * len(probes)
    return shortlist[kept], tried


def _rotations(rays: Tensor, bearings: Tensor, deviation: float) -> Iterator[Tensor]:
    """In batches, the upright rotations that lay two rays on two bearings which are as far apart."""
    apart = torch.cdist(bearings, bearings, compute_mode="donot_use_mm_for_euclid_dist").fill_diagonal_(math.inf)
    rays = rays[:: math.ceil(len(rays) / _MOST_ENDS)]
    ends = torch.triu_indices(len(rays), len(rays), 1, device=rays.device).T
    lengths, longest_first = torch.pdist(rays).sort(descending=True)
    step = max(1, len(lengths) // (2 * _BASELINES))
    chosen = slice(0, step * _BASELINES, step)
    frames = _frame(rays[ends[longest_first[chosen]]])
    lengths = lengths[chosen, None, None]
    at_once = max(1, _COMPARED_AT_ONCE // apart.numel())
    for length, frame in zip(lengths.split(at_once), frames.split(at_once), strict=True):
        fitting = (apart > length - _SLACK * deviation) & (apart < length + _SLACK * deviation)
        for found in fitting.nonzero().split(_SCORED_AT_ONCE):
            rotations = _frame(bearings[found[:, 1:]]) @ frame[found[:, 0]].mT
            upright = rotations[rotations[:, 1, 1] > math.cos(_MOST_TILT)]
            if len(upright):
                yield upright


def _score(landed: Tensor, bearings: Tensor, deviation: float) -> tuple[Tensor, Tensor]:
    """(H,) about how many of the turned probes (H, P, 3) meet a bearing, and (H, P) the nearest to each."""
    nearest = proximity.nearest(landed.view(1, -1, 3), bearings[None]).view(landed.shape[:2])
    error = (landed - bearings[nearest]).square().sum(2) / (3 * deviation) ** 2
    return (1 + error).reciprocal().sum(1), nearest


def _frame(pairs: Tensor) -> Tensor:
    """(..., 3, 3) orthonormal columns for pairs of unit vectors (..., 2, 3)."""
    middle = normalize(pairs.sum(-2), dim=-1)
    along = normalize(pairs[..., 1, :] - pairs[..., 0, :], dim=-1)
    return torch.stack([middle, along, torch.linalg.cross(middle, along)], -1)
