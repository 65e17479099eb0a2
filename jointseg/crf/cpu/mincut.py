"""The exact optimum of attractive two-label problems, as a minimum cut."""

import numpy as np

from jointseg.crf.cpu.layout import incidence_of
from jointseg.crf.problem import FORBIDDEN
from jointseg.kernels import kernel


def is_attractive(costs: np.ndarray) -> np.ndarray:
    """(E,) true where agreeing is allowed and no dearer than disagreeing, from (E, 2, 2) costs."""
    agreeing = costs[:, 0, 0] + costs[:, 1, 1]
    return (agreeing < FORBIDDEN) & (agreeing <= costs[:, 0, 1] + costs[:, 1, 0])


def minimum_cut(unary: np.ndarray, edges: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """(N,) optimal labels, from (N, 2) unary, (2, E) edges and their attractive (E, 2, 2) costs."""
    # Rewrite the energy as excess[i] for label 1, plus capacity[s, e] >= 0 if end s has label 0 and the other 1.
    nodes = len(unary)
    capacity = np.stack([costs[:, 0, 1] - costs[:, 0, 0], costs[:, 1, 0] - costs[:, 1, 1]])
    shift = capacity[0].clip(max=0) - capacity[1].clip(max=0)
    capacity += [-shift, shift]
    excess = unary[:, 1] - unary[:, 0] + np.bincount(edges[1], shift, nodes)
    excess += np.bincount(edges[0], costs[:, 1, 1] - costs[:, 0, 0] - shift, nodes)
    # More than all finite costs together is as good as infinite, and does not swallow them in rounding.
    plenty = 1 + sum(np.abs(values[np.abs(values) < FORBIDDEN]).sum() for values in (excess, capacity))
    distance, queue = np.empty((2, nodes), np.int64)
    _push_flow(excess.clip(-plenty, plenty), capacity.clip(0, plenty), *incidence_of(edges, nodes), distance, queue)
    return (distance >= 0).astype(np.int64)


@kernel
def _push_flow(
    excess: np.ndarray,
    capacity: np.ndarray,
    starts: np.ndarray,
    neighbours: np.ndarray,
    edges: np.ndarray,
    distance: np.ndarray,
    queue: np.ndarray,
) -> None:
    """Push-relabel in waves. Leaves each node's distance to a node that lacks flow, or -1 where none is in reach."""
    moved = True
    while moved:
        reached = 0
        for node in range(len(excess)):
            distance[node] = -1
            if excess[node] < 0:
                distance[node], queue[reached] = 0, node
                reached += 1
        visited = 0
        while visited < reached:
            node = queue[visited]
            visited += 1
            for entry in range(starts[2 * node], starts[2 * node + 2]):
                other, end = neighbours[entry], int(entry >= starts[2 * node + 1])
                if distance[other] < 0 and capacity[1 - end, edges[entry]] > 0:
                    distance[other], queue[reached] = distance[node] + 1, other
                    reached += 1
        moved = False
        for position in range(reached - 1, -1, -1):
            node = queue[position]
            for entry in range(starts[2 * node], starts[2 * node + 2]):
                other, end = neighbours[entry], int(entry >= starts[2 * node + 1])
                flow = min(excess[node], capacity[end, edges[entry]])
                if flow > 0 and 0 <= distance[other] < distance[node]:
                    excess[node] -= flow
                    excess[other] += flow
                    capacity[end, edges[entry]] -= flow
                    capacity[1 - end, edges[entry]] += flow
                    moved = True
