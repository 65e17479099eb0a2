"""Folds for cross-validation. Neighbouring frames look alike, so frames are never shuffled."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from jointseg.classes import Classes
from jointseg.datasets.base import Dataset
from jointseg.datasets.pairing import find_file
from jointseg.errors import InputError
from jointseg.io.images import IMAGE_SUFFIXES
from jointseg.io.tables import read_table


@dataclass(frozen=True)
class Folds:
    fold: list[int]  # one per frame, numbered from 0 without gaps
    group: list[str]  # one per frame; all the same where no groups are known

    @property
    def count(self) -> int:
        return len(set(self.fold))


def assign_folds(dataset: Dataset, indices: Sequence[int], count: int = 5) -> Folds:
    """Folds for the frames at `indices`: from folds.csv, else from the layout's groups, else in contiguous blocks."""
    path = find_file(dataset.root, "folds.csv") if dataset.root else None
    if path is None:
        groups = [dataset.groups[index] if dataset.groups else "" for index in indices]
        return Folds(split_groups(groups, count), groups)
    rows = _read_rows(path, [dataset.names[index] for index in indices])
    groups, folds = _column(path, rows, "group"), _column(path, rows, "fold")
    groups = groups or folds or [""] * len(rows)
    if not folds:
        return Folds(split_groups(groups, count), groups)
    for row in rows:
        if not re.fullmatch(r"\d{1,9}", _loosely(row["fold"])):
            raise InputError(f"{path}: frame {row['frame']} has the fold {row['fold']!r}; number the folds 0, 1, 2 ...")
    numbers = [int(_loosely(fold)) for fold in folds]
    order = sorted(set(numbers))
    return Folds([order.index(number) for number in numbers], groups)


def split_groups(groups: list[str], count: int) -> list[int]:
    """A fold for each frame: up to `count` folds of similar size that keep each group whole.

    A single group is cut into contiguous blocks instead.
    """
    sizes = Counter(groups)
    if len(sizes) <= 1:
        return [position * min(count, len(groups)) // len(groups) for position in range(len(groups))]
    totals, fold_of = [0] * count, {}
    for group, size in sizes.most_common():
        fold_of[group] = totals.index(min(totals))
        totals[fold_of[group]] += size
    return [fold_of[group] for group in groups]


def class_warnings(counts: Tensor, folds: Folds, classes: Classes) -> list[str]:
    """What will make cross-validated scores misleading, though it stops no run.

    Args:
        counts: (frames, K) labelled pixels or points of each class, in the order of `folds`.
    """
    absent, lonely = [], []
    for name, present in zip(classes.names, (counts > 0).T.tolist(), strict=False):
        found_in = {fold for fold, here in zip(folds.fold, present, strict=True) if here}
        if not found_in:
            absent.append(name)
        elif len(found_in) == 1 and folds.count > 1:
            lonely.append(name)
    folds_per_group = Counter(group for group, _ in set(zip(folds.group, folds.fold, strict=True)))
    divided = sorted(group for group, spread in folds_per_group.items() if spread > 1 and len(folds_per_group) > 1)
    findings = [
        (absent, "no pixels or points are labelled {}, so the model cannot learn that; label some, or drop the class"),
        (lonely, "found in only one fold, so cross-validation will score zero: {}; label examples in other frames"),
        (divided, "folds.csv spreads a group over several folds, which flatters the scores: {}; give each one fold"),
    ]
    return [message.format(", ".join(names)) for names, message in findings if names]


def _read_rows(path: Path, names: list[str]) -> list[dict[str, str]]:
    """The row of each named frame. Rows of other frames are left out, so that one file serves any subset."""
    table = read_table(path, lambda header: "frame" in header and ("group" in header or "fold" in header))
    if table is None:
        raise InputError(f"{path}: there is no header; begin with the line frame,group,fold (fold is optional)")
    exact, loose = set(names), Counter(_loosely(name) for name in names)
    respelled = {_loosely(name): name for name in names if loose[_loosely(name)] == 1}
    rows: dict[str, dict[str, str]] = {}
    for line, row in table.items():
        name = row["frame"] if row["frame"] in exact else respelled.get(_loosely(row["frame"]))
        if name is not None and rows.setdefault(name, row) != row:
            raise InputError(f"{path}, line {line}: frame {name} is listed twice, differently; keep one row")
    if missing := [name for name in names if name not in rows]:
        raise InputError(
            f"{path}: there is no row for frame {missing[0]} ({len(missing)} missing in all); add a row for every "
            "labelled frame, named by its image's stem, and keep a spreadsheet's frame column as text"
        )
    return [rows[name] for name in names]


def _column(path: Path, rows: list[dict[str, str]], column: str) -> list[str]:
    """A column's values, or nothing where it is absent or wholly empty."""
    values = [row.get(column, "") for row in rows]
    if any(values) and not all(values):
        frame = rows[values.index("")]["frame"]
        raise InputError(f"{path}: frame {frame} has no {column}; fill in that column for every frame, or for none")
    spelling: dict[str, str] = {}
    return [spelling.setdefault(_loosely(value), value) for value in values if value]


def _loosely(name: str) -> str:
    """A name without what people and spreadsheets change: case, an image suffix, slashes, leading zeros, '.0'."""
    name = name.lower().replace("\\", "/")
    for suffix in (*IMAGE_SUFFIXES, ".0"):
        name = name.removesuffix(suffix)
    return "/".join(part.lstrip("0") or "0" if part.isdigit() else part for part in name.split("/"))
