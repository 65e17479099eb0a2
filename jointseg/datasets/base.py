"""What every layout offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import overload

from jointseg.classes import Classes
from jointseg.frame import Frame
from jointseg.geometry.cloud import PointCloud


class Dataset(Sequence[Frame], ABC):
    """A sequence of frames, each read from disk when it is asked for."""

    root: Path | None  # None for the synthetic streets
    names: list[str]  # one per frame, in recording order
    classes: Classes | None  # None where a folder that is only to be labelled lists none
    groups: list[str] | None = None  # the drive of each frame, where the layout tells it

    @abstractmethod
    def read(self, index: int, labels: bool = True) -> Frame:
        """Read one frame. With `labels` false, label files are not opened. Safe to call from several threads."""

    @property
    def labelled(self) -> list[int]:
        """The indices of the frames that have labels, known without reading them."""
        return list(range(len(self)))

    def source_cloud(self, frame: Frame) -> PointCloud | None:
        """The frame's points in their file's own units, for writing them out. `frame.cloud` is in metres."""
        return frame.cloud

    def __len__(self) -> int:
        return len(self.names)

    @overload
    def __getitem__(self, index: int) -> Frame: ...
    @overload
    def __getitem__(self, index: slice) -> list[Frame]: ...
    def __getitem__(self, index: int | slice) -> Frame | list[Frame]:
        chosen = range(len(self))[index]
        return self.read(chosen) if isinstance(chosen, int) else [self.read(each) for each in chosen]
