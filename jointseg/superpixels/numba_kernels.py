"""Quickshift fused for the CPU. Inner loops run along rows of planar float32, so that they vectorise."""

import numpy as np
import torch
from numpy import float32, int32, uint32, uint64
from torch import Tensor

from jointseg.kernels import kernel, spread
from jointseg.superpixels.plan import JITTER, JITTER_SIZE, Plan

# So many of the nearest offsets are tried for whole rows at once. Most pixels then have a parent that no further
# offset can beat, and the rest go on one by one.
_ROW_WISE_OFFSETS = 36


def segment(lab: Tensor, plan: Plan) -> Tensor:
    """(3, H, W) contiguous Lab -> (H, W) int32 regions."""
    planes = lab.numpy()
    parents = find_parents(planes, rank_pixels(planes, plan), plan)
    return torch.from_numpy(number_regions(parents))


def rank_pixels(lab: np.ndarray, plan: Plan) -> np.ndarray:
    """(3, H, W) Lab -> (H, W) int32 density in fixed point, with ties broken."""
    ranks = np.empty(lab.shape[1:], int32)
    weights = float32(plan.falloff * plan.colour_weight), float32(plan.falloff)
    spread(_rank_rows, len(ranks), lab, *weights, plan.radius, float32(plan.rank_scale), JITTER, ranks)
    return ranks


def find_parents(lab: np.ndarray, ranks: np.ndarray, plan: Plan) -> np.ndarray:
    """(3, H, W) Lab and (H, W) ranks -> (H, W) int32 index of each pixel's parent; a root's is its own."""
    parents = np.empty_like(ranks)
    spread(_link_rows, len(ranks), lab, ranks, plan.offsets, float32(plan.colour_weight), float32(plan.reach), parents)
    return parents


def number_regions(parents: np.ndarray) -> np.ndarray:
    """(H, W) parents, which are overwritten -> (H, W) int32 regions, numbered in the raster order of their roots."""
    regions = np.empty_like(parents)
    _number(parents.ravel().view(uint32), regions.ravel())
    return regions


@kernel
def _exp2(power: float32) -> float32:
    """2^power for power <= 0, within 4e-6 of its value: a polynomial, moved by whole powers in the exponent's bits."""
    power = power if power > float32(-60) else float32(-60)
    whole = np.rint(power)
    part = power - whole
    value = float32(0.05590643) + part * float32(0.00958285)
    value = float32(0.24024099) + part * value
    value = float32(0.69312419) + part * value
    value = float32(1) + part * value
    return int32(float32(value).view(int32) + (int32(whole) << 23)).view(float32)


@kernel
def _colour_distance(lab: np.ndarray, row: int, column: int, other_row: int, other_column: int) -> float32:
    # Unsigned indices spare the test for negative ones, which would stop a loop from vectorising.
    y, x, other_y, other_x = uint64(row), uint64(column), uint64(other_row), uint64(other_column)
    lightness = lab[0, y, x] - lab[0, other_y, other_x]
    a = lab[1, y, x] - lab[1, other_y, other_x]
    b = lab[2, y, x] - lab[2, other_y, other_x]
    return lightness * lightness + a * a + b * b


@kernel
def _rank_rows(
    start: int,
    stop: int,
    lab: np.ndarray,
    colour_falloff: float32,
    falloff: float32,
    radius: int,
    rank_scale: float32,
    jitter: np.ndarray,
    ranks: np.ndarray,
) -> None:
    """Weigh each pair of pixels once, from its earlier pixel, and credit both.

    Rows above `start` are visited for their pairs that reach down into the share, so every sum has the same terms in
    the same order however the rows are shared out.
    """
    height, width = ranks.shape
    given = np.empty(width, float32)
    received = np.empty((radius + 1, width), float32)  # a ring of the rows that the window reaches
    received[:] = 0
    for row in range(max(start - radius, 0), stop):
        given[:] = 1
        for other_row in range(max(row, start), min(row + radius + 1, height)):
            down = other_row - row
            credit = received[other_row % (radius + 1)]
            for right in range(-radius if down else 1, radius + 1):
                spatial = falloff * float32(down * down + right * right)
                for x in range(max(-right, 0), min(width - right, width)):
                    weight = _exp2(_colour_distance(lab, row, x, other_row, x + right) * colour_falloff + spatial)
                    given[uint64(x)] += weight
                    credit[uint64(x + right)] += weight
        if row >= start:
            credit = received[row % (radius + 1)]
            for x in range(width):
                ranks[row, x] = int32((given[x] + credit[x]) * rank_scale) + jitter[row % JITTER_SIZE, x % JITTER_SIZE]
                credit[x] = 0


@kernel
def _link_rows(
    start: int,
    stop: int,
    lab: np.ndarray,
    ranks: np.ndarray,
    offsets: np.ndarray,
    colour_weight: float32,
    reach: float32,
    parents: np.ndarray,
) -> None:
    height, width = ranks.shape
    nearest = np.empty(width, float32)
    steps = np.empty(width, int32)
    row_wise = min(_ROW_WISE_OFFSETS, len(offsets))
    for row in range(start, stop):
        nearest[:] = reach
        steps[:] = 0
        for k in range(row_wise):
            other_row, right, length = row + offsets[k, 0], offsets[k, 1], float32(offsets[k, 2])
            if not 0 <= other_row < height:
                continue
            step = int32(offsets[k, 0] * width + right)
            for x in range(max(-right, 0), min(width - right, width)):
                i = uint64(x)
                distance = _colour_distance(lab, row, x, other_row, x + right) * colour_weight + length
                best, best_step = nearest[i], steps[i]
                distance = distance if ranks[uint64(other_row), uint64(x + right)] > ranks[uint64(row), i] else reach
                # Arithmetic, because a choice here would become a masked store, which is slow on AMD.
                steps[i] = best_step + ((step - best_step) & -int32(distance < best))
                nearest[i] = min(distance, best)

        for x in range(width):
            best, best_step, rank = nearest[x], steps[x], ranks[row, x]
            for k in range(row_wise, len(offsets)):
                other_row, other_x, length = row + offsets[k, 0], x + offsets[k, 1], float32(offsets[k, 2])
                if length >= best:
                    break
                if 0 <= other_row < height and 0 <= other_x < width and ranks[other_row, other_x] > rank:
                    distance = _colour_distance(lab, row, x, other_row, other_x) * colour_weight + length
                    if distance < best:
                        best, best_step = distance, offsets[k, 0] * width + offsets[k, 1]
            parents[row, x] = row * width + x + best_step


@kernel
def _number(parents: np.ndarray, regions: np.ndarray) -> None:
    """Sweeps in both directions shorten nearly every path to one link, without a branch to mispredict."""
    size = len(parents)
    count = 0
    for i in range(size):
        regions[i] = count
        count += parents[i] == i
        parents[i] = parents[parents[i]]
    for i in range(size):
        last = uint64(size - 1 - i)
        parents[last] = parents[parents[parents[last]]]
    for i in range(size):
        root = parents[parents[i]]
        while parents[root] != root:
            root = parents[root]
        parents[i] = root
        regions[i] = regions[root]
