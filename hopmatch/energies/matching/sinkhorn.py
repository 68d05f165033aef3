"""Makes the graded outputs of a rows x columns array compete along both axes."""

import math
from typing import NamedTuple

from torch import Tensor

from hopmatch.energies.base import COOLING_SHARE, per_item

_ROUNDS = 24  # Per call. A rough choice: the next call goes on from the multipliers.
_CHECKED = 4  # Rounds between checks for rest. A check costs about half a round.
_TINY = 1e-200  # Stands in for a sum that underflowed.
_RANGE = 1e-50, 1e50  # Of the columns' factors.
_EASY = 4  # Up to this ratio of the costs' typical gap to the temperature, one call of `balance` usually comes to rest.


class Balanced(NamedTuple):
    """What `balance` ends with."""

    graded: Tensor  # (B, n, m)
    duals: Tensor  # (B, 1, m + 1) the columns' multipliers, in units of energy
    at_rest: bool


def balance(
    field: Tensor, slack: tuple[int, int], temperature: Tensor, duals: Tensor | None, tolerance: float = 0.0
) -> Balanced:
    """Outputs proportional to exp(-field / temperature), scaled so that every row and column sums to one.

    Args:
        field: (B, n + 1, m + 1). The last row and the last column hold what is unmatched.
        slack: The sums of the last row and of the last column.
        temperature: (B,).
        duals: The columns' multipliers from the call before. With them, few rounds suffice.
        tolerance: Stop once a round changes no column by this share. With 0, a GPU is never waited for.
    """
    row_mass = field.new_ones((1, field.shape[1]))
    row_mass[0, -1] = max(slack[0], _TINY)
    column_mass = field.new_ones((1, field.shape[2]))
    column_mass[0, -1] = max(slack[1], _TINY)
    temperature = per_item(temperature, field)

    # Shifts of the logarithms bring the numbers into range, after which rounds are mere products. The factors undo the
    # shifts, which therefore have no gradient.
    logits = (-field if duals is None else duals - field).clamp(min=-1e250)
    logits = (logits - logits.detach().amax(2, keepdim=True)).div_(temperature).add_(row_mass.T.log())
    shift = (column_mass.log() - logits.detach().amax(1, keepdim=True)).clamp(max=1e3)
    weights = logits.add_(shift).exp_()
    transposed = weights.mT
    columns = (-shift).exp().clamp(*_RANGE)
    tiny = field.new_tensor(_TINY)
    at_rest = False
    for done in range(1, _ROUNDS + 1):
        before = columns
        rows = row_mass / tiny.baddbmm(columns, transposed)
        columns = (column_mass / tiny.baddbmm(rows, weights)).clamp(*_RANGE)
        at_rest = tolerance > 0 and done % _CHECKED == 0 and _are_close(columns, before, tolerance)
        if at_rest:
            break
    sums = tiny.baddbmm(columns, transposed).mT
    graded = weights[:, :-1, :-1] * columns[..., :-1] / sums[:, :-1]
    moved = temperature * (shift + columns.log())
    return Balanced(graded, moved if duals is None else duals + moved, at_rest)


def equilibrium(
    field: Tensor, slack: tuple[int, int], temperature: float, gap: Tensor, iterations: int, tolerance: float
) -> Tensor:
    """The outputs (B, n, m) that `balance` tends to, after at most `iterations` calls of it.

    Where the temperature is far below the costs' typical `gap` (B,), it is approached in halvings.
    """
    # A power of two does not move with the costs, so the schedule adds nothing to the gradient.
    halvings = (gap.detach().log2().round() - math.log2(_EASY * temperature)).clamp(min=0)
    cooling = halvings.ceil().clamp(1, max(1, COOLING_SHARE * iterations))
    last_cooling = float(cooling.max()) if len(field) else 0
    duals = None
    for step in range(1, iterations + 1):
        above = (halvings + math.log2(_EASY)) * (1 - step / cooling).clamp(min=0)
        graded, duals, at_rest = balance(field, slack, (above + math.log2(temperature)).exp2(), duals, tolerance)
        if at_rest and step >= last_cooling:
            break
    return graded


def _are_close(columns: Tensor, before: Tensor, tolerance: float) -> bool:
    return bool(((columns.detach() / before.detach() - 1).abs_() < tolerance).all())
