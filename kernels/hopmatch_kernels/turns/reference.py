import torch
from torch import Tensor

from hopmatch_kernels.turns import COSINES, SINES, TURNS

_AT_ONCE = 2**22


def correlate(rows: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
    cosines, sines = (torch.from_numpy(table).to(rows.device) for table in (COSINES, SINES))
    scores = []
    turns = []
    for part in rows.split(max(1, _AT_ONCE // (len(rows) * columns.shape[-1] * TURNS)), 1):
        (cc, cs), (sc, ss) = torch.einsum("bnhpr,bhqrm->pqbnmh", part, columns)
        even = torch.stack([cc + ss, cc - ss], 1)
        odd = torch.stack([sc - cs, -sc - cs], 1)
        score, turn = (even @ cosines.T + odd @ sines.T).max(4)
        scores.append(score)
        turns.append(turn.byte())
    return torch.cat(scores, 2), torch.cat(turns, 2)
