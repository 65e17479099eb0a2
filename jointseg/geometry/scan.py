"""Clouds made ready for features: valid rows only, levelled and projected."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import torch
from torch import Tensor

from jointseg.geometry.camera import Camera, Size
from jointseg.geometry.cloud import PointCloud
from jointseg.geometry.ground import level
from jointseg.geometry.occlusion import hidden
from jointseg.owners import Owners, joined


@dataclass(frozen=True)
class Scan:
    """The points of a batch of frames."""

    rows: Tensor  # (N,) each point's row in the clouds, laid end to end
    owners: Owners
    xyz: Tensor  # (N, 3) metres right, forward and up from the ground under the camera
    intensity: Tensor  # (N,) zero where there is none
    in_view: Tensor  # (M,) the points that land in the image, hidden or not
    pixels: Tensor  # (M, 2) their u, v
    seen: Tensor  # (M,) false where something nearer hides the point from the camera


def prepare_scan(
    views: Sequence[tuple[PointCloud, Camera]], size: Size, whole: bool, device: torch.device
) -> Scan | None:
    """With `whole` false, only the points in view are kept. None if some camera sees no point."""
    projected = [_project([*same], size, device) for _, same in groupby(views, _how_projected)]
    points, valid, pixels, in_image = (joined(column) for column in zip(*projected, strict=True))
    rows = (valid if whole else in_image).nonzero()[:, 0]
    in_view = in_image[rows].nonzero()[:, 0]
    owners = Owners.of([len(cloud) for cloud, _ in views], device).select(rows)
    viewers = owners.select(in_view)
    if not all(viewers.sizes):
        return None
    points = points.index_select(0, rows)
    intensities = [torch.zeros(len(cloud)) if cloud.intensity is None else cloud.intensity for cloud, _ in views]
    return Scan(
        rows=rows,
        owners=owners,
        xyz=level(points, owners),
        intensity=joined(intensities, device).index_select(0, rows).float().nan_to_num(0, 0, 0),
        in_view=in_view,
        pixels=pixels.index_select(0, rows[in_view]),
        seen=~hidden(points.index_select(0, in_view), viewers),
    )


def _how_projected(view: tuple[PointCloud, Camera]) -> object:
    cloud, camera = view
    return camera.geometry, cloud.xyz.dtype, cloud.pixels is None


def _project(views: list[tuple[PointCloud, Camera]], size: Size, device: torch.device) -> tuple[Tensor, ...]:
    """For clouds that share a camera: (P, 3) in its frame, (P,) validity, (P, 2) u, v and (P,) landing in the image."""
    xyz, camera = joined([cloud.xyz for cloud, _ in views], device), views[0][1]
    valid = PointCloud(xyz).valid
    if given := [cloud.pixels for cloud, _ in views if cloud.pixels is not None]:
        pixels = joined(given, device).float()
        u, v = pixels.unbind(1)
        in_image = valid & (u >= -0.5) & (u < size[1] - 0.5) & (v >= -0.5) & (v < size[0] - 0.5)
    else:
        pixels, _, in_image = camera.project(xyz, size)
    return camera.to_camera(xyz), valid, pixels, in_image
