"""The DataModule: which frames there are, and which of them a run trains on."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import torch
from lightning import LightningDataModule
from torch.utils.data import DataLoader, DistributedSampler

from jointseg.classes import Classes
from jointseg.datasets import open_dataset
from jointseg.errors import InputError
from jointseg.extraction import Extractor
from jointseg.scoring.folds import assign_folds, split_groups
from jointseg.training.cache import Cache
from jointseg.training.store import Entry, Store
from jointseg.workers import place

MIN_STEPS = 50  # in an epoch, so that five frames are trained on for as long as fifty


class Frames(LightningDataModule):
    store: Store
    training: list[Entry]
    inner_fold: list[int]  # of each training entry

    def __init__(
        self,
        root: str | None = None,
        cache: str | None = None,
        as_void: list[str] | None = None,
        point_labels: Literal["all", "seen"] = "all",
        batch_size: int = 1,
        folds: int = 5,
    ) -> None:
        """The labelled frames.

        Args:
            root: The dataset's folder. By default, synthetic streets.
            cache: Folder of the feature cache. By default, jointseg under the user's cache folder.
            as_void: Names of classes to merge into void.
            point_labels: Train on the labels of all points, or only of those that the camera sees.
            batch_size: Frames in each step of training through the graph.
            folds: Number of folds, where folds.csv does not set them.
        """
        super().__init__()
        if batch_size < 1 or folds < 2:
            raise InputError("data.batch_size must be at least 1, and data.folds at least 2")
        self.root, self.as_void, self.point_labels = root, as_void or [], point_labels
        self.batch_size, self.fold_count = batch_size, folds
        default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "jointseg"
        self.cache = Cache(Path(cache or default).expanduser())

    def open(self, with_folds: bool = True) -> Classes:
        """Find the frames and their folds, which is quick, and return the classes."""
        self.dataset = open_dataset(self.root)
        if self.dataset.classes is None or not self.dataset.labelled:
            raise InputError(f"{self.root}: no frame has labels; add some, or use `jointseg predict`")
        if with_folds:
            self.folds = assign_folds(self.dataset, self.dataset.labelled, self.fold_count)
        return self.dataset.classes.without(self.as_void)

    def extract(self, extractor: Extractor, classes: Classes) -> None:
        self.store = Store(self.dataset, classes, extractor, self.cache, self.point_labels == "seen")

    def train_on(self, positions: Sequence[int], inner_folds: int) -> None:
        """Choose the training frames by their positions in the store."""
        chosen = [position for position in positions if self.store.entries[position].class_shares.any()]
        if not chosen:
            raise InputError(f"{self.root}: a fold's training frames have no labelled pixels; label more frames")
        self.training = [self.store.entries[position] for position in chosen]
        self.inner_fold = split_groups([self.folds.group[position] for position in chosen], inner_folds)

    def train_dataloader(self) -> DataLoader:
        """Batches of positions in `training`. The module loads their graphs only if it trains through them."""
        rank, processes = place()
        count = len(self.training)
        positions: Any = [index % count for index in range(max(count, MIN_STEPS * self.batch_size * processes))]
        # So that resuming changes nothing: this sampler's order follows from the epoch alone, even in one process,
        # and with a generator of its own the loader leaves the global one alone.
        sampler: DistributedSampler = DistributedSampler(positions, processes, rank)
        return DataLoader(positions, self.batch_size, sampler=sampler, collate_fn=list, generator=torch.Generator())
