"""Load, predict, save."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import overload

import torch
from torch import Tensor
from torch.nn.functional import pad

from jointseg.classes import Classes
from jointseg.errors import InputError
from jointseg.extraction import Extractor
from jointseg.frame import Frame
from jointseg.geometry.plausibility import require_intensity, scan_intensity
from jointseg.graph import Membership
from jointseg.kernels import serial_torch
from jointseg.model import NodeLabels, Trained
from jointseg.model.file import read_model, write_model
from jointseg.pooling import pooling_backend
from jointseg.workers import ahead

GPU_BATCH = 32  # frames, so that a whole dataset never has its graphs in memory at once


@dataclass(frozen=True)
class Prediction:
    """Labels are the dataset's own ids. The point tensors have one entry for each row of the cloud, if there is one."""

    labels: Tensor  # (H, W) int32
    confidence: Tensor  # (H, W) the chance that the label is right
    point_labels: Tensor  # (P,) int32; void for invalid rows
    point_confidence: Tensor  # (P,) 0 for rows that got no label
    point_seen: Tensor  # (P,) true where the camera sees the point
    used_scan: bool  # false where the labels come from the image alone


class Segmenter:
    """A trained model on a device."""

    def __init__(self, trained: Trained, device: str | torch.device | None = None) -> None:
        self.trained = trained
        self.device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        self.extract = Extractor(trained.settings.features, self.device)
        self.batch_size = 1 if self.device.type == "cpu" else GPU_BATCH  # one frame stays in a CPU's cache
        if self.device.type not in ("cpu", "cuda"):
            raise InputError(f"the device {self.device} is not supported; use cpu or cuda")
        if self.extract.backbone and not self.extract.backbone.matches(trained.backbone_signature or []):
            raise InputError(
                f"{trained.settings.features.backbone}: this is not the backbone that the model was trained with; "
                "give a folder with that one as --backbone, or train again"
            )
        for model in trained.models.values():
            model.to(self.device).eval()

    @classmethod
    def load(
        cls, path: str | Path, device: str | torch.device | None = None, backbone: str | None = None
    ) -> "Segmenter":
        """Open a model.safetensors, on the GPU if there is one. `backbone` is a folder that holds its backbone."""
        trained = read_model(Path(path).expanduser())
        features = trained.settings.features
        if features.backbone is not None:
            features.backbone = backbone or features.backbone
        if trained.settings.pooling == "torch_scatter":  # both give the same, and it may not be installed here
            trained.settings.pooling = "auto"
        return cls(trained, device)

    def save(self, path: str | Path) -> None:
        write_model(Path(path), self.trained)

    @property
    def classes(self) -> Classes:
        return self.trained.classes

    @overload
    def predict(self, frames: Frame) -> Prediction: ...
    @overload
    def predict(self, frames: Sequence[Frame]) -> list[Prediction]: ...
    def predict(self, frames: Frame | Sequence[Frame]) -> Prediction | list[Prediction]:
        """Label one frame, or several in batches."""
        if isinstance(frames, Frame):
            return self.predict([frames])[0]
        batches = [frames[start : start + self.batch_size] for start in range(0, len(frames), self.batch_size)]
        threads = torch.get_num_threads()
        # Much of a frame's work is serial, so a core to each frame beats all cores on one. A backbone's is not.
        if self.device.type == "cpu" and len(batches) >= threads > 1 and not self.extract.backbone:
            with serial_torch():
                return list(chain.from_iterable(ahead(self._predict_batch, batches, threads)))
        return list(chain.from_iterable(map(self._predict_batch, batches)))

    def _predict_batch(self, frames: Sequence[Frame]) -> list[Prediction]:
        for frame in frames:
            if self.trained.intensity_level and (intensity := scan_intensity(frame)):
                require_intensity(intensity.level, self.trained.intensity_level, intensity.source)
        with pooling_backend(self.trained.settings.pooling):
            graphs = self.extract(frames)
            found = self.trained.label(graphs)
        return [paint(nodes, membership, self.classes) for nodes, (_, membership) in zip(found, graphs, strict=True)]


def paint(found: NodeLabels, membership: Membership, classes: Classes) -> Prediction:
    """Spread the labels of a frame's nodes over its pixels and points."""
    labels, confidence = found.labels.to(membership.seen.device), found.confidence.to(membership.seen.device)
    # One more entry, which the -1 of a point in no node picks.
    ids = classes.ids.to(labels.device, non_blocking=True)[pad(labels, (0, 1), value=len(classes))]
    confidence = pad(confidence, (0, 1))
    nodes = membership.point_regions
    if found.used_scan:
        nodes = torch.where(membership.point_voxels >= 0, membership.point_voxels, nodes)
    return Prediction(
        membership.paint(ids),
        membership.paint(confidence),
        ids[nodes],
        confidence[nodes],
        membership.seen,
        found.used_scan,
    )
