"""Nearest neighbours on the CPU: a k-d tree that eight nearby queries search together, one in each SIMD lane."""

from typing import Any, NamedTuple

import numpy as np

from jointseg.kernels import kernel, spread
from jointseg.kernels.lanes import LANES, any_lane, fill, load, maximum, minimum, store, where

MAX_DEPTH = 32
MAX_COORDINATE = 1e18  # beyond it, squared distances overflow


class Tree(NamedTuple):
    """Node 0 is the root, and a node's first child follows it. Every leaf but the last holds LANES points."""

    rows: np.ndarray  # (N,) the input's rows, leaf after leaf
    xyz: np.ndarray  # (N, 3) in that order
    nodes: np.ndarray  # (M, 3) start and stop in that order, and the second child, or 0 in a leaf
    boxes: np.ndarray  # (M, 6) least x, y, z and greatest x, y, z


def nearest_in_tree(points: np.ndarray, queries: np.ndarray | None, k: int) -> np.ndarray:
    """(Q, k) rows of the (N, D) points nearest each of (Q, D) queries, where N >= k >= 1 and Q >= 1."""
    tree = _build(points)
    packets = tree if queries is None else _build(queries)
    found = np.empty((len(packets.rows), k), np.int64)
    spread(_search, (len(found) + LANES - 1) // LANES, *tree, packets.rows, packets.xyz, found)
    return found


def _build(points: np.ndarray) -> Tree:
    count, dimensions = points.shape
    columns = np.zeros((3, count), np.float32)
    columns[:dimensions] = points.T
    if not np.abs(columns).max() < MAX_COORDINATE:
        raise ValueError("neighbours can be found only among finite coordinates; drop the invalid rows first")

    # Sorting integers that carry their row is several times faster than argsort, and settles ties by row.
    bits = columns[:dimensions].view(np.int32)
    keys = (bits ^ (bits >> 31 & 0x7FFFFFFF)).astype(np.int64) << 32 | np.arange(count)
    keys.sort()
    by_axis = keys.astype(np.uint32, order="C")

    node_count = 2 * ((count + LANES - 1) // LANES) - 1
    nodes, boxes = np.zeros((node_count, 3), np.int64), np.zeros((node_count, 6), np.float32)
    _split(columns, by_axis, np.empty(count, np.uint8), np.empty(count, np.uint32), nodes, boxes)
    return Tree(by_axis[0], np.ascontiguousarray(columns.take(by_axis[0], 1).T), nodes, boxes)


@kernel
def _split(
    columns: np.ndarray,
    by_axis: np.ndarray,
    goes_first: np.ndarray,
    spare: np.ndarray,
    nodes: np.ndarray,
    boxes: np.ndarray,
) -> None:
    """Halve each node along its longest side. Within a node, each of (D, N) `by_axis` stays sorted along its axis."""
    nodes[0, 1] = columns.shape[1]
    for node in range(len(nodes)):
        start, stop = nodes[node, 0], nodes[node, 1]
        longest = 0
        for axis in range(len(by_axis)):
            boxes[node, axis] = columns[axis, by_axis[axis, start]]
            boxes[node, axis + 3] = columns[axis, by_axis[axis, stop - 1]]
            if boxes[node, axis + 3] - boxes[node, axis] > boxes[node, longest + 3] - boxes[node, longest]:
                longest = axis
        first_leaves = (stop - start + LANES - 1) // LANES // 2
        if first_leaves == 0:
            continue
        middle, second = start + first_leaves * LANES, node + 2 * first_leaves
        nodes[node, 2] = second
        nodes[node + 1, 0], nodes[node + 1, 1], nodes[second, 0], nodes[second, 1] = start, middle, middle, stop

        # Unsigned indices spare Numba's check for negative ones, and the partition has no branch to mispredict.
        for i in range(start, stop):
            goes_first[by_axis[longest, np.uint64(i)]] = i < middle
        for axis in range(len(by_axis)):
            if axis != longest:
                kept = start
                for i in range(start, stop):
                    row = by_axis[axis, np.uint64(i)]
                    by_axis[axis, np.uint64(kept)] = spare[np.uint64(i - kept)] = row
                    kept += goes_first[row]
                for i in range(stop - middle):
                    by_axis[axis, np.uint64(middle + i)] = spare[i]


@kernel
def _gap_squared(position: Any, low: np.float32, high: np.float32) -> Any:
    """How far each lane's position lies outside an interval, squared."""
    gap = position - maximum(fill(low), minimum(position, high))
    return gap * gap


@kernel
def _search(
    first_packet: int,
    last_packet: int,
    rows: np.ndarray,
    xyz: np.ndarray,
    nodes: np.ndarray,
    boxes: np.ndarray,
    query_rows: np.ndarray,
    query_xyz: np.ndarray,
    found: np.ndarray,
) -> None:
    k = found.shape[1]
    packet = np.empty((3, LANES), np.float32)
    best, best_rows = np.empty((k, LANES), np.float32), np.empty((k, LANES), np.uint32)  # by squared distance
    waiting, waiting_gaps = np.empty(MAX_DEPTH, np.int64), np.empty((MAX_DEPTH, LANES), np.float32)

    for first in range(first_packet * LANES, last_packet * LANES, LANES):
        width = min(LANES, len(found) - first)
        for lane in range(LANES):
            for axis in range(3):
                packet[axis, lane] = query_xyz[first + min(lane, width - 1), axis]
        x, y, z = load(packet, 0), load(packet, 1), load(packet, 2)
        worst = fill(np.float32(np.inf))
        for rank in range(k):
            store(best, rank, worst)
        waiting[0], depth, filled = 0, 1, 0
        store(waiting_gaps, 0, x - x)

        while depth > 0:
            depth -= 1
            if not any_lane(load(waiting_gaps, depth) < worst):
                continue
            node = waiting[depth]
            if nodes[node, 2]:
                for child in (nodes[node, 2], node + 1):
                    gaps = _gap_squared(x, boxes[child, 0], boxes[child, 3])
                    gaps = gaps + _gap_squared(y, boxes[child, 1], boxes[child, 4])
                    gaps = gaps + _gap_squared(z, boxes[child, 2], boxes[child, 5])
                    store(waiting_gaps, depth, gaps)
                    waiting[depth] = child
                    depth += 1
                if waiting_gaps[depth - 2, LANES // 2] < waiting_gaps[depth - 1, LANES // 2]:  # the nearer one first
                    store(waiting_gaps, depth - 1, load(waiting_gaps, depth - 2))
                    store(waiting_gaps, depth - 2, gaps)
                    waiting[depth - 2], waiting[depth - 1] = waiting[depth - 1], waiting[depth - 2]
                continue

            for i in range(nodes[node, 0], nodes[node, 1]):
                dx, dy, dz = x - xyz[i, 0], y - xyz[i, 1], z - xyz[i, 2]
                distance = dx * dx + dy * dy + dz * dz
                if not any_lane(distance < worst):
                    continue
                # Insertion sort in every lane at once: each rank keeps its entry, takes the one above, or the new one.
                row, rank = fill(rows[i]), min(filled, k - 1)
                filled += 1
                here = load(best, rank)
                here_row = where(distance < here, row, load(best_rows, rank))
                here = minimum(distance, here)
                while rank > 0:
                    above, above_row = load(best, rank - 1), load(best_rows, rank - 1)
                    store(best, rank, maximum(here, above))
                    store(best_rows, rank, where(distance < above, above_row, here_row))
                    here, here_row = minimum(distance, above), where(distance < above, row, above_row)
                    rank -= 1
                store(best, 0, here)
                store(best_rows, 0, here_row)
                worst = load(best, k - 1)

        for lane in range(width):
            query = query_rows[first + lane]
            for rank in range(k):
                found[query, rank] = best_rows[rank, lane]
