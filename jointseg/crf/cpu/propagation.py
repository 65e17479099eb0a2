"""Belief propagation without gradients, fused, in float32."""

import numpy as np
import torch
from torch import Tensor

from jointseg.crf.cpu.layout import aligned_zeros, padded_tables, padded_unary
from jointseg.crf.cpu.messages import LOG_2, potts_minimum, potts_soft_minimum, softened, table_minimum
from jointseg.crf.cpu.rows import Row, Shape, shape_of
from jointseg.crf.problem import FORBIDDEN, INFINITE, Problem
from jointseg.kernels import inlined, kernel, spread
from jointseg.kernels.exponentials import exp2, log2
from jointseg.kernels.lanes import load, lowest, minimum, positions, store, total, where

BLOCK = 64  # Edges that go through each stage together. Short loops overlap in the processor, and a long one does not.
MILD = 40.0  # Up to this weight, in temperatures, a Potts message can be summed as plain probabilities.


def fused_propagate(
    problem: Problem, iterations: int, temperature: float, damping: float, tolerance: float | None
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns (N, K) beliefs as energies, and each graph's (B,) residual and (B,) number of iterations."""
    labels, padded = problem.unary.shape[1], padded_unary(problem)
    unary, edges, weights = padded.numpy(), problem.edges.numpy(), problem.weights.detach().numpy()
    tables = None if problem.compatibility is None else padded_tables(problem).numpy()
    constants = (edges, weights, _crossings(weights[:, 0], temperature), tables, labels)
    settings = (np.float32(temperature), np.float32(damping), shape_of(unary))
    graph_of_edge = problem.graph_of_node.numpy()[edges[0]]
    by_graph = graph_of_edge.argsort(kind="stable")
    edge_offsets = graph_of_edge[by_graph].searchsorted(np.arange(problem.graph_count + 1))
    offsets = problem.offsets.numpy()
    messages = aligned_zeros(padded, len(weights), 2)
    beliefs, previous = aligned_zeros(padded, 2, len(unary))
    beliefs[:] = unary
    residual, counts = np.full(problem.graph_count, np.inf, np.float32), np.zeros(problem.graph_count, np.int64)

    def solve(start: int, stop: int) -> None:
        # One graph at a time, so that its messages stay in cache from one iteration to the next.
        for graph in range(start, stop):
            nodes = slice(offsets[graph], offsets[graph + 1])
            own_edges = by_graph[edge_offsets[graph] : edge_offsets[graph + 1]]
            for iteration in range(1, iterations + 1):
                previous[nodes], beliefs[nodes] = beliefs[nodes], unary[nodes]
                measured = tolerance is not None or iteration == iterations
                change = _sweep(previous, beliefs, messages, own_edges, measured, *constants, *settings)
                residual[graph], counts[graph] = change, iteration
                if tolerance is not None and change <= tolerance:
                    break

    spread(solve, problem.graph_count)
    return torch.from_numpy(beliefs[:, :labels]), torch.from_numpy(residual), torch.from_numpy(counts)


def _crossings(weights: np.ndarray, temperature: float) -> np.ndarray:
    """(E,) the factor exp(-w / T) for a change of label across a mild attractive edge, and 0 for other edges."""
    mild = (weights >= 0) & (weights < MILD * temperature)
    return np.exp(weights / np.float32(-temperature or 1), out=np.zeros_like(weights), where=mild)


@kernel
def _sweep(
    previous: np.ndarray,
    beliefs: np.ndarray,
    messages: np.ndarray,
    chosen: np.ndarray,
    measured: bool,
    edges: np.ndarray,
    weights: np.ndarray,
    crossings: np.ndarray,
    tables: np.ndarray | None,
    labels: int,
    temperature: float,
    damping: float,
    shape: Shape,
) -> float:
    """Renew the messages of the `chosen` edges and add them to `beliefs`. Returns the largest change, if `measured`."""
    change = 0.0
    pending = np.empty((2 * BLOCK, beliefs.shape[1]), np.float32)  # [2b + s] travels to end s of the block's edge b
    scratch = np.empty((labels + 1, beliefs.shape[1]), np.float32)
    for start in range(0, len(chosen), BLOCK):
        count = min(BLOCK, len(chosen) - start)
        for index in range(count):
            edge = chosen[start + index]
            for end in range(2):
                echo = minimum(load(messages, 2 * edge + end, shape), FORBIDDEN)
                cavity = load(previous, edges[end, edge], shape) - echo
                store(pending, 2 * index + 1 - end, cavity - lowest(cavity))

        if tables is None:
            _potts_block(pending, count, chosen, start, weights, crossings, labels, temperature, shape)
        else:
            for slot in range(2 * count):
                edge = chosen[start + slot // 2]
                message = table_minimum(load(pending, slot, shape), tables, weights, edge, slot % 2, scratch, shape)
                if temperature > 0:
                    message = softened(message, scratch, temperature, shape)
                store(pending, slot, _normalised(message, labels))

        for index in range(count):
            edge = chosen[start + index]
            for end in range(2):
                old, new = load(messages, 2 * edge + end, shape), load(pending, 2 * index + end, shape)
                new = where(positions(new) < labels, new + damping * (old - new), 0.0)
                store(messages, 2 * edge + end, new)
                store(beliefs, edges[end, edge], load(beliefs, edges[end, edge], shape) + new)
                if measured:
                    step = minimum(new, FORBIDDEN) - minimum(old, FORBIDDEN)
                    change = max(change, -lowest(minimum(step, 0.0 - step)))
    return change


@inlined
def _potts_block(
    pending: np.ndarray,
    count: int,
    chosen: np.ndarray,
    start: int,
    weights: np.ndarray,
    crossings: np.ndarray,
    labels: int,
    temperature: float,
    shape: Shape,
) -> None:
    """Turn a block's cavities into messages."""
    if temperature == 0:
        for slot in range(2 * count):
            weight = weights[chosen[start + slot // 2], 0]
            message = potts_minimum(load(pending, slot, shape), weight)
            store(pending, slot, message if weight >= 0 else _normalised(message, labels))
        return
    bit = temperature * np.float32(LOG_2)  # the energy that halves a probability
    rate = np.float32(-1) / bit
    for slot in range(2 * count):
        if crossings[chosen[start + slot // 2]] > 0:
            store(pending, slot, exp2(load(pending, slot, shape) * rate))
    for slot in range(2 * count):
        crossing = crossings[chosen[start + slot // 2]]
        if crossing > 0:
            shares = load(pending, slot, shape)
            anywhere, staying = crossing * total(shares), np.float32(1) - crossing
            store(pending, slot, (shares * staying + anywhere) * (np.float32(1) / (staying + anywhere)))
    for slot in range(2 * count):
        edge = chosen[start + slot // 2]
        if crossings[edge] > 0:
            store(pending, slot, log2(load(pending, slot, shape)) * -bit)
        else:
            message = potts_soft_minimum(load(pending, slot, shape), weights[edge, 0], temperature)
            store(pending, slot, _normalised(message, labels))


@inlined
def _normalised(message: Row, labels: int) -> Row:
    return minimum(message - lowest(where(positions(message) < labels, message, np.inf)), INFINITE)
