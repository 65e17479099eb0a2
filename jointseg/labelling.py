"""Labelling a whole dataset into a folder, with reading and writing beside the computing."""

import json
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from jointseg.classes import Classes
from jointseg.datasets import Dataset
from jointseg.errors import InputError
from jointseg.frame import Frame
from jointseg.io import write_points
from jointseg.io.masks import write_labels
from jointseg.segmenter import Prediction, Segmenter
from jointseg.workers import ahead, is_first, progress, sharded, wait_for_all

MANIFEST = "prediction.json"
FOLDERS = ("labels", "points", "confidence")


@dataclass(frozen=True)
class Outputs:
    folder: Path
    point_formats: Sequence[str] = ("label",)
    confidence: bool = False

    @property
    def staging(self) -> Path:
        """Results wait here until every frame has been labelled, so that a failed run changes nothing."""
        return self.folder / ".partial"


def label_dataset(segmenter: Segmenter, dataset: Dataset, outputs: Outputs, batch_size: int) -> None:
    _refuse_to_overwrite_data(outputs.folder)
    threads = max(1, torch.get_num_threads() // 2)

    def predicted(indices: Sequence[int]) -> Iterator[tuple[Frame, Prediction]]:
        frames = ahead(lambda index: dataset.read(index, labels=False), indices, threads)
        while batch := list(islice(frames, batch_size)):
            yield from zip(batch, segmenter.predict(batch), strict=True)

    def label(indices: Sequence[int]) -> Iterator[bool]:
        written = ahead(lambda pair: _write(*pair, dataset, segmenter.classes, outputs), predicted(indices), threads)
        yield from progress(written, "Labelling", len(indices))

    if is_first():
        shutil.rmtree(outputs.staging, ignore_errors=True)  # what a killed run left
    wait_for_all()
    try:
        used_scan = sharded(label, range(len(dataset)))
        if is_first():
            _publish(outputs, segmenter, dict(zip(dataset.names, used_scan, strict=True)))
    finally:
        if is_first():
            shutil.rmtree(outputs.staging, ignore_errors=True)


def _refuse_to_overwrite_data(folder: Path) -> None:
    for name in FOLDERS:
        if not (folder / MANIFEST).exists() and any((folder / name).glob("*")):
            raise InputError(
                f"{folder / name}: it holds files that are not earlier predictions and could be overwritten; "
                "choose another --out"
            )


def _write(frame: Frame, prediction: Prediction, dataset: Dataset, classes: Classes, outputs: Outputs) -> bool:
    labels, points, confidence = (outputs.staging / name / frame.name for name in FOLDERS)
    write_labels(f"{labels}.png", prediction.labels, classes)
    cloud = dataset.source_cloud(frame)
    if cloud is not None:
        # Rows of a .label file mean nothing without a point file, but the other formats hold their own coordinates.
        for suffix in (each for each in outputs.point_formats if cloud.source or each != "label"):
            per_point = prediction.point_labels, prediction.point_confidence, prediction.point_seen
            write_points(f"{points}.{suffix}", cloud, *per_point, classes)
    if outputs.confidence:
        confidence.parent.mkdir(parents=True, exist_ok=True)
        grey = (prediction.confidence * 255).round().byte().cpu().numpy()
        Image.fromarray(grey).save(f"{confidence}.png", compress_level=1)
        if cloud is not None and cloud.source:
            np.save(f"{confidence}.npy", prediction.point_confidence.cpu().numpy())
    return prediction.used_scan


def _publish(outputs: Outputs, segmenter: Segmenter, used_scan: dict[str, bool]) -> None:
    classes = segmenter.classes
    alone = [name for name, used in used_scan.items() if not used]
    names = {member.ids[0]: member.name for member in classes.members}
    manifest = {"classes": names, "void_id": classes.void_id, "frames": len(used_scan), "from_image_alone": alone}
    (outputs.staging / MANIFEST).write_text(json.dumps(manifest, indent=1))
    for path in sorted(outputs.staging.rglob("*"), key=lambda path: path.name != MANIFEST):
        if path.is_file():
            target = outputs.folder / path.relative_to(outputs.staging)
            target.parent.mkdir(parents=True, exist_ok=True)
            path.replace(target)
    if alone and "2d+3d" in segmenter.trained.models:
        print(
            f"warning: {len(alone)} frame(s) were labelled from the image alone, because the scan is missing or none "
            f"of its points lands in the image: {', '.join(alone[:5])}{', ...' * (len(alone) > 5)}",
            file=sys.stderr,
        )
    print(f"Labelled {len(used_scan)} frames in {outputs.folder}")
