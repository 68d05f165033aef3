import torch
from torch import Tensor

from hopmatch_kernels.backends import on_host
from hopmatch_kernels.exchange import Edges

exchange = on_host("hopmatch_kernels.exchange", "exchange")
anneal = on_host("hopmatch_kernels.exchange", "anneal")


def pair_terms(edges: Edges, state: Tensor) -> Tensor:
    """(B, n, slots) what each edge adds in `state`."""
    batch = len(state)
    slots = edges.neighbour.shape[2]
    neighbour = edges.neighbour.long().expand(batch, -1, -1)
    column = state.long()[..., None]
    other = state.long().gather(1, neighbour.clamp(min=0).flatten(1)).view_as(neighbour)
    active = (neighbour >= 0) & (column >= 0) & (other >= 0)
    if not active.numel() or not edges.anchor.shape[1]:
        return active.double()
    item = torch.arange(batch, device=state.device)[:, None, None]
    side = torch.arange(slots, device=state.device) // (slots // edges.table.shape[1])
    column = column.clamp(min=0)
    other = other.clamp(min=0)
    table = edges.table[item % len(edges.table), side, column % edges.table.shape[2], :, other]
    column_feature = table - edges.anchor[item % len(edges.anchor), column]
    if edges.gaussian:
        terms = -edges.weight * torch.exp(-edges.sharpness * (edges.feature - column_feature).square().sum(-1))
    else:
        terms = (edges.feature * column_feature).sum(-1)
    return torch.where(active, terms, 0)
