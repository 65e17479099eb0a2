"""What one calibration file contributes, and the checks that every format's numbers go through."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jointseg.errors import InputError
from jointseg.geometry.lens import COEFFICIENT_NAMES

Lens = tuple[str, tuple[float, ...]]  # model and coefficients
NO_DISTORTION: Lens = ("pinhole", ())

_LENS_SPELLINGS = {
    "pinhole": ("pinhole", "none"),
    "plumb_bob": ("plumbbob", "radtan", "radialtangential"),
    "rational": ("rational", "rationalpolynomial"),
    "equidistant": ("equidistant", "equi", "fisheye", "kannalabrandt", "kannalabrandt8"),
}


@dataclass
class Parts:
    intrinsics: np.ndarray | None = None  # (3, 3)
    distortion: Lens | None = None
    image_size: tuple[int, int] | None = None  # height, width
    extrinsic: np.ndarray | None = None  # (4, 4) camera_from_lidar
    rectification: np.ndarray | None = None  # (4, 4) turns the camera, whichever file gives the extrinsic


def plain(name: object) -> str:
    """A key or name without the case and punctuation in which tools differ."""
    return "".join(filter(str.isalnum, str(name).lower()))


def numbers(value: Any, name: str, *counts: int) -> np.ndarray:
    """A list, a list of rows or a mapping with `data`, as flat float64 of one of the lengths `counts`, if any."""
    if isinstance(value, dict) and "data" in value:
        value = value["data"]
    try:
        flat = np.array(value, dtype=np.float64).ravel()
    except (TypeError, ValueError, OverflowError):
        flat = np.array([np.nan])
    if not np.isfinite(flat).all():
        raise InputError(f"`{name}` is {str(value)[:60]}; give it finite numbers, with a point before the decimals")
    if counts and len(flat) not in counts:
        wanted = " or ".join(map(str, counts))
        raise InputError(f"`{name}` has {len(flat)} numbers and needs {wanted}; copy it again, whole")
    return flat


def image_size(width_and_height: Any, name: str) -> tuple[int, int]:
    """Width and height, as files order them -> height, width."""
    width, height = numbers(width_and_height, name, 2)
    if min(width, height) < 1 or width % 1 or height % 1:
        raise InputError(f"`{name}` gives an image size of {width:g}x{height:g}; give whole, positive pixels")
    return int(height), int(width)


def intrinsic_matrix(value: Any, name: str) -> np.ndarray:
    """fx, fy, cx, cy, or a matrix by rows -> (3, 3)."""
    flat = numbers(value, name, 9, 4)
    if len(flat) == 4:
        fx, fy, cx, cy = flat
        flat = np.array([fx, 0, cx, 0, fy, cy, 0, 0, 1])
    if not np.allclose(flat[[3, 6, 7, 8]], [0, 0, 0, 1], atol=1e-6):
        raise InputError(f"`{name}` is not of the form fx s cx, 0 fy cy, 0 0 1; if it is transposed, write it by rows")
    if min(flat[0], flat[4]) <= 0:
        raise InputError(f"`{name}` has a focal length of {min(flat[0], flat[4]):g}; calibrate the camera first")
    return flat.reshape(3, 3)


def lens(model: object, value: Any, name: str) -> Lens:
    """A distortion model and its coefficients. With no `model`, their number decides, as in OpenCV."""
    coefficients = numbers(value, name)
    if model is None:
        model = "rational" if coefficients[5:].any() else "plumb_bob"
    known = next((known for known, spellings in _LENS_SPELLINGS.items() if plain(model) in spellings), None)
    if known is None:
        raise InputError(f"the lens model {model!r} is not supported; use one of {', '.join(_LENS_SPELLINGS)}")
    if not coefficients.any() and known != "equidistant":
        return NO_DISTORTION
    names = COEFFICIENT_NAMES[known]
    fewest = 4 if known == "plumb_bob" else len(names)  # OpenCV and Kalibr may leave k3 out
    if len(coefficients) < fewest or coefficients[len(names) :].any():
        raise InputError(
            f"`{name}` has {len(coefficients)} coefficients, but the {known} model takes {len(names)} "
            f"({', '.join(names) or 'none'}); name the model that was calibrated, and give its coefficients"
        )
    return known, tuple(np.pad(coefficients, (0, 1))[: len(names)].tolist())


def transform(value: Any, name: str) -> np.ndarray:
    """A 3x4 or 4x4 rigid transform, by rows -> (4, 4)."""
    flat = numbers(value, name, 12, 16)
    if len(flat) == 16 and not np.allclose(flat[12:], [0, 0, 0, 1], atol=1e-6):
        raise InputError(f"the last row of `{name}` is not 0 0 0 1; if it is transposed, write it by rows")
    rows = flat[:12].reshape(3, 4)
    return rigid(rows[:, :3], rows[:, 3], name)


def rigid(rotation: Any, translation: Any, name: str) -> np.ndarray:
    """A 3x3 rotation, by rows, and a translation -> (4, 4)."""
    rotation = numbers(rotation, name, 9).reshape(3, 3)
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=0.02) or np.linalg.det(rotation) < 0:
        raise InputError(f"`{name}` is not a rotation: it scales, shears or mirrors; check its numbers and signs")
    return np.block([[rotation, numbers(translation, name, 3)[:, None]], [np.zeros(3), 1]])
