"""The names that files give to the items of pairs."""

from collections.abc import Sequence
from typing import Any


def pairs_of(assignment: Sequence[int]) -> list[tuple[int, int]]:
    """The (row, column) of each row that has a column."""
    return [(row, column) for row, column in enumerate(assignment) if column >= 0]


class PairNames:
    """The names beside pairs of indices. Where no file has any, it adds nothing to an output.

    Args:
        pairs: An index for each side.
        sides: The title of each side, and its items' names or ().
    """

    def __init__(self, pairs: Sequence[Sequence[int]], sides: dict[str, Sequence[str]]) -> None:
        self._pairs = pairs
        self._sides = list(sides.values())
        self.header = [f"{title}_name" for title, names in sides.items() if names]

    def cells(self, at: int) -> list[str]:
        """What follows the pair `at` in a table, under `header`."""
        return [name for name in self._names_of(self._pairs[at]) if name is not None]

    def text(self, at: int) -> str:
        """The pair `at`, as in `0 [Al] -> 1 [paint]`."""
        ends = zip(self._sides, self._pairs[at], strict=True)
        return " -> ".join(f"{index} [{names[index]}]" if names else str(index) for names, index in ends)

    def facts(self) -> dict[str, Any]:
        """The JSON: a name or None for each side of each pair."""
        if not self.header:
            return {}
        return {"names": [self._names_of(pair) for pair in self._pairs]}

    def _names_of(self, pair: Sequence[int]) -> list[str | None]:
        return [names[index] if names else None for names, index in zip(self._sides, pair, strict=True)]
