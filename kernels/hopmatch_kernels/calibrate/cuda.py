import torch
import triton
import triton.language as tl
from torch import Tensor

from hopmatch_kernels import calibrate as interface
from hopmatch_kernels import resample
from hopmatch_kernels.calibrate import Blur, Fit, Lattice
from hopmatch_kernels.probes import Probes
from hopmatch_kernels.resample.cuda import BLUR_STEPS, NODE_STEPS, SPACING
from hopmatch_kernels.triton_tools import kernel, launch, value_at

TERMS = tl.constexpr(interface.TERMS)
LINEAR_TERMS = tl.constexpr(interface.LINEAR_TERMS)
NOISE_BITS = tl.constexpr(interface.NOISE_BITS)
MOST_NOISE = tl.constexpr(2**interface.NOISE_BITS)
NOISE_STEPS = tl.constexpr(interface.NOISE_STEPS)
FARTHEST = tl.constexpr(resample.FARTHEST)
ROW = tl.constexpr(8)  # Holds the terms at a probe, and then its offset.


def calibrate(probes: Probes, fit: Fit, blur: Blur, lattice: Lattice) -> tuple[Tensor, Tensor, Tensor]:
    batch, count = probes.x.shape
    nodes = probes.x.new_empty((batch, lattice.rows, lattice.columns), dtype=torch.int32)
    found = probes.x.new_empty(batch, dtype=torch.bool)
    blurs = probes.x.new_empty(batch, dtype=torch.int32)
    # As arguments, the settings would be rounded to float32.
    constants = {name.upper(): value for name, value in (fit._asdict() | blur._asdict()).items()}
    launch(_calibrate, batch, *probes, nodes, found, blurs, count, *lattice, **constants, BLOCK=interface.MOST_PROBES)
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
    """One program fits one item."""
    b = tl.program_id(0).to(tl.int64)
    lane = tl.arange(0, BLOCK)
    term = tl.arange(0, ROW)
    at = b * count + lane
    exists = lane < count
    basis = _basis(tl.load(xs + at, mask=exists, other=0.0), tl.load(ys + at, mask=exists, other=0.0), height, width)
    offset = tl.load(offsets + at, mask=exists, other=0.0)
    precision = tl.load(precisions + at, mask=exists, other=0.0)
    margin = tl.load(margins + at, mask=exists, other=0.0)
    prior = precision / (precision + HALF_PRECISION) * (margin / (margin + HALF_MARGIN))
    prior *= prior

    equations = tl.where(term[None, :] == TERMS, offset[:, None], basis)
    ridge = tl.where(term < LINEAR_TERMS, _exact(LINEAR_RIDGE), _exact(BOW_RIDGE))
    terms = tl.zeros((ROW,), tl.float64)
    scale = _exact(FIRST_SCALE)
    for _ in range(ROUNDS):
        weights = _weights(prior, offset - tl.sum(basis * terms[None, :], 1), scale)
        terms = _solve(equations, weights, ridge * scale * scale)
        scale = tl.maximum(scale * SHRINKAGE, _exact(LAST_SCALE))

    field = tl.sum(basis * terms[None, :], 1)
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
        value = tl.sum(_basis(x, y, height, width) * terms[None, :], 1) * matters.to(tl.float64)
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
def _basis(x: tl.tensor, y: tl.tensor, height: tl.tensor, width: tl.tensor) -> tl.tensor:
    """(BLOCK, ROW), with 0 after the terms."""
    unit = 2 / tl.maximum(height, width).to(tl.float64)
    x = ((x - width.to(tl.float64) / 2) * unit)[:, None]
    y = ((y - height.to(tl.float64) / 2) * unit)[:, None]
    term = tl.arange(0, ROW)[None, :]
    linear = tl.where(term == 0, 1.0, tl.where(term == 1, x, y))
    bow = tl.where(term == 3, x * x, tl.where(term == 4, x * y, y * y))
    return tl.where(term < LINEAR_TERMS, linear, tl.where(term < TERMS, bow, 0.0))


@triton.jit
def _weights(prior: tl.tensor, residual: tl.tensor, scale: tl.tensor) -> tl.tensor:
    spread = 1 + (residual / scale) * (residual / scale)
    return prior / (spread * spread)


@triton.jit
def _solve(equations: tl.tensor, weights: tl.tensor, ridge: tl.tensor) -> tl.tensor:
    """Gauss-Jordan on the normal equations. They are positive definite, so they need no pivoting."""
    row = tl.arange(0, ROW)[:, None]
    column = tl.arange(0, ROW)[None, :]
    system = tl.where(row == column, ridge[None, :], 0.0)
    for term in range(TERMS):
        weighted = value_at(equations, column == term) * weights
        system += tl.where(row == term, tl.sum(equations * weighted[:, None], 0)[None, :], 0.0)
    for pivot in range(TERMS):
        line = tl.sum(tl.where(row == pivot, system, 0.0), 0)[None, :]
        line /= value_at(line, column == pivot)[:, None]
        system = tl.where(row == pivot, line, system - line * value_at(system, column == pivot)[:, None])
    return value_at(system, (column == TERMS) & (row < TERMS))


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
