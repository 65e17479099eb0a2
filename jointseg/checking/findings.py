"""Every frame's findings, and those that only the dataset as a whole shows."""

import statistics
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import torch
from rich.console import Console
from rich.progress import track

from jointseg.checking.frames import FrameFindings, examine_frame
from jointseg.classes import Classes
from jointseg.datasets import open_layout
from jointseg.datasets.files import FileDataset
from jointseg.errors import InputError
from jointseg.geometry.plausibility import check_intensity
from jointseg.scoring.folds import assign_folds, class_warnings

PICTURED = 12  # frames drawn from across the dataset, and as many again of those with a finding
MAX_THREADS = 8


@dataclass
class Findings:
    root: Path
    errors: list[str]
    warnings: list[str] = field(default_factory=list)
    frames: list[FrameFindings] = field(default_factory=list)
    classes: Classes | None = None
    folds: dict[str, int] = field(default_factory=dict)  # by frame name


def examine(root: Path) -> Findings:
    try:
        dataset = open_layout(root)
    except InputError as error:
        return Findings(root, str(error).splitlines())
    frames = _examine_frames(dataset)
    _compare_intensity(dataset, frames)
    errors = [*dataset.problems, *(error for frame in frames for error in frame.errors)]
    findings = Findings(root, list(dict.fromkeys(errors)), _warnings(dataset, frames), frames, dataset.classes)
    if dataset.classes and dataset.labelled:
        _examine_labels(dataset, dataset.classes, findings)
    return findings


def _examine_frames(dataset: FileDataset) -> list[FrameFindings]:
    pictured = {dataset.names[step * len(dataset) // PICTURED] for step in range(PICTURED)}
    console = Console(stderr=True)
    with ThreadPoolExecutor(min(MAX_THREADS, torch.get_num_threads())) as pool:
        results = pool.map(lambda name: examine_frame(dataset, name, name in pictured), dataset.names)
        quiet = not console.is_terminal
        frames = list(track(results, "Reading", len(dataset), console=console, transient=True, disable=quiet))
    suspects = [index for index, frame in enumerate(frames) if (frame.errors or frame.doubtful) and not frame.pictures]
    for index in suspects[:PICTURED]:
        frames[index] = examine_frame(dataset, dataset.names[index], draw=True)
    return frames


def _compare_intensity(dataset: FileDataset, frames: list[FrameFindings]) -> None:
    """Training would take the usual level as its reference, and refuse the scans that are far from it."""
    if lit := [frame for frame in frames if frame.intensity]:
        usual = statistics.median_low(frame.intensity or 0 for frame in lit)
        for frame in lit:
            frame.attempt(check_intensity, frame.intensity, usual, dataset.scans[frame.name])


def _warnings(dataset: FileDataset, frames: list[FrameFindings]) -> list[str]:
    settled = {frame.calibration for frame in frames if frame.doubtful is False}
    affected = {
        "the direction of the extrinsic cannot be told from the scans, so check.html draws both; if the inverted one "
        "fits the image, swap `camera_from_lidar` and `lidar_from_camera`": [
            frame for frame in frames if frame.doubtful and frame.calibration not in settled
        ],
        "no point lands in the image; check the calibration, `camera` and `points_frame`": [
            frame for frame in frames if frame.in_image == 0
        ],
        "there is no scan, so only the image will be used": [
            frame for frame in frames if dataset.scans and not dataset.problems and frame.name not in dataset.scans
        ],
        "the image is almost black; if it holds 10 or 12 bits a colour in a 16-bit file, scale it to the full range": [
            frame for frame in frames if frame.is_dark
        ],
        "every pixel of the mask is ignored; label some, or check `ignore`": [
            frame for frame in frames if frame.pixel_counts is not None and not frame.pixel_counts[:-1].any()
        ],
    }
    warnings = [
        f"frame {found[0].name}{f' and {len(found) - 1} more' if len(found) > 1 else ''}: {message}"
        for message, found in affected.items()
        if found
    ]
    if not dataset.labelled:
        warnings.append("no frame has labels, so this dataset can be predicted but not trained on")
    return warnings


def _examine_labels(dataset: FileDataset, classes: Classes, findings: Findings) -> None:
    labelled = [findings.frames[index] for index in dataset.labelled]
    try:
        folds = assign_folds(dataset, dataset.labelled)
    except InputError as error:
        findings.errors.append(str(error))
        return
    findings.folds = {frame.name: fold for frame, fold in zip(labelled, folds.fold, strict=True)}
    counts = torch.zeros(len(labelled), len(classes), dtype=torch.int64)
    for row, frame in zip(counts, labelled, strict=True):
        row += sum(each[:-1] for each in (frame.pixel_counts, frame.point_counts) if each is not None)
    if any(frame.pixel_counts is not None or frame.point_counts is not None for frame in labelled):
        findings.warnings += class_warnings(counts, folds, classes)
