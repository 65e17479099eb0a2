"""Belief propagation without gradients, fused, in float32."""

import math

import numpy as np
import torch
from torch import Tensor

from jointseg.crf.cpu.layout import padded_tables, padded_unary
from jointseg.crf.cpu.messages import LOG_2, potts_minimum, potts_soft_minimum, softened, table_minimum
from jointseg.crf.cpu.rows import (
    Row,
    Shape,
    exp2,
    inlined,
    load,
    log2,
    lowest,
    minimum,
    positions,
    shape_of,
    store,
    total,
    where_below,
)
from jointseg.crf.problem import FORBIDDEN, INFINITE, Problem
from jointseg.kernels import kernel

BLOCK = 64  # Edges that go through each stage together. Short loops overlap in the processor, and a long one does not.
MILD = 40.0  # Up to this weight, in temperatures, a Potts message can be summed as plain probabilities.


def fused_propagate(
    problem: Problem, iterations: int, temperature: float, damping: float, tolerance: float | None
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns (N, K) beliefs as energies, and each graph's (B,) residual and (B,) number of iterations."""
    labels = problem.unary.shape[1]
    unary, edges, weights = padded_unary(problem).numpy(), problem.edges.numpy(), problem.weights.detach().numpy()
    tables = None if problem.compatibility is None else padded_tables(problem).numpy()
    graph_of_node = problem.graph_of_node.numpy()
    graph_of_edge = graph_of_node[edges[0]]
    messages = np.zeros((len(weights), 2, unary.shape[1]), np.float32)
    residual = np.full(problem.graph_count, np.inf, np.float32)
    counts, running = np.zeros(problem.graph_count, np.int64), np.ones(problem.graph_count, bool)
    moving = np.arange(len(weights))  # the edges of the graphs that still run
    settings = (labels, np.float32(temperature), np.float32(damping), shape_of(unary))

    beliefs = unary
    for iteration in range(1, iterations + 1):
        measured = tolerance is not None or iteration == iterations
        changes = np.empty(len(moving) if measured else 0, np.float32)
        previous, beliefs = beliefs, unary.copy()
        _sweep(previous, beliefs, messages, moving, edges, weights, tables, changes, *settings)
        counts += running
        if measured:
            residual[running] = 0
            np.maximum.at(residual, graph_of_edge[moving], changes)
        if tolerance is not None:
            stopped = ~running[graph_of_node]
            beliefs[stopped] = previous[stopped]
            running = residual > tolerance
            moving = np.flatnonzero(running[graph_of_edge])
            if not running.any():
                break
    return torch.from_numpy(beliefs[:, :labels]), torch.from_numpy(residual), torch.from_numpy(counts)


@kernel
def _sweep(
    previous: np.ndarray,
    beliefs: np.ndarray,
    messages: np.ndarray,
    moving: np.ndarray,
    edges: np.ndarray,
    weights: np.ndarray,
    tables: np.ndarray | None,
    changes: np.ndarray,
    labels: int,
    temperature: float,
    damping: float,
    shape: Shape,
) -> None:
    """Renew the messages of the `moving` edges and add them to `beliefs`. Fill `changes`, unless it is empty."""
    pending = np.empty((2 * BLOCK, beliefs.shape[1]), np.float32)  # [2b + s] travels to end s of the block's edge b
    scratch = np.empty((labels + 1, beliefs.shape[1]), np.float32)
    for start in range(0, len(moving), BLOCK):
        count = min(BLOCK, len(moving) - start)
        for index in range(count):
            edge = moving[start + index]
            for end in range(2):
                echo = minimum(load(messages, 2 * edge + end, shape), FORBIDDEN)
                cavity = load(previous, edges[end, edge], shape) - echo
                store(pending, 2 * index + 1 - end, cavity - lowest(cavity))

        if tables is None:
            _potts_block(pending, count, moving, start, weights, labels, temperature, shape)
        else:
            for slot in range(2 * count):
                edge = moving[start + slot // 2]
                message = table_minimum(load(pending, slot, shape), tables, weights, edge, slot % 2, scratch, shape)
                if temperature > 0:
                    message = softened(message, scratch, temperature, shape)
                store(pending, slot, _normalised(message, labels))

        for index in range(count):
            edge = moving[start + index]
            change = np.float32(0)
            for end in range(2):
                old, new = load(messages, 2 * edge + end, shape), load(pending, 2 * index + end, shape)
                new = where_below(positions(new), labels, new + damping * (old - new), 0.0)
                store(messages, 2 * edge + end, new)
                store(beliefs, edges[end, edge], load(beliefs, edges[end, edge], shape) + new)
                if len(changes):
                    step = minimum(new, FORBIDDEN) - minimum(old, FORBIDDEN)
                    change = max(change, -lowest(minimum(step, 0.0 - step)))
            if len(changes):
                changes[start + index] = change


@inlined
def _potts_block(
    pending: np.ndarray,
    count: int,
    moving: np.ndarray,
    start: int,
    weights: np.ndarray,
    labels: int,
    temperature: float,
    shape: Shape,
) -> None:
    """Turn a block's cavities into messages."""
    if temperature == 0:
        for slot in range(2 * count):
            weight = weights[moving[start + slot // 2], 0]
            message = potts_minimum(load(pending, slot, shape), weight)
            store(pending, slot, message if weight >= 0 else _normalised(message, labels))
        return
    bit = temperature * np.float32(LOG_2)
    rate = np.float32(-1) / bit
    for index in range(count):
        weight = weights[moving[start + index], 0]
        if 0 <= weight <= MILD * temperature:
            crossing = math.exp(-weight / temperature)
            for slot in range(2 * index, 2 * index + 2):
                shares = exp2(load(pending, slot, shape) * rate)
                anywhere, staying = crossing * total(shares), np.float32(1) - crossing
                store(pending, slot, (shares * staying + anywhere) * (np.float32(1) / (staying + anywhere)))
    for slot in range(2 * count):
        weight = weights[moving[start + slot // 2], 0]
        if 0 <= weight <= MILD * temperature:
            store(pending, slot, log2(load(pending, slot, shape)) * -bit)
        else:
            message = potts_soft_minimum(load(pending, slot, shape), weight, temperature)
            store(pending, slot, _normalised(message, labels))


@inlined
def _normalised(message: Row, labels: int) -> Row:
    return minimum(message - lowest(where_below(positions(message), labels, message, np.inf)), INFINITE)
