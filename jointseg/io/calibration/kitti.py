"""Lines of a key and its numbers: KITTI in all its spellings, and OpenCalib's `K:`, `D:`, `T:` text."""

import re
import warnings
from pathlib import Path

import numpy as np

from jointseg.errors import InputError
from jointseg.io.calibration.parts import Parts, image_size, intrinsic_matrix, lens, numbers, rigid, transform
from jointseg.io.text import read_text, reading

_MATRIX_LINE = re.compile(r"(?im)^[ \t]*(?:[PKRT]\d?|[PK]_\w+|Tr\w*)[ \t]*[:= \t](?:[\s,]*[-+]?\.?\d[-+.\de]*+){3}")
_ENTRY = re.compile(r"\s*([A-Za-z]\w*)?\s*[:=]?(.*)")


class Entries:
    """The keys of one or more files, in any letter case."""

    def __init__(self, *paths: Path) -> None:
        self._words: dict[str, list[str]] = {}
        for path in paths:
            with reading(path):
                self._add(read_text(path))

    def __contains__(self, key: str) -> bool:
        return key.lower() in self._words

    def first(self, *keys: str) -> str | None:
        """The first of `keys` that is there."""
        return next((key for key in keys if key in self), None)

    def numbers(self, key: str, *counts: int) -> np.ndarray:
        """The numbers of a key that must be there."""
        if key not in self:
            raise InputError(f"there is no `{key}` line; add it, or list the file that has it too")
        return numbers(self._words[key.lower()], key, *counts)

    def _add(self, text: str) -> None:
        entries: list[tuple[str, list[str]]] = []
        for key, rest in (_ENTRY.findall(line.partition("#")[0])[0] for line in text.splitlines()):
            words = rest.replace(",", " ").split()
            if key:
                entries.append((key, words))
            elif entries:  # a matrix that runs over several lines
                entries[-1][1].extend(words)
        for key, words in entries:
            if self._words.setdefault(key.lower(), words) != words and key.lower() != "calib_time":
                raise InputError(f"`{key}` is given twice, with different values; keep the one that is meant")


def recognises(text: str) -> bool:
    return _MATRIX_LINE.search(text) is not None


def read(entries: Entries, camera: int | None, rectified: bool | None) -> Parts:
    """The parts for one camera. KITTI's transforms lead to its camera 0, and are carried on to the chosen one."""
    reference_from_lidar = _extrinsic(entries)
    cameras = [each for each in range(10) if entries.first(f"P{each}", f"P_rect_0{each}", f"K_0{each}")]
    if not cameras and "P" not in entries:
        parts, offset = Parts(), np.eye(4)
        if "K" in entries:
            parts.intrinsics = intrinsic_matrix(entries.numbers("K", 9), "K")
    elif rectified is False:
        parts, offset = _raw(entries, _choose(cameras, camera))
    else:
        parts, offset = _rectified(entries, _choose(cameras, camera))
    if "D" in entries:
        parts.distortion = lens(None, entries.numbers("D"), "D")
    if reference_from_lidar is not None:
        parts.extrinsic = offset @ reference_from_lidar
    return parts


def _choose(cameras: list[int], camera: int | None) -> int:
    if not cameras:  # a lone `P`
        return 0
    listed = ", ".join(f"P{each}" for each in cameras)
    if camera is None:
        camera = 2 if 2 in cameras else cameras[0]
        if camera != 2 and len(cameras) > 1:
            warnings.warn(f"the calibration has no P2, so P{camera} is used; set `camera` to choose", stacklevel=4)
    if camera not in cameras:
        raise InputError(f"there is no camera P{camera}; set `camera` to one of {listed}")
    return camera


def _extrinsic(entries: Entries) -> np.ndarray | None:
    if "R" in entries:
        return rigid(entries.numbers("R", 9), entries.numbers("T", 3), "R")
    key = entries.first("Tr_velo_to_cam", "Tr_velo_cam", "Tr", "T")
    return transform(entries.numbers(key), key) if key else None


def _rectified(entries: Entries, camera: int) -> tuple[Parts, np.ndarray]:
    """The parts, and the (4, 4) camera_from_reference that P = K [I | t] and the rectifying rotation hold."""
    key = entries.first(f"P{camera}", "P") or f"P_rect_0{camera}"
    projection = entries.numbers(key, 12).reshape(3, 4)
    intrinsics = intrinsic_matrix(projection[:, :3], key)
    rotation = entries.first("R0_rect", "R_rect", "R_rect_00")
    # Only odometry's `Tr` includes the rotation.
    if rotation is None and (unrectified := entries.first("Tr_velo_to_cam", "Tr_velo_cam", "R")):
        raise InputError(f"there is no `R0_rect` to go with `{unrectified}`; add it (1 0 0 0 1 0 0 0 1 for none)")
    turn = entries.numbers(rotation, 9) if rotation else np.eye(3)
    offset = rigid(turn, np.linalg.solve(intrinsics, projection[:, 3]), rotation or key)
    return Parts(intrinsics, image_size=_size(entries, f"S_rect_0{camera}")), offset


def _raw(entries: Entries, camera: int) -> tuple[Parts, np.ndarray]:
    """The parts, and the (4, 4) camera_from_reference, for unrectified images."""
    k, d, r, t, s = (f"{letter}_0{camera}" for letter in "KDRTS")
    if k not in entries:
        raise InputError(f"there is no `{k}`, so it describes rectified images only; remove `rectified: false`")
    parts = Parts(intrinsic_matrix(entries.numbers(k, 9), k), lens(None, entries.numbers(d), d), _size(entries, s))
    return parts, rigid(entries.numbers(r, 9), entries.numbers(t, 3), r)


def _size(entries: Entries, key: str) -> tuple[int, int] | None:
    return image_size(entries.numbers(key), key) if key in entries else None
