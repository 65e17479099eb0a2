"""Rows of several frames in one tensor, so that a batch takes no more operations than one frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import torch
from torch import Tensor


@dataclass(frozen=True)
class Owners:
    """The frame that each of N rows belongs to. A frame's rows lie together, and the frames are in order."""

    frame: Tensor  # (N,) int64
    count: int  # of frames, B

    @classmethod
    def of(cls, sizes: Sequence[int], device: torch.device) -> "Owners":
        """For frames with so many rows each."""
        if len(sizes) == 1:
            return cls(torch.zeros(sizes[0], dtype=torch.int64, device=device), 1)
        repeats = torch.tensor(sizes).to(device, non_blocking=True)
        return cls(torch.repeat_interleave(repeats, output_size=sum(sizes)), len(sizes))

    def __len__(self) -> int:
        return len(self.frame)

    @cached_property
    def bounds(self) -> Tensor:
        """(B + 1,) each frame's first row, and then N."""
        return torch.searchsorted(self.frame, torch.arange(self.count + 1, device=self.frame.device))

    @cached_property
    def sizes(self) -> list[int]:
        if self.count == 1:  # no need to wait for the device
            return [len(self.frame)]
        return [stop - start for start, stop in pairwise(self.bounds.tolist())]

    def select(self, rows: Tensor) -> "Owners":
        """Those of (M,) rows, which go through the frames in order."""
        return Owners(torch.zeros_like(rows) if self.count == 1 else self.frame[rows], self.count)

    def spread(self, values: Tensor) -> Tensor:
        """(B, ...) one value for each frame -> what broadcasts to (N, ...)."""
        return values if self.count == 1 else values.index_select(0, self.frame)

    def place(self, cells: Tensor, cells_per_frame: int) -> Tensor:
        """(N,) cells of each frame's own grid -> cells of all B grids, laid end to end."""
        return cells if self.count == 1 else cells.add(self.frame, alpha=cells_per_frame)


def joined(tensors: Sequence[Tensor], device: torch.device | None = None) -> Tensor:
    """`torch.cat` on a device, without copying a lone tensor or waiting for uploads."""
    moved = [each.to(device, non_blocking=each.is_cpu) for each in tensors]
    return moved[0] if len(moved) == 1 else torch.cat(moved)
