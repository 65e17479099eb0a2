"""Any dataset as plain folders, written without the product's writers: PCD scans, colour masks, calibration YAML."""

import shutil

import numpy as np
import yaml
from PIL import Image


def export_dataset(dataset, root, indices=None):
    """Write the frames at `indices` (by default all) under `root`, with the dataset's folds.csv. Returns `root`."""
    classes = dataset.classes
    for folder in ("camera", "lidar", "masks", "calib"):
        (root / folder).mkdir(parents=True)
    for index in range(len(dataset)) if indices is None else indices:
        frame = dataset[index]
        Image.fromarray(frame.image.permute(1, 2, 0).numpy()).save(root / f"camera/{frame.name}.png", compress_level=1)
        colours = classes.colours[classes.indices(frame.labels)].numpy()
        Image.fromarray(colours).save(root / f"masks/{frame.name}.png", compress_level=1)
        xyz, camera_from_lidar = frame.cloud.xyz.numpy(), frame.camera.camera_from_lidar.numpy()
        if np.array_equal(camera_from_lidar, np.eye(4)):  # give the points a scanner's axes: x forward, z up
            camera_from_lidar = np.array([[0.0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
            xyz = xyz @ camera_from_lidar[:3, :3]
        write_pcd(root / f"lidar/{frame.name}.pcd", xyz)
        write_yaml(root / f"calib/{frame.name}.yaml", calibration(frame, camera_from_lidar))
    table = {member.ids[0]: {"name": member.name, "colour": list(member.colour)} for member in classes.members}
    folders = {"images": "camera", "points": "lidar", "labels": "masks", "calibration": "calib"}
    write_yaml(root / "dataset.yaml", {**folders, "classes": table, "ignore": [classes.void_id, [0, 0, 0]]})
    if dataset.root:
        shutil.copyfile(dataset.root / "folds.csv", root / "folds.csv")
    return root


def calibration(frame, camera_from_lidar):
    (fx, _, cx), (_, fy, cy), _ = frame.camera.intrinsics.tolist()
    return {
        "image_size": {"width": frame.size[1], "height": frame.size[0]},
        "intrinsics": {"fx": fx, "fy": fy, "cx": cx, "cy": cy},
        "camera_from_lidar": {"matrix": camera_from_lidar.tolist()},
    }


def write_pcd(path, xyz):
    header = (
        f"VERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH {len(xyz)}\nHEIGHT 1\n"
        f"VIEWPOINT 0 0 0 1 0 0 0\nPOINTS {len(xyz)}\nDATA binary\n"
    )
    path.write_bytes(header.encode() + xyz.astype("<f4").tobytes())


def write_yaml(path, document):
    path.write_text(yaml.safe_dump(document, sort_keys=False, default_flow_style=None))
