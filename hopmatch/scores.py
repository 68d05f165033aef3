"""Errors against a known truth."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def disparity_errors(disparity: NDArray[Any], truth: NDArray[Any]) -> dict[str, float]:
    """The percentages of known pixels that are off by more than 1 and 2, and their mean error in pixels."""
    error = np.abs(disparity - truth)[np.isfinite(truth)]
    bad = {f"bad-{limit}": 100 * float(np.mean(~(error <= limit))) for limit in (1, 2)}
    return bad | {"mean error": float(np.nanmean(error))}


def pair_scores(assignment: NDArray[Any], truth: NDArray[Any]) -> dict[str, float]:
    """Recall and precision in percent. Both arrays hold a column or -1 for each row."""
    right = int(((assignment == truth) & (truth >= 0)).sum())
    counts = {"recall": int((truth >= 0).sum()), "precision": int((assignment >= 0).sum())}
    return {name: 100 * right / max(count, 1) for name, count in counts.items()}


def partners(first: Any, second: Any) -> NDArray[np.int64]:
    """The place of each of the identities `first` among `second`, or -1."""
    places = {identity: place for place, identity in enumerate(second)}
    return np.array([places.get(identity, -1) for identity in first])
