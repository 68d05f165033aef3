import torch
from torch import Tensor
from torch.nn.functional import pad

from hopmatch_kernels.features import HOLE
from hopmatch_kernels.refine import Evidence
from hopmatch_kernels.volume.reference import landing


def refine(
    state: Tensor, evidence: Evidence, left_codes: Tensor, right_codes: Tensor, low: int
) -> tuple[Tensor, Tensor, Tensor]:
    y, x = (torch.arange(size, device=state.device) for size in state.shape[1:])
    position = pad(evidence.position, (1, 1, 1, 1))
    support = pad(evidence.support.clamp(max=evidence.full_support), (1, 1, 1, 1)).float()

    def vote(dy: int, dx: int) -> tuple[Tensor, Tensor]:
        cells = slice(None), y[:, None] // evidence.cell + 1 + dy, x // evidence.cell + 1 + dx
        offset = position[cells] - state
        weight = support[cells] * (offset.abs() <= evidence.reach)
        return weight, weight * offset

    weight, moment = vote(0, 0)
    seen = (left_codes != HOLE) & (landing(right_codes, x - low - state) != HOLE)
    valid = seen & (weight > 0)
    for place in 0, 1, 2, 3, 5, 6, 7, 8:
        more_weight, more_moment = vote(place // 3 - 1, place % 3 - 1)
        weight = weight + more_weight
        moment = moment + more_moment
    disparity = (state.int() + low).float() + moment / weight.clamp(min=1)
    confidence = weight * seen * (1 / (9 * evidence.full_support))
    return disparity.masked_fill(left_codes == HOLE, torch.nan), valid, confidence.clamp(max=1)
