import numpy as np
import pytest
import torch

import hopmatch as hm
from benchmarks.problems import points, regions
from hopmatch.energies.shortlist import ShortlistEnergy


def listed_energy(kind, seed):
    if kind == "regions":
        case = regions.generated("floor plan", 60, seed, jitter=0.2)
        return hm.match_surfaces(case.scene, case.model).network.problem
    case = points.clustered([9, 70, 70][seed], seed, 2 + seed % 2, noise=8)
    return hm.match_points(case.first, case.second, 15).network.problem


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["regions", "points"])
def test_it_moves_as_the_whole_array_does(kind, seed):
    """With cheaper pairs and a random start, rows fight over columns and every kind of move occurs."""
    lists = listed_energy(kind, seed)._lists
    listed = ShortlistEnergy(lists._replace(cost=lists.cost.clamp(max=6) / 3 - 1 + lists.cost * 1e-3))
    whole = hm.MatchingEnergy(listed._unary, row_null=0.0)
    whole.pairwise = listed.pairwise
    noise = torch.rand(listed._unary.shape, generator=torch.Generator().manual_seed(seed))
    start = hm.linear_assignment(noise + listed._unary * 1e-9, unmatched_cost=0.2).assignment
    ours, theirs = (hm.minimize(energy, hm.Hopfield(step=1), start=start, trace=True) for energy in (listed, whole))
    assert ours.trace.changed[1].min() > 0
    assert torch.equal(ours.state, theirs.state)
    assert np.allclose(ours.trace.energy, theirs.trace.energy)
    assert torch.allclose(ours.graded, theirs.graded)


@pytest.mark.parametrize("solver", [hm.Hopfield(), hm.MeanField(iterations=20), hm.Annealing(sweeps=50)])
def test_every_solver_serves_surfaces(solver):
    case = regions.generated("mosaic", 25, 1)
    paired = case.truth >= 0
    assert (hm.match_surfaces(case.scene, case.model, solver=solver).assignment == case.truth)[paired].all()
