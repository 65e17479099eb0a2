"""Exact nearest neighbours in two or three dimensions."""

import torch
from torch import Tensor

DISTANCES_AT_ONCE = 1 << 26


def nearest(points: Tensor, queries: Tensor | None, k: int) -> Tensor:
    """Find each query's k nearest points, nearest first.

    Args:
        points: (N, D) finite float32, where D is 2 or 3.
        queries: (Q, D), or None for the points themselves, each of which is then among its own neighbours.

    Returns:
        (Q, min(k, N)) int64 rows of `points`.
    """
    queries = points if queries is None else queries
    k = min(k, len(points))
    if k == 0 or len(queries) == 0:
        return points.new_zeros(len(queries), k, dtype=torch.int64)
    if points.is_cpu:
        from scipy.spatial import cKDTree

        _, found = cKDTree(points.numpy(), balanced_tree=False).query(
            queries.numpy(), k, workers=torch.get_num_threads()
        )
        return torch.from_numpy(found).view(-1, k)
    chunks = queries.split(max(1, DISTANCES_AT_ONCE // len(points)))
    return torch.cat([(chunk[:, None] - points).square().sum(2).topk(k, largest=False).indices for chunk in chunks])
