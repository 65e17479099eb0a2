"""Datasets: one file per layout, each a sequence of Frames."""

from pathlib import Path

from jointseg.datasets.base import Dataset
from jointseg.datasets.described import DescribedDataset
from jointseg.datasets.files import FileDataset
from jointseg.datasets.kitti2015 import Kitti2015, find_split
from jointseg.datasets.pairing import find_file
from jointseg.datasets.semantickitti import SemanticKitti, find_sequences
from jointseg.errors import InputError

__all__ = ["Dataset", "open_dataset", "open_layout"]

PROBLEMS_SHOWN = 5


def open_dataset(root: str | Path | None, labels: bool = True) -> Dataset:
    """Open a folder, whose layout is recognised from its contents, or with None the synthetic streets.

    With `labels` false, as for prediction, labels and class tables are not looked at and a scan may be missing.
    """
    if root is None:
        from jointseg.datasets.synthetic import SyntheticStreets

        return SyntheticStreets()
    dataset = open_layout(root, labels)
    if dataset.problems:
        lines = dataset.problems[:PROBLEMS_SHOWN]
        if more := len(dataset.problems) - len(lines):
            lines.append(f"... and {more} more, which `jointseg check` lists")
        raise InputError("\n".join(lines))
    return dataset


def open_layout(root: str | Path, labels: bool = True) -> FileDataset:
    """As `open_dataset`, but leave in `.problems` whatever does not stop every frame from being read."""
    root = Path(root).expanduser()
    if root.is_file() and root.suffix.lower() in (".yaml", ".yml"):
        return DescribedDataset(root, labels)
    if not root.is_dir():
        raise InputError(f"{root}: there is no such folder; give the folder that holds the dataset")
    if description := find_file(root, "dataset.yaml", "dataset.yml"):
        return DescribedDataset(description, labels)
    if split := find_split(root):
        return Kitti2015(root, split, labels)
    if find_sequences(root):
        return SemanticKitti(root, labels)
    raise InputError(
        f"{root}: this is neither the kitti2015 nor the semantickitti layout, and it has no dataset.yaml; "
        "add one that names the folder of images, as in `images: camera` (docs/your-own-data.md)"
    )
