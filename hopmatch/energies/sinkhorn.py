"""Makes the graded outputs of a rows x columns array compete along both axes."""

import torch
from torch import Tensor

from hopmatch.energies.base import per_item

_ROUNDS = 24
_TINY = 1e-200  # Stands in for a sum that underflowed.


def balance(field: Tensor, slack: tuple[int, int], temperature: Tensor, duals: Tensor | None) -> tuple[Tensor, Tensor]:
    """Outputs proportional to exp(-field / temperature), scaled so that every row and column sums to one.

    Args:
        field: (B, n + 1, m + 1). The last row and the last column hold what is unmatched.
        slack: The sums of the last row and of the last column.
        temperature: (B,).
        duals: The columns' multipliers from the call before, in units of energy. With them, few rounds suffice.

    Returns:
        The outputs (B, n, m) and the new multipliers.
    """
    row_mass, column_mass = field.new_ones((field.shape[1], 1)), field.new_ones((1, field.shape[2]))
    row_mass[-1], column_mass[0, -1] = slack
    row_mass, column_mass = row_mass.clamp(min=_TINY), column_mass.clamp(min=_TINY)
    temperature = per_item(temperature, field)
    duals = torch.zeros_like(field[:, :1]) if duals is None else duals

    # One round on logarithms brings the numbers into range, after which rounds are mere products.
    logits = ((duals - field).clamp(min=-1e250) / temperature).clamp(min=-1e300).log_softmax(2) + row_mass.log()
    shift = (column_mass.log() - logits.logsumexp(1, keepdim=True)).clamp(max=1e3)
    weights = (logits + shift).exp()
    columns, tiny, transposed, row_mass = torch.ones_like(shift), field.new_tensor(_TINY), weights.mT, row_mass.T
    for _ in range(_ROUNDS):
        rows = row_mass / tiny.baddbmm(columns, transposed)
        columns = (column_mass / tiny.baddbmm(rows, weights)).clamp(1e-50, 1e50)
    weights = weights * columns
    graded = weights[:, :-1, :-1] / weights[:, :-1].sum(2, keepdim=True).clamp(min=_TINY)
    return graded, duals + temperature * (shift + columns.log())
