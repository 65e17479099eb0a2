"""Labelling a whole dataset into a folder, with reading and writing beside the computing."""

import hashlib
import json
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from jointseg.classes import Classes
from jointseg.datasets import Dataset
from jointseg.errors import InputError
from jointseg.frame import Frame
from jointseg.io import write_points
from jointseg.io.atomic import atomic_path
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


class Written(NamedTuple):
    files: dict[str, str]  # a frame's paths under the output folder, with their hashes
    had_scan: bool
    used_scan: bool


def label_dataset(segmenter: Segmenter, dataset: Dataset, outputs: Outputs) -> None:
    earlier = _earlier_files(outputs.folder)
    threads = max(1, torch.get_num_threads() // 2)

    def predicted(indices: Sequence[int]) -> Iterator[tuple[Frame, Prediction]]:
        frames = ahead(lambda index: dataset.read(index, labels=False), indices, threads)
        while batch := list(islice(frames, segmenter.batch_size)):
            yield from zip(batch, segmenter.predict(batch), strict=True)

    def label(indices: Sequence[int]) -> Iterator[Written]:
        written = ahead(lambda pair: _write(*pair, dataset, segmenter.classes, outputs), predicted(indices), threads)
        yield from progress(written, "Labelling", len(indices))

    if is_first():
        shutil.rmtree(outputs.staging, ignore_errors=True)  # what a killed run left
    wait_for_all()
    try:
        results = dict(zip(dataset.names, sharded(label, range(len(dataset))), strict=True))
        if is_first():
            _publish(outputs, segmenter.classes, results, earlier)
            _warn_of_unused_scans(segmenter, results)
            print(f"Labelled {len(results)} frames in {outputs.folder}")
    finally:
        if is_first():
            shutil.rmtree(outputs.staging, ignore_errors=True)


def _earlier_files(folder: Path) -> dict[str, dict[str, str]]:
    """The hashes of earlier predictions, by frame and path. Anything else may be someone's work, and stops us."""
    try:
        earlier = json.loads((folder / MANIFEST).read_text())["files"] if (folder / MANIFEST).exists() else {}
        hashes = {name: digest for files in earlier.values() for name, digest in files.items()}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{folder / MANIFEST}: jointseg did not write this file; choose another --out") from error
    for path in (path for name in FOLDERS for path in (folder / name).rglob("[!.]*") if path.is_file()):
        if hashes.get(path.relative_to(folder).as_posix()) != _digest(path):
            raise InputError(
                f"{path}: this file is not an earlier prediction, or has been edited since, and results would "
                "overwrite or mix with it; choose another --out"
            )
    return earlier


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def _write(frame: Frame, prediction: Prediction, dataset: Dataset, classes: Classes, outputs: Outputs) -> Written:
    paths: list[Path] = []

    def staged(folder: str, suffix: str) -> Path:
        paths.append(outputs.staging / folder / f"{frame.name}.{suffix}")
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        return paths[-1]

    write_labels(staged("labels", "png"), prediction.labels, classes)
    cloud = dataset.source_cloud(frame)
    if cloud is not None:
        # Rows of a .label file mean nothing without a point file, but the other formats hold their own coordinates.
        for suffix in (each for each in outputs.point_formats if cloud.source or each != "label"):
            per_point = prediction.point_labels, prediction.point_confidence, prediction.point_seen
            write_points(staged("points", suffix), cloud, *per_point, classes)
    if outputs.confidence:
        grey = (prediction.confidence * 255).round().byte().cpu().numpy()
        Image.fromarray(grey).save(staged("confidence", "png"), compress_level=1)
        if cloud is not None and cloud.source:
            np.save(staged("confidence", "npy"), prediction.point_confidence.cpu().numpy())
    files = {path.relative_to(outputs.staging).as_posix(): _digest(path) for path in paths}
    return Written(files, cloud is not None, prediction.used_scan)


def _publish(
    outputs: Outputs, classes: Classes, results: dict[str, Written], earlier: dict[str, dict[str, str]]
) -> None:
    """Move the staged files into place. Earlier predictions of other frames stay."""
    present = {path for name in FOLDERS for path in (outputs.folder / name).rglob("*")}
    for name, written in results.items():
        for stale in present & {outputs.folder / path for path in earlier.get(name, {}) if path not in written.files}:
            stale.unlink()
        for path in written.files:
            (outputs.folder / path).parent.mkdir(parents=True, exist_ok=True)
            (outputs.staging / path).replace(outputs.folder / path)
    manifest = {
        "classes": {member.ids[0]: member.name for member in classes.members},
        "void_id": classes.void_id,
        "from_image_alone": [name for name, written in results.items() if not written.used_scan],
        "files": earlier | {name: written.files for name, written in results.items()},
    }
    with atomic_path(outputs.folder / MANIFEST) as partial:
        partial.write_text(json.dumps(manifest, indent=1))


def _warn_of_unused_scans(segmenter: Segmenter, results: dict[str, Written]) -> None:
    if "2d+3d" in segmenter.trained.models:
        names = [name for name, written in results.items() if not written.used_scan]
        cause = "the scan is missing or none of its points lands in the image"
    else:
        names = [name for name, written in results.items() if written.had_scan]
        cause = "the model was trained without scans, so points take their pixel's label and those out of view get none"
    if names:
        shown = ", ".join(names[:5]) + ", ..." * (len(names) > 5)
        print(f"warning: {len(names)} frame(s) were labelled from the image alone ({shown}): {cause}", file=sys.stderr)
