"""A point cloud as its file holds it."""

from dataclasses import dataclass
from pathlib import Path

from torch import Tensor


@dataclass(frozen=True)
class PointCloud:
    """Every row of a scan, in the file's order and coordinates, invalid rows included."""

    xyz: Tensor  # (P, 3) metres; float64 where the file has that precision, else float32
    intensity: Tensor | None = None  # (P,) float32
    pixels: Tensor | None = None  # (P, 2) u, v, for points that come already projected
    source: Path | None = None  # the point file; None for points made from a depth image

    def __len__(self) -> int:
        return len(self.xyz)

    @property
    def valid(self) -> Tensor:
        """(P,) false for the NaN and (0, 0, 0) rows that scanners write where there was no return."""
        size = self.xyz.abs() @ self.xyz.new_ones(3)
        return (size > 0) & size.isfinite()
