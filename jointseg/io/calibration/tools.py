"""Other tools' YAML and JSON: ROS camera_info, OpenCV, Kalibr and OpenCalib. They differ mostly in spelling."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from jointseg.errors import InputError
from jointseg.io.calibration import own
from jointseg.io.calibration.parts import (
    Lens,
    Parts,
    image_size,
    intrinsic_matrix,
    lens,
    numbers,
    plain,
    rigid,
    transform,
)
from jointseg.io.text import parse_yaml

# Patterns for keys, once `plain` has removed case and punctuation.
_INTRINSICS = r"k|camk|mtx|cam(era)?mat(rix)?|(camera)?intrinsics?(mat|matrix)?"
_COEFFICIENTS = r"d|camdist|dist(ortion)?(coef\w*|param\w*|mat|matrix)?"
_MODEL = r"dist(ortion)?(model|type)"
_CAMERA_MODEL = r"camera(model|type)"
_WIDTH, _HEIGHT = r"(image|camera|cam)?width|imgdistw", r"(image|camera|cam)?height|imgdisth"
_SIZE = r"imagesize|resolution"


def parse(text: str, path: Path) -> Any:
    """YAML or JSON, without OpenCV's directive and tags, and the `---` that ends a dumped ROS message."""
    if text.lstrip().startswith("{"):
        text = text.expandtabs()  # all that keeps JSON from being YAML
    return parse_yaml(re.sub(r"(?m)^%YAML.*|^---[ \t]*$|!!opencv-[\w-]+", "", text), path)


def read(document: dict, camera: int | None, rectified: bool | None) -> Parts | None:
    """The file's parts, or None if it is none of these formats."""
    fields = _Fields(_one_camera(document, camera))
    parts = Parts(_intrinsics(fields), extrinsic=_extrinsic(fields))
    if parts.intrinsics is None and parts.extrinsic is None:
        return None
    if (appended := own.read_extrinsic(document)) is not None:
        parts.extrinsic = appended
    if parts.intrinsics is None:
        return parts
    if (width := fields.find(_WIDTH)) and (height := fields.find(_HEIGHT)):
        parts.image_size = image_size([fields[width], fields[height]], f"{width}, {height}")
    elif size := fields.find(_SIZE):
        value = fields[size]
        named = isinstance(value, dict) and "width" in value
        parts.image_size = image_size([value["width"], value.get("height")] if named else value, size)
    if rectified and (projection := fields.find("p|projectionmatrix")):
        # P's last column is the baseline from the other camera of a pair, which this camera's extrinsic includes.
        parts.intrinsics = intrinsic_matrix(
            numbers(fields[projection], projection, 12).reshape(3, 4)[:, :3], projection
        )
        if rotation := fields.find("r|rectificationmatrix"):
            parts.rectification = rigid(fields[rotation], (0, 0, 0), rotation)
    else:
        parts.distortion = _distortion(fields)
    return parts


class _Fields(dict):
    def find(self, pattern: str) -> Any:
        """The first key that is spelt in one of the pattern's ways, or None."""
        return next((key for key in self if re.fullmatch(pattern, plain(key))), None)


def _one_camera(document: dict, camera: int | None) -> dict:
    """The mapping that holds the numbers: one camera of a Kalibr chain, OpenCalib's `param`, or the whole file."""
    if chain := [key for key in document if re.fullmatch(r"cam\d+", str(key))]:
        name = chain[0] if camera is None else f"cam{camera}"
        if not isinstance(document.get(name), dict):
            raise InputError(f"there is no camera {name}; set `camera` to one of {', '.join(chain)}")
        return document[name]
    for root in document.values():
        if isinstance(root, dict) and isinstance(root.get("param"), dict):
            return root | root["param"]
    return document


def _intrinsics(fields: _Fields) -> np.ndarray | None:
    key = fields.find(_INTRINSICS)
    scalars = [fields.find(f"camera1?{name}") for name in ("fx", "fy", "cx", "cy")]  # as in ORB-SLAM's settings
    is_our_own = isinstance(fields.get(key), dict) and "data" not in fields[key]
    if is_our_own or not (key or all(scalars)):
        return None
    if (model := fields.find(_CAMERA_MODEL)) and plain(fields[model]) in ("omni", "ds", "eucm", "mei"):
        raise InputError(f"the camera model {fields[model]!r} is not supported; calibrate as pinhole with equidistant")
    return intrinsic_matrix(fields[key] if key else [fields[each] for each in scalars], key or scalars[0])


def _distortion(fields: _Fields) -> Lens | None:
    model = fields.get(fields.find(_MODEL))
    if model is None and plain(fields.get(fields.find(_CAMERA_MODEL))) not in ("none", "pinhole", "rectified"):
        model = fields[fields.find(_CAMERA_MODEL)]
    if fields.get(fields.find("(use|is)?fisheye(model)?")):
        model = "equidistant"
    if key := fields.find(_COEFFICIENTS):
        return lens(model or None, fields[key], key)
    names = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
    if scalars := [key for name in names if (key := fields.find(f"camera1?{name}"))]:
        return lens(model, [fields[key] for key in scalars], scalars[0])
    if (unread := fields.find(r"(?!imgdist)\w*dist(?!ance)\w*")) and plain(fields[unread]) != "none":
        raise InputError(f"it has `{unread}` but no coefficients that are known; name them `distortion_coefficients`")
    return None


def _extrinsic(fields: _Fields) -> np.ndarray | None:
    if key := fields.find("sensorcalib"):  # OpenCalib: from `sensor_name` to `target_sensor_name`
        matrix = transform(fields[key], key)
        source, target = (plain(fields.get(name)) for name in ("sensor_name", "target_sensor_name"))
        if "lidar" in target and "cam" not in target:
            if "cam" not in source:
                raise InputError(f"it relates {fields.get('sensor_name')} to a scanner; use the lidar-to-camera file")
            return np.linalg.inv(matrix)
        return matrix
    if key := fields.find("cameraextrinsicmat"):  # Autoware's OpenCV YAML: the camera's pose in the scanner's frame
        return np.linalg.inv(transform(fields[key], key))
    if key := fields.find("extrinsic|tlidartocam"):
        return transform(fields[key], key)
    return None
