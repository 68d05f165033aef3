import torch
from torch import Tensor

from hopmatch_kernels.resection import CODE_BITS, FIRST_PROBES, Trial, algebra


def best_poses(trial: Trial) -> Tensor:
    count = trial.lists.shape[1]
    size = len(trial.worth)
    rows = []
    code = torch.arange(4 * count, device=trial.first.device).view(count, 4)
    at_once = max(1, 2**17 // count**2)
    for first, groups in zip(trial.first[:, None, None, None].split(at_once), trial.groups.split(at_once), strict=True):
        triple, second_list, third_list = groups.long().unbind(1)
        second = trial.lists[second_list][:, :, None, None]
        third = trial.lists[third_list][:, None, :, None]
        rays = first.unbind(-1), second.unbind(-1), third.unbind(-1)
        sides = trial.sides[triple].T[..., None, None, None]
        frame = algebra.placed(algebra.quartic(*rays, sides, torch.sqrt), code[0], *rays, sides, torch.sqrt)
        alive = ((first * second).sum(-1) < trial.apart) & ((first * third).sum(-1) < trial.apart)
        alive = alive & ((second * third).sum(-1) < trial.apart)
        score = torch.zeros_like(frame[0][0], dtype=torch.int64)
        for at, probe in enumerate(trial.probes[triple].movedim(0, 2)[..., None, None, None]):
            alive = alive & (score >= trial.enough) if at == FIRST_PROBES else alive
            x, y, z = algebra.project(frame, probe, trial.origin, trial.cells)
            inside = alive & (z > 0) & (x >= 0) & (x < size) & (y >= 0) & (y < size)
            score += trial.worth[y.where(inside, 0).long(), x.where(inside, 0).long()] * inside
        rows.append((score << CODE_BITS | code).amax((2, 3)))
    return torch.cat(rows).int()
