"""Mean-field and belief propagation against enumeration and their defining equations."""

from functools import partial

import pytest
import torch
from torch.testing import assert_close

from jointseg.crf import belief_propagation, mean_field

SOLVERS = {
    "mean-field": mean_field,
    "sum-product": belief_propagation,
    "tempered": partial(belief_propagation, temperature=0.4),
    "max-product": partial(belief_propagation, temperature=0.0),
}


@pytest.fixture(params=SOLVERS)
def solver(request):
    return SOLVERS[request.param]


@pytest.mark.parametrize("temperature", [1.0, 0.4, 0.0])
@pytest.mark.parametrize(("scale", "hard"), [(1, False), (1, True), (1e6, False), (1e6, True)])
def test_belief_propagation_equals_enumeration_on_trees(random_case, pairwise, temperature, scale, hard, device):
    for seed in range(4):
        case = random_case(seed, pairwise, nodes=3 + seed, labels=5 - seed, scale=scale, hard=hard)
        result = case.to(device).solve(belief_propagation, iterations=200, temperature=temperature, tolerance=1e-9)
        assert_close(result.log_marginals.cpu(), case.log_marginals(temperature), atol=1e-7, rtol=1e-9)
        if temperature == 0:
            assert case.energy(result.labels.cpu()).item() == pytest.approx(case.optimum(), abs=1e-7)


@pytest.mark.parametrize("damping", [0.0, 0.3])
def test_mean_field_follows_the_textbook_update(random_case, pairwise, damping, device):
    case = random_case(0, pairwise, nodes=8, labels=4, loops=8)
    energies = case.unary
    for _ in range(4):
        marginals, updated = (-energies).softmax(dim=1), case.unary.clone()
        for (first, second), table in zip(case.edges.T, case.tables(), strict=True):
            updated[first] += table @ marginals[second]
            updated[second] += marginals[first] @ table
        energies = damping * energies + (1 - damping) * updated
    result = case.to(device).solve(mean_field, iterations=4, damping=damping)
    assert_close(result.log_marginals.cpu(), (-energies).log_softmax(dim=1))


@pytest.mark.parametrize("hard", [False, True])
def test_gradients_pass_gradcheck(random_case, pairwise, solver, hard):
    case = random_case(1, pairwise, nodes=4, loops=3, hard=hard)

    def marginals(unary, weights, compatibility=None):
        return solver(unary, case.edges, weights, 3, compatibility=compatibility).log_marginals.exp()

    inputs = [
        tensor.requires_grad_() for tensor in (case.unary, case.weights, case.compatibility) if tensor is not None
    ]
    assert torch.autograd.gradcheck(marginals, inputs, fast_mode=True)


def test_chunks_of_edges_change_neither_marginals_nor_gradients(random_case, pairwise, monkeypatch):
    case = random_case(0, pairwise, nodes=12, loops=12)
    inputs = [t.requires_grad_() for t in (case.unary, case.weights, case.compatibility) if t is not None]
    results = []
    for numbers in (10**6, 40):
        monkeypatch.setattr("jointseg.crf.propagation.CPU_CHUNK", numbers)
        log_marginals = case.solve(belief_propagation, iterations=3).log_marginals
        results.append([log_marginals, *torch.autograd.grad(log_marginals[:, 0].sum(), inputs)])
    assert_close(*results)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("tolerance", [None, 1e-2])
def test_a_batch_equals_its_graphs_one_at_a_time(random_case, join, pairwise, solver, tolerance, dtype, device):
    cases = [random_case(nodes, pairwise, nodes=nodes, loops=nodes // 2, scale=0.4) for nodes in (9, 1, 0, 3, 14)]
    batch, offsets = join(cases)
    options = {"iterations": 25, "tolerance": tolerance}
    together = batch.to(device, dtype).solve(solver, offsets=offsets, **options)
    for index, case in enumerate(cases):
        case.compatibility = batch.compatibility
        alone = case.to(device, dtype).solve(solver, **options)
        assert_close(together.log_marginals[offsets[index] : offsets[index + 1]], alone.log_marginals)
        assert_close(together.residual[index], alone.residual)
        assert together.iterations[index] == alone.iterations
    assert (len(together.iterations.unique()) > 1) == (tolerance is not None)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("scale", [1, 1e6])
def test_hard_evidence_gives_no_nan_forwards_or_backwards(random_case, pairwise, solver, scale, dtype, device):
    for seed in range(3):
        case = random_case(seed, pairwise, nodes=9, labels=4, loops=6, scale=scale, hard=True).to(device, dtype)
        case.unary[0, 1:] = torch.inf
        case.weights[0] = 0
        inputs = [t.requires_grad_() for t in (case.unary, case.weights, case.compatibility) if t is not None]
        log_marginals = case.solve(solver).log_marginals
        assert log_marginals[0, 0] == 0
        assert (log_marginals[case.unary.isinf()] == -torch.inf).all()
        assert_close(log_marginals.exp().sum(dim=1), torch.ones_like(log_marginals[:, 0]))
        for gradient in torch.autograd.grad(log_marginals[:, 0].sum(), inputs):
            assert gradient.isfinite().all()


def test_a_fixed_node_rules_out_the_labels_that_cannot_stand_beside_it(solver):
    unary = torch.tensor([[0, torch.inf], [5, 0]])
    only_equal = torch.tensor([[0, torch.inf], [torch.inf, 0]])
    result = solver(unary, torch.tensor([[0], [1]]), torch.tensor([0.01]), compatibility=only_equal)
    assert result.log_marginals.exp().tolist() == [[1, 0], [1, 0]]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_isolated_nodes_keep_their_unaries(random_case, pairwise, solver, dtype):
    for kept in (0, 1):
        case = random_case(0, pairwise).to(dtype)
        case.edges, case.weights = case.edges[:, :kept], case.weights[:kept]
        assert_close(case.solve(solver).log_marginals[2:], (-case.unary[2:]).log_softmax(dim=1))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_single_label_is_certain(random_case, pairwise, solver, dtype):
    result = random_case(0, pairwise, labels=1, loops=4).to(dtype).solve(solver)
    assert result.log_marginals.tolist() == [[0]] * 6


def test_no_iterations_give_the_unaries(random_case, solver):
    case = random_case(0).to(torch.float32)
    result = case.solve(solver, iterations=0)
    assert_close(result.log_marginals, (-case.unary).log_softmax(dim=1))
    assert (result.iterations, result.residual) == (0, torch.inf)


def test_iteration_stops_at_the_first_residual_within_the_tolerance(random_case, solver):
    case = random_case(0, nodes=12, loops=10, scale=0.5)
    stopped = case.solve(solver, iterations=500, tolerance=1e-6)
    count = int(stopped.iterations)
    assert stopped.residual <= 1e-6 < case.solve(solver, iterations=count - 1).residual
    assert_close(stopped.log_marginals, case.solve(solver, iterations=count).log_marginals, atol=0, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_computed_in_float32_and_returned_as_given(random_case, solver, dtype):
    case = random_case(0, "matrix", loops=4, hard=True).to(dtype)
    with torch.autocast("cpu"):
        log_marginals = case.solve(solver).log_marginals
    assert_close(log_marginals, case.to(torch.float32).solve(solver).log_marginals.to(dtype))
