"""One moment of a recording."""

from dataclasses import dataclass

from torch import Tensor

from jointseg.geometry.camera import Camera
from jointseg.geometry.cloud import PointCloud


@dataclass(frozen=True)
class Frame:
    """An image, and optionally points, a camera and labels. A frame with a cloud has a camera."""

    name: str
    image: Tensor  # (3, H, W) uint8 RGB
    cloud: PointCloud | None = None
    camera: Camera | None = None
    labels: Tensor | None = None  # (H, W) int32, the dataset's own ids
    point_labels: Tensor | None = None  # (P,) int32, the dataset's own ids

    @property
    def size(self) -> tuple[int, int]:
        """Height and width in pixels."""
        return self.image.shape[1], self.image.shape[2]
