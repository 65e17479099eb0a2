"""Synthetic frames as a user's folder, and flags that keep training short."""

import numpy as np
import torch
from PIL import Image

from tests.datasets.export import calibration, write_yaml

QUICK = [
    "--trainer.max_epochs=1",
    "--trainer.accelerator=cpu",
    "--trainer.enable_progress_bar=false",
    "--model.inner_folds=2",
    "--model.unary.nodes_per_step=256",
]


def write_dataset(dataset, root):
    for folder in ("camera", "lidar", "masks", "scan_labels"):
        (root / folder).mkdir()
    for frame in dataset:
        Image.fromarray(frame.image.permute(1, 2, 0).numpy()).save(root / f"camera/{frame.name}.png")
        Image.fromarray(frame.labels.byte().numpy()).save(root / f"masks/{frame.name}.png")
        np.save(root / f"lidar/{frame.name}.npy", torch.column_stack([frame.cloud.xyz, frame.cloud.intensity]).numpy())
        frame.point_labels.numpy().astype("<u4").tofile(root / f"scan_labels/{frame.name}.label")
    write_yaml(root / "calib.yaml", calibration(frame, frame.camera.camera_from_lidar.numpy()))
    folders = {"images": "camera", "points": "lidar", "labels": "masks", "point_labels": "scan_labels"}
    classes = {member.ids[0]: member.name for member in dataset.classes.members}
    write_yaml(root / "dataset.yaml", {**folders, "calibration": "calib.yaml", "classes": classes, "ignore": [0]})
    rows = "".join(f"{name},{group}\n" for name, group in zip(dataset.names, dataset.groups, strict=True))
    (root / "folds.csv").write_text(f"frame,group\n{rows}")
    return root


def drop_keys(root, *keys):
    lines = (root / "dataset.yaml").read_text().splitlines(keepends=True)
    (root / "dataset.yaml").write_text("".join(line for line in lines if line.split(":")[0] not in keys))
