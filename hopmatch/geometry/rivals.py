"""Tells different answers from copies of one."""

from collections.abc import Iterable

from torch import Tensor


def distinct(states: Tensor, order: Iterable[int], least: int) -> list[int]:
    """The hypotheses of (H, n), in `order`, that have `least` pairs and share under half with any that was kept."""
    shared = ((states[:, None] == states) & (states >= 0)).sum(2).tolist()
    kept: list[int] = []
    for at in order:
        if shared[at][at] >= least and all(2 * shared[at][other] < shared[at][at] for other in kept):
            kept.append(at)
    return kept


def is_rivalled(best: float, rival: float) -> bool:
    """Whether the log false alarms of the best answer fail to stand out from those of a different one.

    Lattices and other regular layouts beat the odds of clutter in many ways at once, and this is what shows it.
    """
    return best > min(rival, 1.4 * rival) - 6
