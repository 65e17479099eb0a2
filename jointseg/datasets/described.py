"""A user's own folders, as their dataset.yaml describes them."""

from collections.abc import Collection
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from jointseg.datasets import sensors
from jointseg.datasets.description import FOLDER_KEYS, SCAN_KEYS, Description, read_description, read_legend
from jointseg.datasets.files import FileDataset
from jointseg.datasets.pairing import Files, list_files
from jointseg.errors import InputError
from jointseg.frame import Frame
from jointseg.geometry.camera import Camera, Size
from jointseg.geometry.cloud import PointCloud
from jointseg.geometry.plausibility import check_extrinsic, check_units
from jointseg.io import POINT_SUFFIXES, read_calibration, read_points
from jointseg.io.depth import DEPTH_SUFFIXES
from jointseg.io.images import IMAGE_SUFFIXES
from jointseg.io.labelme import read_labelme
from jointseg.io.legend import Legend
from jointseg.io.masks import read_mask

FILE_TYPES = {
    "images": IMAGE_SUFFIXES,
    "points": POINT_SUFFIXES,
    "depth": DEPTH_SUFFIXES,
    "disparity": DEPTH_SUFFIXES,
    "labels": (*IMAGE_SUFFIXES, ".json"),
    "point_labels": (".label",),
}
CALIBRATION_TYPES = (".yaml", ".yml", ".txt", ".json", ".xml")


class DescribedDataset(FileDataset):
    def __init__(self, path: Path, labels: bool) -> None:
        self.about = about = read_description(path, labels)
        problems = list(about.problems)
        found = {key: _find(about, key, problems) if labels or "labels" not in key else {} for key in FOLDER_KEYS}
        if not found["images"]:
            raise InputError("\n".join(problems))
        scans = found["points"] or found["depth"] or found["disparity"]
        super().__init__(path.parent, found["images"], scans, found["labels"], found["point_labels"])
        self.problems[:0] = problems
        subfolders = [name.rpartition("/")[0] for name in self.names]
        self.groups = subfolders if any(subfolders) else None
        if labels:
            self._pair_labels()
        self._calibrations = self._pair_calibrations()
        self.scans = {name: self.scans[name] for name in self._calibrations}
        self._cameras: dict[tuple[Path, ...], Camera] = {}
        self._settled: set[tuple[float, ...]] = set()
        self.classes = None
        if labels and (about.classes is not None or self.labelled):
            try:
                self.classes = self._legend.classes
            except InputError as error:
                self.problems.append(str(error))

    @cached_property
    def _legend(self) -> Legend:
        return read_legend(self.about)

    def _read_camera(self, name: str, size: Size) -> Camera | None:
        if not (paths := self._calibrations[name]):
            return None
        if paths not in self._cameras:
            self._cameras[paths] = read_calibration(*paths, camera=self.about.camera, rectified=self.about.rectified)
        return sensors.fit_to_image(self.about, self._cameras[paths], self.images[name], size)

    def read_scan(self, name: str, size: Size) -> tuple[PointCloud, Camera]:
        return sensors.read_scan(self.about, name, self.scans[name], self._read_camera(name, size), size)

    def check_scan(self, cloud: PointCloud, camera: Camera, size: Size) -> bool:
        if cloud.source is None:
            return False
        check_units(cloud, camera)
        if self.about.points_frame == "camera" or self.about.trust_extrinsic or cloud.pixels is not None:
            return False
        # The test takes longer than reading the frame, and one scan that shows the direction settles it for the rig.
        extrinsic = () if camera.camera_from_lidar is None else tuple(camera.camera_from_lidar.flatten().tolist())
        if extrinsic not in self._settled and check_extrinsic(cloud, camera, size, camera.source):
            return True
        self._settled.add(extrinsic)
        return False

    def read_point_file(self, name: str) -> PointCloud | None:
        return read_points(self.scans[name], self.about.point_columns) if self.about.points else None

    def source_cloud(self, frame: Frame) -> PointCloud | None:
        if (
            frame.cloud is None
            or frame.cloud.source is None
            or self.about.point_scale == self.about.intensity_scale == 1
        ):
            return frame.cloud
        return self.read_point_file(frame.name)  # dividing the scale out again would not be exact

    def read_mask(self, name: str, size: Size) -> Tensor:
        path = self.masks[name]
        return (read_labelme if path.suffix.lower() == ".json" else read_mask)(path, size, self._legend)

    def read_point_labels(self, name: str, rows: int) -> Tensor:
        ids = super().read_point_labels(name, rows)
        unknown = ids[~torch.isin(ids, torch.tensor(list(self._legend.by_value)))]
        if len(unknown):
            raise InputError(
                f"{self.point_labels[name]}: {len(unknown):,} points have the value "
                f"{' or '.join(map(str, unknown.unique()[:6].tolist()))}, which is not a class; "
                "add it to `classes` or `ignore` in dataset.yaml"
            )
        return ids

    def _pair_calibrations(self) -> dict[str, tuple[Path, ...]]:
        """The calibration files of each frame that has a scan. A folder holds one per frame, or one per subfolder."""
        paired: dict[str, tuple[Path, ...]] = dict.fromkeys(self.scans, ())
        for path in self.about.calibration:
            files = dict.fromkeys(self.scans, path)
            if path.is_dir():
                listed = _by_stem(path, list_files(path, CALIBRATION_TYPES), "", self.problems)
                options = {name: listed.get(name) or listed.get(name.rpartition("/")[0]) for name in self.scans}
                files = {name: file for name, file in options.items() if file}
                fix = "add it, or, if the same files serve every frame, list them under `calibration` in dataset.yaml"
                self.require(self.scans, files, f"calibration in {path}", fix)
            paired = {name: (*paths, files[name]) for name, paths in paired.items() if name in files}
        return paired

    def _pair_labels(self) -> None:
        """Training needs every file of a frame, where prediction can do without a scan."""
        about, labelled = self.about, self.masks | self.point_labels
        images = self.images
        if about.partly_labelled:
            images = {name: path for name, path in images.items() if name in labelled}
        else:
            fix = "add it, or set `partly_labelled: true` in dataset.yaml to train on the frames that have labels"
            for files, folder in ((self.masks, about.labels), (self.point_labels, about.point_labels)):
                if files:
                    self.require(images, files, f"labels in {folder}", fix)
        if labelled and (folder := about.points or about.depth or about.disparity):
            self.require(images, self.scans, f"scan in {folder}")


def _find(about: Description, key: str, problems: list[str]) -> Files:
    """The files in the folder that `key` names. One folder may serve several keys, or lie inside another."""
    folders = {other: folder for other in FOLDER_KEYS if (folder := getattr(about, other))}
    if key not in folders:
        return {}
    folder, ending = folders.pop(key), about.suffixes.get(key, "")
    sharing = [other for other in folders if folders[other] == folder]
    types: Collection[str] = FILE_TYPES[key]
    if "images" in sharing and not ending:  # as labelme saves its files
        types = [suffix for suffix in types if suffix not in IMAGE_SUFFIXES]
    foreign = tuple(about.suffixes[other] for other in sharing if other in about.suffixes and not ending)
    skipped = {*folders.values(), *about.calibration}
    paths = [path for path in list_files(folder, types, skipped) if path not in skipped and path.name != "folds.csv"]
    files = _by_stem(folder, [path for path in paths if not path.stem.endswith(foreign)], ending, problems)
    all_scans_missing = key in SCAN_KEYS and not any(folder.glob("[!.]*"))  # which only training minds
    if not files and not all_scans_missing:
        named = f" with a stem that ends in {ending}" if ending else ""
        problems.append(f"{folder}: it holds no {', '.join(types)} file{named}; correct `{key}` in {about.path.name}")
    return files


def _by_stem(folder: Path, paths: list[Path], ending: str, problems: list[str]) -> Files:
    """Those of `paths` whose stem has the `ending`, each named by its place under `folder` without that."""
    files: Files = {}
    for path in paths:
        stem = path.relative_to(folder).with_suffix("").as_posix().removesuffix(".pcd")  # nuScenes has NAME.pcd.bin
        if stem.endswith(ending) and (first := files.setdefault(stem.removesuffix(ending), path)) != path:
            problems.append(f"{path}: it has the same stem as {first.name}, so they cannot be told apart; remove one")
    return files
