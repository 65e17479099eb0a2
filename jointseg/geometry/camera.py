"""A calibrated camera. Its frame has x right, y down and z forward; pixel centres lie at whole u and v."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from jointseg.errors import InputError
from jointseg.geometry.cloud import PointCloud
from jointseg.geometry.lens import COEFFICIENT_NAMES, distort, fold_radius, undistort

Size = tuple[int, int]  # height, width


class Projection(NamedTuple):
    pixels: Tensor  # (P, 2) float32 u, v; meaningful only where in_image
    depth: Tensor  # (P,) float32 metres along the optical axis
    in_image: Tensor  # (P,) valid, in front, not folded back by the lens, and inside the image; hidden or not


@dataclass(frozen=True, eq=False)
class Camera:
    intrinsics: Tensor  # (3, 3) float64
    lens: str = "pinhole"  # or plumb_bob, rational, equidistant
    distortion: tuple[float, ...] = ()  # in OpenCV's order
    camera_from_lidar: Tensor | None = None  # (4, 4) float64; the identity for points in the camera's frame
    image_size: Size | None = None  # what the calibration was made for, where its file says
    source: str = "the calibration"  # the files that it came from, for messages

    def __post_init__(self) -> None:
        if self.lens not in COEFFICIENT_NAMES or len(self.distortion) > len(COEFFICIENT_NAMES[self.lens]):
            raise InputError(f"{self.source}: no lens {self.lens!r} takes {len(self.distortion)} coefficients")

    def to_camera(self, xyz: Tensor | np.ndarray) -> Tensor:
        """(P, 3) scanner or map coordinates -> (P, 3) float32 in the camera's frame. Invalid rows are moved too."""
        return torch.stack(self._moved(_as_tensor(xyz)), dim=1)

    def project(self, xyz: Tensor | np.ndarray, image_size: Size | None = None) -> Projection:
        """Project (P, 3) scanner or map coordinates into an image, by default of the calibration's size."""
        height, width = self.checked_size(image_size)
        xyz = _as_tensor(xyz)
        x, y, depth = self._moved(xyz)
        x, y = x / depth, y / depth
        in_image = PointCloud(xyz).valid & (depth > 0)
        if (limit := fold_radius(self.lens, self.distortion)) < math.inf:
            in_image &= x * x + y * y < limit**2
        x, y = distort(x, y, self.lens, self.distortion)
        (fx, skew, cx), (_, fy, cy), _ = self.intrinsics.tolist()
        u, v = (fx * x + cx).add(y, alpha=skew), fy * y + cy
        in_image &= (u >= -0.5) & (u < width - 0.5) & (v >= -0.5) & (v < height - 0.5)
        return Projection(torch.stack([u, v], dim=1), depth, in_image)

    def unproject(self, pixels: Tensor | np.ndarray, depth: Tensor | np.ndarray) -> Tensor:
        """(P, 2) u, v and (P,) depth along the optical axis -> (P, 3) in the camera's frame; NaN if no ray fits."""
        (u, v), depth = _as_tensor(pixels).unbind(1), _as_tensor(depth)
        (fx, skew, cx), (_, fy, cy), _ = self.intrinsics.tolist()
        y = (v - cy) / fy
        x, y = undistort((u - cx - skew * y) / fx, y, self.lens, self.distortion)
        return torch.stack([x * depth, y * depth, depth], dim=1).float()

    def resized(self, size: Size) -> "Camera":
        """The camera of this camera's images, stretched to `size`."""
        height, width = self.checked_size(None)
        across, down = size[1] / width, size[0] / height
        return self._warped([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]], size)

    def cropped(self, top: float, left: float, size: Size) -> "Camera":
        """The camera of a window of `size`, cut from this camera's images at row `top` and column `left`."""
        return self._warped([[1, 0, -left], [0, 1, -top], [0, 0, 1]], size)

    def checked_size(self, image_size: Size | None) -> Size:
        """The size of the image, after checking that the calibration was made for it."""
        size = image_size or self.image_size
        if size is None:
            raise InputError(f"{self.source}: it gives no image size; add `image_size: {{width: W, height: H}}`")
        if self.image_size is not None and tuple(size) != tuple(self.image_size):
            raise InputError(
                f"{self.source}: it is for an image size of {self.image_size[1]}x{self.image_size[0]}, but the image "
                f"is {size[1]}x{size[0]}; set `image_fit` in dataset.yaml to resized, cropped or as_is"
            )
        return size

    @property
    def geometry(self) -> tuple[object, ...]:
        """Equal for cameras that project alike."""
        extrinsic = None if self.camera_from_lidar is None else self.camera_from_lidar.tolist()
        return self.intrinsics.tolist(), self.lens, self.distortion, extrinsic, self.image_size

    def _warped(self, new_from_old: list[list[float]], size: Size) -> "Camera":
        intrinsics = self.intrinsics.new_tensor(new_from_old) @ self.intrinsics
        return replace(self, intrinsics=intrinsics, image_size=(size[0], size[1]))

    def _moved(self, xyz: Tensor) -> list[Tensor]:
        """(P, 3) -> the camera frame's x, y and z, each (P,) float32."""
        if self.camera_from_lidar is None:
            raise InputError(
                f"{self.source}: there is no extrinsic (KITTI's `Tr`) to move the points into the camera's frame; add "
                "`camera_from_lidar`, or set `points_frame: camera` in dataset.yaml if they are there already"
            )
        # Not a matrix product, which autocast and TF32 would round to several pixels.
        x, y, z = xyz.T.contiguous()
        rows = self.camera_from_lidar[:3].tolist()
        return [(a * x).add_(y, alpha=b).add_(z, alpha=c).add_(shift).float() for a, b, c, shift in rows]


def _as_tensor(values: Tensor | np.ndarray) -> Tensor:
    """As float32, or float64 where they come as that."""
    tensor = values if isinstance(values, Tensor) else torch.from_numpy(np.array(values))
    return tensor if tensor.dtype == torch.float64 else tensor.float()
