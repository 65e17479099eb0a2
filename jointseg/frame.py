"""One moment of a recording."""

from dataclasses import dataclass

import torch
from torch import Tensor

from jointseg.errors import InputError
from jointseg.geometry.camera import Camera
from jointseg.geometry.cloud import PointCloud


@dataclass(frozen=True)
class Frame:
    """An image, and optionally points, a camera and labels. Points are of use only with a camera."""

    name: str
    image: Tensor  # (3, H, W) uint8 RGB
    cloud: PointCloud | None = None
    camera: Camera | None = None
    labels: Tensor | None = None  # (H, W) int32, the dataset's own ids
    point_labels: Tensor | None = None  # (P,) int32, the dataset's own ids

    def __post_init__(self) -> None:
        image = self.image
        if not isinstance(image, Tensor) or image.dtype != torch.uint8 or image.dim() != 3 or len(image) != 3:
            raise InputError(f"{self.name}: the image must be a (3, H, W) uint8 tensor of RGB from 0 to 255")

    @property
    def size(self) -> tuple[int, int]:
        """Height and width in pixels."""
        return self.image.shape[1], self.image.shape[2]
