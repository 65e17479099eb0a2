"""Depth and disparity images, read as the points that a scanner would have given."""

import os
import zlib
from functools import lru_cache
from pathlib import Path

import numpy as np

from jointseg.errors import InputError
from jointseg.geometry.camera import Camera
from jointseg.geometry.cloud import PointCloud
from jointseg.io.images import check_same_size, open_upright

DEPTH_SUFFIXES = (".png", ".tif", ".tiff", ".pgm", ".pfm", ".npy")
ELEVATION_STEP, AZIMUTH_STEP = 0.4, 0.2  # degrees between the returns of a 64-beam scanner


def read_depth_values(path: Path, size: tuple[int, int]) -> np.ndarray:
    """(H, W) stored values of a depth or disparity image that belongs to a photograph of `size`."""
    if path.suffix.lower() == ".npy":
        try:
            values = np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
        except (OSError, ValueError, EOFError):
            raise InputError(f"{path}: the file is corrupt or not a plain NumPy array; save it again") from None
        values = values[..., 0] if values.shape[2:] == (1,) else values
    else:
        values = np.asarray(open_upright(path))
    if values.ndim != 2 or values.dtype.kind not in "uif" or values.itemsize == 1:
        raise InputError(
            f"{path}: this is a colour or 8-bit picture, not measurements; export one channel of 16-bit or float values"
        )
    check_same_size(path, values.shape, size)
    return values


def points_from_image(
    values: np.ndarray, scale: float, camera: Camera, name: str, baseline: float | None
) -> PointCloud:
    """Points in the camera's frame, one at random from each cell of a scanner's angular grid.

    Args:
        values: (H, W) zero, negative or not finite where nothing was measured.
        scale: turns `values` into metres along the optical axis, or into pixels of disparity.
        name: the frame's name, which seeds the choice.
        baseline: for disparity, the metres between the two rectified cameras; None for depth.
    """
    (fx, _, cx), (_, fy, cy) = camera.intrinsics[:2].tolist()
    measured = np.flatnonzero((values > 0) & np.isfinite(values))
    cells = _cells(*values.shape, fx, fy, cx, cy)[measured]
    kept = measured[_one_per_cell(cells, seed=zlib.crc32(os.fsencode(name)))]
    rows, columns = np.divmod(kept, values.shape[1])
    scaled = values.ravel()[kept].astype(np.float32) * scale
    depth = scaled if baseline is None else fx * baseline / scaled
    return PointCloud(camera.unproject(np.stack([columns, rows], axis=1), depth))


@lru_cache(maxsize=8)
def _cells(height: int, width: int, fx: float, fy: float, cx: float, cy: float) -> np.ndarray:
    """(H * W,) each pixel's cell. Distortion is left out, as it only bends the grid."""
    x, y = (np.arange(width, dtype=np.float32) - cx) / fx, (np.arange(height, dtype=np.float32)[:, None] - cy) / fy
    azimuth = ((np.degrees(np.arctan(x)) + 90) / AZIMUTH_STEP).astype(np.int32)
    elevation = ((np.degrees(np.arctan(y / np.sqrt(1 + x * x))) + 90) / ELEVATION_STEP).astype(np.int32)
    azimuth -= azimuth.min()
    return ((elevation - elevation.min()) * (azimuth.max() + 1) + azimuth).ravel()


def _one_per_cell(cells: np.ndarray, seed: int) -> np.ndarray:
    """The positions to keep among (P,) cells, in order."""
    # A ticket is random in its high bits and holds its position in the low ones, so a cell's maximum names its winner.
    tickets = np.random.default_rng(seed).integers(1 << 30, size=len(cells)) << 32 | np.arange(len(cells))
    winners = np.full(cells.max(initial=0) + 1, -1)
    np.maximum.at(winners, cells, tickets)
    return np.sort(winners[winners >= 0] & 0xFFFFFFFF)
