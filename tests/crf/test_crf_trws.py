"""TRW-S against enumeration and minimum cuts."""

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow

from jointseg.crf import trws


@pytest.mark.parametrize(("scale", "hard"), [(1, False), (1, True), (1e6, False), (1e6, True)])
def test_the_optimum_lies_between_bound_and_energy(random_case, pairwise, scale, hard, device):
    for seed in range(15):
        case = random_case(seed, pairwise, labels=2 + seed % 3, nodes=5, loops=9, scale=scale, hard=hard)
        result, slack = case.to(device).solve(trws), 1e-12 * scale
        assert result.lower_bound - slack <= case.optimum() <= result.energy + slack
        assert result.energy.item() == pytest.approx(case.energy(result.labels.cpu()).item(), abs=slack)


@pytest.mark.parametrize("hard", [False, True])
def test_the_bound_never_falls_and_the_energy_never_rises(random_case, pairwise, hard):
    for seed in range(5):
        case = random_case(seed, pairwise, nodes=30, labels=4, loops=60, hard=hard)
        results = [case.solve(trws, iterations=count) for count in range(1, 12)]
        bounds = torch.stack([result.lower_bound for result in results])
        assert (bounds.diff() >= -1e-11).all()
        assert bounds[-1] > bounds[0]
        energies = [result.energy.item() for result in results]
        assert energies == sorted(energies, reverse=True)


@pytest.mark.parametrize("hard", [False, True])
def test_trees_are_solved_and_proved(random_case, pairwise, hard):
    for seed in range(15):
        case = random_case(seed, pairwise, hard=hard)
        result = case.solve(trws)
        assert [result.energy.item(), result.lower_bound.item()] == pytest.approx([case.optimum()] * 2, abs=1e-9)


@pytest.mark.parametrize("scale", [1, 1e6])
@pytest.mark.parametrize("ties", [False, True])
def test_attractive_two_label_problems_are_solved(random_case, ties, scale):
    for seed in range(40):
        case = random_case(seed, nodes=9, labels=2, loops=12)
        case.weights = case.weights.abs() * scale
        if ties:
            case.unary, case.weights = case.unary.round(), case.weights.round()
        assert case.solve(trws).energy.item() == pytest.approx(case.optimum(), abs=1e-9)


@pytest.mark.parametrize("hard", [False, True])
def test_attractive_asymmetric_tables_are_solved_however_few_the_iterations(random_case, join, hard):
    for seed in range(20):
        cases = [random_case(seed + 100 * index, "matrix", nodes=9, labels=2, loops=14) for index in range(3)]
        table = cases[0].compatibility
        table[0, 1] = torch.inf if hard else table.trace() - table[1, 0] + 0.5
        for case in cases[:2]:  # The third keeps its repulsive edges.
            case.weights, case.compatibility = case.weights.abs(), table
            case.unary[seed % 9, seed % 2] = torch.inf if hard else 0
        cases = cases[: 2 if hard else 3]
        batch, offsets = join(cases)
        result = batch.solve(trws, iterations=1, offsets=offsets)
        optima = [case.optimum() for case in cases[:2]]
        assert result.energy[:2].tolist() == pytest.approx(optima)
        assert result.lower_bound[:2].tolist() == pytest.approx(optima)
        assert result.energy.sum().item() == pytest.approx(batch.energy(result.labels).item())


def minimum_cut(unary, edges, weights):
    nodes = len(unary)
    inner, source, sink = np.arange(nodes), np.full(nodes, nodes), np.full(nodes, nodes + 1)
    tails, heads = np.r_[edges[0], edges[1], source, inner], np.r_[edges[1], edges[0], inner, sink]
    capacities = np.r_[weights, weights, unary[:, 0], unary[:, 1]].astype(np.int32)
    return maximum_flow(csr_array((capacities, (tails, heads)), shape=(nodes + 2,) * 2), nodes, nodes + 1).flow_value


@pytest.mark.parametrize("levels", [2, 4, 100])
def test_two_label_grids_full_of_ties_reach_the_minimum_cut(levels):
    for seed in range(8):
        random = np.random.default_rng(seed)
        grid = (random.permutation(900) if seed % 2 else np.arange(900)).reshape(30, 30)
        edges = np.c_[[grid[:, :-1].ravel(), grid[:, 1:].ravel()], [grid[:-1].ravel(), grid[1:].ravel()]]
        unary, weights = random.integers(levels, size=(900, 2)), random.integers(levels // 2 + 1, size=edges.shape[1])
        result = trws(torch.tensor(unary).float(), torch.tensor(edges), torch.tensor(weights).float())
        assert result.energy == minimum_cut(unary, edges, weights)


def test_the_tolerance_bounds_the_gap_and_saves_iterations(random_case):
    case = random_case(0, nodes=800, labels=4, loops=800, scale=0.5)
    case.weights = case.weights.abs()
    loose, tight = case.solve(trws, tolerance=0.01), case.solve(trws, tolerance=0.0)
    assert loose.energy - loose.lower_bound <= 0.01 * (loose.lower_bound - case.unary.amin(dim=1).sum())
    assert loose.iterations < tight.iterations


def test_a_batch_equals_its_graphs_one_at_a_time(random_case, join, pairwise):
    cases = [random_case(nodes, pairwise, nodes=nodes, loops=nodes // 2) for nodes in (9, 1, 0, 600, 14)]
    batch, offsets = join(cases)
    together = batch.solve(trws, offsets=offsets)
    for index, case in enumerate(cases):
        case.compatibility = batch.compatibility
        alone = case.solve(trws)
        assert together.labels[offsets[index] : offsets[index + 1]].equal(alone.labels)
        assert together.energy[index].item() == pytest.approx(alone.energy.item())
        assert together.lower_bound[index].item() == pytest.approx(alone.lower_bound.item())


def test_without_edges_each_node_takes_its_best_label(random_case, pairwise):
    case = random_case(0, pairwise, labels=19)
    case.edges, case.weights = case.edges[:, :0], case.weights[:0]
    result = case.solve(trws)
    assert result.labels.equal(case.unary.argmin(dim=1))
    assert result.lower_bound.item() == pytest.approx(case.unary.amin(dim=1).sum().item())


def test_a_single_label_has_no_gap(random_case, pairwise):
    case = random_case(0, pairwise, labels=1, loops=5)
    case.unary.requires_grad_()
    result = case.solve(trws)
    assert [result.energy.item(), result.lower_bound.item()] == pytest.approx([case.optimum()] * 2)


def test_labels_that_break_a_constraint_have_infinite_energy():
    triangle, unequal = torch.tensor([[0, 1, 2], [1, 2, 0]]), torch.tensor([[torch.inf, 0], [0, torch.inf]])
    assert trws(torch.zeros(3, 2), triangle, torch.ones(3), compatibility=unequal).energy == torch.inf


def test_the_example_in_the_manual_finds_the_best_plan(pytestconfig):
    manual = (pytestconfig.rootpath / "docs" / "crf.md").read_text(encoding="utf-8")
    names = {}
    exec(manual.split("```python\n")[1].split("```")[0], names)
    assert names["plan"].energy == 4  # 2 for the triangle's three channels, and 1 + 1 or 0 + 2 for the last two masts
    assert names["strength"].grad.abs().min() > 0
