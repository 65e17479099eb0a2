"""What all point formats share: the size limit, and which named columns make a cloud."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch

from jointseg.errors import InputError
from jointseg.geometry.cloud import PointCloud

MAX_POINTS = 20_000_000
MAX_BYTES = 4 << 30
Columns = int | Sequence[str] | None
Fields = dict[str, np.ndarray]  # (P,) for each of x, y and z, and perhaps intensity, u and v

_SPELLINGS = {  # the preferred one first
    "x": ("x", "easting", "points0"),
    "y": ("y", "northing", "points1"),
    "z": ("z", "elevation", "height", "points2"),
    "intensity": ("intensity", "i", "reflectance", "reflectivity", "remission"),
    "u": ("u",),
    "v": ("v",),
}


def check_count(points: int) -> None:
    if points > MAX_POINTS:
        raise InputError(f"it has {points:,} points, above the limit of {MAX_POINTS:,}; split or thin it")


def locate(names: Sequence[str]) -> dict[str, int]:
    """Where each field that we use stands among a file's column names."""
    plain = [plain_name(name) for name in names]
    places = {}
    for field, spellings in _SPELLINGS.items():
        if found := next((spelling for spelling in spellings if spelling in plain), None):
            if plain.count(found) > 1:
                raise InputError(f"two of its columns are named {found}; rename one")
            places[field] = plain.index(found)
    if missing := [axis for axis in "xyz" if axis not in places]:
        listed = ", ".join(names)[:200] or "none"
        raise InputError(f"none of its columns ({listed}) is named {missing[0]}; name the coordinates x, y and z")
    return places


def plain_name(name: str) -> str:
    """A column's name without case, punctuation, a unit in brackets, or CloudCompare's `scalar_`."""
    return re.sub(r"^scalar_|[(\[].*|[\W_]", "", name.strip().lower())


def names_for(width: int, columns: Columns) -> Sequence[str]:
    """Names for a table's unnamed columns: those given, or else x, y, z and intensity first."""
    count = column_count(columns)
    if count not in (None, width):
        raise InputError(f"it has {width} columns, but {count} are expected; correct `point_columns` in dataset.yaml")
    if columns is not None and not isinstance(columns, int):
        return columns
    if width < 3:
        raise InputError(f"it has {width} columns; write one point a row, as x, y, z")
    return ["x", "y", "z", "intensity", *["_"] * width][:width]


def column_count(columns: Columns) -> int | None:
    count = columns if columns is None or isinstance(columns, int) else len(columns)
    if isinstance(columns, str) or (count is not None and count < 3):
        raise InputError(f"`point_columns` is {columns!r}; give a count of 3 or more, or a list such as [x, y, z]")
    return count


def to_cloud(fields: Mapping[str, np.ndarray], source: Path) -> PointCloud:
    def stacked(names: Sequence[str], dtype: np.dtype | type) -> torch.Tensor:
        with np.errstate(over="ignore", invalid="ignore"):
            return torch.from_numpy(np.stack([fields[name] for name in names], axis=1, dtype=dtype, casting="unsafe"))

    fits_single = all(np.can_cast(fields[axis].dtype, np.float32) for axis in "xyz")
    return PointCloud(
        xyz=stacked("xyz", np.float32 if fits_single else np.float64),
        intensity=stacked(["intensity"], np.float32)[:, 0] if "intensity" in fields else None,
        pixels=stacked("uv", np.float32) if "u" in fields and "v" in fields else None,
        source=source,
    )
