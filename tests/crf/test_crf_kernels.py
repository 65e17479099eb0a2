"""The fused CPU kernels (float32) against the PyTorch definitions (float64)."""

import pytest
import torch
from torch.testing import assert_close

from jointseg.crf import belief_propagation, mean_field


@pytest.mark.parametrize("temperature", [1.0, 0.3, 0.0])
@pytest.mark.parametrize(("labels", "scale", "hard"), [(19, 1, False), (19, 1, True), (8, 1, False), (2, 60, False)])
def test_fused_belief_propagation_equals_its_definition(random_case, pairwise, temperature, labels, scale, hard):
    case = random_case(0, pairwise, nodes=90, labels=labels, loops=90, scale=scale, hard=hard)
    fused = case.to(torch.float32).solve(belief_propagation, iterations=4, temperature=temperature)
    defined = case.solve(belief_propagation, iterations=4, temperature=temperature)
    assert fused.log_marginals.dtype == torch.float32
    assert_close(fused.log_marginals.double(), defined.log_marginals, atol=3e-5 * scale, rtol=1e-5)
    assert_close(fused.residual.double(), defined.residual, atol=3e-5 * scale, rtol=1e-5)


def outputs_and_gradients(case, **options):
    inputs = [t.requires_grad_() for t in (case.unary, case.weights, case.compatibility) if t is not None]
    log_marginals = case.solve(mean_field, iterations=3, **options).log_marginals
    loss = (log_marginals.exp() * torch.arange(log_marginals.numel()).view_as(log_marginals).cos()).sum()
    return log_marginals, *torch.autograd.grad(loss - log_marginals[:, 0].sum(), inputs)


@pytest.mark.parametrize(("labels", "damping"), [(19, 0.0), (8, 0.4), (3, 0.0)])
def test_fused_mean_field_equals_its_definition_forwards_and_backwards(random_case, pairwise, labels, damping):
    case = random_case(0, pairwise, nodes=1200, labels=labels, loops=2000, scale=0.4)
    case.unary[::7, 1] = torch.inf
    fused = outputs_and_gradients(case.to(torch.float32), damping=damping)
    for found, expected in zip(fused, outputs_and_gradients(case, damping=damping), strict=True):
        assert_close(found.double(), expected, atol=3e-4, rtol=1e-4)


def test_fused_mean_field_gives_the_same_bits_on_any_number_of_threads(random_case):
    case = random_case(0, "terms", nodes=3000, labels=19, loops=3000).to(torch.float32)
    threads = torch.get_num_threads()
    results = []
    try:
        for count in (1, 3):
            torch.set_num_threads(count)
            results.append(outputs_and_gradients(case))
    finally:
        torch.set_num_threads(threads)
    assert_close(*results, atol=0, rtol=0)


@pytest.mark.parametrize("solver", [mean_field, belief_propagation])
def test_strided_inputs_and_int32_edges_give_the_same_result(random_case, solver):
    case = random_case(0, "terms", labels=8, loops=5).to(torch.float32)
    expected = case.solve(solver).log_marginals
    for name in ("unary", "edges", "weights", "compatibility"):
        setattr(case, name, getattr(case, name).mT.contiguous().mT)
    case.edges = case.edges.int()
    assert_close(case.solve(solver).log_marginals, expected)


@pytest.mark.parametrize("solver", [mean_field, belief_propagation])
def test_parameters_can_be_used_without_gradients(random_case, solver):
    case = random_case(0, "matrix", labels=8, loops=5).to(torch.float32)
    for tensor in (case.unary, case.weights, case.compatibility):
        tensor.requires_grad_()
    expected = case.solve(solver).log_marginals
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert_close(case.solve(solver).log_marginals, expected)


@pytest.mark.parametrize("solver", [mean_field, belief_propagation])
def test_more_labels_than_the_kernels_take_work_in_float32(random_case, pairwise, solver):
    case = random_case(0, pairwise, labels=130, loops=4, hard=True)
    expected = case.solve(solver, iterations=2).log_marginals.exp()
    found = case.to(torch.float32).solve(solver, iterations=2).log_marginals.exp()
    assert_close(found, expected.float(), atol=1e-3, rtol=0)


@pytest.mark.parametrize("temperature", [1.0, 0.0])
@pytest.mark.parametrize("fused", [False, True])
def test_potts_weights_of_a_million_keep_their_precision_in_float32(random_case, temperature, fused):
    case = random_case(0, scale=1e6)
    single = case.to(torch.float32)
    single.unary.requires_grad_(not fused)
    result = single.solve(belief_propagation, iterations=40, temperature=temperature)
    assert_close(result.log_marginals.double(), case.log_marginals(temperature), atol=1e-5, rtol=0)
