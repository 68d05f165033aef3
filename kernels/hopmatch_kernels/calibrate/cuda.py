import torch
import triton
import triton.language as tl
from torch import Tensor

from hopmatch_kernels import calibrate as interface
from hopmatch_kernels import resample
from hopmatch_kernels.calibrate import Blur, Fit, Lattice
from hopmatch_kernels.probes import Probes
from hopmatch_kernels.resample.cuda import BLUR_STEPS, NODE_STEPS, SPACING
from hopmatch_kernels.triton_tools import kernel, launch

TERMS = tl.constexpr(interface.TERMS)
LINEAR_TERMS = tl.constexpr(interface.LINEAR_TERMS)
NOISE_BITS = tl.constexpr(interface.NOISE_BITS)
MOST_NOISE = tl.constexpr(2**interface.NOISE_BITS)
NOISE_STEPS = tl.constexpr(interface.NOISE_STEPS)
FARTHEST = tl.constexpr(resample.FARTHEST)


def calibrate(probes: Probes, fit: Fit, blur: Blur, lattice: Lattice) -> tuple[Tensor, Tensor, Tensor]:
    batch, count = probes.x.shape
    nodes = probes.x.new_empty((batch, lattice.rows, lattice.columns), dtype=torch.int32)
    found = probes.x.new_empty(batch, dtype=torch.bool)
    blurs = probes.x.new_empty(batch, dtype=torch.int32)
    # As arguments, the settings would be rounded to float32.
    constants = {name.upper(): value for name, value in (fit._asdict() | blur._asdict()).items()}
    arguments = *probes, nodes, found, blurs, count, *lattice
    launch(_calibrate, batch, *arguments, **constants, BLOCK=interface.MOST_PROBES, warps=1)
    return nodes, found, blurs


@kernel
def _calibrate(
    xs: tl.tensor, ys: tl.tensor, offsets: tl.tensor, precisions: tl.tensor, margins: tl.tensor, noises: tl.tensor,
    nodes: tl.tensor, found: tl.tensor, blurs: tl.tensor, count: int,
    height: int, width: int, top: int, side: int, rows: int, columns: int,
    HALF_PRECISION: tl.constexpr, HALF_MARGIN: tl.constexpr, FIRST_SCALE: tl.constexpr, LAST_SCALE: tl.constexpr,
    SHRINKAGE: tl.constexpr, ROUNDS: tl.constexpr, LINEAR_RIDGE: tl.constexpr, BOW_RIDGE: tl.constexpr,
    LEAST_SHARE: tl.constexpr, LEAST_PROBES: tl.constexpr, LEAST_OFFSET: tl.constexpr,
    TAIL: tl.constexpr, LEAST_NOISE: tl.constexpr, SLOPE: tl.constexpr, MOST: tl.constexpr,
    CLEAR_MARGIN: tl.constexpr, LEAST_WEAK: tl.constexpr, WEAK_SLOPE: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """One warp fits one item. Its sums then need no barrier, so those of a round overlap."""
    b = tl.program_id(0).to(tl.int64)
    lane = tl.arange(0, BLOCK)
    at = b * count + lane
    exists = lane < count
    basis = _basis(tl.load(xs + at, mask=exists, other=0.0), tl.load(ys + at, mask=exists, other=0.0), height, width)
    offset = tl.load(offsets + at, mask=exists, other=0.0)
    precision = tl.load(precisions + at, mask=exists, other=0.0)
    margin = tl.load(margins + at, mask=exists, other=0.0)
    prior = precision / (precision + HALF_PRECISION) * (margin / (margin + HALF_MARGIN))
    prior *= prior

    terms = ()
    for _ in tl.static_range(TERMS):
        terms += (_exact(0.0),)
    scale = _exact(FIRST_SCALE)
    for _round in range(ROUNDS):
        weights = _weights(prior, offset - _field(basis, terms), scale)
        terms = _solve(basis, offset, weights, _exact(LINEAR_RIDGE) * scale * scale, _exact(BOW_RIDGE) * scale * scale)
        scale = tl.maximum(scale * SHRINKAGE, _exact(LAST_SCALE))

    field = _field(basis, terms)
    weights = _weights(prior, offset - field, scale)
    agreeing = tl.sum(weights, 0)
    is_found = agreeing > tl.sum(prior, 0) * LEAST_SHARE
    is_found &= agreeing * agreeing > tl.sum(weights * weights, 0) * LEAST_PROBES
    matters = is_found & (tl.sum(weights * field * field, 0) > agreeing * (LEAST_OFFSET * LEAST_OFFSET))
    tl.store(found + b, is_found)

    first = 0
    while first < rows * columns:
        node = first + lane
        x = (side + node % columns * SPACING).to(tl.float64)
        y = (top + node // columns * SPACING).to(tl.float64)
        value = _field(_basis(x, y, height, width), terms) * matters.to(tl.float64)
        steps = tl.floor(tl.minimum(tl.maximum(value, -FARTHEST), FARTHEST) * NODE_STEPS + 0.5)
        tl.store(nodes + b * rows * columns + node, steps.to(tl.int32), mask=node < rows * columns)
        first += BLOCK

    noise = tl.load(noises + at, mask=exists, other=0.0)
    counted = (noise > 0).to(tl.float64)
    weak = tl.sum(tl.where(margin < CLEAR_MARGIN, counted, 0.0), 0) / tl.maximum(tl.sum(counted, 0), 1.0)
    needed = tl.minimum((_deviation(noise, TAIL) - LEAST_NOISE) * SLOPE, (weak - LEAST_WEAK) * WEAK_SLOPE)
    blur = tl.minimum(tl.maximum(needed, 0.0), _exact(MOST))
    tl.store(blurs + b, (blur * BLUR_STEPS).to(tl.int32))


@triton.jit
def _exact(VALUE: tl.constexpr) -> tl.tensor:
    return tl.full((), VALUE, tl.float64)


@triton.jit
def _basis(x: tl.tensor, y: tl.tensor, height: tl.tensor, width: tl.tensor) -> tl.tuple:
    """The TERMS functions of which a field is a sum."""
    unit = 2 / tl.maximum(height, width).to(tl.float64)
    x = (x - width.to(tl.float64) / 2) * unit
    y = (y - height.to(tl.float64) / 2) * unit
    return tl.full(x.shape, 1.0, tl.float64), x, y, x * x, x * y, y * y


@triton.jit
def _field(basis: tl.tuple, terms: tl.tuple) -> tl.tensor:
    field = basis[0] * terms[0]
    for term in tl.static_range(1, TERMS):
        field += basis[term] * terms[term]
    return field


@triton.jit
def _weights(prior: tl.tensor, residual: tl.tensor, scale: tl.tensor) -> tl.tensor:
    spread = 1 + (residual / scale) * (residual / scale)
    return prior / (spread * spread)


@triton.jit
def _solve(
    basis: tl.tuple, offset: tl.tensor, weights: tl.tensor, linear_ridge: tl.tensor, bow_ridge: tl.tensor
) -> tl.tuple:
    """Gaussian elimination on the normal equations. They are positive definite, so they need no pivoting."""
    upper: tl.tuple = ()  # Each row from its diagonal on, and then its right-hand side.
    inverses = ()
    for row in tl.static_range(TERMS):
        weighted = basis[row] * weights
        entries: tl.tuple = ()
        for column in tl.static_range(row, TERMS + 1):
            entry = tl.sum(weighted * (basis[column] if column < TERMS else offset), 0)
            if column == row:
                entry += linear_ridge if row < LINEAR_TERMS else bow_ridge
            for above in tl.static_range(row):
                entry -= upper[above][row - above] * inverses[above] * upper[above][column - above]
            entries += (entry,)
        upper += (entries,)
        inverses += (1 / entries[0],)
    backwards: tl.tuple = ()
    for done in tl.static_range(TERMS):
        entries = upper[TERMS - 1 - done]
        rest = entries[done + 1]
        for known in tl.static_range(done):
            rest -= entries[done - known] * backwards[known]
        backwards += (rest * inverses[TERMS - 1 - done],)
    terms = ()
    for term in tl.static_range(TERMS):
        terms += (backwards[TERMS - 1 - term],)
    return terms


@triton.jit
def _deviation(noise: tl.tensor, TAIL: tl.constexpr) -> tl.tensor:
    count = tl.sum((noise > 0).to(tl.int32), 0)
    steps = tl.zeros_like(count)
    bit = steps + MOST_NOISE
    for _ in range(NOISE_BITS):
        bit //= 2
        trial = steps + bit
        below = tl.sum(((noise > 0) & (noise * NOISE_STEPS < trial)).to(tl.int32), 0)
        steps = tl.where((below <= count // TAIL) & (count > 0), trial, steps)
    return tl.sqrt(steps.to(tl.float64) / NOISE_STEPS)
