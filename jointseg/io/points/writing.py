"""A labelled scan: one row out for each row in, in the same order and coordinates."""

from pathlib import Path

import numpy as np
from torch import Tensor

from jointseg.classes import Classes
from jointseg.errors import InputError
from jointseg.geometry.cloud import PointCloud
from jointseg.io.atomic import atomic_path
from jointseg.io.points.las import LAS_SUFFIXES, write_las
from jointseg.io.points.ply import write_ply


def write_points(
    path: Path | str, cloud: PointCloud, labels: Tensor, confidence: Tensor, seen: Tensor, classes: Classes
) -> None:
    """Write .label, .ply, .las or .laz, by the suffix. Invalid rows get the void id, whatever is passed for them.

    Args:
        labels: (P,) the dataset's own ids.
        confidence: (P,) in [0, 1].
        seen: (P,) true where the camera sees the point.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix not in (".label", ".ply", *LAS_SUFFIXES):
        raise InputError(f"{path}: labelled points cannot be written as {suffix!r}; use .label, .ply, .las or .laz")
    valid = cloud.valid.cpu()
    labels = labels.cpu().int().where(valid, classes.void_id)
    with atomic_path(path) as partial:
        if suffix == ".label":
            labels.numpy().astype("<u4").tofile(partial)
            return
        colours = classes.colours[classes.indices(labels)].numpy()
        properties = {
            **dict(zip("xyz", cloud.xyz.numpy(force=True).T, strict=True)),
            **dict(zip(("red", "green", "blue"), colours.T, strict=True)),
            **({} if cloud.intensity is None else {"intensity": cloud.intensity.numpy(force=True)}),
            "label": labels.numpy().astype(np.uint16),
            "confidence": confidence.detach().cpu().float().where(valid, 0).numpy(),
            "seen": (seen.cpu() & valid).numpy().astype(np.uint8),
            "valid": valid.numpy().astype(np.uint8),
        }
        if suffix == ".ply":
            write_ply(partial, properties, [f"label {member.ids[0]} is {member.name}" for member in classes.members])
        else:
            write_las(partial, properties, cloud.source)
