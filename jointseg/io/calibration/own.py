"""Our own calibration YAML. It is strict, because a misspelt key would otherwise be a silent default."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jointseg.errors import InputError
from jointseg.io.calibration.parts import Parts, image_size, intrinsic_matrix, lens, numbers, rigid, transform

_DIRECTIONS = ("camera_from_lidar", "lidar_from_camera")
_QUATERNIONS = ("quaternion_xyzw", "quaternion_wxyz")
KEYS = ("image_size", "intrinsics", "distortion", *_DIRECTIONS)


def read(document: dict) -> Parts:
    document = _section(document, "the file", (), KEYS)
    parts = Parts(extrinsic=read_extrinsic(document))
    if "image_size" in document:
        size = _section(document["image_size"], "`image_size`", ("width", "height"))
        parts.image_size = image_size([size["width"], size["height"]], "image_size")
    if "intrinsics" in document:
        names = ("fx", "fy", "cx", "cy")
        values = _section(document["intrinsics"], "`intrinsics`", names)
        parts.intrinsics = intrinsic_matrix([numbers(values[name], name, 1) for name in names], "intrinsics")
    if "distortion" in document:
        distortion = _section(document["distortion"], "`distortion`", ("model",), ("coefficients",))
        parts.distortion = lens(distortion["model"], distortion.get("coefficients", []), "coefficients")
    return parts


def read_extrinsic(document: dict) -> np.ndarray | None:
    """(4, 4) camera_from_lidar, from whichever direction is given."""
    given = [key for key in _DIRECTIONS if key in document]
    if not given:
        return None
    if len(given) > 1:
        raise InputError("it has both `camera_from_lidar` and `lidar_from_camera`; keep one")
    name = given[0]
    pose = _section(document[name], f"`{name}`", (), ("matrix", "translation", *_QUATERNIONS))
    order = next((key for key in _QUATERNIONS if set(pose) == {key, "translation"}), None)
    if order:
        matrix = rigid(_rotation(pose[order], order), numbers(pose["translation"], "translation", 3), name)
    elif set(pose) == {"matrix"}:
        matrix = transform(pose["matrix"], name)
    else:
        raise InputError(f"`{name}` needs either `matrix`, or `translation` and one of {', '.join(_QUATERNIONS)}")
    return matrix if name == "camera_from_lidar" else np.linalg.inv(matrix)


def _rotation(value: Any, key: str) -> np.ndarray:
    """A unit quaternion, in the order that `key` ends with -> (3, 3)."""
    quaternion = numbers(value, key, 4)
    length = np.linalg.norm(quaternion)
    if abs(length - 1) > 0.02:
        raise InputError(f"`{key}` has length {length:.3g}, and a rotation's has 1; check its numbers")
    x, y, z, w = (quaternion[key[-4:].index(axis)] / length for axis in "xyzw")
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + 2 * w * cross + 2 * cross @ cross


def _section(value: Any, name: str, required: Sequence[str], optional: Sequence[str] = ()) -> dict:
    """A mapping with known keys only, in lower case."""
    allowed = ", ".join([*required, *optional])
    if not isinstance(value, dict):
        raise InputError(f"{name} is not a mapping; write it with the keys {allowed}")
    section = {str(key).lower(): each for key, each in value.items()}
    if len(section) < len(value):
        raise InputError(f"{name} has a key twice, in different letter case; keep one")
    if unknown := [key for key in section if key not in (*required, *optional)]:
        raise InputError(f"{name} has the unknown key `{unknown[0]}`; use only {allowed}")
    if missing := [key for key in required if key not in section]:
        raise InputError(f"{name} has no `{missing[0]}`; add it")
    return section
