"""The terms of a matching energy that each concern one neuron, or one row or column left unmatched."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import pad


@dataclass(frozen=True, eq=False)
class Unary:
    """In float64.

    Attributes:
        cost: (B, n, m) of each pair. +inf forbids it.
        row_null: (B, n) of leaving a row unmatched.
        column_null: (B, m) the same for a column.
        optional: Whether any number of pairs may be matched, and not just min(n, m).
    """

    cost: Tensor
    row_null: Tensor
    column_null: Tensor
    optional: bool

    @cached_property
    def with_null(self) -> Tensor:
        """(B, n, m + 1) the cost of each column and then of NULL, equal to these terms up to a constant."""
        if self.optional or not self.cost.numel():
            return torch.cat([self.cost - self.column_null[:, None], self.row_null[..., None]], 2)
        # Where every row, or every column, must be matched, its offset does not matter. NULL then costs 0.
        _, rows, columns = self.cost.shape
        offset = self.cost.amin(2 if rows <= columns else 1, keepdim=True)
        return pad(self.cost - offset.nan_to_num(0, 0), (0, 1))

    @property
    def choices(self) -> Tensor:
        """Those of `with_null` that a row is free to take, without their gradient."""
        costs = self.with_null.detach()
        return costs if self.optional else costs[..., :-1]

    @property
    def slack(self) -> tuple[int, int]:
        """How many columns, and how many rows, may stay unmatched."""
        _, rows, columns = self.cost.shape
        if self.optional:
            return columns, rows
        return max(columns - rows, 0), max(rows - columns, 0)

    def null_last(self, state: Tensor) -> Tensor:
        """`state` as an index into `with_null`."""
        return state.long() % (self.cost.shape[2] + 1)

    def evaluate(self, state: Tensor) -> Tensor:
        """(B,) their sum in `state`."""
        cost = self.cost if self.cost.shape[2] else pad(self.cost, (0, 1))  # `gather` needs a column to read.
        chosen = cost.gather(2, state.long().clamp(min=0)[..., None])[..., 0]
        of_rows = torch.where(state >= 0, chosen, self.row_null)
        of_columns = pad(self.column_null, (0, 1)).scatter(1, self.null_last(state), 0)
        return of_rows.sum(1) + of_columns.sum(1)

    def fixing(self, rows: Tensor, columns: Tensor) -> "Unary":
        """The same terms, with everything forbidden that would part those rows from those columns."""
        pairs = len((rows * self.cost.shape[2] + columns).unique())
        if len(rows.unique()) < pairs or len(columns.unique()) < pairs:
            raise ValueError("`fixed` gives a row two columns, or a column two rows.")
        barred = torch.zeros(self.cost.shape[1:], dtype=torch.bool, device=rows.device)
        barred[rows] = True
        barred[:, columns] = True
        barred[rows, columns] = False
        cost = self.cost.masked_fill(barred, math.inf)
        return replace(self, cost=cost, row_null=self.row_null.index_fill(1, rows, math.inf))

    def adding(self, rows: Tensor, columns: Tensor, costs: Tensor) -> "Unary":
        """The same terms, with `costs` (B or 1, P) added to those P neurons."""
        batch, _, width = self.cost.shape
        cost = self.cost.flatten(1).index_add(1, rows * width + columns, costs.expand(batch, -1))
        return replace(self, cost=cost.view_as(self.cost))
