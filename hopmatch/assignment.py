"""Exact linear assignment, which rounds the networks' graded outputs."""

import torch
from torch import Tensor


def assign(cost: Tensor, null: Tensor | None) -> Tensor:
    """(B, n) int32: the cheapest columns for (B, n, m). Rows may stay unmatched at the costs `null` (B, n)."""
    from scipy.optimize import linear_sum_assignment

    columns = cost.shape[2]
    if null is not None:
        diagonal = torch.eye(cost.shape[1], dtype=torch.bool, device=cost.device)
        cost = torch.cat([cost, torch.where(diagonal, null[..., None], torch.inf)], 2)
    state = torch.full(cost.shape[:2], -1, dtype=torch.int32)
    for item, matrix in zip(state.numpy(), cost.numpy(force=True), strict=True):
        rows, chosen = linear_sum_assignment(matrix)
        item[rows] = chosen
    return state.masked_fill(state >= columns, -1).to(cost.device)
