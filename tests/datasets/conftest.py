from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

from jointseg.datasets.synthetic import SyntheticStreets
from tests.datasets.export import calibration, write_yaml


@dataclass
class Folder:
    """A user's dataset on disk, and the frames that it was written from."""

    root: Path
    frames: list

    def edit(self, file="dataset.yaml", /, **changes):
        """Set keys in a YAML file; None removes one."""
        document = yaml.safe_load((self.root / file).read_text()) | changes
        write_yaml(self.root / file, {key: value for key, value in document.items() if value is not None})

    def save(self, file, array):
        """Write an array in the format that the suffix names."""
        path = self.root / file
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".npy":
            np.save(path, np.asarray(array))
        elif path.suffix in (".bin", ".label"):
            np.asarray(array).tofile(path)
        else:
            Image.fromarray(np.asarray(array)).save(path, compress_level=1)

    def save_scans(self, xyz_scale=1, intensity_scale=1):
        for frame in self.frames:
            rows = np.column_stack([frame.cloud.xyz * xyz_scale, frame.cloud.intensity * intensity_scale])
            self.save(f"lidar/{frame.name}.bin", rows)


@pytest.fixture(scope="session")
def streets():
    return SyntheticStreets(frames=3, size=(96, 256))


@pytest.fixture(scope="session")
def street_frames(streets):
    return streets[:]


@pytest.fixture
def own(tmp_path, streets, street_frames):
    folder = Folder(tmp_path / "own", street_frames)
    for frame in street_frames:
        folder.save(f"camera/{frame.name}.png", frame.image.permute(1, 2, 0))
        folder.save(f"masks/{frame.name}.png", frame.labels.byte())
    folder.save_scans()
    write_yaml(folder.root / "calib.yaml", calibration(frame, frame.camera.camera_from_lidar))
    classes = {member.ids[0]: member.name for member in streets.classes.members}
    folders = {"images": "camera", "points": "lidar", "labels": "masks", "calibration": "calib.yaml"}
    write_yaml(folder.root / "dataset.yaml", {**folders, "classes": classes, "ignore": [streets.classes.void_id]})
    return folder
