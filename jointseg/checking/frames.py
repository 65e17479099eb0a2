"""One frame, read part by part, so that a fault in one file does not hide those in the others."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from torch import Tensor

from jointseg.classes import Classes
from jointseg.datasets.files import FileDataset
from jointseg.errors import InputError
from jointseg.frame import Frame
from jointseg.geometry.camera import Camera, Projection, Size
from jointseg.geometry.cloud import PointCloud
from jointseg.geometry.plausibility import intensity_level
from jointseg.io.images import read_image
from jointseg.scoring.drawing import data_uri, draw_labels, draw_point_labels, draw_points

Result = TypeVar("Result")
DARK = 16  # of 255


@dataclass
class FrameFindings:
    """What could be learnt of a frame. A field stays None where its file is absent or faulty."""

    name: str
    errors: list[str] = field(default_factory=list)
    size: Size | None = None
    is_dark: bool = False
    rows: int | None = None
    valid: int | None = None
    in_image: int | None = None
    intensity: float | None = None
    calibration: str | None = None
    doubtful: bool | None = False  # whether the extrinsic may be inverted; None if the scan was refused
    pixel_counts: Tensor | None = None  # (K + 1,) void last
    point_counts: Tensor | None = None  # (K + 1,)
    pictures: dict[str, str] = field(default_factory=dict)  # data URIs by caption

    def attempt(self, read: Callable[..., Result], *arguments: Any) -> Result | None:
        try:
            return read(*arguments)
        except InputError as error:
            self.errors.append(str(error))
            return None


def examine_frame(dataset: FileDataset, name: str, draw: bool) -> FrameFindings:
    found, classes = FrameFindings(name), dataset.classes
    if (frame := _read_parts(dataset, found)) is None:
        return found
    found.size, found.is_dark = frame.size, bool(frame.image.max() < DARK)
    if frame.cloud is not None:
        found.rows, found.valid = len(frame.cloud), int(frame.cloud.valid.sum())
    if frame.cloud is not None and frame.camera:
        found.in_image = int(_project(frame.cloud, frame.camera, frame.size).in_image.sum())
        found.intensity, found.calibration = intensity_level(frame.cloud), frame.camera.source
        found.doubtful = found.attempt(dataset.check_scan, frame.cloud, frame.camera, frame.size)
    if classes and frame.labels is not None:
        found.pixel_counts = _count(frame.labels, classes)
    if classes and frame.cloud is not None and frame.point_labels is not None:
        found.point_counts = _count(frame.point_labels[frame.cloud.valid], classes)
    if draw:
        pictures = _draw(frame, classes, both_ways=found.doubtful is not False)
        found.pictures = {caption: data_uri(picture) for caption, picture in pictures.items()}
    return found


def _read_parts(dataset: FileDataset, found: FrameFindings) -> Frame | None:
    """The parts that can be read, which may be a cloud without its camera; None if the image cannot."""
    name, cloud, camera, mask, point_labels = found.name, None, None, None, None
    if (image := found.attempt(read_image, dataset.images[name])) is not None:
        size = image.shape[1], image.shape[2]
        if name in dataset.scans:
            cloud, camera = found.attempt(dataset.read_scan, name, size) or (None, None)
        if dataset.classes and name in dataset.masks:
            mask = found.attempt(dataset.read_mask, name, size)
    if cloud is None and name in dataset.scans:
        cloud = found.attempt(dataset.read_point_file, name)
    if cloud is not None and dataset.classes and name in dataset.point_labels:
        point_labels = found.attempt(dataset.read_point_labels, name, len(cloud))
    return None if image is None else Frame(name, image, cloud, camera, mask, point_labels)


def _count(ids: Tensor, classes: Classes) -> Tensor:
    return classes.indices(ids).flatten().bincount(minlength=len(classes) + 1)


def _project(cloud: PointCloud, camera: Camera, size: Size) -> Projection:
    """Points that come already projected stay at their own pixels."""
    projection = camera.project(cloud.xyz, size)
    return projection if cloud.pixels is None else projection._replace(pixels=cloud.pixels)


def _draw(frame: Frame, classes: Classes | None, both_ways: bool) -> dict[str, Tensor]:
    pictures = {}
    if frame.cloud is not None and frame.camera and frame.camera.camera_from_lidar is not None:
        pixels, depth, shown = _project(frame.cloud, frame.camera, frame.size)
        pictures["Points, with the extrinsic as given"] = draw_points(frame.image, pixels[shown], depth[shown])
        if both_ways:
            inverse = replace(frame.camera, camera_from_lidar=frame.camera.camera_from_lidar.inverse())
            other = inverse.project(frame.cloud.xyz, frame.size)
            inverted = draw_points(frame.image, other.pixels[other.in_image], other.depth[other.in_image])
            pictures["Points, with the extrinsic inverted"] = inverted
        if classes and frame.point_labels is not None:
            pictures["Point labels"] = draw_point_labels(frame.image, pixels[shown], frame.point_labels[shown], classes)
    if classes and frame.labels is not None:
        pictures["Pixel labels"] = draw_labels(frame.image, frame.labels, classes)
    return pictures or {"Image": frame.image}
