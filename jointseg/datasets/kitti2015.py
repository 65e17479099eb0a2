"""KITTI's 2015 semantics, stereo and calibration archives, unpacked together."""

from pathlib import Path

import torch
from torch import Tensor

from jointseg.classes import Class, Classes
from jointseg.datasets.files import FileDataset
from jointseg.datasets.pairing import Files
from jointseg.errors import InputError
from jointseg.geometry.camera import Camera, Size
from jointseg.geometry.cloud import PointCloud
from jointseg.io.calibration.kitti import Entries
from jointseg.io.depth import points_from_image, read_depth_values
from jointseg.io.masks import read_mask
from jointseg.io.text import reading

LAST_ID = 33
CLASSES = Classes(  # the 19 that Cityscapes scores
    (
        Class("road", (7,), (128, 64, 128)),
        Class("sidewalk", (8,), (244, 35, 232)),
        Class("building", (11,), (70, 70, 70)),
        Class("wall", (12,), (102, 102, 156)),
        Class("fence", (13,), (190, 153, 153)),
        Class("pole", (17,), (153, 153, 153)),
        Class("traffic light", (19,), (250, 170, 30)),
        Class("traffic sign", (20,), (220, 220, 0)),
        Class("vegetation", (21,), (107, 142, 35)),
        Class("terrain", (22,), (152, 251, 152)),
        Class("sky", (23,), (70, 130, 180)),
        Class("person", (24,), (220, 20, 60)),
        Class("rider", (25,), (255, 0, 0)),
        Class("car", (26,), (0, 0, 142)),
        Class("truck", (27,), (0, 0, 70)),
        Class("bus", (28,), (0, 60, 100)),
        Class("train", (31,), (0, 80, 100)),
        Class("motorcycle", (32,), (0, 0, 230)),
        Class("bicycle", (33,), (119, 11, 32)),
    ),
    void_id=0,
)


def find_split(root: Path) -> Path | None:
    """The folder to read. The two splits use the same frame names, so a root with both means `training`."""
    return next((split for split in (root, root / "training", root / "testing") if _frames(split / "image_2")), None)


def _frames(folder: Path) -> Files:
    """Only the first image of each pair, `_10`, has labels and disparity."""
    return {path.stem: path for path in folder.glob("[!.]*_10.png")}


class Kitti2015(FileDataset):
    def __init__(self, root: Path, split: Path, labels: bool) -> None:
        images, scans = _frames(split / "image_2"), _frames(split / "disp_noc_0")
        super().__init__(root, images, scans, _frames(split / "semantic") if labels else {}, {})
        self.classes = CLASSES
        self._calibrations = split / "calib_cam_to_cam"
        if self.masks:
            self.require(images, self.masks, "mask in semantic")
        if self.masks and scans:
            self.require(images, scans, "disparity in disp_noc_0")

    def read_scan(self, name: str, size: Size) -> tuple[PointCloud, Camera]:
        camera, baseline = _read_rig(self._calibrations / f"{name.removesuffix('_10')}.txt")
        disparity = read_depth_values(self.scans[name], size)
        return points_from_image(disparity, 1 / 256, camera, name, baseline), camera

    def read_mask(self, name: str, size: Size) -> Tensor:
        ids = read_mask(self.masks[name], size)
        if (largest := int(ids.max())) > LAST_ID:
            raise InputError(
                f"{self.masks[name]}: the value {largest} is not a class; this layout's masks hold Cityscapes label "
                f"ids from 0 to {LAST_ID}, so restore the file, or list other classes in a dataset.yaml"
            )
        return ids


def _read_rig(path: Path) -> tuple[Camera, float]:
    """The left colour camera, in whose frame the points are made, and its distance from the right one in metres."""
    if not path.is_file():
        raise InputError(f"{path}: this frame's calibration is missing; unpack data_scene_flow_calib.zip here too")
    entries = Entries(path)
    with reading(path):
        left, right = (torch.tensor(entries.numbers(key, 12)).view(3, 4) for key in ("P_rect_02", "P_rect_03"))
    camera = Camera(left[:, :3].clone(), camera_from_lidar=torch.eye(4, dtype=torch.float64), source=str(path))
    return camera, float((left[0, 3] - right[0, 3]) / left[0, 0])
