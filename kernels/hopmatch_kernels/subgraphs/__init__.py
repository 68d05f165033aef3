"""Looks for an exact copy of a small labelled graph in a larger one, by backtracking on the host."""

from typing import Any

from numpy.typing import NDArray

from hopmatch_kernels.backends import implementation

ANY = -1  # The label in a pattern that every label of the target satisfies.


def embed(pattern: NDArray[Any], target: NDArray[Any], order: NDArray[Any], effort: int) -> NDArray[Any] | None:
    """Different nodes p such that pattern[i, j] is ANY or target[p_i, p_j], for all i != j.

    Args:
        pattern: (n, n) int32 labels.
        target: (m, m) int32 labels.
        order: (n, m). Each node of the pattern tries the target's from the lowest up. Infinity forbids.
        effort: The comparisons after which the search gives up.

    Returns:
        (n,) int64, or None if there is no copy or the effort is spent.
    """
    return implementation(__name__, "cpu", "embed")(pattern, target, order, effort)
