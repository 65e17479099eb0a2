"""Exact nearest neighbours in two or three dimensions."""

import math

import torch
from torch import Tensor

from jointseg.geometry.neighbours_tree import nearest_in_tree

BLOCK = 64  # points, at most
FIRST_BLOCKS = 16
DISTANCES_AT_ONCE = 1 << 26  # bounds the memory in use to about 1 GB


def nearest(points: Tensor, queries: Tensor | None, k: int) -> Tensor:
    """Find each query's k nearest points, nearest first.

    Args:
        points: (N, D) finite float32, where D is 2 or 3.
        queries: (Q, D), or None for the points themselves, each of which is then its own first neighbour.

    Returns:
        (Q, min(k, N)) int64 rows of `points`.
    """
    count, k = len(points if queries is None else queries), min(k, len(points))
    if count == 0 or k == 0:
        return points.new_zeros(count, k, dtype=torch.int64)
    if points.is_cpu:
        found = torch.from_numpy(nearest_in_tree(points.numpy(), None if queries is None else queries.numpy(), k))
    else:
        found = nearest_in_blocks(points, queries, k)
    if queries is None:
        # A duplicate may have come first, or even crowded the point itself out.
        own = (found[:, 0] != torch.arange(count, device=found.device)).nonzero()[:, 0]
        found[own] = torch.where(found[own] == own[:, None], found[own, :1], found[own])
        found[own, 0] = own
    return found


def nearest_in_blocks(points: Tensor, queries: Tensor | None, k: int) -> Tensor:
    """`nearest` on any device, for N >= k >= 1 and Q >= 1.

    Each compact block of queries tries the blocks of points whose boxes are nearest. Where a box that was left out
    is closer than some k-th neighbour, the block tries again with four times as many. Each round synchronises once.
    """
    rows, blocks = _blocks(points)
    query_rows, query_blocks = (rows, blocks) if queries is None else _blocks(queries)
    low, high = blocks.aminmax(dim=1)
    blocks = blocks.masked_fill((rows >= len(points))[:, :, None], torch.inf)  # the padding is no neighbour
    found = rows.new_empty(query_rows.numel(), k)

    tried = max(FIRST_BLOCKS, math.ceil(2 * k / rows.shape[1]))
    while len(query_rows):
        tried = min(tried, len(blocks))
        step = max(1, DISTANCES_AT_ONCE // max(tried * BLOCK * BLOCK, 3 * len(blocks)))
        unsure = []
        for asked_rows, asked in zip(query_rows.split(step), query_blocks.split(step), strict=True):
            least, most = asked.aminmax(dim=1, keepdim=True)
            gaps = torch.maximum(low - most, least - high).clamp(min=0).square().sum(2)  # (step, blocks)
            gaps, chosen = gaps.topk(min(tried + 1, len(blocks)), largest=False)
            candidates = blocks[chosen[:, :tried]].flatten(1, 2)
            distances, places = _squared_distances(asked, candidates).topk(k, largest=False)
            found[asked_rows] = rows[chosen[:, :tried]].flatten(1).gather(1, places.flatten(1)).view_as(places)
            unsure.append((distances[:, :, -1] > gaps[:, -1:]).any(1))
        if tried == len(blocks):
            break
        again = torch.cat(unsure).nonzero()[:, 0]
        query_rows, query_blocks, tried = query_rows[again], query_blocks[again], 4 * tried
    return found[: len(points if queries is None else queries)]


def _blocks(points: Tensor) -> tuple[Tensor, Tensor]:
    """Halve (N, D) points along their longest side until the parts are small.

    Returns (B, S) rows and (B, S, D) coordinates. Rows from N on are padding, and repeat a point.
    """
    halvings = max(0, math.ceil(math.log2(len(points) / BLOCK)))
    rows = torch.arange(math.ceil(len(points) / 2**halvings) * 2**halvings, device=points.device)[None]
    padded = points[rows[0] % len(points)]
    for _ in range(halvings):
        parts = padded[rows]
        low, high = parts.aminmax(dim=1, keepdim=True)
        along = parts.take_along_dim((high - low).argmax(2, keepdim=True), 2)[:, :, 0]
        rows = rows.gather(1, along.argsort(stable=True)).view(2 * len(rows), -1)
    return rows, padded[rows]


def _squared_distances(left: Tensor, right: Tensor) -> Tensor:
    """(B, L, R) from (B, L, D) and (B, R, D). Not by a matrix product, which loses centimetres far from the origin."""
    total = (left[:, :, None, 0] - right[:, None, :, 0]).square_()
    for axis in range(1, left.shape[2]):
        difference = left[:, :, None, axis] - right[:, None, :, axis]
        total.addcmul_(difference, difference)
    return total
