"""SemanticKITTI: raw 360-degree scans with a label for each point, and no pixel labels."""

from pathlib import Path

from jointseg.classes import Class, Classes
from jointseg.datasets.files import FileDataset
from jointseg.datasets.pairing import Files, list_files
from jointseg.errors import InputError
from jointseg.geometry.camera import Camera, Size
from jointseg.geometry.cloud import PointCloud
from jointseg.io import read_calibration, read_points

CLASSES = Classes(
    (
        Class("car", (10, 252), (100, 150, 245)),
        Class("bicycle", (11,), (100, 230, 245)),
        Class("motorcycle", (15,), (30, 60, 150)),
        Class("truck", (18, 258), (80, 30, 180)),
        Class("other-vehicle", (13, 16, 20, 256, 257, 259), (0, 0, 255)),
        Class("person", (30, 254), (255, 30, 30)),
        Class("bicyclist", (31, 253), (255, 40, 200)),
        Class("motorcyclist", (32, 255), (150, 30, 90)),
        Class("road", (40, 60), (255, 0, 255)),
        Class("parking", (44,), (255, 150, 255)),
        Class("sidewalk", (48,), (75, 0, 75)),
        Class("other-ground", (49,), (175, 0, 75)),
        Class("building", (50,), (255, 200, 0)),
        Class("fence", (51,), (255, 120, 50)),
        Class("vegetation", (70,), (0, 175, 0)),
        Class("trunk", (71,), (135, 60, 0)),
        Class("terrain", (72,), (150, 240, 80)),
        Class("pole", (80,), (255, 240, 150)),
        Class("traffic-sign", (81,), (255, 0, 0)),
    ),
    void_id=0,
)


def find_sequences(root: Path) -> list[Path]:
    """The sequence folders of a download, of its `dataset` or `sequences` level, or of one sequence alone."""
    if root.resolve().parent.name == "sequences" and (root / "image_2").is_dir():
        return [root]
    parents = [
        root / "sequences",
        root / "dataset" / "sequences",
        *([root] if root.resolve().name == "sequences" else []),
    ]
    folders = sorted(folder for parent in parents for folder in parent.glob("[0-9]*"))
    return [folder for folder in folders if (folder / "image_2").is_dir() or (folder / "velodyne").is_dir()]


class SemanticKitti(FileDataset):
    def __init__(self, root: Path, labels: bool) -> None:
        sequences = {
            folder.resolve().name if folder == root else folder.name: folder for folder in find_sequences(root)
        }

        def files(subfolder: str, suffix: str) -> Files:
            return {
                f"{sequence}/{path.stem}": path
                for sequence, folder in sequences.items()
                for path in list_files(folder / subfolder, [suffix])
            }

        images = files("image_2", ".png")
        if not images:
            raise InputError(f"{root}: no sequence has images in image_2; unpack KITTI's data_odometry_color.zip here")
        super().__init__(root, images, files("velodyne", ".bin"), {}, files("labels", ".label") if labels else {})
        self.classes = CLASSES
        self.groups = [_sequence(name) for name in self.names]
        with_labels = {_sequence(name) for name in self.point_labels}  # sequences 11 to 21 are published without
        training = {name: path for name, path in images.items() if _sequence(name) in with_labels}
        self.require(training, self.scans, "scan in velodyne")
        self.require(training, self.point_labels, "file in labels")
        self._folders = sequences
        self._cameras: dict[str, Camera] = {}

    def read_scan(self, name: str, size: Size) -> tuple[PointCloud, Camera]:
        sequence = _sequence(name)
        if sequence not in self._cameras:
            self._cameras[sequence] = _read_camera(self._folders[sequence] / "calib.txt")
        return self.read_point_file(name), self._cameras[sequence]

    def read_point_file(self, name: str) -> PointCloud:
        return read_points(self.scans[name], columns=4)


def _sequence(name: str) -> str:
    return name.partition("/")[0]


def _read_camera(path: Path) -> Camera:
    camera = read_calibration(path)
    if camera.camera_from_lidar is None:
        raise InputError(
            f"{path}: there is no Tr line, which moves the scan into the camera's frame. The calib.txt in KITTI's "
            "image archives lacks it; unpack data_odometry_calib.zip over them"
        )
    return camera
