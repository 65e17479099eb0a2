"""Mistakes that leave every file well formed: wrong units, a wrong extrinsic, intensity on another scale."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from jointseg.errors import InputError
from jointseg.frame import Frame
from jointseg.geometry.camera import Camera, Size
from jointseg.geometry.cloud import PointCloud

_SAMPLE = 1500
_SCAN_SPREAD, _MAP_SPREAD = 300, 2000  # metres: bounds on the median distance of the points from their middle
_GROUND_RANGE = (2, 50)  # metres: nearer returns are the vehicle itself
_GROUND_SHARE = 0.1
_GROUND_WIDTH = 2.5  # metres, as a standard deviation: more than a wall's height gives
_INTENSITY_RATIO = 16  # halfway, as a ratio, between scales of 1 and 255


class _Floor(NamedTuple):
    share: float  # of the points nearby that lie on it
    width: float  # in its narrower direction

    @property
    def is_ground(self) -> bool:
        return self.share > _GROUND_SHARE and self.width > _GROUND_WIDTH


def check_units(cloud: PointCloud, camera: Camera) -> None:
    """Refuse points, or an extrinsic's translation, that are not in metres."""
    xyz = _sample(cloud)
    if not len(xyz):
        return
    spread = np.median(np.linalg.norm(xyz - np.median(xyz, axis=0), axis=1))
    ranges = np.linalg.norm(camera.to_camera(xyz).numpy(), axis=1)
    is_map = spread < _MAP_SPREAD and np.mean((ranges > 3) & (ranges < 100)) > 0.01  # wide, but around the camera
    if spread > _SCAN_SPREAD and not is_map:
        raise InputError(
            f"{cloud.source or 'the points'}: half of the points are over {spread:,.0f} m from their middle, so they "
            "seem to be in millimetres; set `point_scale: 0.001` in dataset.yaml (0.01 for centimetres)"
        )
    if np.median(np.linalg.norm(xyz, axis=1)) < 50 and np.median(ranges) > 100 and ranges.min() > 30:
        raise InputError(
            f"{camera.source}: it puts the camera {np.median(ranges):,.0f} m from the scan, so its translation seems "
            "to be in millimetres; give it in metres"
        )


def check_extrinsic(cloud: PointCloud, camera: Camera, image_size: Size, source: object) -> bool:
    """Refuse a placeholder or clearly inverted extrinsic from `source`. True if its direction remains in doubt.

    An inverted extrinsic may put as many points in the image as the right one. But images are upright, so with the
    right one there is a floor towards the image's bottom: a broad plane with almost nothing beyond it.
    """
    xyz = _sample(cloud)
    in_view = camera.project(xyz, image_size).in_image.sum()
    assert camera.camera_from_lidar is not None  # or `project` would have said so
    if camera.camera_from_lidar.allclose(torch.eye(4, dtype=torch.float64), atol=1e-6):
        raise InputError(
            f"{source}: the extrinsic is the identity, which is a placeholder; give the real `camera_from_lidar`, or "
            "set `points_frame: camera` in dataset.yaml if the points are in the camera's frame already"
        )
    inverse = replace(camera, camera_from_lidar=camera.camera_from_lidar.inverse())
    in_inverse_view = inverse.project(xyz, image_size).in_image.sum()
    given, other = (_floor(each.to_camera(xyz).numpy()) for each in (camera, inverse))
    if in_inverse_view > 0 and other.is_ground and other.share > 3 * given.share:
        evidence = "the ground is not towards the bottom of the image, and with the inverse it is"
    elif in_view == 0 and in_inverse_view > 0.2 * len(xyz):
        evidence = "no point lands in the image, and with the inverse many do"
    else:
        return not (in_view > 0 and given.is_ground and given.share > 2 * other.share)
    raise InputError(
        f"{source}: the extrinsic is inverted: {evidence}; swap `camera_from_lidar` and `lidar_from_camera`, or give "
        "the inverse matrix (if it is right and the camera is not upright, set `trust_extrinsic: true` in dataset.yaml)"
    )


def intensity_level(cloud: PointCloud) -> float | None:
    """A bright return's intensity, below that of retroreflectors; None if it is absent, zero or constant."""
    if cloud.intensity is None:
        return None
    values = cloud.intensity[_sample_rows(cloud)].numpy(force=True)
    values = values[np.isfinite(values) & (values > 0)]
    filler = len(values) > 100 and values.min() == values.max()
    return float(np.quantile(values, 0.9)) if len(values) and not filler else None


class ScanIntensity(NamedTuple):
    source: str  # the file or frame to name in a message
    level: float | None


def scan_intensity(frame: Frame) -> ScanIntensity | None:
    """None where the frame has no valid point."""
    if frame.cloud is None or not frame.cloud.valid.any():
        return None
    return ScanIntensity(str(frame.cloud.source or frame.name), intensity_level(frame.cloud))


def check_intensity(level: float | None, reference: float | None, source: object) -> None:
    """Refuse an `intensity_level` that is clearly on another scale than the `reference` from training."""
    if level and reference and not 1 / _INTENSITY_RATIO < level / reference < _INTENSITY_RATIO:
        raise InputError(
            f"{source}: its intensity reaches {level:.3g}, against {reference:.3g} in training, so it is on another "
            f"scale; set `intensity_scale` in dataset.yaml to the factor between them (about {reference / level:.2g})"
        )


def require_intensity(level: float | None, reference: float | None, source: object) -> None:
    """`check_intensity` for a model that relies on intensity if there is a `reference`, so that a scan must have it."""
    if reference and not level:
        raise InputError(
            f"{source}: the scan has no intensity, but the training scans do; export it with its intensity, "
            "or train with --model.features.intensity false"
        )
    check_intensity(level, reference, source)


def _sample_rows(cloud: PointCloud) -> torch.Tensor:
    """(S,) some valid rows; drawn at random, since a stride could pick one beam alone."""
    rows = np.random.default_rng(0).choice(len(cloud), min(len(cloud), _SAMPLE), replace=False)
    chosen = torch.from_numpy(rows).to(cloud.xyz.device)
    return chosen[PointCloud(cloud.xyz[chosen]).valid]


def _sample(cloud: PointCloud) -> np.ndarray:
    """(S, 3) float64."""
    return cloud.xyz[_sample_rows(cloud)].numpy(force=True).astype(np.float64)


def _floor(points: np.ndarray) -> _Floor:
    """The fullest plane under a camera pitched by up to 42 degrees and rolled by 21, among (S, 3) in its frame."""
    nearest, farthest = _GROUND_RANGE
    ranges = np.linalg.norm(points, axis=1)
    points = points[(ranges > nearest) & (ranges < farthest)]
    if len(points) < 100:
        return _Floor(0, 0)
    rough, _ = _fullest_plane(points, np.mgrid[-42:43:3, -21:22:3].reshape(2, -1), slab=0.6)
    _, on_plane = _fullest_plane(points, rough[:, None] + np.mgrid[-6:7, -6:7].reshape(2, -1) / 2, slab=0.2)
    width = np.sqrt(abs(np.linalg.eigvalsh(np.cov(points[on_plane].T))[1])) if on_plane.sum() > 3 else 0
    return _Floor(float(on_plane.mean()), float(width))


def _fullest_plane(points: np.ndarray, tilts: np.ndarray, slab: float) -> tuple[np.ndarray, np.ndarray]:
    """Which of (2, N) pitches and rolls has the fullest layer with little beyond it, and (S,) who is in that layer.

    A layer is two slabs thick, so that a plane on their border is not halved.
    """
    pitch, roll = np.radians(tilts)
    downs = np.stack([np.sin(roll) * np.cos(pitch), np.cos(roll) * np.cos(pitch), np.sin(pitch)], axis=1)
    depths = np.einsum("nd,ds->ns", (downs / slab).astype(np.float32), points.T.copy())
    slabs = np.ceil(depths).clip(min=0).astype(np.int64)  # (N, S); 0 is above the camera
    size = slabs.max() + 3
    counts = np.bincount((slabs + size * np.arange(len(downs))[:, None]).ravel(), minlength=size * len(downs))
    counts = counts.reshape(-1, size)
    layers = counts[:, 1:-1] + counts[:, 2:]
    layers[len(points) - counts.cumsum(1)[:, 2:] > layers / 2] = 0
    tilt, layer = np.unravel_index(layers.argmax(), layers.shape)
    return tilts[:, tilt], np.isin(slabs[tilt], (layer + 1, layer + 2)) & layers.any()
