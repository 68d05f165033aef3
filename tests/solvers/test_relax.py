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
    assert torch.autograd.gradcheck(lambda *terms: hm.relax(build(*terms), 0.3, iterations=4), inputs, fast_mode=True)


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


def test_an_item_does_not_depend_on_its_batch_or_scale():
    cost = random(12, 12).detach()
    alone = hm.relax(hm.MatchingEnergy(cost), 0.01)
    assert torch.allclose(hm.relax(hm.MatchingEnergy(torch.stack([cost, 1000 * cost])), 0.01)[0], alone, atol=1e-6)
    assert hm.relax(hm.MatchingEnergy(cost * 1e300), 1e-10).isfinite().all()


def test_learned_costs_are_shifted_cosines():
    left, right = random(2, 3, 45).detach(), random(2, 3, 45).detach().flip(2).float()
    for low, high in (0, 4), (-50, 9), (40, 120):
        shifted = (torch.nn.functional.pad(right, (200, 200))[..., 200 - d : 245 - d] for d in range(low, high + 1))
        expected = torch.stack([-torch.cosine_similarity(left, right_shifted, 0) for right_shifted in shifted], -1)
        assert torch.allclose(hm.stereo_energy(left, right, (low, high)).cost, expected, atol=1e-6)


@pytest.mark.parametrize("temperature", [2, 0.2, 0.05])
def test_a_linear_matching_rests_where_plain_sinkhorn_scaling_does(temperature):
    cost = random(20, 20).detach()
    expected = (-cost / temperature).exp()
    for _ in range(2000):
        expected = expected / expected.sum(0)
        expected = expected / expected.sum(1, keepdim=True)
    torch.testing.assert_close(hm.relax(hm.MatchingEnergy(cost), temperature), expected, rtol=0, atol=1e-8)
