"""Two views of a partition into regions: by pixel for PyTorch, and by run for the fused kernels."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from jointseg.kernels import kernel
from jointseg.pooling import pool


@dataclass(frozen=True)
class Regions:
    """The regions of a batch, numbered on from one image to the next."""

    index: Tensor  # (B, H, W) int32
    sizes: list[int]  # the number of regions in each image

    @classmethod
    def from_maps(cls, maps: Tensor) -> "Regions":
        """Join (B, H, W) int32 regions that are numbered from 0 in each image."""
        counts = maps.flatten(1).amax(1) + 1
        first = counts.cumsum(0, dtype=torch.int32) - counts
        return cls(maps + first[:, None, None], counts.tolist())

    @property
    def count(self) -> int:
        return sum(self.sizes)

    def mean(self, values: Tensor) -> Tensor:
        """Average (B, C, H, W) values to (R, C)."""
        return pool(values.movedim(1, -1).flatten(0, 2), self.index.flatten(), self.count)

    def paint(self, values: Tensor) -> Tensor:
        """Give each pixel its region's values: (R, C) -> (B, C, H, W)."""
        return values[self.index].movedim(-1, 1)


@dataclass(frozen=True)
class Runs:
    """The regions of one image as horizontal runs of pixels, grouped by region.

    A kernel finishes one region at a time from these, so its sums stay in registers and threads share nothing.
    """

    index: np.ndarray  # (H, W) int32 region of each pixel
    spans: np.ndarray  # (S, 3) uint32 row, first column and last column + 1
    offsets: np.ndarray  # (R + 1,) the first span of each region, and then S

    @classmethod
    def from_map(cls, regions: Tensor) -> "Runs":
        """Encode (H, W) int32 regions that are numbered from 0 without gaps."""
        index = regions.contiguous().numpy()
        starts = np.empty(index.size + 1, np.uint32)
        starts = starts[: _find_starts(index, starts)]
        spans = np.empty((len(starts) - 1, 3), np.uint32)
        offsets = np.zeros(int(index.max()) + 3, np.int64)
        _group_runs(index.ravel(), index.shape[1], starts, spans, offsets)
        return cls(index, spans, offsets[:-1])

    @property
    def count(self) -> int:
        return len(self.offsets) - 1


@kernel
def _find_starts(index: np.ndarray, starts: np.ndarray) -> int:
    """Write the first pixel of each run and then the number of pixels, and return how many entries that makes."""
    height, width = index.shape
    count = 0
    for row in range(height):
        previous = -1
        for x in range(width):
            starts[np.uint64(count)] = row * width + x
            count += index[row, x] != previous
            previous = index[row, x]
    starts[count] = height * width
    return count + 1


@kernel
def _group_runs(index: np.ndarray, width: int, starts: np.ndarray, spans: np.ndarray, offsets: np.ndarray) -> None:
    """A counting sort. Counts go in two places late, so that filling the spans moves each offset to its own place."""
    for run in range(len(spans)):
        offsets[index[starts[run]] + 2] += 1
    for region in range(1, len(offsets)):
        offsets[region] += offsets[region - 1]
    row = 0
    for run in range(len(spans)):
        row += starts[run] == (row + 1) * width
        slot = offsets[index[starts[run]] + 1]
        offsets[index[starts[run]] + 1] = slot + 1
        spans[slot, 0] = row
        spans[slot, 1] = starts[run] - row * width
        spans[slot, 2] = starts[run + 1] - row * width
