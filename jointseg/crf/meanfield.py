"""Mean-field inference: every node answers, at once, to the expected labels of its neighbours."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from jointseg.crf.cpu.layout import suits_kernels
from jointseg.crf.cpu.meanfield import fused_update
from jointseg.crf.fixed_point import iterate
from jointseg.crf.problem import Problem, check_schedule, make_problem
from jointseg.crf.results import Marginals, marginals_from

# The expectation of an infinite pair cost is infinite for nearly every label, so a large cost stands in for it.
FORBIDDEN_PAIR_COST = 1e4


def mean_field(
    unary: Tensor,
    edges: Tensor,
    weights: Tensor,
    iterations: int = 10,
    *,
    compatibility: Tensor | None = None,
    offsets: Tensor | None = None,
    damping: float = 0.0,
    tolerance: float | None = None,
) -> Marginals:
    """Approximate marginals by parallel mean-field updates, differentiable in unary, weights and compatibility.

    Args:
        unary: (N, K) energies; +inf forbids a label.
        edges: (2, E) node indices, each edge once.
        weights: (E,), or (E, M) for a sum of M terms.
        iterations: the most that run.
        compatibility: (K, K) or (M, K, K) costs, indexed by the labels of edges[0] and edges[1]. Potts by default.
        offsets: (B + 1,) first node of each graph of a batch, then N.
        damping: the share of its old energies that a node keeps at each update.
        tolerance: a graph stops once none of its nodes' energies changes by more than this.
    """
    check_schedule(iterations, tolerance, damping)
    problem = make_problem(unary, edges, weights, compatibility, offsets).with_finite_pairs(FORBIDDEN_PAIR_COST)
    with torch.autocast(unary.device.type, enabled=False):
        update, start = fused_update(problem) if suits_kernels(problem) else (_update(problem), problem.unary)
        beliefs, residual, counts = iterate(
            update, start, problem.graph_of_node, problem.graph_count, iterations, damping, tolerance
        )
    return marginals_from(problem, beliefs[:, : unary.shape[1]], residual, counts)


def _update(problem: Problem) -> Callable[[Tensor], Tensor]:
    """The map from (N, K) energies to the next ones, as a sparse product that makes no (E, K) tensor."""
    nodes, labels = problem.unary.shape
    terms = problem.weights.shape[1]
    device = problem.unary.device
    receivers, order = problem.edges.flatten().sort(stable=True)
    senders = problem.edges.flip(0).flatten()[order]
    starts = torch.searchsorted(receivers, torch.arange(nodes, device=device)) * terms
    weights = problem.weights.repeat(2, 1)[order].flatten()
    if problem.compatibility is None:
        # Potts is -I plus a constant, which normalisation removes.
        return lambda beliefs: problem.unary - _sparse_product(starts, senders, weights, (-beliefs).softmax(dim=1))

    # A node offers 2M rows of costs: one for each term, to neighbours at the first and at the second end of an edge.
    tables = torch.cat([problem.compatibility.mT, problem.compatibility]).transpose(0, 1).flatten(1)  # (K, 2M * K)
    end = order >= len(problem.weights)
    columns = (((2 * senders + end) * terms)[:, None] + torch.arange(terms, device=device)).flatten()

    def update(beliefs: Tensor) -> Tensor:
        offers = ((-beliefs).softmax(dim=1) @ tables).view(-1, labels)
        return problem.unary + _sparse_product(starts, columns, weights, offers)

    return update


def _sparse_product(starts: Tensor, columns: Tensor, values: Tensor, dense: Tensor) -> Tensor:
    """A matrix in compressed sparse rows times a dense one, differentiable in both."""
    return embedding_bag(columns, dense, starts, mode="sum", per_sample_weights=values)
