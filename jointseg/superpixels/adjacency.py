"""Which regions touch, along how many pixel sides, and how sharply the colour changes there."""

from typing import NamedTuple

import numpy as np
import torch
from numpy import float32, uint64
from torch import Tensor

from jointseg.kernels import kernel, spread
from jointseg.pooling import pool
from jointseg.superpixels.regions import Regions, Runs

_BLACK_TO_WHITE = 100  # in Lab


class Adjacency(NamedTuple):
    edges: Tensor  # (2, E) int64, each pair once with its lower region first, sorted
    length: Tensor  # (E,) pixel sides that the two regions share
    strength: Tensor  # (E,) mean Lab distance across those sides, where black against white is 1


def adjacency(lab: Tensor, regions: Regions) -> Adjacency:
    """Find the 4-connected neighbours among the regions of (B, 3, H, W) Lab images."""
    index = regions.index
    # (B, H, W, 2): the pixel to the right and the one below. At the border that is the pixel itself.
    beside = torch.cat([index[:, :, 1:], index[:, :, -1:]], 2)
    below = torch.cat([index[:, 1:], index[:, -1:]], 1)
    image, row, column, down = torch.stack([beside != index, below != index], -1).nonzero().unbind(1)
    other_row, other_column = row + down, column + 1 - down

    one, other = index[image, row, column].long(), index[image, other_row, other_column].long()
    pairs = torch.minimum(one, other) * regions.count + torch.maximum(one, other)
    pairs, edge, length = pairs.unique(return_inverse=True, return_counts=True)
    step = (lab[image, :, row, column] - lab[image, :, other_row, other_column]).norm(dim=1, keepdim=True)
    strength = pool(step, edge, len(pairs))[:, 0] / _BLACK_TO_WHITE
    return Adjacency(torch.stack([pairs // regions.count, pairs % regions.count]), length.float(), strength)


def adjacency_fused(lab: Tensor, runs: Runs) -> Adjacency:
    """`adjacency` for one (3, H, W) image on the CPU."""
    shares = spread(_find_edges, runs.count, runs.spans, runs.offsets, runs.index.ravel(), lab.numpy())
    pairs, sums = (np.concatenate(parts) for parts in zip(*shares, strict=True))
    order = pairs.argsort(kind="stable")
    length, steps = sums[order].T.astype(float32, order="C")
    edges = np.stack(np.divmod(pairs[order], runs.count))
    return Adjacency(*map(torch.from_numpy, (edges, length, steps / length / _BLACK_TO_WHITE)))


@kernel
def _find_edges(
    start: int, stop: int, spans: np.ndarray, offsets: np.ndarray, index: np.ndarray, lab: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Edges to higher regions: (E,) lower * R + higher, and (E, 2) their length and sum of colour steps."""
    height, width = lab.shape[1:]
    colour = lab.reshape(3, -1)
    count = len(offsets) - 1
    most_edges = most_sides = 0
    for region in range(start, stop):
        sides = 0
        for span in range(offsets[region], offsets[region + 1]):
            sides += 2 * int(np.int64(spans[span, 2]) - np.int64(spans[span, 1])) + 2
        most_edges += min(sides, count)
        most_sides = max(most_sides, sides)
    pairs, sums = np.empty(most_edges, np.int64), np.empty((most_edges, 2), np.float64)
    crossings = np.empty((most_sides, 2), np.uint32)  # the pixel on this side, and the one on the other
    edge_to = np.empty(count, np.int64)
    edge_to[:] = -1

    edges = 0
    for region in range(start, stop):
        found = np.int64(0)
        for span in range(offsets[region], offsets[region + 1]):
            row, first, end = np.int64(spans[span, 0]), np.int64(spans[span, 1]), np.int64(spans[span, 2])
            # At the border, a pixel's neighbour is itself.
            up, down = width * (row > 0), width * (row < height - 1)
            left, right = row * width + first, row * width + end - 1
            found = _note(crossings, found, index, region, left, left - (first > 0))
            found = _note(crossings, found, index, region, right, right + (end < width))
            for pixel in range(left, right + 1):
                found = _note(crossings, found, index, region, pixel, pixel - up)
                found = _note(crossings, found, index, region, pixel, pixel + down)

        first_edge = edges
        for i in range(found):
            inside, outside = crossings[i, 0], crossings[i, 1]
            other = uint64(index[outside])
            if edge_to[other] < first_edge:
                edge_to[other] = edges
                pairs[edges] = region * count + index[outside]
                sums[edges, 0] = sums[edges, 1] = 0
                edges += 1
            step = float32(0)
            for channel in range(3):
                difference = colour[channel, inside] - colour[channel, outside]
                step += difference * difference
            edge = uint64(edge_to[other])
            sums[edge, 0] += 1
            sums[edge, 1] += np.sqrt(step)
    return pairs[:edges], sums[:edges]


@kernel
def _note(crossings: np.ndarray, found: int, index: np.ndarray, region: int, pixel: int, neighbour: int) -> int:
    """Write a side down, and keep it if it leads to a higher region. That costs less than a mispredicted branch."""
    crossings[uint64(found), 0], crossings[uint64(found), 1] = pixel, neighbour
    return found + (index[uint64(neighbour)] > region)
