"""dataset.yaml, as typed settings."""

import difflib
import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from jointseg.errors import InputError
from jointseg.io.class_tables import entries_from_yaml, parse_colour, read_class_table
from jointseg.io.legend import BACKGROUND_NAMES, Ignored, Legend, make_legend
from jointseg.io.text import read_yaml, reading

SCAN_KEYS = ("points", "depth", "disparity")
FOLDER_KEYS = ("images", *SCAN_KEYS, "labels", "point_labels")
LABEL_KEYS = ("labels", "point_labels", "classes", "ignore", "background", "masks_hold", "partly_labelled")


@dataclass(frozen=True)
class Description:
    """The keys of dataset.yaml, which docs/datasets.md explains. One that is wrong keeps its default."""

    path: Path
    problems: list[str]

    images: Path | None = None
    suffixes: dict[str, str] = field(default_factory=dict)

    points: Path | None = None
    point_columns: int | list[str] | None = None
    points_frame: str = "lidar"
    point_scale: float = 1.0
    intensity_scale: float = 1.0
    depth: Path | None = None
    depth_scale: float | None = None
    disparity: Path | None = None
    disparity_scale: float | None = None
    baseline: float | None = None

    calibration: tuple[Path, ...] = ()
    camera: str | int | None = None
    rectified: bool | None = None
    trust_extrinsic: bool = False
    image_fit: str | None = None
    crop_origin: tuple[int, int] | None = None  # top, left

    labels: Path | None = None
    point_labels: Path | None = None
    classes: Any = None
    ignore: Any = None
    background: str | None = None
    masks_hold: str | None = None
    partly_labelled: bool = False


def read_description(path: Path, labels: bool) -> Description:
    """Read every key that can be read, and list what is wrong with the rest. `labels` false skips LABEL_KEYS."""
    document = read_yaml(path)
    if not isinstance(document, dict):
        raise InputError(f"{path}: it holds no `key: value` lines; begin with `images: FOLDER`, space included")
    parsers = _parsers(path.parent)
    values, problems, given = {}, [], set()
    for written, value in document.items():
        key = _plain(written)
        if key not in parsers:
            close = difflib.get_close_matches(key, parsers, n=1)
            fix = f"did you mean `{close[0]}`?" if close else f"the keys are {', '.join(parsers)}"
            problems.append(f"{path}: `{written}` is not a known key; {fix}")
        elif key in given:
            problems.append(f"{path}: `{key}` is given twice; keep one")
        elif value is not None:
            given.add(key)
            try:
                values[key] = parsers[key](value)
            except InputError as error:
                if labels or key not in LABEL_KEYS:
                    problems.append(f"{path}: `{key}` is {value!r}, but {error}")
    given -= set() if labels else set(LABEL_KEYS)
    return Description(path, problems + [f"{path}: {text}" for text in _conflicts(given, values)], **values)


def read_legend(about: Description) -> Legend:
    """The meaning of what the label files hold."""
    where = f"{about.path}, `classes`"
    if about.classes is None:
        raise InputError(f"{about.path}: labels need `classes`; add them as {{0: road, 1: car}}, or name a table")
    ignore = [_ignored(item, f"{about.path}, `ignore`") for item in _as_list(about.ignore)]
    if not isinstance(about.classes, str):
        return make_legend(entries_from_yaml(about.classes, where), where, ignore, about.background, about.masks_hold)
    with reading(where):
        table = _resolve(about.path.parent, about.classes)
    entries = read_class_table(table)
    legend = make_legend(entries, str(table), ignore, about.background, about.masks_hold)
    # Labelling tools add a background by themselves, so its being in their table is no choice of the user's.
    if about.background is None and any(name.casefold() in BACKGROUND_NAMES for name in legend.classes.names):
        raise InputError(
            f"{table}: it lists a background, which could be a class or mean unlabelled; "
            "set `background: ignore` or `background: class` in dataset.yaml"
        )
    return legend


def _ignored(item: Any, where: str) -> Ignored:
    if re.fullmatch(r"-?[0-9]{1,9}", str(item)):
        return int(item)
    return item if isinstance(item, str) and not re.match(r"#|\d+,", item) else parse_colour(item, where)


def _resolve(root: Path, value: Any) -> Path:
    """An existing file or folder, named relative to the dataset or absolutely."""
    if not isinstance(value, str | int) or isinstance(value, bool):
        raise InputError("it must be one path; write it in quotes")
    path = root / os.path.expanduser(str(value).replace("\\", "/"))  # noqa: PTH111
    if not os.path.exists(path):  # noqa: PTH110 (pathlib's two raise on text that is no path)
        close = difflib.get_close_matches(path.name.lower(), [entry.name for entry in path.parent.glob("*")], n=1)
        raise InputError(f"{path} does not exist; " + (f"did you mean {close[0]}?" if close else "correct the path"))
    return path


def _conflicts(given: set[str], values: dict[str, Any]) -> list[str]:
    sources = [key for key in SCAN_KEYS if key in given]
    rules = {
        "`images` is missing; add `images: FOLDER`": "images" not in given,
        f"it gives {' and '.join(sources)}; keep one source of points": len(sources) > 1,
        "`point_labels` need `points`; add the folder of scans": "point_labels" in given and "points" not in given,
        "`point_scale` is for point files; use `depth_scale` or `disparity_scale`": (
            "point_scale" in given and bool(sources) and "points" not in given
        ),
        "`disparity` needs `baseline`; add the distance between the two cameras in metres": (
            "disparity" in given and "baseline" not in given
        ),
        "`image_fit: cropped` and `crop_origin: {left: X, top: Y}` go together; give both, or neither": (
            (values.get("image_fit") == "cropped") != ("crop_origin" in given)
        ),
    }
    return [text for text, broken in rules.items() if broken]


def _parsers(root: Path) -> dict[str, Callable[[Any], Any]]:
    return {
        **dict.fromkeys(FOLDER_KEYS, partial(_folder, root)),
        **dict.fromkeys(("point_scale", "intensity_scale", "depth_scale", "disparity_scale", "baseline"), _positive),
        **dict.fromkeys(("rectified", "trust_extrinsic", "partly_labelled"), _flag),
        **dict.fromkeys(("classes", "ignore"), lambda value: value),  # these are read with the class table
        "calibration": lambda value: tuple(_resolve(root, item) for item in _as_list(value)),
        "camera": _camera,
        "points_frame": partial(_choice, ("lidar", "camera")),
        "image_fit": partial(_choice, ("resized", "cropped", "as_is")),
        "background": partial(_choice, ("class", "ignore")),
        "masks_hold": partial(_choice, ("ids", "colours")),
        "point_columns": _columns,
        "crop_origin": _corner,
        "suffixes": _suffixes,
    }


def _as_list(value: Any) -> list:
    return [] if value is None else value if isinstance(value, list) else [value]


def _plain(word: Any) -> str:
    return "_".join(str(word).lower().replace("-", " ").replace("color", "colour").split())


def _folder(root: Path, value: Any) -> Path:
    if not (path := _resolve(root, value)).is_dir():
        raise InputError("that is a file; name the folder that holds such files")
    return path


def _positive(value: Any) -> float:
    numerator, _, denominator = str(value).partition("/")
    try:
        number = float(numerator) / float(denominator or 1)
    except (ValueError, ZeroDivisionError):
        number = math.nan
    if not 0 < number < math.inf:
        raise InputError("it must be a positive number, such as 0.001 or 1/256")
    return number


def _flag(value: Any) -> bool:
    return _choice(("true", "false"), value) == "true"


def _choice(options: tuple[str, ...], value: Any) -> str:
    if _plain(value) not in options:
        raise InputError(f"it must be {' or '.join(options)}")
    return _plain(value)


def _camera(value: Any) -> str | int:
    if not isinstance(value, str | int):
        raise InputError("it must be a camera's name or number in the calibration file, such as P3 or cam1")
    return value


def _columns(value: Any) -> int | list[str]:
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        return value
    if not str(value).isdecimal():
        raise InputError("it must be a count, such as 4, or names, such as [u, v, x, y, z]")
    return int(value)


def _corner(value: Any) -> tuple[int, int]:
    corner = {_plain(key): number for key, number in value.items()} if isinstance(value, dict) else {}
    if set(corner) != {"top", "left"} or not all(isinstance(number, int) for number in corner.values()):
        raise InputError("it must give whole pixels, such as {left: 0, top: 120}")
    return corner["top"], corner["left"]


def _suffixes(value: Any) -> dict[str, str]:
    if not isinstance(value, dict) or not all(_plain(key) in FOLDER_KEYS for key in value):
        raise InputError("it must give the ending of the stems in each folder, such as {labels: _mask}")
    return {_plain(key): str(ending) for key, ending in value.items()}
