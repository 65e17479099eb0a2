"""A cloud made ready for features: valid rows only, levelled and projected."""

from dataclasses import dataclass

import torch
from torch import Tensor

from jointseg.geometry.camera import Camera
from jointseg.geometry.cloud import PointCloud
from jointseg.geometry.ground import level
from jointseg.geometry.occlusion import hidden


@dataclass(frozen=True)
class Scan:
    rows: Tensor  # (N,) each point's row in the cloud
    xyz: Tensor  # (N, 3) metres right, forward and up from the ground under the camera
    intensity: Tensor | None  # (N,)
    in_view: Tensor  # (M,) the points that land in the image, hidden or not
    pixels: Tensor  # (M, 2) their u, v
    seen: Tensor  # (M,) false where something nearer hides the point from the camera


def prepare_scan(
    cloud: PointCloud, camera: Camera, image_size: tuple[int, int], whole: bool, device: torch.device
) -> Scan:
    """With `whole` false, only the points in view are kept."""
    xyz = cloud.xyz.to(device)
    valid = PointCloud(xyz).valid
    if cloud.pixels is None:
        projection = camera.project(xyz, image_size)
        pixels, in_image = projection.pixels.float(), projection.in_image
    else:
        pixels = cloud.pixels.to(device).float()
        in_image = valid & ((pixels >= -0.5) & (pixels < pixels.new_tensor(image_size[::-1]) - 0.5)).all(1)

    rows = (valid if whole else in_image).nonzero()[:, 0]
    points = camera.to_camera(xyz.index_select(0, rows))
    in_view = in_image[rows].nonzero()[:, 0]
    return Scan(
        rows=rows,
        xyz=level(points),
        intensity=None if cloud.intensity is None else cloud.intensity.to(device)[rows].float().nan_to_num(0, 0, 0),
        in_view=in_view,
        pixels=pixels.index_select(0, rows[in_view]),
        seen=~hidden(points.index_select(0, in_view)),
    )
