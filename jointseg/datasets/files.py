"""What the layouts on disk share: a frame is a few files with the same stem."""

from abc import abstractmethod
from pathlib import Path

from torch import Tensor

from jointseg.datasets.base import Dataset
from jointseg.datasets.pairing import Files, in_order, without_partner
from jointseg.errors import InputError
from jointseg.frame import Frame
from jointseg.geometry.camera import Camera, Size
from jointseg.geometry.cloud import PointCloud
from jointseg.io import read_point_labels
from jointseg.io.images import read_image


class FileDataset(Dataset):
    """Each part of a frame has a reader of its own, so that `jointseg check` can try them all."""

    root: Path

    def __init__(self, root: Path, images: Files, scans: Files, masks: Files, point_labels: Files) -> None:
        self.root, self.names = root, in_order(images)
        self.images, self.scans, self.masks, self.point_labels = images, scans, masks, point_labels
        self.problems: list[str] = []  # errors found without reading a frame, which `open_dataset` raises
        for files in (scans, masks, point_labels):
            self.problems += without_partner(files, images, "image", "add the image, or rename or remove this file")

    @property
    def labelled(self) -> list[int]:
        return [index for index, name in enumerate(self.names) if name in self.masks or name in self.point_labels]

    def require(self, images: Files, partners: Files, missing: str, fix: str = "add it, or remove the image") -> None:
        """Note a problem for each of `images` that has no file among `partners`."""
        self.problems += without_partner(images, partners, missing, fix)

    def read(self, index: int, labels: bool = True) -> Frame:
        name = self.names[index]
        image = read_image(self.images[name])
        size = image.shape[1], image.shape[2]
        cloud = camera = mask = point_labels = None
        if name in self.scans:
            cloud, camera = self.read_scan(name, size)
            self.check_scan(cloud, camera, size)
        if labels and name in self.masks:
            mask = self.read_mask(name, size)
        if labels and cloud is not None and name in self.point_labels:
            point_labels = self.read_point_labels(name, len(cloud))
        return Frame(name, image, cloud, camera, mask, point_labels)

    @abstractmethod
    def read_scan(self, name: str, size: Size) -> tuple[PointCloud, Camera]:
        """The points of a frame in `scans`, and the camera that puts them into an image of `size`."""

    def read_point_file(self, name: str) -> PointCloud | None:
        """The point file of a frame in `scans` as it is, which needs no calibration; None for a depth image."""
        return None

    def check_scan(self, cloud: PointCloud, camera: Camera, size: Size) -> bool:
        """Refuse points and a camera that can be read but make no sense, which those of a published layout do not.

        True if the direction of the extrinsic remains in doubt.
        """
        return False

    def read_mask(self, name: str, size: Size) -> Tensor:
        """(H, W) int32 ids of a frame in `masks`."""
        raise InputError(f"{self.masks[name]}: this layout has no pixel labels; describe the folder in a dataset.yaml")

    def read_point_labels(self, name: str, rows: int) -> Tensor:
        """(P,) int32 ids of a frame in `point_labels`."""
        return read_point_labels(self.point_labels[name], rows)
