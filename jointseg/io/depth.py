"""Depth and disparity images, read as the points that a scanner would have given."""

import zlib
from pathlib import Path

import numpy as np
import torch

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


def points_from_depth(depth: np.ndarray, camera: Camera, name: str) -> PointCloud:
    """Points in the camera's frame, one at random from each cell of a scanner's angular grid.

    Args:
        depth: (H, W) metres along the optical axis; zero, negative or not finite where there is none.
        name: the frame's name, which seeds the choice.
    """
    measured = np.flatnonzero((depth > 0) & (depth < np.inf))
    rows, columns = np.divmod(measured, depth.shape[1])
    kept = _thin(columns, rows, camera, seed=zlib.crc32(name.encode()))
    pixels = torch.from_numpy(np.stack([columns[kept], rows[kept]], axis=1)).float()
    return PointCloud(camera.unproject(pixels, torch.from_numpy(depth.ravel()[measured[kept]]).float()))


def points_from_disparity(disparity: np.ndarray, baseline: float, camera: Camera, name: str) -> PointCloud:
    """As `points_from_depth`, for (H, W) disparity in pixels between rectified cameras `baseline` metres apart."""
    with np.errstate(divide="ignore"):
        return points_from_depth(float(camera.intrinsics[0, 0]) * baseline / disparity, camera, name)


def _thin(u: np.ndarray, v: np.ndarray, camera: Camera, seed: int) -> np.ndarray:
    """The positions to keep among (P,) pixels, in order. Distortion is left out, as it only bends the grid."""
    if not len(u):
        return np.zeros(0, dtype=np.int64)
    (fx, _, cx), (_, fy, cy) = camera.intrinsics[:2].tolist()
    x, y = (u.astype(np.float32) - cx) / fx, (v.astype(np.float32) - cy) / fy
    azimuth = np.floor((np.degrees(np.arctan(x)) + 90) / AZIMUTH_STEP).astype(np.int64)
    elevation = np.floor((np.degrees(np.arctan(y / np.sqrt(1 + x * x))) + 90) / ELEVATION_STEP).astype(np.int64)
    cell = (elevation - elevation.min()) * (azimuth.max() + 1) + azimuth
    # A ticket is random in its high bits and holds its position in the low ones, so a cell's maximum names its winner.
    tickets = np.random.default_rng(seed).integers(1 << 30, size=len(cell)) << 32 | np.arange(len(cell))
    winners = np.full(cell.max() + 1, -1)
    np.maximum.at(winners, cell, tickets)
    return np.sort(winners[winners >= 0] & 0xFFFFFFFF)
