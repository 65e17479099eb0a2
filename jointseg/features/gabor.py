"""Gabor energy at three wavelengths and four angles.

One bank of separable filters, of wavelength 4, runs on three levels of an image pyramid. Energy (the magnitude of the
complex response) is smooth, so it is taken once for each 2 x 2 block of a level, and stands for every pixel under it.
"""

import math

import numpy as np
import torch
from numpy import float32, uint64
from torch import Tensor
from torch.nn.functional import pad

from jointseg.kernels import kernel, spread
from jointseg.kernels.lanes import LANES, fill, load_part, store
from jointseg.superpixels.regions import Regions, Runs

WAVELENGTHS = (4, 8, 16)  # pixels
ANGLES = (0, 45, 90, 135)  # degrees from the u axis towards v, of the direction in which the wave travels
SIGMA = 0.56  # of the round Gaussian envelope, in wavelengths: a bandwidth of one octave
ENERGY_FLOOR = 5e-4  # a little above the energy of 8-bit rounding; keeps the log of a flat region finite

_TAPS = 12  # even, so that a filter is centred on its 2 x 2 block
_MARGIN = _TAPS // 2 - 1
_ENVELOPE, _COS, _SIN, _SLANT_COS, _SLANT_SIN, _BLUR = range(6)


def _make_filters() -> np.ndarray:
    """(6, 12) one-dimensional filters, in the order of the names above. The blur makes the next level."""
    position = np.arange(_TAPS) - (_TAPS - 1) / 2
    envelope = np.exp(-0.5 * (position / (SIGMA * WAVELENGTHS[0])) ** 2)
    envelope /= envelope.sum()
    phase = 2 * math.pi * position / WAVELENGTHS[0]
    waves = [wave(phase * slant) for slant in (1, math.sqrt(0.5)) for wave in (np.cos, np.sin)]
    # Each wave loses its mean, so that brightness alone has no energy.
    filters = [envelope * (wave - envelope @ wave) for wave in waves]
    return np.stack([envelope, *filters, np.pad([1, 3, 3, 1], _MARGIN - 1) / 8]).astype(float32)


_FILTERS = _make_filters()
# Blurring weakens a wave by cos^3(pi / wavelength) at each level, which these undo, along with the 8-bit scale.
_GAINS = tuple(
    np.cumprod([1 / 255, *(math.cos(math.pi / wavelength) ** -3 for wavelength in WAVELENGTHS[1:])]).tolist()
)
# The vertical and the horizontal filter of each response. The two diagonals are sums and differences of the same four.
_PAIRS = np.array(
    [
        (_ENVELOPE, _COS), (_ENVELOPE, _SIN), (_COS, _ENVELOPE), (_SIN, _ENVELOPE),
        (_SLANT_COS, _SLANT_COS), (_SLANT_SIN, _SLANT_SIN), (_SLANT_COS, _SLANT_SIN), (_SLANT_SIN, _SLANT_COS),
        (_BLUR, _BLUR),
    ]
)  # fmt: skip


def gabor_features(grey: Tensor, regions: Regions) -> Tensor:
    """From (B, H, W) uint8, (R, 12): log mean energy for each wavelength and, within it, each angle."""
    height, width = grey.shape[1:]
    filters = torch.from_numpy(_FILTERS).to(grey.device)
    rows, columns = torch.arange(height, device=grey.device), torch.arange(width, device=grey.device)
    level, energies = grey.float(), []
    for octave, gain in enumerate(_GAINS, start=1):
        energy, level = _filter_level(level, filters)
        energies.append((energy * gain)[:, rows[:, None] >> octave, columns >> octave])
    return (regions.mean(torch.cat(energies, 3).movedim(3, 1)) + ENERGY_FLOOR).log()


def _filter_level(level: Tensor, filters: Tensor) -> tuple[Tensor, Tensor]:
    """(B, H, W) -> the (B, H/2, W/2, 4) energy and the (B, H/2, W/2) next level, with sizes rounded up."""
    padded = pad(level, [_MARGIN, _MARGIN + 1] * 2, mode="replicate")
    # Products of windows, because cuDNN rounds convolutions to TF32, which would drown faint texture.
    vertical = padded.unfold(1, _TAPS, 2) @ filters.T
    both = (vertical.unfold(2, _TAPS, 2) @ filters.T).movedim((3, 4), (0, 1))  # (vertical, horizontal, B, H/2, W/2)
    cos_cos, sin_sin = both[_SLANT_COS, _SLANT_COS], both[_SLANT_SIN, _SLANT_SIN]
    cos_sin, sin_cos = both[_SLANT_COS, _SLANT_SIN], both[_SLANT_SIN, _SLANT_COS]
    energy = [
        torch.hypot(both[_ENVELOPE, _COS], both[_ENVELOPE, _SIN]),
        torch.hypot(cos_cos - sin_sin, sin_cos + cos_sin),
        torch.hypot(both[_COS, _ENVELOPE], both[_SIN, _ENVELOPE]),
        torch.hypot(cos_cos + sin_sin, sin_cos - cos_sin),
    ]
    return torch.stack(energy, 3), both[_BLUR, _BLUR]


def gabor_features_fused(grey: Tensor, runs: Runs) -> Tensor:
    """`gabor_features` for one (H, W) image on the CPU."""
    level, energies = grey.numpy().astype(float32), []
    for _ in WAVELENGTHS:
        coarser = np.empty([(size + 1) // 2 for size in level.shape], float32)
        energies.append(np.empty((*coarser.shape, len(ANGLES)), float32))
        spread(_filter_rows, len(coarser), level, energies[-1], coarser)
        level = coarser
    means = np.empty((runs.count, len(WAVELENGTHS), len(ANGLES)), float32)
    spread(_pool_energy, runs.count, runs.spans, runs.offsets, tuple(energies), means)
    return torch.from_numpy(np.log(means.reshape(runs.count, -1) + float32(ENERGY_FLOOR)))


@kernel
def _filter_rows(start: int, stop: int, level: np.ndarray, energy: np.ndarray, coarser: np.ndarray) -> None:
    height, width = level.shape
    half = coarser.shape[1]
    line = np.empty(2 * half + _TAPS, float32)
    # Even and odd columns lie apart, so that filtering every second column reads consecutive memory.
    vertical = np.empty((len(_FILTERS), 2, half + _TAPS // 2), float32)
    both = np.empty((len(_PAIRS), half), float32)
    for row in range(start, stop):
        for which in range(len(_FILTERS)):
            taps = _FILTERS[which]
            for x in range(width):
                total = float32(0)
                for tap in range(_TAPS):
                    total += taps[tap] * level[uint64(min(max(2 * row + tap - _MARGIN, 0), height - 1)), x]
                line[_MARGIN + x] = total
            line[:_MARGIN] = line[_MARGIN]
            line[_MARGIN + width :] = line[_MARGIN + width - 1]
            for x in range(vertical.shape[2]):
                vertical[which, 0, x], vertical[which, 1, x] = line[2 * x], line[2 * x + 1]
        for pair in range(len(_PAIRS)):
            source, taps = vertical[_PAIRS[pair, 0]], _FILTERS[_PAIRS[pair, 1]]
            for x in range(half):
                total = float32(0)
                for tap in range(_TAPS):
                    total += taps[tap] * source[tap % 2, x + tap // 2]
                both[pair, x] = total
        out = energy[row].reshape(-1)
        for x in range(half):
            cos_cos, sin_sin, cos_sin, sin_cos = both[4, x], both[5, x], both[6, x], both[7, x]
            out[4 * x] = np.sqrt(both[0, x] ** 2 + both[1, x] ** 2)
            out[4 * x + 1] = np.sqrt((cos_cos - sin_sin) ** 2 + (sin_cos + cos_sin) ** 2)
            out[4 * x + 2] = np.sqrt(both[2, x] ** 2 + both[3, x] ** 2)
            out[4 * x + 3] = np.sqrt((cos_cos + sin_sin) ** 2 + (sin_cos - cos_sin) ** 2)
        for x in range(half):
            coarser[row, x] = both[8, x]


@kernel
def _pool_energy(
    start: int, stop: int, spans: np.ndarray, offsets: np.ndarray, energies: tuple[np.ndarray, ...], means: np.ndarray
) -> None:
    """A cell's four angles are four lanes."""
    sums = np.empty((len(WAVELENGTHS), LANES), float32)
    for region in range(start, stop):
        area = 0
        fine = middle = coarse = fill(float32(0))
        for span in range(offsets[region], offsets[region + 1]):
            row = spans[span, 0]
            for x in range(spans[span, 1], spans[span, 2]):
                fine = fine + load_part(energies[0], (row >> 1, x >> 1, 0), len(ANGLES), 0)
                middle = middle + load_part(energies[1], (row >> 2, x >> 2, 0), len(ANGLES), 0)
                coarse = coarse + load_part(energies[2], (row >> 3, x >> 3, 0), len(ANGLES), 0)
                area += 1
        for octave, lanes in enumerate((fine, middle, coarse)):
            store(sums, (octave, 0), lanes)
            for angle in range(len(ANGLES)):
                means[region, octave, angle] = sums[octave, angle] * _GAINS[octave] / area
