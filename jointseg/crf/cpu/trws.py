"""The passes of TRW-S (Kolmogorov, 2006), in float64.

Every edge runs from its earlier node to its later one, and holds one message: the one that the last pass sent.
"""

from typing import NamedTuple

import numpy as np

from jointseg.crf.cpu.messages import edge_costs, potts_minimum, table_minimum
from jointseg.crf.cpu.rows import Shape, first_at_most
from jointseg.crf.problem import FORBIDDEN, INFINITE
from jointseg.kernels import inlined, kernel
from jointseg.kernels.lanes import load, lowest, minimum, store, where

STALLED = 0.02  # A bound that gains less than this share of the tolerance in an iteration has stopped rising.


class Chains(NamedTuple):
    unary: np.ndarray  # (N, W)
    weights: np.ndarray  # (E, M)
    tables: np.ndarray  # (2, M, K, W)
    flipped: np.ndarray  # (E,) 1 where the caller's edge starts at its later node
    starts: np.ndarray  # the three arrays of an Incidence
    neighbours: np.ndarray
    edges: np.ndarray
    messages: np.ndarray  # (E, W)


@kernel
def minimise(
    first_graph: int,
    stop_graph: int,
    chains: Chains,
    potts: bool,
    offsets: np.ndarray,
    tolerances: np.ndarray,
    iterations: int,
    shape: Shape,
    labels: np.ndarray,
    trial: np.ndarray,
    figures: np.ndarray,
) -> None:
    """Write the (N,) best `labels`, and each graph's energy, bound and iteration count to the (3, B) `figures`."""
    scratch = np.empty((chains.tables.shape[2] + 1, chains.unary.shape[1]))
    for graph in range(first_graph, stop_graph):
        start, stop = offsets[graph], offsets[graph + 1]
        floor = 0.0
        for node in range(start, stop):
            floor += lowest(load(chains.unary, node, shape))
        energy, bound, count = np.inf, -np.inf, 0
        while count < iterations:
            count += 1
            previous = bound
            for end in range(2):
                bound = _pass(chains, potts, start, stop, end, scratch, shape)
            found = _decode(chains, start, stop, trial, scratch, shape)
            if found < energy:
                energy = found
                for node in range(start, stop):
                    labels[node] = trial[node]
            allowed = tolerances[graph] * abs(bound - floor)
            if bound >= FORBIDDEN or energy - bound <= allowed or bound - previous <= STALLED * allowed:
                break
        figures[0, graph], figures[1, graph], figures[2, graph] = energy, bound, count


@inlined
def _pass(chains: Chains, potts: bool, start: int, stop: int, end: int, scratch: np.ndarray, shape: Shape) -> float:
    """Send from `end` of every edge: 0 is the forward pass and 1 the backward. Returns a lower bound."""
    unary, weights, tables, flipped, starts, _, edges, messages = chains
    bound = 0.0
    for step in range(stop - start):
        node = stop - 1 - step if end else start + step
        first, middle, last = starts[2 * node], starts[2 * node + 1], starts[2 * node + 2]
        belief = load(unary, node, shape)
        for entry in range(first, last):
            belief += load(messages, edges[entry], shape)
        least = lowest(belief)
        bound += least
        share = (belief - least) * (1 / max(middle - first, last - middle, 1))  # for each chain through the node
        for entry in range(starts[2 * node + end], starts[2 * node + end + 1]):
            edge = edges[entry]
            cavity = share - minimum(load(messages, edge, shape), FORBIDDEN)
            least = lowest(cavity)
            bound += least
            if potts:
                message = potts_minimum(cavity - least, weights[edge, 0])
                bound += min(weights[edge, 0], 0.0)
            else:
                message = table_minimum(cavity - least, tables, weights, edge, 1 ^ end ^ flipped[edge], scratch, shape)
                message = where(message < FORBIDDEN, message, INFINITE)  # or sharing would wear infinity down
            store(messages, edge, message)
    return bound


@inlined
def _decode(chains: Chains, start: int, stop: int, labels: np.ndarray, scratch: np.ndarray, shape: Shape) -> float:
    """Label the nodes in order, each given the earlier labels and the later messages. Returns the energy."""
    unary, weights, tables, flipped, starts, neighbours, edges, messages = chains
    energy = 0.0
    for node in range(start, stop):
        known = load(unary, node, shape)
        for entry in range(starts[2 * node + 1], starts[2 * node + 2]):
            edge = edges[entry]
            known += edge_costs(tables, weights, edge, 1 ^ flipped[edge], labels[neighbours[entry]], shape)
        costs = known
        for entry in range(starts[2 * node], starts[2 * node + 1]):
            costs += load(messages, edges[entry], shape)
        costs = where(load(unary, node, shape) < FORBIDDEN, costs, np.inf)
        labels[node] = first_at_most(costs, lowest(costs))
        store(scratch, 0, known)
        energy += scratch[0, labels[node]]
    return energy
