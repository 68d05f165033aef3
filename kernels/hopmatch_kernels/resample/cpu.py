import numpy as np
import torch
from torch import Tensor

from hopmatch_kernels.features.cpu import rows_of
from hopmatch_kernels.numba_tools import Array, draw, empty, helper, inline, kernel, run_parallel
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import Lanes
from hopmatch_kernels.resample import BLUR_STEPS, NODE_STEPS, PHASES, RUN, SPACING, Field, algebra

_BAND = 32  # Rows per work item.
_UNIT = SPACING * SPACING * NODE_STEPS // PHASES
_between = inline(algebra.between)
_taps = inline(algebra.taps)


def resample(image: Tensor, blur: Tensor, field: Field | None) -> Tensor:
    batch, _, height, width = image.shape
    rows = rows_of(image)
    out = empty(rows.shape, rows.dtype)
    nodes = np.empty((batch, 0, 0), np.int32) if field is None else field.nodes.numpy()
    origin = (0, 0) if field is None else field[1:]
    white = np.float32(0 if image.is_floating_point() else np.iinfo(rows.dtype).max)
    items = batch * -(-height // _BAND)
    run_parallel(_resample, items, rows.size / 4, rows, width, white, blur.numpy(), nodes, origin, out)
    if rows.shape[3] > width:
        return torch.from_numpy(out.reshape(batch, height, width, -1).transpose(0, 3, 1, 2))
    return torch.from_numpy(out)


@kernel
def _resample(
    queue: Array, rows: Array, width: int, white: float, blurs: Array, nodes: Array, origin: tuple[int, int], out: Array
) -> None:
    """`white` is the greatest value of an integer image, and 0 for floats."""
    _, planes, height, length = rows.shape
    bands = -(-height // _BAND)
    step = length // width
    phases = np.zeros(-(-width // RUN), np.int32)
    line = np.zeros((len(phases) + 2) * RUN * step, np.float32)
    weights = np.empty((PHASES // 2 + 1, 3), np.float32)
    for item in draw(queue):
        b = item // bands
        top = item % bands * _BAND
        blur = blurs[b] / BLUR_STEPS
        for past in range(len(weights)):
            weights[past, 0], weights[past, 1], weights[past, 2] = _taps(past / PHASES, blur)
        for y in range(top, min(top + _BAND, height)):
            if nodes.size:
                _set_phases(nodes[b], y - origin[0], origin[1], phases)
            for plane in range(planes):
                _down_columns(rows[b, plane], y, step, white, phases, weights, line)
                _along_row(line, step, white, np.float32(blur), out[b, plane, y])


@helper
def _set_phases(nodes: Array, y: int, side: int, phases: Array) -> None:
    above = nodes[y // SPACING]
    below = nodes[y // SPACING + 1]
    for run in range(len(phases)):
        x = min(run * RUN + RUN // 2 - side, (len(above) - 1) * SPACING - 1)
        at = np.uint32(x // SPACING)
        first = _between(above[at], below[at], y % SPACING, SPACING)
        second = _between(above[at + 1], below[at + 1], y % SPACING, SPACING)
        phases[run] = (_between(first, second, x % SPACING, SPACING) + _UNIT // 2) // _UNIT


@inline
def _rise(other: Lanes, centre: Lanes, has_holes: bool) -> Lanes:
    rise = other - centre
    return v.where(rise - rise == 0, rise, 0) if has_holes else rise


@inline
def _values(plane: Array, at: int) -> Lanes:
    return v.cast(v.load_padded(plane, at, RUN, 0), np.float32)


@helper
def _down_columns(plane: Array, y: int, step: int, white: float, phases: Array, weights: Array, line: Array) -> None:
    """Fill `line` from index RUN on. Runs with one offset are done together."""
    length = plane.shape[1]
    run = 0
    while run < len(phases):
        first = run
        phase = phases[run]
        while run < len(phases) and phases[run] == phase:
            run += 1
        nearest = (phase + PHASES // 2) // PHASES
        past = phase - nearest * PHASES
        sign = -1 if past < 0 else 1
        row = y + nearest
        here = _start(plane, row)
        behind = _start(plane, row - sign)
        ahead = _start(plane, row + sign)
        beyond = _start(plane, row + 2 * sign)
        weight = weights[abs(past), 0], weights[abs(past), 1], weights[abs(past), 2]
        for x in range(first * RUN * step, min(run * RUN * step, length), RUN):
            centre = _values(plane, here + x)
            change = _rise(_values(plane, behind + x), centre, white == 0) * weight[0]
            change += _rise(_values(plane, ahead + x), centre, white == 0) * weight[1]
            change += _rise(_values(plane, beyond + x), centre, white == 0) * weight[2]
            v.store(line, RUN + x, centre + change)


@inline
def _start(plane: Array, row: int) -> int:
    return min(max(row, 0), len(plane) - 1) * plane.shape[1]


@helper
def _along_row(line: Array, step: int, white: float, blur: float, out: Array) -> None:
    for band in range(step):
        line[RUN - step + band] = line[RUN + band]
        line[RUN + len(out) + band] = line[RUN + len(out) - step + band]
    for x in range(0, len(out), RUN):
        centre = v.load(line, RUN + x, RUN)
        if blur:
            before = _rise(v.load(line, RUN + x - step, RUN), centre, white == 0)
            centre += (before + _rise(v.load(line, RUN + x + step, RUN), centre, white == 0)) * blur
        if white:
            v.store_clipped(out, x, v.cast(v.cast(v.minimum(v.maximum(centre + 0.5, 0), white), np.int32), out.dtype))
        else:
            v.store_clipped(out, x, v.cast(centre, out.dtype))
