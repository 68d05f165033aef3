"""Turns the caller's pairs of sets, one or a list, into batches."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch

Result = TypeVar("Result")

# Numbers in the largest tensor of a batch.
_MOST_ON_CPU = 2**23  # 32 MB, to stay near the caches.
_MOST_ON_GPU = 2**28  # 1 GB, to fill the card.
_MOST_PADDING = 1.5  # On the CPU, the work of a batch over what its problems need. A rough choice.


def paired_lists(first: Any, second: Any, prior: Any, is_list: Callable[[Any], bool]) -> list[tuple[Any, Any, Any]]:
    """The first set, second set and prior of each pair. What is given once serves all pairs."""
    is_one_prior = not isinstance(prior, list | tuple) or (len(prior) > 0 and _is_row(prior[0]))
    given = [(first, is_list(first)), (second, is_list(second)), (prior, not is_one_prior)]
    lengths = [len(value) for value, several in given if several]
    if len(set(lengths)) > 1:
        raise ValueError(f"The lists must be equally long, but their lengths are {lengths}.")
    if not is_one_prior and not (is_list(first) or is_list(second)):
        raise ValueError("`prior` is a list, but there is only one pair of sets. Pass one transform.")
    count = lengths[0] if lengths else 1
    per_pair = [value if several else [value] * count for value, several in given]
    return list(zip(*per_pair, strict=True))


def _is_row(value: Any) -> bool:
    """Of a matrix that is written as nested lists."""
    if isinstance(value, list | tuple):
        return not isinstance(value[0], list | tuple)
    return getattr(value, "ndim", 0) == 1


def in_batches(
    sizes: Sequence[int], kinds: Sequence[Any], device: torch.device, solve: Callable[[list[int]], Sequence[Result]]
) -> list[Result]:
    """The results of `solve` for all problems, in order.

    Args:
        sizes: The numbers in the largest tensor of each problem.
        kinds: Problems of different kinds never share a batch. They can be ordered.
        device: Where they are solved.
        solve: Takes the places of a batch's problems.
    """
    batches: list[list[int]] = []
    needed = 0
    for at in sorted(range(len(sizes)), key=lambda at: (kinds[at], sizes[at])):
        padded = (len(batches[-1]) + 1) * sizes[at] if batches else 0
        needed += sizes[at]
        most = min(_MOST_ON_CPU, _MOST_PADDING * needed) if device.type == "cpu" else _MOST_ON_GPU
        if not batches or padded > most or kinds[at] != kinds[batches[-1][0]]:
            batches.append([])
            needed = sizes[at]
        batches[-1].append(at)
    results: dict[int, Result] = {}
    with torch.inference_mode():
        for batch in batches:
            results.update(zip(batch, solve(batch), strict=True))
    return [results[at] for at in range(len(sizes))]
