import torch
from torch import Tensor

from hopmatch_kernels.calibrate import LINEAR_TERMS, NOISE_BITS, NOISE_STEPS, TERMS, Blur, Fit, Lattice
from hopmatch_kernels.probes import Probes
from hopmatch_kernels.resample import BLUR_STEPS, FARTHEST, NODE_STEPS, SPACING


def calibrate(probes: Probes, fit: Fit, blur: Blur, lattice: Lattice) -> tuple[Tensor, Tensor, Tensor]:
    basis = _basis(probes.x, probes.y, lattice)
    prior = (probes.precision / (probes.precision + fit.half_precision)) ** 2
    prior *= (probes.margin / (probes.margin + fit.half_margin)) ** 2
    ridge = basis.new_full((TERMS,), fit.bow_ridge)
    ridge[:LINEAR_TERMS] = fit.linear_ridge
    field = torch.zeros_like(prior)
    scale = fit.first_scale
    for _ in range(fit.rounds):
        weighted = basis.mT * _weights(prior, probes.offset - field, scale)[:, None]
        normal = weighted @ basis + ridge.diag() * scale**2
        terms = torch.linalg.solve_ex(normal, weighted @ probes.offset[..., None]).result
        field = (basis @ terms)[..., 0]
        scale = max(scale * fit.shrinkage, fit.last_scale)

    weights = _weights(prior, probes.offset - field, scale)
    agreeing = weights.sum(1)
    found = (agreeing > fit.least_share * prior.sum(1)) & (agreeing**2 > fit.least_probes * (weights**2).sum(1))
    matters = found & ((weights * field**2).sum(1) > fit.least_offset**2 * agreeing)

    y = lattice.top + SPACING * torch.arange(lattice.rows, device=prior.device).double()
    x = lattice.side + SPACING * torch.arange(lattice.columns, device=prior.device).double()
    nodes = (_basis(x, y[:, None], lattice) @ terms[:, None])[..., 0].clamp(-FARTHEST, FARTHEST)
    nodes = (nodes * NODE_STEPS + 0.5).floor().int() * matters[:, None, None]
    return nodes, found, _blur(probes.noise, probes.margin, blur)


def _basis(x: Tensor, y: Tensor, lattice: Lattice) -> Tensor:
    unit = 2 / max(lattice.height, lattice.width)
    x, y = torch.broadcast_tensors((x - lattice.width / 2) * unit, (y - lattice.height / 2) * unit)
    return torch.stack([torch.ones_like(x), x, y, x * x, x * y, y * y], -1)


def _weights(prior: Tensor, residual: Tensor, scale: float) -> Tensor:
    return prior / (1 + (residual / scale) ** 2) ** 2


def _blur(noise: Tensor, margin: Tensor, blur: Blur) -> Tensor:
    count = (noise > 0).sum(1)
    weak = ((noise > 0) & (margin < blur.clear_margin)).sum(1).double() / count.clamp(min=1)
    rank = count[:, None] // blur.tail
    variance = noise.masked_fill(noise == 0, torch.inf).sort().values.gather(1, rank)[:, 0].nan_to_num(0, 0)
    deviation = ((variance * NOISE_STEPS).floor().clamp(max=2**NOISE_BITS - 1) / NOISE_STEPS).sqrt()
    needed = torch.minimum((deviation - blur.least_noise) * blur.slope, (weak - blur.least_weak) * blur.weak_slope)
    return (needed.clamp(0, blur.most) * BLUR_STEPS).int()
