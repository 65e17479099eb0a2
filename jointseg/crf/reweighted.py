"""Sequential tree-reweighted message passing (TRW-S): a labelling, and a bound on how much better any can be."""

import math

import numpy as np
import torch
from torch import Tensor

from jointseg.crf.cpu.layout import aligned_zeros, incidence_of, padded_tables, padded_unary
from jointseg.crf.cpu.mincut import is_attractive, minimum_cut
from jointseg.crf.cpu.rows import shape_of
from jointseg.crf.cpu.trws import Chains, minimise
from jointseg.crf.problem import FORBIDDEN, INFINITE, Problem, check_schedule, make_problem, no_labelling_error
from jointseg.crf.results import Labelling
from jointseg.errors import InputError
from jointseg.kernels import spread

# Default tolerances. Convergence is worth waiting for where it takes no time.
CONVERGED, CLOSE = 1e-13, 1e-3
SMALL_GRAPH = 500  # nodes


@torch.no_grad()
def trws(
    unary: Tensor,
    edges: Tensor,
    weights: Tensor,
    iterations: int = 1000,
    *,
    compatibility: Tensor | None = None,
    offsets: Tensor | None = None,
    tolerance: float | None = None,
) -> Labelling:
    """Minimise the energy. The work is sequential, so it is done on the CPU; results are on the device of `unary`.

    Args:
        unary: (N, K) energies; +inf forbids a label.
        edges: (2, E) node indices, each edge once.
        weights: (E,), or (E, M) for a sum of M terms.
        iterations: the most that run, each a forward and a backward pass.
        compatibility: (K, K) or (M, K, K) costs, indexed by the labels of edges[0] and edges[1]. Potts by default.
        offsets: (B + 1,) first node of each graph of a batch, then N.
        tolerance: a graph stops once its energy is within this share of the bound, both counted from the sum of the
            lowest unaries, or once the bound stalls. By default 0.001, but graphs of up to 500 nodes run to
            convergence, and any gap left on an attractive two-label graph is closed by a minimum cut.
    """
    if iterations < 1:
        raise InputError(f"iterations: must be 1 or more, not {iterations}")
    check_schedule(iterations, tolerance)
    problem = make_problem(unary, edges, weights, compatibility, offsets).to("cpu", torch.float64)
    problem = problem.with_finite_pairs(INFINITE)
    chains = _chains(problem)
    bounds = problem.offsets.numpy()
    if tolerance is None:
        tolerances = np.where(np.diff(bounds) <= SMALL_GRAPH, CONVERGED, CLOSE)
    else:
        tolerances = np.full(problem.graph_count, float(tolerance))

    labels, trial = np.zeros((2, len(unary)), np.int64)
    figures = np.empty((3, problem.graph_count))
    settings = (compatibility is None, bounds, tolerances, iterations, shape_of(chains.unary))
    spread(minimise, problem.graph_count, chains, *settings, labels, trial, figures)
    if tolerance is None and unary.shape[1] == 2:
        _close_gaps(problem, chains, labels, figures)
    if (figures[1] >= FORBIDDEN).any():
        raise no_labelling_error()
    figures[0, figures[0] >= FORBIDDEN] = math.inf
    figures[1] = figures[:2].min(axis=0)  # At the optimum, rounding can lift the bound above the energy.
    energy, bound, counts = map(problem.per_graph, torch.from_numpy(figures).to(unary.device))
    return Labelling(torch.from_numpy(labels).to(unary.device), energy, bound, counts.long())


def _chains(problem: Problem) -> Chains:
    unary, (first, second) = padded_unary(problem), problem.edges.numpy()
    incidence = incidence_of(np.stack([np.minimum(first, second), np.maximum(first, second)]), len(unary))
    flipped = (first > second).astype(np.int64)
    messages = aligned_zeros(unary, len(first))
    weights, tables = problem.weights.detach().numpy(), padded_tables(problem).numpy()
    return Chains(unary.numpy(), weights, tables, flipped, *incidence, messages)


def _close_gaps(problem: Problem, chains: Chains, labels: np.ndarray, figures: np.ndarray) -> None:
    """Finish attractive two-label graphs in place. Messages alone can take thousands of passes to settle their ties."""
    edges, graph_of_node = problem.edges.numpy(), problem.graph_of_node.numpy()
    graph_of_edge = graph_of_node[edges[0]]
    costs = np.tensordot(chains.weights, chains.tables[1, :, :, :2], axes=1)  # (E, 2, 2)
    unfinished = figures[0] > figures[1]
    unfinished[graph_of_edge[~is_attractive(costs)]] = False
    if not unfinished.any():
        return
    kept = unfinished[graph_of_edge]
    np.copyto(labels, minimum_cut(chains.unary[:, :2], edges[:, kept], costs[kept]), where=unfinished[graph_of_node])
    energy = np.bincount(graph_of_node, chains.unary[np.arange(len(labels)), labels], problem.graph_count)
    energy = energy + np.bincount(graph_of_edge, costs[np.arange(len(costs)), *labels[edges]], problem.graph_count)
    figures[:2, unfinished] = energy[unfinished]
