"""Grey-level co-occurrence: statistics of the pairs of neighbouring pixels that lie inside a region."""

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
_OUTSIDE = LEVELS  # the cell (1, 0), which no sorted pair uses, takes the pairs that leave their region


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
        cell = first_cell + level * LEVELS + other
        counts.index_add_(0, cell.flatten(), (padded_index[window] == index).int().flatten())
    counts = counts.view(-1, LEVELS, LEVELS)
    return _statistics((counts + counts.mT).double())


def _statistics(matrix: Tensor) -> Tensor:
    """(R, 16, 16) symmetric float64 counts -> (R, 4) float32."""
    share = matrix.flatten(1) / matrix.sum((1, 2)).clamp(min=1)[:, None]
    cell = torch.arange(_CELLS, device=matrix.device)
    level, gap = cell // LEVELS, (cell // LEVELS - cell % LEVELS).square().double()
    contrast, homogeneity, mean, square = (share @ torch.stack([gap, 1 / (1 + gap), level, level**2], 1)).unbind(1)
    others = torch.stack([homogeneity, share.norm(dim=1), 1 - contrast / (2 * (square - mean * mean))], 1)
    one_level = (contrast == 0) & (share.count_nonzero(1) <= 1)
    return torch.cat([contrast[:, None], others.masked_fill(one_level[:, None], 1)], 1).float()


def glcm_features_fused(grey: Tensor, runs: Runs) -> Tensor:
    """`glcm_features` for one (H, W) image on the CPU."""
    cells = np.empty((len(_STEPS), *grey.shape), uint8)
    spread(_pair_rows, len(grey), grey.numpy(), runs.index, cells)
    features = np.empty((runs.count, 4), np.float32)
    spread(_pool_pairs, runs.count, runs.spans, runs.offsets, cells, features)
    return torch.from_numpy(features)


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
    start: int, stop: int, spans: np.ndarray, offsets: np.ndarray, cells: np.ndarray, features: np.ndarray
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

        pairs = contrast = homogeneity = levels = squares = second_moment = 0.0
        for low in range(LEVELS):
            for high in range(low, LEVELS):
                cell = np.uint64(low * LEVELS + high)
                count = float(counts[0, cell] + counts[1, cell] + counts[2, cell] + counts[3, cell])
                if count:
                    gap = (high - low) * (high - low)
                    pairs += count
                    contrast += count * gap
                    homogeneity += count / (1 + gap)
                    levels += count * (low + high) / 2
                    squares += count * (low * low + high * high) / 2
                    second_moment += count * count / (2 if gap else 1)  # a mirrored count is halved between two cells
        out = features[region]
        if squares * pairs == levels * levels:  # one level, or no pair
            out[0], out[1], out[2], out[3] = 0.0, 1.0, 1.0, 1.0
        else:
            out[0], out[1], out[2] = contrast / pairs, homogeneity / pairs, np.sqrt(second_moment) / pairs
            out[3] = 1 - contrast / (2 * (squares - levels * levels / pairs))
