"""Finding a dataset's files, and pairing them up by stem."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path

Files = dict[str, Path]  # by frame name


def _natural_order(name: str) -> list[str | int]:
    """A sort key that puts frame_2 before frame_10."""
    return [int(part) if position % 2 else part for position, part in enumerate(re.split(r"([0-9]+)", name))]


def find_file(folder: Path, *names: str) -> Path | None:
    """The file in `folder` with one of these lower-case names, in any letter case."""
    return next((path for path in sorted(folder.iterdir()) if path.name.lower() in names and path.is_file()), None)


def list_files(folder: Path, suffixes: Collection[str], skip: Collection[Path] = ()) -> list[Path]:
    """The files under `folder` with one of `suffixes`, but for hidden ones and those in the subfolders to `skip`."""
    found = []
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".") and Path(parent, name) not in skip]
        paths = (Path(parent, name) for name in files if not name.startswith("."))
        found += [path for path in paths if path.suffix.lower() in suffixes]
    return sorted(found)


def in_order(files: Files) -> list[str]:
    return sorted(files, key=_natural_order)


def without_partner(files: Mapping[str, Path], partners: Collection[str], missing: str, fix: str) -> list[str]:
    """A message for each of `files` whose frame is not among `partners`."""
    return [
        f"{path}: it has no {missing} with the same stem; {fix}" for name, path in files.items() if name not in partners
    ]
