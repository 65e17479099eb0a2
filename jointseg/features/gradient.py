"""The directions and the strength of a region's Sobel gradients."""

import math

import numpy as np
import torch
from numpy import float32, int32
from torch import Tensor
from torch.nn.functional import pad

from jointseg.kernels import kernel, spread
from jointseg.superpixels.regions import Regions, Runs

BINS = 8  # over half a turn, so a gradient and its opposite share one; bin k is centred on k * 22.5 degrees
MAGNITUDE_FLOOR = 1e-3  # keeps the log of a flat region finite
_SOBEL_GAIN = 8 * 255  # dividing by this gives a slope per pixel, where black to white is 1
_BIN_LIMITS = tuple(float32(math.tan((k + 0.5) * math.pi / BINS)) for k in range(BINS // 2))


def gradient_features(grey: Tensor, regions: Regions) -> Tensor:
    """From (B, H, W) uint8, (R, 9): each direction's share of the gradient magnitude, and the log mean magnitude.

    The shares of a flat region are all zero.
    """
    # Differences of slices stay exact, where a convolution on CUDA may round to TF32 and change a bin.
    padded = pad(grey.float(), [1] * 4, mode="replicate")
    across, down = padded[:, :, 2:] - padded[:, :, :-2], padded[:, 2:] - padded[:, :-2]
    du = across[:, :-2] + 2 * across[:, 1:-1] + across[:, 2:]
    dv = down[:, :, :-2] + 2 * down[:, :, 1:-1] + down[:, :, 2:]
    direction = (torch.atan2(dv, du) * (BINS / math.pi)).round().long() % BINS
    votes = du.new_zeros(*du.shape, BINS).scatter_(3, direction[..., None], torch.hypot(du, dv)[..., None])
    votes = regions.mean(votes.movedim(3, 1))
    magnitude = votes.sum(1, keepdim=True)
    return torch.cat([votes / magnitude.clamp(min=1e-12), (magnitude / _SOBEL_GAIN + MAGNITUDE_FLOOR).log()], 1)


def gradient_features_fused(grey: Tensor, runs: Runs) -> Tensor:
    """`gradient_features` for one (H, W) image on the CPU."""
    magnitude, direction = np.empty(grey.shape, float32), np.empty(grey.shape, np.uint8)
    spread(_sobel_rows, len(grey), np.pad(grey.numpy(), 1, mode="edge"), magnitude, direction)
    features = np.empty((runs.count, BINS + 1), float32)
    spread(_pool_votes, runs.count, runs.spans, runs.offsets, magnitude, direction, features)
    return torch.from_numpy(features)


@kernel
def _sobel_rows(start: int, stop: int, padded: np.ndarray, magnitude: np.ndarray, direction: np.ndarray) -> None:
    for row in range(start, stop):
        above, level, below = padded[row], padded[row + 1], padded[row + 2]
        for x in range(magnitude.shape[1]):
            falling, rising = float32(below[x + 2]) - float32(above[x]), float32(above[x + 2]) - float32(below[x])
            du = falling + rising + float32(2) * (float32(level[x + 2]) - float32(level[x]))
            dv = falling - rising + float32(2) * (float32(below[x + 1]) - float32(above[x + 1]))
            steep = int32(0)
            for k in range(BINS // 2):
                steep = int32(steep + (abs(dv) > abs(du) * _BIN_LIMITS[k]))
            magnitude[row, x] = np.sqrt(du * du + dv * dv)
            direction[row, x] = (-steep if du * dv < float32(0) else steep) & (BINS - 1)


@kernel
def _pool_votes(
    start: int,
    stop: int,
    spans: np.ndarray,
    offsets: np.ndarray,
    magnitude: np.ndarray,
    direction: np.ndarray,
    features: np.ndarray,
) -> None:
    votes = np.empty(BINS)
    for region in range(start, stop):
        votes[:] = 0
        area, total = 0, 0.0
        for span in range(offsets[region], offsets[region + 1]):
            row = spans[span, 0]
            for x in range(spans[span, 1], spans[span, 2]):
                votes[direction[row, x]] += magnitude[row, x]
                area += 1
        for k in range(BINS):
            total += votes[k]
        for k in range(BINS):
            features[region, k] = votes[k] / total if total else 0.0
        features[region, BINS] = math.log(total / (area * _SOBEL_GAIN) + MAGNITUDE_FLOOR)
