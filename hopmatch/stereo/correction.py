"""Measures how far a pair's rows are off and how noisy it is, and mends both before it is matched.

The constants were chosen on nine public scenes, moved, rolled and made noisy, and on the satellite tiles and three
other scenes that showed faults.
"""

import math
from typing import NamedTuple

from hopmatch.stereo.offsets import lattice_over
from hopmatch.stereo.pair import Pair
from hopmatch.stereo.view import View, resampled, views_of
from hopmatch_kernels import probes
from hopmatch_kernels.calibrate import MOST_PROBES, Blur, Calibration, Fit, Lattice, calibrate
from hopmatch_kernels.resample import Field

_REACH = 8  # Pixels up and down, within which a patch is sought.
_AREA_PER_PROBE = 1400  # Pixels. The probes then take about 3% of the fast preset's time.
_FEW_PROBES = 64  # A small image gets this many, as long as ...
_LEAST_AREA_PER_PROBE = 256  # ... they hardly overlap.
_LEAST_PROBES = 16  # Fewer cannot tell a field from chance.
_ROW_PITCH = 1.5  # Rows of probes lie this much further apart than columns, since each row unpacks a strip.
_FIT = Fit(
    half_precision=300.0,  # False matches have about 100 ...
    half_margin=5.0,  # ... or lie on repeated texture or a slanting edge, where other rows match as well.
    first_scale=float(_REACH),
    last_scale=0.4,
    shrinkage=0.7,  # At 0.5, the fit locked on to false matches of a carpet.
    rounds=10,
    linear_ridge=0.005,
    bow_ridge=1.0,
    least_share=0.3,  # The worst real pair had 0.48 ...
    least_probes=6.0,  # ... and 8.
    least_offset=0.15,  # Sound pairs measured up to 0.12, and gained nothing from its correction.
)
# For added noise of deviation 0 to 10. Clean pairs with fine texture had up to 28% of weak probes, noisy ones over 55%.
_BLUR = Blur(tail=8, least_noise=0.7, slope=0.2, most=0.3, clear_margin=10.0, least_weak=0.3, weak_slope=1.1)


class Corrected(NamedTuple):
    """Both views as they are matched, and the field by which the right one was moved, if any."""

    left: View
    right: View
    field: Field | None


def corrected_views(pair: Pair) -> Corrected:
    """The pair's own field is used if it has one."""
    left, right = plain_views(pair)
    found = measure(pair, left, right, lattice_over(*pair.left.shape[2:]))
    if found is None:
        if pair.field:
            [right] = resampled([right], right.codes.new_zeros(len(right.codes)), pair.field)
        return Corrected(left, right, pair.field)
    field = pair.field or (Field(found.nodes, 0, 0) if pair.align else None)
    on_host = found.blur.is_cpu  # Elsewhere, to look would be to wait.
    is_clean = on_host and not found.blur.numpy().any()
    if field and on_host and not field.nodes.numpy().any():
        field = None
    if not is_clean:
        left, right = resampled([left, right], found.blur, field)
    elif field:
        [right] = resampled([right], found.blur, field)
    return Corrected(left, right, field)


def plain_views(pair: Pair) -> tuple[View, View]:
    """As they came, on the computing device."""
    left, right = views_of(pair.left.to(pair.boundary.device), pair.right.to(pair.boundary.device), levels=pair.levels)
    return left, right


def measure(pair: Pair, left: View, right: View, lattice: Lattice) -> Calibration | None:
    """From the pair's `plain_views`. None if they are too small to tell."""
    height, width = pair.left.shape[2:]
    area = height * width
    count = min(max(area // _AREA_PER_PROBE, _FEW_PROBES), area // _LEAST_AREA_PER_PROBE, MOST_PROBES)
    if count < _LEAST_PROBES or height <= probes.HEIGHT or width <= probes.WIDTH:
        return None
    rows = min(math.ceil(math.sqrt(count * height / width / _ROW_PITCH)), count)
    search = probes.Search(rows, count // rows, pair.low, pair.labels, _REACH)
    return calibrate(probes.probe((left.codes, right.codes), (left.guide, right.guide), search), _FIT, _BLUR, lattice)
