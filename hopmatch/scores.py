"""Errors against a known truth."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

TRUE_OVERLAP = 0.5  # The intersection over union above which a pair of regions is true ...
WRONG_OVERLAP = 0.1  # ... and below which it is wrong. Between the two, segmentations merely differ.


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


def region_overlaps(first: NDArray[Any], second: NDArray[Any], target: NDArray[Any]) -> NDArray[Any]:
    """The intersection over union of the regions of two label images, over the pixels that both show.

    Args:
        first: (H, W) labels, which are small whole numbers. 0 is the background.
        second: The same, of any size.
        target: (H, W, 2) the (x, y) of each pixel of the first in the second, or NaN.

    Returns:
        (n, m), with the regions in the order of `Regions.from_labels`.
    """
    nearest = np.nan_to_num(target, nan=-1).round().clip(-1, 2**30).astype(int)
    x, y = np.moveaxis(nearest, 2, 0)
    is_seen = (x >= 0) & (x < second.shape[1]) & (y >= 0) & (y < second.shape[0])
    shape = int(first.max()) + 1, int(second.max()) + 1
    pairs = np.ravel_multi_index((first[is_seen], second[y[is_seen], x[is_seen]]), shape)
    both = np.bincount(pairs, minlength=shape[0] * shape[1]).reshape(shape)
    union = both.sum(0) + both.sum(1, keepdims=True) - both
    present = (np.unique(labels[labels > 0]) for labels in (first, second))
    return (both / np.maximum(union, 1))[np.ix_(*present)]


def overlap_scores(assignment: NDArray[Any], overlap: NDArray[Any]) -> dict[str, float]:
    """Recall and precision in percent, given the true intersections over union. Without pairs, precision is NaN."""
    paired = overlap[np.arange(len(overlap)), assignment][assignment >= 0]
    true_pairs = (overlap > TRUE_OVERLAP).sum()
    recall = float((paired > TRUE_OVERLAP).sum() / max(true_pairs, 1))
    precision = float((paired >= WRONG_OVERLAP).mean()) if len(paired) else np.nan
    return {"recall": 100 * recall, "precision": 100 * precision}
