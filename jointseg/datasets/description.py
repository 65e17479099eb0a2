"""dataset.yaml, as typed settings."""

import difflib
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from jointseg.errors import InputError
from jointseg.io.text import read_yaml

FOLDER_KEYS = ("images", "points", "depth", "disparity", "labels", "point_labels")
LABEL_KEYS = ("labels", "point_labels", "classes", "ignore", "background", "masks_hold", "partly_labelled")


@dataclass(frozen=True)
class Description:
    """The keys of dataset.yaml, which docs/datasets.md explains. One that is wrong keeps its default."""

    path: Path
    problems: list[str]
    given: frozenset[str]  # the keys that the file has, wrong ones too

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
    return Description(
        path, problems + [f"{path}: {text}" for text in _conflicts(given, values)], frozenset(given), **values
    )


def resolve(root: Path, value: Any) -> Path:
    """An existing file or folder, named relative to the dataset or absolutely."""
    if not isinstance(value, str | int) or isinstance(value, bool):
        raise InputError("it must be one path; write it in quotes")
    path = root / Path(str(value).replace("\\", "/")).expanduser()
    if not path.exists():
        close = difflib.get_close_matches(path.name.lower(), [entry.name for entry in path.parent.glob("*")], n=1)
        raise InputError(f"{path} does not exist; " + (f"did you mean {close[0]}?" if close else "correct the path"))
    return path


def _conflicts(given: set[str], values: dict[str, Any]) -> list[str]:
    sources = [key for key in ("points", "depth", "disparity") if key in given]
    rules = {
        "`images` is missing; add `images: FOLDER`": "images" not in given,
        f"it gives {' and '.join(sources)}; keep one source of points": len(sources) > 1,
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
        **dict.fromkeys(("rectified", "partly_labelled"), _flag),
        **dict.fromkeys(("classes", "ignore"), lambda value: value),  # these are read with the class table
        "calibration": lambda value: tuple(resolve(root, item) for item in as_list(value)),
        "camera": _camera,
        "points_frame": partial(_choice, ("lidar", "camera")),
        "image_fit": partial(_choice, ("resized", "cropped", "as_is")),
        "background": partial(_choice, ("class", "ignore")),
        "masks_hold": partial(_choice, ("ids", "colours")),
        "point_columns": _columns,
        "crop_origin": _corner,
        "suffixes": _suffixes,
    }


def as_list(value: Any) -> list:
    return [] if value is None else value if isinstance(value, list) else [value]


def _plain(word: Any) -> str:
    return "_".join(str(word).lower().replace("-", " ").replace("color", "colour").split())


def _folder(root: Path, value: Any) -> Path:
    if not (path := resolve(root, value)).is_dir():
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
