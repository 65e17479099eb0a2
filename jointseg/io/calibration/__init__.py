"""Calibration files of any known format, recognised by their content and merged into one camera."""

import re
from dataclasses import fields
from pathlib import Path

import numpy as np
import torch

from jointseg.errors import InputError
from jointseg.geometry.camera import Camera
from jointseg.io.calibration import kitti, own, tools
from jointseg.io.calibration.parts import NO_DISTORTION, Parts
from jointseg.io.text import read_text, reading


def read_calibration(*paths: Path | str, camera: str | int | None = None, rectified: bool | None = None) -> Camera:
    """Merge the intrinsics, distortion, image size and extrinsic that the files give.

    Args:
        camera: which one of a file with several, as 3, "P3" or "cam1"; by default KITTI's P2, or else the first.
        rectified: whether the images are undistorted already; by default KITTI's are, and all others are raw.
    """
    if not paths:
        raise InputError("no calibration file is given; set `calibration` in dataset.yaml")
    source = ", ".join(map(str, paths))
    with reading(source):
        index = _camera_index(camera)
    texts = {Path(path): read_text(Path(path)) for path in paths}
    keyed = [path for path, text in texts.items() if kitti.recognises(text)]
    found = {str(path): _read_document(path, texts[path], index, rectified) for path in texts if path not in keyed}
    # KITTI spreads one chain of transforms over its files. The IMU's has the same keys as the scanner's.
    if keyed := [path for path in keyed if path.name != "calib_imu_to_velo.txt"]:
        entries, name = kitti.Entries(*keyed), ", ".join(map(str, keyed))
        with reading(name):
            found[name] = kitti.read(entries, index, rectified)

    parts = _merge(found)
    if parts.intrinsics is None:
        raise InputError(f"{source}: there are no intrinsics; add `intrinsics`, or list the camera's file too")
    if parts.extrinsic is not None and parts.rectification is not None:
        parts.extrinsic = parts.rectification @ parts.extrinsic
    lens, distortion = NO_DISTORTION if rectified or parts.distortion is None else parts.distortion
    extrinsic = None if parts.extrinsic is None else torch.tensor(parts.extrinsic)
    return Camera(torch.tensor(parts.intrinsics), lens, distortion, extrinsic, parts.image_size, source)


def _camera_index(camera: str | int | None) -> int | None:
    if camera is None:
        return None
    if not (digits := re.search(r"\d+$", str(camera))):
        raise InputError(f"there is no camera {camera!r}; give `camera` by its number, such as P2 or cam1")
    return int(digits[0])


def _read_document(path: Path, text: str, camera: int | None, rectified: bool | None) -> Parts:
    with reading(path):
        document = tools.parse(text, path)
        if isinstance(document, dict):
            if parts := tools.read(document, camera, rectified):
                return parts
            if any(str(key).lower() in own.KEYS for key in document):
                return own.read(document)
        raise InputError(
            "it is not a KITTI, ROS, OpenCV, Kalibr or OpenCalib calibration; write its numbers as YAML with the "
            f"keys {', '.join(own.KEYS)} (docs/calibration.md)"
        )


def _merge(found: dict[str, Parts]) -> Parts:
    """Each part from the file that has it. Files that disagree are an error: their order means nothing."""
    merged = Parts()
    for field in fields(Parts):
        given = [(name, value) for name, parts in found.items() if (value := getattr(parts, field.name)) is not None]
        for name, value in given:
            first_name, first = given[0]
            if not (np.allclose(value, first) if isinstance(value, np.ndarray) else value == first):
                part = field.name.replace("_", " ")
                raise InputError(f"{first_name} and {name} disagree on the {part}; remove it from one of them")
            setattr(merged, field.name, first)
    return merged
