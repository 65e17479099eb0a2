"""Grey-level co-occurrence: statistics of the pairs of neighbouring pixels that lie inside a region."""

from functools import cache

import numpy as np
import torch
from numpy import uint8
from torch import Tensor
from torch.nn.functional import pad

from jointseg.kernels import kernel, spread
from jointseg.superpixels.regions import Regions, Runs

LEVELS = 16
_SHIFT = 4  # from 256 grey levels to 16
_STEPS = ((0, 1), (1, -1), (1, 0), (1, 1))  # down and right; the matrix is symmetric, so these stand for all eight
_CELLS = LEVELS * LEVELS
_OUTSIDE = LEVELS  # the cell (1, 0), which no ordered pair uses, takes the pairs that leave their region


def glcm_features(grey: Tensor, regions: Regions) -> Tensor:
    """From (B, H, W) uint8, (R, 4): contrast, homogeneity, energy and correlation, as scikit-image defines them.

    The four angles are summed into one symmetric matrix. A region with no pair of pixels counts as flat.
    """
    height, width = grey.shape[1:]
    level, index = (grey >> _SHIFT).int(), regions.index
    padded_level, padded_index = pad(level, [1, 1, 0, 1]), pad(index, [1, 1, 0, 1], value=-1)
    first_cell = index.long() * _CELLS
    counts = level.new_zeros(regions.count * _CELLS)
    for down, right in _STEPS:
        window = np.s_[:, down : down + height, 1 + right : 1 + right + width]
        other = padded_level[window]
        cell = first_cell + torch.minimum(level, other) * LEVELS + torch.maximum(level, other)
        counts.index_add_(0, cell.flatten(), (padded_index[window] == index).int().flatten())
    matrix = counts.view(-1, _CELLS).double()
    weights = torch.from_numpy(_cell_weights()).to(grey.device)
    return _statistics(torch.cat([matrix @ weights[:, :-1], matrix.square() @ weights[:, -1:]], 1))


def glcm_features_fused(grey: Tensor, runs: Runs) -> Tensor:
    """`glcm_features` for one (H, W) image on the CPU."""
    cells = np.empty((len(_STEPS), *grey.shape), uint8)
    spread(_pair_rows, len(grey), grey.numpy(), runs.index, cells)
    sums = np.zeros((runs.count, _cell_weights().shape[1]))
    spread(_pool_pairs, runs.count, runs.spans, runs.offsets, cells, _cell_weights(), sums)
    return _statistics(torch.from_numpy(sums))


@cache
def _cell_weights() -> np.ndarray:
    """(256, 6) what the count of each pair (low, high) adds to the sums. The last column weighs its square."""
    low, high = np.divmod(np.arange(_CELLS), LEVELS)
    gap = (high - low) ** 2
    mirrored = np.where(gap > 0, 0.5, 1)  # off the diagonal, a count is halved between two cells
    return np.stack([np.ones(_CELLS), gap, 1 / (1 + gap), (low + high) / 2, (low**2 + high**2) / 2, mirrored], 1)


def _statistics(sums: Tensor) -> Tensor:
    """(R, 6) float64 weighted sums of counts -> (R, 4) float32."""
    pairs = sums[:, :1]
    _, contrast, homogeneity, mean, square, second_moment = (sums / pairs.clamp(min=1)).unbind(1)
    variance = square - mean * mean
    flat = variance < 1e-12
    others = torch.stack([homogeneity, (second_moment / pairs[:, 0]).sqrt(), 1 - contrast / (2 * variance)], 1)
    return torch.cat([contrast[:, None], others.masked_fill(flat[:, None], 1)], 1).float()


@kernel
def _pair_rows(start: int, stop: int, grey: np.ndarray, index: np.ndarray, cells: np.ndarray) -> None:
    height, width = grey.shape
    for row in range(start, stop):
        for step in range(len(_STEPS)):
            down, right = _STEPS[step]
            out = cells[step, row]
            out[:] = _OUTSIDE
            if row + down == height:
                continue
            own_grey, other_grey, own_index, other_index = grey[row], grey[row + down], index[row], index[row + down]
            for x in range(max(-right, 0), min(width - right, width)):
                i, j = np.uint64(x), np.uint64(x + right)
                low, high = min(own_grey[i], other_grey[j]), max(own_grey[i], other_grey[j])
                cell = uint8((low >> _SHIFT) * LEVELS + (high >> _SHIFT))
                out[i] = cell if own_index[i] == other_index[j] else uint8(_OUTSIDE)


@kernel
def _pool_pairs(
    start: int,
    stop: int,
    spans: np.ndarray,
    offsets: np.ndarray,
    cells: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    # One matrix for each step, so that the four counts of a pixel do not wait for each other.
    counts = np.empty((len(_STEPS), _CELLS), np.int32)
    for region in range(start, stop):
        counts[:] = 0
        for span in range(offsets[region], offsets[region + 1]):
            row = spans[span, 0]
            for x in range(spans[span, 1], spans[span, 2]):
                for step in range(len(_STEPS)):
                    counts[step, cells[step, row, x]] += 1
        own = sums[region]
        for low in range(LEVELS):
            for cell in range(low * LEVELS + low, low * LEVELS + LEVELS):
                count = counts[0, cell] + counts[1, cell] + counts[2, cell] + counts[3, cell]
                if count:
                    for k in range(5):
                        own[k] += count * weights[cell, k]
                    own[5] += count * count * weights[cell, 5]
