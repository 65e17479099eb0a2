"""Exact nearest neighbours in two or three dimensions."""

import math

import torch
from torch import Tensor

from jointseg.geometry.neighbours_tree import nearest_in_tree
from jointseg.owners import Owners

BLOCK = 64  # points, at most
FIRST_BLOCKS = 16
DISTANCES_AT_ONCE = 1 << 26  # bounds the memory in use to about 1 GB


def nearest(points: Tensor, owners: Owners, k: int, queries: tuple[Tensor, Owners] | None = None) -> Tensor:
    """Find each query's k nearest points in its own frame, nearest first.

    Args:
        points: (N, D) finite float32, where D is 2 or 3. Every frame has some.
        queries: (Q, D) and their frames. By default the points themselves, each its own first neighbour.

    Returns:
        (Q, k) int64 rows of `points`. Where a frame has fewer than k, the first fills the remaining columns.
    """
    if not len(points if queries is None else queries[0]):
        return points.new_zeros(0, k, dtype=torch.int64)
    columns = min(k, max(owners.sizes))
    if points.is_cpu and owners.count == 1:
        found = torch.from_numpy(nearest_in_tree(points.numpy(), queries[0].numpy() if queries else None, columns))
    else:
        found = nearest_in_blocks(points, owners, columns, queries)
    if queries is None:
        # A duplicate may have come first, or even crowded the point itself out.
        own = (found[:, 0] != torch.arange(len(found), device=found.device)).nonzero()[:, 0]
        found[own] = torch.where(found[own] == own[:, None], found[own, :1], found[own])
        found[own, 0] = own
    return found if columns == k else torch.cat([found, found[:, :1].expand(-1, k - columns)], 1)


def nearest_in_blocks(points: Tensor, owners: Owners, k: int, queries: tuple[Tensor, Owners] | None = None) -> Tensor:
    """`nearest` on any device, where there is a query and some frame has k points.

    Each compact block of queries tries the blocks of its frame whose boxes are nearest. Where a box that was left out
    is closer than some k-th neighbour, the block tries again with four times as many. Each round synchronises once.
    """
    rows, blocks = _blocks(points, owners)
    query_rows, query_blocks = (rows, blocks) if queries is None else _blocks(*queries)
    count, per_frame = len(points if queries is None else queries[0]), len(rows) // owners.count
    frames = torch.arange(len(query_rows), device=rows.device) // (len(query_rows) // owners.count)
    low, high = blocks.unflatten(0, (owners.count, per_frame)).aminmax(dim=2)
    blocks = blocks.masked_fill((rows == len(points))[:, :, None], torch.inf)  # the padding is no neighbour
    found = rows.new_empty(count + 1, k)

    tried = max(FIRST_BLOCKS, math.ceil(2 * k / rows.shape[1]))
    while len(query_rows):
        tried = min(tried, per_frame)
        step = max(1, DISTANCES_AT_ONCE // max(tried * BLOCK * BLOCK, 3 * per_frame))
        unsure = []
        for asked_rows, asked, frame in zip(
            *(each.split(step) for each in (query_rows, query_blocks, frames)), strict=True
        ):
            least, most = asked.aminmax(dim=1, keepdim=True)
            gaps = torch.maximum(low[frame] - most, least - high[frame]).clamp(min=0).square().sum(2)  # (step, blocks)
            gaps, chosen = gaps.topk(min(tried + 1, per_frame), largest=False)
            chosen = chosen[:, :tried] + frame[:, None] * per_frame
            distances, places = _squared_distances(asked, blocks[chosen].flatten(1, 2)).topk(k, largest=False)
            found[asked_rows] = rows[chosen].flatten(1).gather(1, places.flatten(1)).view_as(places)
            unsure.append(((distances[:, :, -1] > gaps[:, -1:]) & (asked_rows < count)).any(1))
        if tried == per_frame:
            break
        again = torch.cat(unsure).nonzero()[:, 0]
        query_rows, query_blocks, frames, tried = query_rows[again], query_blocks[again], frames[again], 4 * tried
    return torch.where(found == len(points), found[:, :1], found)[:count]


def _blocks(points: Tensor, owners: Owners) -> tuple[Tensor, Tensor]:
    """Halve each frame's share of (N, D) points along its longest side until the parts are small.

    Returns (B * T, S) rows and (B * T, S, D) coordinates, T for each frame. Row N is padding, and repeats a point.
    """
    most = max(owners.sizes)
    halvings = max(0, math.ceil(math.log2(most / BLOCK)))
    slots = torch.arange(math.ceil(most / 2**halvings) * 2**halvings, device=points.device)
    sizes = owners.bounds.diff()[:, None]
    rows = (owners.bounds[:-1, None] + slots % sizes.clamp(min=1)).clamp(max=len(points) - 1)
    padded, order = points[rows.flatten()], torch.arange(rows.numel(), device=points.device).view_as(rows)
    for _ in range(halvings):
        parts = padded[order]
        low, high = parts.aminmax(dim=1, keepdim=True)
        along = parts.take_along_dim((high - low).argmax(2, keepdim=True), 2)[:, :, 0]
        order = order.gather(1, along.argsort(stable=True)).view(2 * len(order), -1)
    return rows.masked_fill(slots >= sizes, len(points)).take(order), padded[order]


def _squared_distances(left: Tensor, right: Tensor) -> Tensor:
    """(B, L, R) from (B, L, D) and (B, R, D). Not by a matrix product, which loses centimetres far from the origin."""
    total = (left[:, :, None, 0] - right[:, None, :, 0]).square_()
    for axis in range(1, left.shape[2]):
        difference = left[:, :, None, axis] - right[:, None, :, axis]
        total.addcmul_(difference, difference)
    return total
