import math

import numpy as np
import torch
from torch import Tensor

from hopmatch_kernels.calibrate import LINEAR_TERMS, NOISE_BITS, NOISE_STEPS, TERMS, Blur, Fit, Lattice
from hopmatch_kernels.numba_tools import Array, helper, inline, kernel
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.probes import Probes
from hopmatch_kernels.resample import BLUR_STEPS, FARTHEST, NODE_STEPS, SPACING

_ROW = 8  # Holds the terms at a probe, and then its offset.
Numbers = tuple  # The fields of a Fit, a Blur or a Lattice.


def calibrate(probes: Probes, fit: Fit, blur: Blur, lattice: Lattice) -> tuple[Tensor, Tensor, Tensor]:
    batch = len(probes.x)
    nodes = np.zeros((batch, lattice.rows, lattice.columns), np.int32)
    found = np.empty(batch, bool)
    blurs = np.empty(batch, np.int32)
    fields = tuple(field.numpy() for field in probes)
    _calibrate(fields, tuple(fit), tuple(blur), tuple(lattice), nodes, found, blurs)
    return torch.from_numpy(nodes), torch.from_numpy(found), torch.from_numpy(blurs)


@kernel
def _calibrate(
    probes: tuple[Array, ...], fit: Numbers, blur: Numbers, lattice: Numbers, nodes: Array, found: Array, blurs: Array
) -> None:
    x, y, offset, precision, margin, noise = probes
    half_precision, half_margin = fit[:2]
    count = x.shape[1]
    rows = np.empty((count, _ROW))
    prior = np.empty(count)
    system = np.empty((TERMS, _ROW))
    terms = np.empty(TERMS)
    for b in range(len(x)):
        for probe in range(count):
            basis = _basis(x[b, probe], y[b, probe], lattice)
            for term in range(TERMS):
                rows[probe, term] = basis[term]
            rows[probe, TERMS] = offset[b, probe]
            rows[probe, TERMS + 1] = 0
            prior[probe] = (precision[b, probe] / (precision[b, probe] + half_precision)) ** 2
            prior[probe] *= (margin[b, probe] / (margin[b, probe] + half_margin)) ** 2
        scale = _fit(rows, prior, fit, system, terms)
        found[b], matters = _judge(rows, prior, terms, scale, fit)
        if matters:
            _evaluate(terms, lattice, nodes[b])
        blurs[b] = _blur(noise[b], margin[b], blur)


@inline
def _basis(x: float, y: float, lattice: Numbers) -> tuple[float, ...]:
    height, width = lattice[:2]
    unit = 2 / max(height, width)
    x = (x - width / 2) * unit
    y = (y - height / 2) * unit
    return 1.0, x, y, x * x, x * y, y * y


@inline
def _field(basis: Array, terms: Array) -> float:
    total = 0.0
    for term in range(TERMS):
        total += basis[term] * terms[term]
    return total


@inline
def _weight(prior: float, residual: float, scale: float) -> float:
    return prior / (1 + (residual / scale) ** 2) ** 2


@helper
def _fit(rows: Array, prior: Array, fit: Numbers, system: Array, terms: Array) -> float:
    """Set `terms`, and return the scale that was reached."""
    scale, last_scale, shrinkage, rounds, linear_ridge, bow_ridge = fit[2:8]
    for term in range(TERMS):
        terms[term] = 0
    for _ in range(rounds):
        for term in range(TERMS):
            v.store(system, term * _ROW, v.splat(0.0, _ROW))
            system[term, term] = (linear_ridge if term < LINEAR_TERMS else bow_ridge) * scale**2
        for probe in range(len(rows)):
            weight = _weight(prior[probe], rows[probe, TERMS] - _field(rows[probe], terms), scale)
            weighted = v.load(rows, probe * _ROW, _ROW) * weight
            for term in range(TERMS):
                v.store(system, term * _ROW, v.load(system, term * _ROW, _ROW) + weighted * rows[probe, term])
        _eliminate(system)
        for term in range(TERMS):
            terms[term] = system[term, TERMS]
        scale = max(scale * shrinkage, last_scale)
    return scale


@helper
def _eliminate(system: Array) -> None:
    """Gauss-Jordan. The matrix is positive definite, so it needs no pivoting."""
    for pivot in range(TERMS):
        line = v.load(system, pivot * _ROW, _ROW) / system[pivot, pivot]
        for term in range(TERMS):
            v.store(system, term * _ROW, v.load(system, term * _ROW, _ROW) - line * system[term, pivot])
        v.store(system, pivot * _ROW, line)


@helper
def _judge(rows: Array, prior: Array, terms: Array, scale: float, fit: Numbers) -> tuple[bool, bool]:
    """Whether the field is found, and whether it is also large enough to correct."""
    least_share, least_probes, least_offset = fit[8:]
    total = agreeing = squares = power = 0.0
    for probe in range(len(rows)):
        field = _field(rows[probe], terms)
        weight = _weight(prior[probe], rows[probe, TERMS] - field, scale)
        total += prior[probe]
        agreeing += weight
        squares += weight**2
        power += weight * field**2
    found = agreeing > least_share * total and agreeing**2 > least_probes * squares
    return found, found and power > least_offset**2 * agreeing


@helper
def _evaluate(terms: Array, lattice: Numbers, nodes: Array) -> None:
    top, side, rows, columns = lattice[2:]
    for row in range(rows):
        for column in range(columns):
            field = _field(_basis(side + SPACING * column, top + SPACING * row, lattice), terms)
            nodes[row, column] = math.floor(min(max(field, -FARTHEST), FARTHEST) * NODE_STEPS + 0.5)


@helper
def _blur(noise: Array, margin: Array, blur: Numbers) -> int:
    tail, least_noise, slope, most, clear_margin, least_weak, weak_slope = blur
    count = _below(noise, np.inf)
    steps = 0
    for bit in range(NOISE_BITS if count else 0):
        trial = steps + (1 << (NOISE_BITS - 1 - bit))
        if _below(noise, trial / NOISE_STEPS) <= count // tail:
            steps = trial
    weak = 0
    for probe in range(len(noise)):
        weak += (noise[probe] > 0) & (margin[probe] < clear_margin)
    for_noise = (math.sqrt(steps / NOISE_STEPS) - least_noise) * slope
    for_weakness = (weak / max(count, 1) - least_weak) * weak_slope
    return int(max(min(for_noise, for_weakness, most), 0) * BLUR_STEPS)


@inline
def _below(noise: Array, limit: float) -> int:
    count = 0
    for probe in range(len(noise)):
        count += (noise[probe] > 0) & (noise[probe] < limit)
    return count
