"""Quickshift fused for the CPU, on `LANES` pixels of a row at a time.

The kernels share one `field` of (rows, 4, columns) float32: three scaled colours and the rank's bits, with a margin on
all sides so that no loop tests for the border. Its unit of squared distance makes the density's `exp` nearly free.
"""

import math

import numpy as np
import torch
from numpy import float32, int32, uint32, uint64
from torch import Tensor

from jointseg.kernels import kernel, spread
from jointseg.kernels.lanes import LANES, any_lane, fill, load, reinterpret, store, truncate, where
from jointseg.kernels.vector_type import Lanes
from jointseg.superpixels.plan import JITTER, JITTER_SIZE, Plan

_RANK = 3  # its plane in the field
_FAR = 1e18  # the colour of the margin, which therefore adds no density and is nobody's parent
_OCTAVE = 2**23  # this much distance halves a weight, as it halves a float32 when taken from its bits
_BITS_OF_ONE = 127 * _OCTAVE


def segment(lab: Tensor, plan: Plan) -> Tensor:
    """(3, H, W) contiguous Lab -> (H, W) int32 regions."""
    height, width = lab.shape[1:]
    unit = -plan.falloff * _OCTAVE
    margin = _whole_lanes(max(plan.radius, plan.search_radius))
    # torch aligns its memory to cache lines, which NumPy does not.
    field = torch.empty(height + 2 * margin, 4, _whole_lanes(width) + 2 * margin, dtype=torch.float32).numpy()
    spread(_fill_rows, len(field), lab.numpy(), float32(math.sqrt(plan.colour_weight * unit)), margin, field)
    spread(_rank_rows, height, field, margin, plan.radius, unit, float32(plan.rank_scale), JITTER)

    down, right, length = plan.offsets.T.astype(np.int64)
    candidates = down * field[0].size + right, (down * width + right).astype(int32), (length * unit).astype(float32)
    parents = np.empty((height, width), uint32)
    spread(_link_rows, height, field, margin, *candidates, plan.reach(unit), parents, shares_per_thread=4)
    return torch.from_numpy(_number_regions(parents.ravel()).reshape(height, width))


def _number_regions(parents: np.ndarray) -> np.ndarray:
    """(N,) parents, which are overwritten -> (N,) int32 regions, numbered in the order of their roots."""
    roots = np.concatenate(spread(_shorten_paths, len(parents), parents))
    regions = np.empty(len(parents), int32)
    regions[roots] = np.arange(len(roots))
    spread(_copy_from_roots, len(parents), parents, regions)
    return regions


def _whole_lanes(size: int) -> int:
    return math.ceil(size / LANES) * LANES


@kernel
def _fill_rows(start: int, stop: int, lab: np.ndarray, scale: float, margin: int, field: np.ndarray) -> None:
    height, width = lab.shape[1:]
    for y in range(start, stop):
        for channel in range(3):
            for x in range(field.shape[2]):
                field[y, channel, x] = _FAR
            if margin <= y < margin + height:
                for x in range(width):
                    field[y, channel, uint64(margin + x)] = lab[channel, y - margin, x] * scale


@kernel
def _colour(field: np.ndarray, y: int, x: int) -> tuple[Lanes, Lanes, Lanes]:
    return load(field, (y, 0, x)), load(field, (y, 1, x)), load(field, (y, 2, x))


@kernel
def _rank_rows(
    start: int, stop: int, field: np.ndarray, margin: int, radius: int, unit: float, scale: float, jitter: np.ndarray
) -> None:
    """Weigh each pair of pixels once, from its earlier pixel, and credit both.

    Rows above `start` are visited for their pairs that reach down into the share, so every sum has the same terms in
    the same order however the rows are shared out.
    """
    end = field.shape[2] - margin
    own = radius + 1
    density = np.zeros((own + 1, field.shape[2]), float32)  # a ring of the rows in reach, then this row's own sums
    for row in range(max(start - radius, 0), stop):
        y = row + margin
        for down in range(max(start - row, 0), radius + 1):
            slot = (row + down) % own
            for right in range(-radius if down else 1, radius + 1):
                spatial = fill(float32(_BITS_OF_ONE - unit * (down * down + right * right)))
                for x in range(margin, end, LANES):
                    one, other = _colour(field, y, x), _colour(field, y + down, x + right)
                    lightness, a, b = one[0] - other[0], one[1] - other[1], one[2] - other[2]
                    # As a float32's bits, this has the weight's exponent. A cubic mends its mantissa to about 1e-4.
                    bits = spatial - lightness * lightness - a * a - b * b
                    bits = truncate(where(bits > 32 * _OCTAVE, bits, 32 * _OCTAVE))
                    mantissa = reinterpret((bits & (_OCTAVE - 1)) + _BITS_OF_ONE)
                    mantissa = ((mantissa * 0.0782680 - 0.0084962) * mantissa + 0.4776129) * mantissa + 0.4526154
                    power = reinterpret(bits & -_OCTAVE)
                    store(density, (own, x), mantissa * power + load(density, (own, x)))
                    store(density, (slot, x + right), mantissa * power + load(density, (slot, x + right)))

        slot = row % own
        for x in range(margin, end, LANES):
            if row >= start:
                rank = truncate((load(density, (own, x)) + load(density, (slot, x)) + 1) * scale)
                rank = rank + load(jitter, (row % JITTER_SIZE, (x - margin) % JITTER_SIZE))
                store(field, (y, _RANK, x), reinterpret(rank))
            store(density, (own, x), fill(float32(0)))
            store(density, (slot, x), fill(float32(0)))


@kernel
def _link_rows(
    start: int,
    stop: int,
    field: np.ndarray,
    margin: int,
    jumps: np.ndarray,
    steps: np.ndarray,
    lengths: np.ndarray,
    reach: float,
    parents: np.ndarray,
) -> None:
    """Try offsets nearest first, until none can win. Each is a jump in the field, a step in the image and a length."""
    width = parents.shape[1]
    chosen = np.empty(width + LANES, int32)
    for row in range(start, stop):
        y = row + margin
        for x in range(margin, margin + width, LANES):
            one, rank = _colour(field, y, x), reinterpret(load(field, (y, _RANK, x)))
            nearest, step = fill(float32(reach)), fill(int32(0))
            for ring in range(len(lengths) // 4):  # by symmetry, offsets of one length come in fours
                length = lengths[4 * ring]
                if not any_lane(nearest > length):
                    break
                for k in range(4):
                    other_x = x + jumps[4 * ring + k]
                    other = _colour(field, y, other_x)
                    lightness, a, b = one[0] - other[0], one[1] - other[1], one[2] - other[2]
                    distance = lightness * lightness + length + a * a + b * b
                    better = (reinterpret(load(field, (y, _RANK, other_x))) > rank) & (distance < nearest)
                    nearest, step = where(better, distance, nearest), where(better, fill(steps[4 * ring + k]), step)
            store(chosen, (x - margin,), step)
        for column in range(width):
            parents[row, column] = row * width + column + chosen[column]


@kernel
def _shorten_paths(start: int, stop: int, parents: np.ndarray) -> np.ndarray:
    """Sweep both ways, which leaves nearly every pixel next to its root with no branch to mispredict. List the roots.

    Threads read each other's entries meanwhile. Old or new, each is an ancestor, so the roots reached are the same.
    """
    roots = np.empty(stop - start, uint32)
    count = 0
    for i in range(start, stop):
        parent = parents[uint64(i)]
        roots[uint64(count)] = i
        count += parent == i
        parents[uint64(i)] = parents[parent]
    for i in range(stop - 1, start - 1, -1):
        parents[uint64(i)] = parents[parents[parents[uint64(i)]]]
    return roots[:count]


@kernel
def _copy_from_roots(start: int, stop: int, parents: np.ndarray, regions: np.ndarray) -> None:
    for i in range(uint64(start), uint64(stop)):
        root = parents[parents[i]]
        while parents[root] != root:
            root = parents[root]
        parents[i] = root
        regions[i] = regions[root]
