"""The labelled frames of a dataset as graphs, which stay on disk until they are needed."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from torch import Tensor

from jointseg.classes import Classes
from jointseg.datasets import Dataset
from jointseg.errors import InputError
from jointseg.extraction import Extractor
from jointseg.frame import Frame
from jointseg.geometry.plausibility import require_intensity, scan_intensity
from jointseg.graph import Graph, Membership
from jointseg.scoring.targets import Targets, count_targets
from jointseg.settings import FeatureSettings
from jointseg.training.cache import Cache, content_key
from jointseg.workers import ahead, progress, sharded


@dataclass(frozen=True)
class Entry:
    """One labelled frame."""

    index: int  # in the dataset
    name: str
    graph_key: str
    targets_key: str
    has_mask: bool
    has_scan: bool  # the camera sees some of its points
    scan_source: str | None  # the file or frame to name in a message, if there are points
    intensity_level: float | None
    class_shares: Tensor  # (K,) how much of each class it has to train on


class Store:
    """Extracts whatever the cache lacks, shared over the processes, and then serves entries from the cache."""

    def __init__(self, dataset: Dataset, classes: Classes, extract: Extractor, cache: Cache, only_seen: bool) -> None:
        self.dataset, self.classes, self.cache = dataset, classes, cache
        self.extract, self.only_seen = extract, only_seen
        self.entries = sharded(self._prepare, dataset.labelled)
        if not any(entry.class_shares.any() for entry in self.entries):
            raise InputError(f"{dataset.root}: no pixel or visible point has a class; check the labels and the classes")

    def load(self, entry: Entry) -> tuple[Graph, Targets]:
        return self.cache.graph(entry.graph_key), self.cache.targets(entry.targets_key)

    def extracted(self, entry: Entry) -> tuple[Graph, Membership]:
        return self.cache.graph(entry.graph_key), self.cache.membership(entry.graph_key)

    @property
    def warnings(self) -> list[str]:
        blind = [entry.name for entry in self.entries if entry.scan_source and not entry.has_scan]
        return [no_points_in_view(blind)] if blind else []

    def _prepare(self, indices: Sequence[int]) -> Iterator[Entry]:
        extract, cache = self.extract, self.cache
        # The weights stand for a backbone, wherever they were found.
        settings = replace(extract.settings, backbone=extract.backbone.fingerprint if extract.backbone else None)

        def read(index: int) -> tuple[int, Frame, str, str]:
            frame = self.dataset[index]
            key = content_key(frame.image, frame.cloud, frame.camera, settings, extract.device.type)
            return index, frame, key, content_key(key, frame.labels, frame.point_labels, self.classes, self.only_seen)

        for index, frame, key, targets_key in progress(ahead(read, indices), "Features", len(indices)):
            if key not in cache:
                cache.put_graph(key, *extract([frame])[0])
            graph = cache.graph(key)
            if targets_key not in cache:
                targets = count_targets(frame, graph, cache.membership(key), self.classes, self.only_seen)
                cache.put_targets(targets_key, targets)
            source, level = scan_intensity(frame) or (None, None)
            shares = cache.targets(targets_key).training[:, :-1].sum(0)
            yield Entry(
                index, frame.name, key, targets_key, frame.labels is not None, graph.has_scan, source, level, shares
            )


def no_points_in_view(names: list[str]) -> str:
    return (
        f"no point lands in the image in {len(names)} frame(s), such as {names[0]}, so their scans are not used; "
        "`jointseg check` shows whether the calibration is right"
    )


def common_intensity(entries: Sequence[Entry], settings: FeatureSettings) -> float | None:
    """The intensity level of these scans, after checking that they agree. None if no intensity is used."""
    scans = [entry for entry in entries if entry.has_scan]
    levels = [entry.intensity_level for entry in scans if entry.intensity_level]
    if not (levels and settings.intensity and settings.voxel_size):
        return None
    typical = statistics.median_low(levels)
    for entry in scans:
        require_intensity(entry.intensity_level, typical, entry.scan_source)
    return typical
