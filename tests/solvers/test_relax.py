import pytest
import torch

import hopmatch as hm


def random(*shape):
    return torch.rand(
        shape, generator=torch.Generator().manual_seed(sum(shape)), dtype=torch.float64, requires_grad=True
    )


@pytest.mark.parametrize(
    ("build", "shapes"),
    [
        (hm.GridEnergy, [(3, 3, 4)]),
        (lambda cost, weight: hm.GridEnergy(cost, smoothness=weight / 9), [(2, 2, 3, 3), (2,)]),
        (hm.MatchingEnergy, [(3, 3)]),
        (hm.MatchingEnergy, [(4, 2)]),
        (
            lambda unary, null: hm.MatchingEnergy(
                unary + torch.eye(2, 3).mul(torch.inf).nan_to_num(0, torch.inf), row_null=null
            ),
            [(2, 3), (2,)],
        ),
        (hm.MatchingEnergy.from_qap, [(3, 3), (4, 4)]),
        (hm.BinaryEnergy, [(3, 3), (3,)]),
        (lambda left, right: hm.stereo_energy(left, right, (-1, 1)), [(2, 2, 3), (2, 2, 3)]),
    ],
)
def test_relax_passes_gradcheck(build, shapes):
    inputs = [(random(*shape) + at / 3).detach().requires_grad_() for at, shape in enumerate(shapes)]
    assert torch.autograd.gradcheck(lambda *own: hm.relax(build(*own), 0.3, iterations=4), inputs, fast_mode=True)


@pytest.mark.parametrize(
    "build",
    [
        lambda: hm.MatchingEnergy(random(12, 15).float()),
        lambda: hm.GridEnergy(random(9, 9, 5).float(), smoothness=0.01),
    ],
)
def test_the_soft_answer_approaches_the_hard_one(build):
    energy = build()
    hard = hm.minimize(energy).state
    shares = [
        hm.relax(energy, temperature, iterations=40).gather(-1, hard[..., None]).mean()
        for temperature in (0.3, 0.03, 0.001)
    ]
    assert shares[0] < shares[1] < shares[2]
    assert shares[2] > 0.93
    assert shares[2].requires_grad
    assert shares[2].dtype == torch.float32
