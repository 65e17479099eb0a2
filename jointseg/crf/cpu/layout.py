"""A problem as the kernels read it: padded rows, and the edges around each node."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from jointseg.crf.cpu.rows import padded_width
from jointseg.crf.problem import INFINITE, Problem
from jointseg.kernels import kernel

MOST_LABELS = 128  # Wider rows outgrow the registers, and PyTorch's own loops do well on them.


class Incidence(NamedTuple):
    """Each edge listed under both of its ends."""

    starts: np.ndarray  # (2N + 1,) entries starts[2i + s]:starts[2i + s + 1] are the edges whose end s is node i
    neighbours: np.ndarray  # (2E,) the other end
    edges: np.ndarray  # (2E,) the edge's index


def suits_kernels(problem: Problem) -> bool:
    return problem.unary.is_cpu and problem.unary.dtype == torch.float32 and problem.unary.shape[1] <= MOST_LABELS


def padded_unary(problem: Problem) -> Tensor:
    """(N, W), where the labels added to fill the last register are forbidden."""
    return _padded(problem.unary, INFINITE)


def padded_tables(problem: Problem) -> Tensor:
    """(2, M, K, W): [s, m, k] is what term m charges the labels at end s of an edge whose other end has label k."""
    compatibility = problem.compatibility
    if compatibility is None:
        compatibility = 1 - torch.eye(problem.unary.shape[1], dtype=problem.unary.dtype, device="cpu")[None]
    return _padded(torch.stack([compatibility.mT, compatibility]), 0.0)


def _padded(rows: Tensor, value: float) -> Tensor:
    labels = rows.shape[-1]
    return pad(rows, (0, padded_width(labels, rows.element_size()) - labels), value=value).contiguous()


def aligned_zeros(like: Tensor, *leading: int) -> np.ndarray:
    """Rows as wide as those of `like`. PyTorch aligns them to cache lines, and NumPy does not."""
    array = like.new_empty(*leading, like.shape[-1]).numpy()
    array.fill(0)
    return array


def incidence_of(edges: np.ndarray, nodes: int) -> Incidence:
    """From (2, E) edges."""
    # Unsigned indices spare Numba the test for negative ones.
    counts = np.zeros(2 * nodes + 2, np.uint32)
    neighbours, indices = np.empty((2, edges.size), np.uint32)
    _counting_sort(edges, counts, neighbours, indices)
    return Incidence(counts[:-1], neighbours, indices)


@kernel
def _counting_sort(edges: np.ndarray, counts: np.ndarray, neighbours: np.ndarray, indices: np.ndarray) -> None:
    for edge in range(edges.shape[1]):
        for end in range(2):
            counts[2 * edges[end, edge] + end + 2] += 1
    for group in range(1, len(counts)):
        counts[group] += counts[group - 1]
    # Each group's cursor sits one place late, so that it ends as the start of the next.
    for edge in range(edges.shape[1]):
        for end in range(2):
            cursor = 2 * edges[end, edge] + end + 1
            neighbours[counts[cursor]] = edges[1 - end, edge]
            indices[counts[cursor]] = edge
            counts[cursor] += 1
